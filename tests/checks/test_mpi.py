"""Several ranks on loopback, with a build that has the feature `mpi`."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from harness import data
from harness.objective import LOSSES, Linear, Problem
from harness.program import Command, binary, mpirun

SIZES = [6000, 1500, 4500]
CLASSES = 5
PATIENCE = 60


@pytest.fixture(scope="module")
def rows() -> data.Rows:
    x, y = data.embeddings(sum(SIZES), 24, CLASSES)
    # The middle shard lacks the first class, so its own numbering of the others would be wrong.
    middle = y[SIZES[0] : SIZES[0] + SIZES[1]]
    middle[middle == 0] = 1
    return data.saved(x, y)


@pytest.fixture(scope="module")
def shards(rows: data.Rows) -> list[Path]:
    ends = np.cumsum(SIZES)[:-1]
    return [
        data.saved(x, y).path for x, y in zip(np.split(rows.x, ends), np.split(rows.y, ends), strict=True)
    ]


@pytest.fixture
def old_model(model: Path) -> Iterator[Path]:
    """A model that must come through the test unchanged, with nothing left beside it."""
    train(1, "digits", "--l2", 1, "--out", model)
    before = model.read_bytes()
    yield model
    assert model.read_bytes() == before
    assert list(model.parent.iterdir()) == [model]


@contextlib.contextmanager
def launch(ranks: int, command: Command) -> Iterator["subprocess.Popen[str]"]:
    words = [*mpirun(ranks), *map(str, command)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as job:
        try:
            yield job
        finally:
            job.terminate()


def train(ranks: int, *arguments: object) -> Any:
    with launch(ranks, [binary("mpi"), "train", *arguments, "--json"]) as job:
        output, errors = job.communicate(timeout=5 * PATIENCE)
    assert job.returncode == 0, errors
    # This also fails if more than one rank prints.
    return json.loads(output)


def refusal(ranks: int, *arguments: object) -> str:
    with launch(ranks, [binary("mpi"), *arguments]) as job:
        _, errors = job.communicate(timeout=PATIENCE)
    assert job.returncode != 0
    return errors


@pytest.mark.parametrize("loss", ["softmax", "hinge"])
@pytest.mark.parametrize("l2", ["1e-3", "auto"])
def test_any_number_of_ranks_reach_one_optimum(
    rows: data.Rows, shards: list[Path], model: Path, loss: str, l2: str
) -> None:
    options = [*shards, "--loss", loss, "--scale", "none", "--out", model]
    alone = train(1, *options, "--l2", l2)
    for ranks, shares in [(1, [12000]), (2, [6000, 6000]), (3, SIZES)]:
        result = train(ranks, *options, "--l2", l2)
        assert result["converged"]
        assert result["rows_per_rank"] == shares
        value = Problem(rows, LOSSES[loss], result["l2"]).value(Linear.load(model))
        assert value == pytest.approx(result["objective"], rel=1e-5)
        assert result["l2"] == alone["l2"]
        assert value == pytest.approx(alone["objective"], rel=1e-4)


def test_ranks_hold_out_the_same_rows(shards: list[Path], model: Path) -> None:
    options = [*shards, "--l2", "1e-2,1e-3,1e-4", "--out", model]
    tables = [train(ranks, *options)["validation"]["candidates"] for ranks in (1, 2, 3)]
    alone, *split = ([candidate["loss"] for candidate in table] for table in tables)
    assert split == [pytest.approx(alone, rel=0.01)] * 2


@pytest.mark.parametrize(
    "options", ["--backend tensor", "--class-weight balanced", "--basis rbf --basis-size 50"]
)
def test_ranks_agree_on_scaling_weights_and_bases(shards: list[Path], model: Path, options: str) -> None:
    alone, split = (train(ranks, *shards, "--l2", 1e-3, *options.split(), "--out", model) for ranks in (1, 3))
    assert split["objective"] == pytest.approx(alone["objective"], rel=1e-4)
    assert split["train_accuracy"] == pytest.approx(alone["train_accuracy"], abs=5e-3)


def test_one_source_is_shared_out(model: Path) -> None:
    alone, split = (train(ranks, "digits", "--l2", 1e-3, "--out", model) for ranks in (1, 3))
    assert split["rows_per_rank"] == [480, 481, 481]
    assert split["objective"] == pytest.approx(alone["objective"], rel=1e-4)
    assert split["test_accuracy"] == pytest.approx(alone["test_accuracy"], abs=0.01)


def test_an_error_on_one_rank_ends_the_job(rows: data.Rows, shards: list[Path], old_model: Path) -> None:
    x = rows.x[:100].copy()
    x[7, 3] = np.nan
    damaged = data.saved(x, rows.y[:100]).path
    errors = refusal(3, "train", shards[0], damaged, shards[2], "--out", old_model)
    assert "error on rank 1" in errors and str(damaged) in errors and "row 7" in errors


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_rank_ends_the_job(
    shards: list[Path], old_model: Path, tmp_path_factory: pytest.TempPathFactory, victim: int
) -> None:
    ids = tmp_path_factory.mktemp("ids")
    note_id = ["sh", "-c", 'echo $$ > "$0/$OMPI_COMM_WORLD_RANK"; exec "$@"', ids]
    penalties = ",".join(map(str, np.geomspace(1e-2, 1e-6, 40)))
    long_job = ["--loss", "hinge", "--basis", "rbf", "--folds", 100, "--l2", penalties, "--out", old_model]
    with launch(2, [*note_id, binary("mpi"), "train", *shards, *long_job]) as job:
        time.sleep(5)
        assert job.poll() is None
        ranks = [int((ids / str(rank)).read_text()) for rank in range(2)]
        os.kill(ranks[victim], signal.SIGKILL)
        job.communicate(timeout=PATIENCE)
    assert job.returncode != 0
    # A rank that has ended, even one not yet reaped, runs no program.
    time.sleep(1)
    assert not any(Path(f"/proc/{rank}/exe").exists() for rank in ranks)


def test_what_cannot_be_split_is_refused_by_name(old_model: Path) -> None:
    for kind in ["knn", "risk-score"]:
        errors = refusal(2, "train", "digits", "--model", kind, "--out", old_model)
        assert f"--model {kind} cannot be split" in errors
    assert "only `train` can be split" in refusal(2, "eval", old_model, "digits")
