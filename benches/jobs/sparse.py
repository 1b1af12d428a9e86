"""Text-like LIBSVM files. Our time includes reading the file."""

from collections.abc import Iterator

import numpy as np
from sklearn.datasets import load_svmlight_file

from harness import data
from harness.contest import Contest, Goal, Trial, timed
from harness.objective import LOSSES, Linear, Problem
from harness.program import run, scratch
from harness.report import cores

SQUARED_HINGE_DUAL = "-q -s 1"


def by_class(weight: np.ndarray, labels: list[int]) -> Linear:
    """LIBLINEAR numbers classes as it meets them. With two, a positive score means the first."""
    weight = weight.reshape(-1, len(labels) if len(labels) > 2 else 1).T
    return Linear(weight[np.argsort(labels)] if len(labels) > 2 else weight * (labels[0] - labels[1]))


def one_core_with_reading(goal: Goal) -> Iterator[Trial]:
    path = scratch() / "liblinear.model"

    def fit(tolerance: float) -> tuple[float, Linear]:
        options = f"{SQUARED_HINGE_DUAL} -c {goal.problem.c} -e {tolerance}".split()
        seconds, _ = timed(lambda: run(["liblinear-train", *options, goal.problem.rows.path, path]))
        head, weights = path.read_text().split("\nw\n")
        labels = head.split("\nlabel ")[1].splitlines()[0].split()
        return seconds, by_class(np.array(weights.split(), float), list(map(int, labels)))

    return goal.tighten(3, fit)


def all_cores_without_reading(goal: Goal) -> Iterator[Trial]:
    from liblinear import liblinearutil as liblinear

    problem = liblinear.problem(goal.problem.rows.y.astype(float), goal.problem.rows.x)

    def fit(tolerance: float) -> tuple[float, Linear]:
        options = liblinear.parameter(f"{SQUARED_HINGE_DUAL} -m {cores()} -c {goal.problem.c} -e {tolerance}")
        seconds, model = timed(lambda: liblinear.train(problem, options))
        labels = model.get_labels()
        count = model.nr_feature * (len(labels) if len(labels) > 2 else 1)
        return seconds, by_class(np.array(model.w[:count]), labels)

    return goal.tighten(3, fit)


def sparse(contest: Contest) -> None:
    loss, rows, columns = "squared-hinge --multiclass one-vs-all", contest.size(100_000), 50_000
    rivals = {
        "LIBLINEAR, one core, reading counted": one_core_with_reading,
        "multi-core LIBLINEAR, reading not counted": all_cores_without_reading,
    }
    for classes in [2, 20]:
        path = scratch() / "documents.libsvm"
        data.write_documents(path, rows, columns, classes)
        x, y = load_svmlight_file(str(path), zero_based=False)
        problem = Problem(data.Rows(path, x, y.astype(np.int64)), LOSSES[loss], 1 / rows)
        job = f"Sparse SVM, {rows:,} × {columns:,}, {classes} classes"
        contest.fit(job, problem, f"--no-bias --loss {loss}", rivals)


JOBS = [sparse]
