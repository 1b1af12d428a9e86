"""A linear probe on real sentence embeddings. Two of MiniLM's 384 columns are below 1e-30."""

import os
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from harness.program import binary, run


def test_banking77_is_certified_and_scores_92_8_percent_with_no_options(model: Path) -> None:
    folder = Path(os.environ["CANDLE_LINEAR_BANKING"])
    train, test = folder / "train.safetensors", folder / "test.safetensors"
    result = run([binary(), "train", train, "--test", test, "--out", model, "--json"]).json
    assert result["converged"]
    assert result["gap"] <= 1e-4
    assert result["test_accuracy"] >= 0.928

    rows, head = load_file(test), load_file(model)
    scores = (rows["features"].astype(np.float64) - head.get("offset", 0)) @ head["weight"].T + head["bias"]
    assert np.mean(scores.argmax(1) == rows["labels"]) == pytest.approx(result["test_accuracy"], abs=1e-3)


@pytest.mark.parametrize("each_class", [4, 5, 10, 30])
def test_few_rows_of_each_class_give_confidence_near_the_accuracy(model: Path, each_class: int) -> None:
    folder, few = Path(os.environ["CANDLE_LINEAR_BANKING"]), model.with_name("few.safetensors")
    rows = load_file(folder / "train.safetensors")
    order = np.random.default_rng(each_class).permutation(len(rows["labels"]))
    picked = np.concatenate([order[rows["labels"][order] == label][:each_class] for label in range(77)])
    save_file({name: values[picked] for name, values in rows.items()}, few)
    run([binary(), "train", few, "--out", model])
    result = run([binary(), "eval", model, folder / "test.safetensors", "--json"]).json
    assert result["mean_confidence"] == pytest.approx(result["accuracy"], abs=0.05)
