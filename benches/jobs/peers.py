"""Peers that minimise our objectives. Preparing their data is never timed, and nor is finding a tolerance."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from harness.contest import Fitter, Goal, Trial, timed
from harness.data import Rows
from harness.objective import Linear
from harness.program import probe, run, scratch
from harness.report import cores


class Reached(Exception):
    pass


def pytorch(goal: Goal, device: str = "cpu") -> Iterator[Trial]:
    """Softmax or multi-label by L-BFGS on centred features, until an evaluation meets the target."""
    import torch
    from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, linear

    torch.set_num_threads(cores())
    rows, l2 = goal.problem.rows, goal.problem.l2
    mean = rows.x.mean(0)
    centred = torch.from_numpy(rows.x - mean)
    multilabel = rows.y.ndim == 2
    outputs = rows.y.shape[1] if multilabel else rows.y.max() + 1

    def loss(scores: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return (
            binary_cross_entropy_with_logits(scores, y) * outputs if multilabel else cross_entropy(scores, y)
        )

    def fit(iterations: int = 5000) -> tuple[np.ndarray, np.ndarray]:
        x, y = centred.to(device), torch.from_numpy(rows.y).to(device)
        weight = torch.zeros(outputs, x.shape[1], device=device, requires_grad=True)
        bias = torch.zeros(len(weight), device=device, requires_grad=True)
        optimiser = torch.optim.LBFGS(
            [weight, bias],
            max_iter=iterations,
            tolerance_grad=0,
            tolerance_change=1e-12,
            line_search_fn="strong_wolfe",
        )

        def evaluate() -> Any:
            optimiser.zero_grad()
            value = loss(linear(x, weight, bias), y) + l2 / 2 * weight.square().sum()
            if value.item() <= goal.target * (1 - 1e-6):
                raise Reached
            value.backward()
            return value

        with contextlib.suppress(Reached):
            optimiser.step(evaluate)
        return weight.detach().cpu().numpy(), bias.detach().cpu().numpy()

    fit(1)
    seconds, (weight, bias) = timed(fit)
    yield goal.trial(seconds, Linear(weight, bias - weight @ mean))


def candle() -> Fitter:
    """Softmax by benches/probe/plain_candle.rs."""
    program, model = probe(), scratch() / "candle.safetensors"

    def fit(goal: Goal) -> Iterator[Trial]:
        problem = goal.problem
        command = [program, "candle", problem.rows.path, problem.l2, goal.target * (1 - 1e-6), model]
        _, done = timed(lambda: run(command))
        yield goal.trial(done.json["seconds"], Linear.load(model))

    return fit


def scikit_learn() -> None:
    """Spares it the scan for NaN, and us its warnings."""
    import sklearn

    sklearn.set_config(assume_finite=True)
    warnings.simplefilter("ignore")


def estimator(
    goal: Goal,
    make: Callable[..., Any],
    tolerance: float,
    x: Any,
    y: Any,
    split: str | None = None,
    workers: str = "threading",
) -> Iterator[Trial]:
    """`make(tol=...)` builds a scikit-learn estimator. With a bias, it gets centred features.

    `split` names the class of `sklearn.multiclass` that shares its outputs among the cores, and `workers` the
    joblib backend for that.
    """
    from joblib import parallel_config
    from sklearn import multiclass
    from threadpoolctl import threadpool_limits

    scikit_learn()
    mean = x.mean(0) if make(tol=1).fit_intercept else None
    x = x if mean is None else x - mean

    def fit(tolerance: float) -> tuple[float, Linear]:
        model = make(tol=tolerance)
        model = getattr(multiclass, split)(model, n_jobs=cores()) if split else model
        with parallel_config(workers), threadpool_limits(1 if split else None):
            seconds, _ = timed(lambda: model.fit(x, y))
        parts = model.estimators_ if split else [model]
        weight = np.vstack([part.coef_ for part in parts])
        bias = 0.0 if mean is None else np.hstack([part.intercept_ for part in parts]) - weight @ mean
        return seconds, Linear(weight, bias)

    return goal.search(tolerance, fit)


def logistic_regressions(*solvers: str, split: str | None = None, bias: bool = True) -> dict[str, Fitter]:
    def fit(solver: str, goal: Goal) -> Iterator[Trial]:
        from sklearn.linear_model import LogisticRegression

        make = partial(
            LogisticRegression, C=goal.problem.c, solver=solver, fit_intercept=bias, max_iter=10_000
        )
        return estimator(goal, make, 1e-2, goal.problem.rows.x, goal.problem.rows.y, split)

    return {f"scikit-learn {solver}": partial(fit, solver) for solver in solvers}


def cross_validation(
    train: Rows, test: Rows, penalties: np.ndarray, solver: str, scale: bool = False
) -> Iterator[Trial]:
    """The test accuracy of softmax, with the best of the penalties over five folds."""
    from sklearn.linear_model import LogisticRegressionCV

    scikit_learn()
    mean, spread = train.x.mean(0), train.x.std(0) if scale else 1
    x = (train.x - mean) / spread
    search = LogisticRegressionCV(Cs=1 / (0.8 * len(x) * penalties), cv=5, solver=solver, tol=1e-3)
    seconds, _ = timed(lambda: search.fit(x, train.y))
    yield Trial(seconds, search.score((test.x - mean) / spread, test.y))


def ridge(goal: Goal) -> Iterator[Trial]:
    """A direct solve, so there is no tolerance to search for."""
    from sklearn.linear_model import Ridge, RidgeClassifier

    rows = goal.problem.rows
    kind = Ridge if rows.y.dtype.kind == "f" else RidgeClassifier
    yield next(estimator(goal, partial(kind, alpha=1 / goal.problem.c, solver="cholesky"), 1, rows.x, rows.y))


def linear_svc(tolerance: float, split: str | None = None, **options: object) -> Fitter:
    """LIBLINEAR without a bias, since it would penalise one."""

    def fit(goal: Goal) -> Iterator[Trial]:
        from sklearn.svm import LinearSVC

        make = partial(LinearSVC, C=goal.problem.c, fit_intercept=False, max_iter=100_000, **options)
        return estimator(
            goal, make, tolerance, goal.problem.rows.x.astype(np.float64), goal.problem.rows.y, split
        )

    return fit


def snap_ml(tolerance: float, split: str | None = None) -> Fitter:
    """One-vs-all squared hinge without a bias. It holds Python's lock, so `split` takes processes."""

    def fit(goal: Goal) -> Iterator[Trial]:
        from snapml import SupportVectorMachine

        options = {"loss": "squared_hinge", "n_jobs": 1 if split else cores(), "max_iter": 100_000}
        make = partial(SupportVectorMachine, regularizer=1 / goal.problem.c, **options)
        return estimator(
            goal, make, tolerance, goal.problem.rows.x, goal.problem.rows.y, split, "multiprocessing"
        )

    return fit
