"""Optima, accuracy and memory on CIFAR-10 (JPEG copy) and Fashion-MNIST."""

import io
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from harness import data
from harness.objective import LOSSES, Linear, Problem
from harness.program import Run, binary, run

# The upper ends of intervals that hold the optimum, found in float64 by other solvers, with a unit of
# their last digit. CIFAR-10's figures hold for the JPEG copy only.
OPTIMA = [
    ("cifar", "softmax", 1e-3, 1.658584, 1e-6),
    ("cifar", "hinge", 1e-2, 4.05710, 1e-5),
    ("cifar", "squared-hinge", 1e-2, 4.671079, 1e-6),
    ("cifar", "hinge-max", 1e-3, 0.99767, 1e-5),
    ("fashion", "softmax", 1e-3, 0.452472, 1e-6),
]


def train(source: Path, model: Path, *options: object) -> Run:
    return run([binary(), "train", source, "--out", model, "--json", *options])


@pytest.mark.parametrize(("name", "loss", "l2", "optimum", "digit"), OPTIMA)
def test_reaches_the_optimum_with_a_true_gap(
    folder: Path, model: Path, name: str, loss: str, l2: float, optimum: float, digit: float
) -> None:
    rows = {"cifar": data.cifar, "fashion": data.fashion}[name](folder)
    result = train(rows.path, model, "--loss", loss, "--l2", l2, "--scale", "none").json
    value = Problem(rows, LOSSES[loss], l2).value(Linear.load(model))
    assert result["converged"]
    assert value == pytest.approx(result["objective"], rel=1e-5)
    assert value - optimum <= 1e-4 * optimum
    assert value - (optimum + digit / 2) <= result["gap"] * value <= 1e-4 * value


def test_cifar_trains_in_300_megabytes(folder: Path, model: Path) -> None:
    assert train(folder / "cifar-10-batches-bin", model, "--l2", 1e-3).megabytes <= 300


def test_defaults_score_well_and_pytorch_loads_them(folder: Path, model: Path) -> None:
    test = data.cifar(folder, test=True)
    accuracy = train(test.path, model).json["test_accuracy"]
    assert accuracy >= 0.405

    layer = torch.nn.Linear(3072, 10)
    layer.load_state_dict(load_file(model))
    theirs = layer(torch.from_numpy(test.x)).detach().numpy()
    table = run([binary(), "predict", model, test.path, "--scores"]).output
    ours = np.loadtxt(io.StringIO(table), delimiter=",", skiprows=1, usecols=range(-10, 0))
    np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=0)
    assert np.mean(theirs.argmax(1) == test.y) == pytest.approx(accuracy, abs=2e-4)


def test_five_neighbours_on_fashion(folder: Path, model: Path) -> None:
    options = ["--model", "knn", "--neighbors", 5, "--scale", "none"]
    test = folder / "fashion-test.safetensors"
    result = train(folder / "fashion-train.safetensors", model, *options, "--test", test).json
    assert result["test_accuracy"] == pytest.approx(0.855, abs=0.003)


def test_patches_lift_cifar_within_four_gigabytes(folder: Path, model: Path) -> None:
    done = train(folder / "cifar-10-batches-bin", model, "--basis", "patches")
    assert done.json["test_accuracy"] >= 0.77
    assert done.megabytes <= 4000
