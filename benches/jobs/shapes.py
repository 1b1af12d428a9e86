"""Classifiers on seeded synthetic rows of other shapes."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
from safetensors import safe_open

from harness import data
from harness.contest import Contest
from harness.objective import LOSSES, Problem
from harness.program import probe, run
from jobs import peers


def synthetic(contest: Contest, rows: int, columns: int, classes: int, loss: str) -> tuple[str, Problem]:
    rows, columns, classes = contest.shape(rows, columns, classes)
    x, y = data.embeddings(rows, columns, min(classes, rows // 10), contest.seed)
    # A class that drew no rows gets no output.
    present, y = np.unique(y, return_inverse=True)
    return f"{rows:,} × {columns:,}, {len(present):,} classes", Problem(data.saved(x, y), LOSSES[loss], 1e-3)


def embeddings(contest: Contest) -> None:
    for rows, columns, classes in [(50_000, 256, 50), (20_000, 768, 300), (10_000, 2048, 1000)]:
        shape, problem = synthetic(contest, contest.size(rows), columns, classes, "softmax")
        contest.fit(f"Embeddings, {shape}", problem, "", {"PyTorch L-BFGS": peers.pytorch})


def tall_and_wide(contest: Contest) -> None:
    for rows, columns, newton in [
        (contest.size(1_000_000), 20, "newton-cholesky"),
        (500, contest.size(50_000), "newton-cg"),
    ]:
        shape, problem = synthetic(contest, rows, columns, 2, "logistic")
        contest.fit(
            f"Logistic, {shape}", problem, "--loss logistic", peers.logistic_regressions(newton, "lbfgs")
        )


def few_rows(contest: Contest) -> None:
    shape, problem = synthetic(contest, 300, 30, 3, "softmax")
    rivals = peers.logistic_regressions("newton-cholesky", "lbfgs")
    replace(contest, program=probe).fit(f"Through the library, {shape}", problem, "", rivals)


def default_run(contest: Contest) -> None:
    """A CSV file and no options. The peer is told which penalties we tried."""
    rows, columns, classes = contest.shape(1000, 30, 4)
    train, test = (
        data.table(*data.embeddings(rows, columns, classes, contest.seed, part)) for part in (0, 1)
    )
    command = contest.train(train.path, f"--test {test.path}")
    penalties = np.array([tried["l2"] for tried in run(command).json["validation"]["candidates"]])
    rivals = {
        f"LogisticRegressionCV {solver}": partial(
            peers.cross_validation, train, test, penalties, solver, scale=True
        )
        for solver in ["newton-cholesky", "lbfgs"]
    }
    contest.score(f"Automatic λ, {rows:,} × {columns}, {classes} classes", command, "test_accuracy", rivals)


def binary_hinge(contest: Contest) -> None:
    loss = "hinge --multiclass one-vs-all"
    shape, problem = synthetic(contest, contest.size(100_000), 200, 2, loss)
    rivals = {"LIBLINEAR dual": peers.linear_svc(0.05, loss="hinge", dual=True)}
    contest.fit(f"Hinge, {shape}", problem, f"--no-bias --loss {loss}", rivals)


def ecoc(contest: Contest) -> None:
    """The peer is given our code words, so that both sides fit the same outputs."""
    shape, problem = synthetic(
        contest, contest.size(20_000), 100, 12, "squared-hinge --multiclass one-vs-all"
    )
    rows, options = problem.rows, "--no-bias --loss squared-hinge --multiclass ecoc"
    run(contest.train(rows.path, f"{options} --l2 1"))
    with safe_open(contest.model, "numpy") as model:
        words = np.array(json.loads(model.metadata()["candle_linear"])["code"]).clip(0)
    rivals = {"LIBLINEAR primal": peers.linear_svc(1e-2, "OneVsRestClassifier", dual=False)}
    coded = replace(problem, rows=replace(rows, y=words[rows.y]))
    contest.fit(f"ECOC squared hinge, {shape}, {words.shape[1]} outputs", coded, options, rivals)


JOBS = [embeddings, tall_and_wide, few_rows, default_run, binary_hinge, ecoc]
