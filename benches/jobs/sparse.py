"""Text-like LIBSVM files. Our time includes reading the file."""

import subprocess
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_svmlight_file

from harness import data
from harness.contest import Contest, Fitter, Goal, Trial, timed
from harness.objective import LOSSES, Linear, Problem
from harness.program import run, scratch
from harness.report import cores
from jobs import peers


class Solver(NamedTuple):
    number: int
    """LIBLINEAR's `-s`."""
    tolerance: float
    """The first to try."""


SQUARED_HINGE_DUAL, LOGISTIC_PRIMAL, LOGISTIC_DUAL = Solver(1, 0.2), Solver(0, 4e-3), Solver(7, 2.5)


def by_class(weight: np.ndarray, labels: list[int]) -> Linear:
    """LIBLINEAR numbers classes as it meets them. With two, a positive score means the first."""
    weight = weight.reshape(-1, len(labels) if len(labels) > 2 else 1).T
    return Linear(weight[np.argsort(labels)] if len(labels) > 2 else weight * (labels[0] - labels[1]))


def one_core_with_reading(solver: Solver, goal: Goal) -> Iterator[Trial]:
    path = scratch() / "liblinear.model"

    def fit(tolerance: float) -> tuple[float, Linear]:
        options = f"-q -s {solver.number} -c {goal.problem.c} -e {tolerance}".split()
        seconds, _ = timed(lambda: run(["liblinear-train", *options, goal.problem.rows.path, path]))
        head, weights = path.read_text().split("\nw\n")
        labels = head.split("\nlabel ")[1].splitlines()[0].split()
        return seconds, by_class(np.array(weights.split(), float), list(map(int, labels)))

    return goal.search(solver.tolerance, fit)


def all_cores(solver: Solver, goal: Goal) -> Iterator[Trial]:
    from liblinear import liblinearutil as liblinear

    problem = liblinear.problem(goal.problem.rows.y.astype(float), goal.problem.rows.x)

    def fit(tolerance: float) -> tuple[float, Linear]:
        options = liblinear.parameter(
            f"-q -s {solver.number} -m {cores()} -c {goal.problem.c} -e {tolerance}"
        )
        seconds, model = timed(lambda: liblinear.train(problem, options))
        labels = model.get_labels()
        count = model.nr_feature * (len(labels) if len(labels) > 2 else 1)
        return seconds, by_class(np.array(model.w[:count]), labels)

    return goal.search(solver.tolerance, fit)


def with_reading(fit: Fitter, goal: Goal) -> Iterator[Trial]:
    """Adds the time of LIBLINEAR's C reader. Its program reads the whole file before it refuses `-c 0`."""
    command = ["liblinear-train", "-c", "0", str(goal.problem.rows.path)]
    reading, done = timed(lambda: subprocess.run(command, capture_output=True, text=True))
    if "C <= 0" not in done.stderr:
        raise RuntimeError(f"{' '.join(command)} should have stopped after reading:\n{done.stderr}")
    for seconds, value in fit(goal):
        yield Trial(reading + seconds, value)


def liblinears(one_core: Solver, multi_core: Solver) -> dict[str, Fitter]:
    return {
        "LIBLINEAR, one core, reading counted": partial(one_core_with_reading, one_core),
        "multi-core LIBLINEAR, reading counted": partial(with_reading, partial(all_cores, multi_core)),
        "multi-core LIBLINEAR, reading not counted": partial(all_cores, multi_core),
    }


def on_documents(contest: Contest, name: str, classes: int, loss: str, rivals: dict[str, Fitter]) -> None:
    rows, columns, classes = contest.shape(contest.size(100_000), 50_000, classes)
    path = scratch() / "documents.libsvm"
    data.write_documents(path, rows, columns, classes, contest.seed)
    x, y = load_svmlight_file(str(path), zero_based=False)
    # Some of scikit-learn's solvers take only 32-bit indices.
    x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    problem = Problem(data.Rows(path, x, y.astype(np.int64)), LOSSES[loss], 1 / rows)
    job = f"Sparse {name}, {rows:,} × {columns:,}, {classes} classes"
    contest.fit(job, problem, f"--no-bias --loss {loss}", rivals)


def sparse_svm(contest: Contest) -> None:
    rivals = liblinears(SQUARED_HINGE_DUAL, SQUARED_HINGE_DUAL)
    for classes in [2, 20]:
        on_documents(contest, "SVM", classes, "squared-hinge --multiclass one-vs-all", rivals)


def sparse_logistic(contest: Contest) -> None:
    on_documents(contest, "logistic", 2, "logistic", liblinears(LOGISTIC_DUAL, LOGISTIC_PRIMAL))


def sparse_softmax(contest: Contest) -> None:
    """LIBLINEAR has no softmax, but it lends its reader, which is faster than scikit-learn's."""
    fits = peers.logistic_regressions("newton-cg", "lbfgs", "saga", bias=False)
    rivals: dict[str, Fitter] = {
        f"{name}, reading counted": partial(with_reading, fit) for name, fit in fits.items()
    }
    on_documents(contest, "softmax", 20, "softmax", rivals)


JOBS = [sparse_svm, sparse_logistic, sparse_softmax]
