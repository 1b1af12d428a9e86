"""The L1 penalty, through the library. Peers get their columns in their own layout, and compile first."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from harness import data, text
from harness.contest import Contest, Fitter, Goal, Peer, Trial, timed
from harness.objective import LOSSES, Linear, Problem
from harness.program import probe
from harness.report import cores
from jobs import peers
from jobs.sparse import Solver, liblinear

Estimator = Callable[[float, float], Any]
"""From λ₁ and a tolerance."""


def correlated(contest: Contest, part: int = 0) -> data.Rows:
    """Columns correlated by 0.6 with their neighbours. One in a hundred matters, and a tenth of the target's
    variance is noise. `part` picks other rows."""
    rows, columns = contest.shape(contest.size(1000), 2000 if contest.quick else 20_000)
    truth, random = np.random.default_rng(contest.seed), np.random.default_rng([1 + contest.seed, part])
    weight = truth.standard_normal(columns) * (truth.random(columns) < 0.01)
    x = random.standard_normal((columns, rows), np.float32)
    for column in range(1, columns):
        x[column] = 0.6 * x[column - 1] + 0.8 * x[column]
    y = weight @ x + np.linalg.norm(weight) / 3 * random.standard_normal(rows)
    return data.saved(np.ascontiguousarray(x.T), y.astype(np.float32))


def largest_useful(rows: data.Rows) -> float:
    return float(np.abs((rows.y - rows.y.mean()) @ rows.x).max() / len(rows.y))


def fitted(make: Estimator, kind: type, goal: Goal) -> Iterator[Trial]:
    peers.scikit_learn()
    x, y = goal.problem.rows.x, goal.problem.rows.y
    x = np.asfortranarray(x, kind) if isinstance(x, np.ndarray) else x.tocsc().astype(kind)
    y = (2 * y - 1 if y.dtype == np.int64 else y).astype(kind)
    make(goal.problem.l1, 1e-2).fit(x, y)

    def fit(tolerance: float) -> tuple[float, Linear]:
        seconds, model = timed(lambda: make(goal.problem.l1, tolerance).fit(x, y))
        return seconds, Linear(np.atleast_2d(model.coef_), model.intercept_)

    return goal.search(1e-2, fit)


def skglm_lasso(l1: float, tolerance: float) -> Any:
    from skglm import Lasso

    return Lasso(l1, tol=tolerance * l1)


def celer_lasso(l1: float, tolerance: float) -> Any:
    from celer import Lasso

    return Lasso(l1, tol=tolerance / 10)


def scikit_learn_lasso(l1: float, tolerance: float) -> Any:
    from sklearn.linear_model import Lasso

    return Lasso(l1, tol=tolerance / 10, copy_X=False, max_iter=100_000)


def skglm_logistic(l1: float, tolerance: float) -> Any:
    from skglm import SparseLogisticRegression

    return SparseLogisticRegression(l1, tol=tolerance * l1, fit_intercept=False)


def in_both_precisions(**makers: Estimator) -> dict[str, Fitter]:
    kinds = {"f32": np.float32, "f64": np.float64}
    return {
        f"{name}, {bits}": partial(fitted, makers[name], kinds[bits]) for name in makers for bits in kinds
    }


def lasso(contest: Contest) -> None:
    rows = correlated(contest)
    problem = Problem(rows, lambda s, y: np.mean((s[:, 0] - y) ** 2) / 2, 0, largest_useful(rows) / 30)
    rivals = in_both_precisions(skglm=skglm_lasso, celer=celer_lasso, sklearn=scikit_learn_lasso)
    job = f"Lasso, {rows.x.shape[0]:,} × {rows.x.shape[1]:,}"
    replace(contest, program=probe).fit(job, problem, "--task regress", rivals)


def lasso_logistic(contest: Contest) -> None:
    problem = Problem(text.tfidf(contest.folder, "sst2", contest.first), LOSSES["logistic"], 0, 1e-4)
    rivals: dict[str, Fitter] = {
        "skglm": partial(fitted, skglm_logistic, np.float64),
        "multi-core LIBLINEAR": partial(liblinear, Solver(6, 1e-2)),
        "LIBLINEAR, one core": partial(liblinear, Solver(6, 1e-2, is_parallel=False)),
    }
    options = f"{text.labels(problem.rows)} --loss logistic --no-bias"
    replace(contest, program=probe).fit("L1 logistic, sst2", problem, options, rivals)


def judged(seconds: float, model: Linear, test: data.Rows) -> Trial:
    return Trial(seconds, float(np.sqrt(np.mean((model.scores(test.x)[:, 0] - test.y) ** 2))))


def lasso_cv(train: data.Rows, test: data.Rows, penalties: np.ndarray) -> Iterator[Trial]:
    from sklearn.linear_model import LassoCV

    peers.scikit_learn()
    x = np.asfortranarray(train.x)
    seconds, model = timed(lambda: LassoCV(alphas=penalties, cv=5, n_jobs=cores()).fit(x, train.y))
    yield judged(seconds, Linear(model.coef_[None], model.intercept_), test)


def adelie_cv(train: data.Rows, test: data.Rows, penalties: np.ndarray, threads: int) -> Iterator[Trial]:
    """Five folds, and then the path of all rows. It makes the same penalties itself."""
    import adelie

    x, glm = np.asfortranarray(train.x), adelie.glm.gaussian(train.y, dtype=np.float32)
    common = {"n_threads": threads, "progress_bar": False, "early_exit": False}
    ratio = penalties[-1] / penalties[0]

    def search() -> Linear:
        found = adelie.cv_grpnet(x, glm, min_ratio=ratio, lmda_path_size=len(penalties), seed=0, **common)
        path = adelie.grpnet(x, glm, lmda_path=found.lmdas, **common)
        return Linear(path.betas[found.best_idx].toarray(), path.intercepts[found.best_idx])

    yield judged(*timed(search), test)


def lasso_search(contest: Contest) -> None:
    train, test = correlated(contest), correlated(contest, part=1)
    penalties = largest_useful(train) * np.geomspace(1, 0.01, 50)
    rivals: dict[str, Peer] = {
        "LassoCV": partial(lasso_cv, train, test, penalties),
        "adelie, one thread": partial(adelie_cv, train, test, penalties, 1),
        "adelie, all cores": partial(adelie_cv, train, test, penalties, cores()),
    }
    contest = replace(contest, program=probe)
    options = f"--task regress --scale none --folds 5 --test {test.path} --l1 {','.join(map(str, penalties))}"
    contest.score("Lasso, 5 folds × 50 λ₁", contest.train(train.path, options), "test_rmse", rivals)


JOBS = [lasso, lasso_logistic, lasso_search]
