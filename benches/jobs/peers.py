"""Peers that minimise our objectives. Preparing their data is never timed, and nor is finding a tolerance."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from harness.contest import Fitter, Goal, Trial, timed
from harness.objective import Linear
from harness.program import probe, run, scratch
from harness.report import cores


class Reached(Exception):
    pass


def pytorch(goal: Goal, device: str = "cpu") -> Iterator[Trial]:
    """Softmax by L-BFGS on centred features, stopped at the first evaluation that meets the target."""
    import torch
    from torch.nn.functional import cross_entropy, linear

    torch.set_num_threads(cores())
    rows, l2 = goal.problem.rows, goal.problem.l2
    mean = rows.x.mean(0)
    centred = torch.from_numpy(rows.x - mean)

    def fit(iterations: int = 5000) -> tuple[np.ndarray, np.ndarray]:
        x, y = centred.to(device), torch.from_numpy(rows.y).to(device)
        weight = torch.zeros(rows.y.max() + 1, x.shape[1], device=device, requires_grad=True)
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
            value = cross_entropy(linear(x, weight, bias), y) + l2 / 2 * weight.square().sum()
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


def estimator(goal: Goal, make: Callable[..., Any], tolerance: float, x: Any, y: Any) -> Iterator[Trial]:
    """`make(tol=...)` builds a scikit-learn estimator. With a bias, it gets centred features."""
    scikit_learn()
    mean = x.mean(0) if getattr(make(tol=1), "fit_intercept", False) else None
    x = x if mean is None else x - mean

    def fit(tolerance: float) -> tuple[float, Linear]:
        seconds, fitted = timed(lambda: make(tol=tolerance).fit(x, y))
        weight = np.vstack([part.coef_ for part in getattr(fitted, "estimators_", [fitted])])
        return seconds, Linear(weight) if mean is None else Linear(weight, fitted.intercept_ - weight @ mean)

    return goal.tighten(tolerance, fit)


def logistic_regression(solver: str) -> Fitter:
    def fit(goal: Goal) -> Iterator[Trial]:
        from sklearn.linear_model import LogisticRegression

        make = partial(LogisticRegression, C=goal.problem.c, solver=solver, max_iter=10_000)
        return estimator(goal, make, 1e-2, goal.problem.rows.x, goal.problem.rows.y)

    return fit


def ridge(goal: Goal) -> Iterator[Trial]:
    from sklearn.linear_model import RidgeClassifier

    make = partial(RidgeClassifier, alpha=1 / goal.problem.c, solver="cholesky")
    yield next(estimator(goal, make, 1, goal.problem.rows.x, goal.problem.rows.y))


def linear_svc(split: str | None = None, **options: object) -> Fitter:
    """LIBLINEAR without a bias, since it would penalise one. `split` shares outputs among the cores."""

    def fit(goal: Goal) -> Iterator[Trial]:
        from joblib import parallel_config
        from sklearn import multiclass
        from sklearn.svm import LinearSVC

        def make(tol: float) -> Any:
            one = LinearSVC(C=goal.problem.c, tol=tol, fit_intercept=False, max_iter=100_000, **options)
            return getattr(multiclass, split)(one, n_jobs=cores()) if split else one

        rows, first = goal.problem.rows, 3 if options.get("dual", True) else 0.1
        with parallel_config("threading"):
            yield from estimator(goal, make, first, rows.x.astype(np.float64), rows.y)

    return fit
