"""A linear probe on real sentence embeddings. Two of MiniLM's 384 columns are below 1e-30."""

import os
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from harness.program import binary, run


def test_banking77_is_certified_and_scores_92_percent_with_no_options(model: Path) -> None:
    folder = Path(os.environ["CANDLE_LINEAR_BANKING"])
    train, test = folder / "train.safetensors", folder / "test.safetensors"
    result = run([binary(), "train", train, "--test", test, "--out", model, "--json"]).json
    assert result["converged"]
    assert result["gap"] <= 1e-4
    assert result["test_accuracy"] >= 0.92

    rows, head = load_file(test), load_file(model)
    scores = (rows["features"].astype(np.float64) - head.get("offset", 0)) @ head["weight"].T + head["bias"]
    assert np.mean(scores.argmax(1) == rows["labels"]) == pytest.approx(result["test_accuracy"], abs=1e-3)
