"""The examples. Those on CIFAR-10 read a local folder."""

import os
import re
import subprocess
from pathlib import Path

import pytest


def accuracy(example: str, folder: Path, where: Path) -> float:
    """The last test accuracy that an example prints, as a fraction."""
    program = Path(os.environ["CANDLE_LINEAR_EXAMPLES"], example).resolve()
    output = subprocess.check_output([program, folder / "cifar-10-batches-bin"], cwd=where, text=True)
    number, percent = re.findall(r"test accuracy\D*([\d.]*\d)(%?)", output, re.IGNORECASE)[-1]
    return float(number) / (100 if percent else 1)


def test_plain_candle_loads_what_the_library_saved(folder: Path, tmp_path: Path) -> None:
    trained = accuracy("cifar10", folder, tmp_path)
    assert trained >= 0.405
    assert accuracy("load_weights", folder, tmp_path) == pytest.approx(trained, abs=1e-3)


def test_the_losses_learn_in_a_minibatch_loop(folder: Path, tmp_path: Path) -> None:
    assert accuracy("cifar10_autodiff", folder, tmp_path) >= 0.33


def test_a_padded_sequence_model_learns_through_the_fused_head() -> None:
    output = subprocess.check_output(
        [Path(os.environ["CANDLE_LINEAR_EXAMPLES"], "sequence_model")], text=True
    )
    assert output.endswith("8 of 8 completed correctly\n")
