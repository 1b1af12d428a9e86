"""TF-IDF matrices of real texts. Neither side's time includes reading, and neither has a bias, since
LIBLINEAR would penalise it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from harness import report, text
from harness.contest import Contest, Fitter, Goal, Trial, timed
from harness.objective import LOSSES, Linear, Problem
from harness.program import probe, run
from harness.report import cores
from jobs import peers


class Solver(NamedTuple):
    number: int
    """LIBLINEAR's `-s`."""
    tolerance: float
    """The first to try."""
    is_parallel: bool = True


SQUARED_HINGE = {"dual": Solver(1, 0.1), "primal": Solver(2, 1e-3)}
HINGE = {"dual": Solver(3, 0.01)}
LOGISTIC = {"primal": Solver(0, 4e-3), "dual, one core": Solver(7, 0.4, is_parallel=False)}


def by_class(weight: np.ndarray, labels: list[int]) -> Linear:
    """LIBLINEAR numbers classes as it meets them. With two, a positive score means the first."""
    weight = weight.reshape(-1, len(labels) if len(labels) > 2 else 1).T
    return Linear(weight[np.argsort(labels)] if len(labels) > 2 else weight * (labels[0] - labels[1]))


def liblinear(solver: Solver, goal: Goal) -> Iterator[Trial]:
    from liblinear import liblinearutil

    problem = liblinearutil.problem(goal.problem.rows.y.astype(float), goal.problem.rows.x)
    threads = f"-m {cores()}" if solver.is_parallel else ""

    def fit(tolerance: float) -> tuple[float, Linear]:
        options = f"-q -s {solver.number} {threads} -c {goal.problem.c} -e {tolerance}"
        seconds, model = timed(lambda: liblinearutil.train(problem, liblinearutil.parameter(options)))
        labels = model.get_labels()
        count = model.nr_feature * (len(labels) if len(labels) > 2 else 1)
        return seconds, by_class(np.ctypeslib.as_array(model.w, (count,)).copy(), labels)

    return goal.search(solver.tolerance, fit)


def liblinears(solvers: dict[str, Solver]) -> dict[str, Fitter]:
    return {f"multi-core LIBLINEAR, {name}": partial(liblinear, solver) for name, solver in solvers.items()}


def on_texts(contest: Contest, loss: str, c: float, rivals: dict[str, Fitter]) -> None:
    """On each data set that has a folder."""
    for name in (name for name in text.READERS if (contest.folder / name).is_dir()):
        rows = text.tfidf(contest.folder, name, contest.first)
        (count, columns), classes = rows.x.shape, rows.y.max() + 1
        job = f"{name}, {count:,} × {columns:,}, {classes} classes, {loss.split()[0]}, C {c}"
        problem = Problem(rows, LOSSES[loss], 1 / (c * count))
        replace(contest, program=probe).fit(
            job, problem, f"{text.labels(rows)} --no-bias --loss {loss}", rivals
        )


def sparse_svm(contest: Contest) -> None:
    on_texts(contest, "squared-hinge --multiclass one-vs-all", 0.5, liblinears(SQUARED_HINGE))


def sparse_hinge(contest: Contest) -> None:
    on_texts(contest, "hinge --multiclass one-vs-all", 0.5, liblinears(HINGE))


def sparse_logistic(contest: Contest) -> None:
    on_texts(contest, "logistic", 10, liblinears(LOGISTIC))


def sparse_softmax(contest: Contest) -> None:
    """LIBLINEAR has no softmax."""
    on_texts(contest, "softmax", 10, peers.logistic_regressions("newton-cg", "saga", bias=False))


def sparse_memory(contest: Contest) -> None:
    """Our whole process, with a bias and the search for λ, on the largest data set and on a tenth of it."""
    name = [name for name in text.READERS if (contest.folder / name).is_dir()][-1]
    whole = text.tfidf(contest.folder, name, contest.first)
    for rows in (text.tfidf(contest.folder, name, len(whole.y) // 10), whole):
        ours = run(contest.train(rows.path, f"{text.labels(rows)}"))
        job = f"{name}, {rows.x.nnz:,} entries, search"
        report.row(
            job, ours.seconds, ours.megabytes, f"{1e6 * ours.megabytes / rows.x.nnz:.0f} bytes an entry"
        )


JOBS = [sparse_svm, sparse_hinge, sparse_logistic, sparse_softmax, sparse_memory]
