"""Writes ../data/*.csv and optima.json: the objectives that scikit-learn, LIBLINEAR and LIBSVM reach.

LIBLINEAR penalises the bias, so it solves only the problems without one. LIBSVM solves those with a
free bias or an exact RBF kernel. Every objective is computed here, in float64, from the coefficients.
"""

import json
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import datasets, svm
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

Array = NDArray[Any]
HERE = Path(__file__).parent
CURVES: dict[str, Callable[[Array], Array]] = {
    "hinge": lambda z: np.maximum(0, 1 - z),
    "squared-hinge": lambda z: np.maximum(0, 1 - z) ** 2,
    "logistic": lambda z: np.logaddexp(0, -z),
    "squared": lambda z: (1 - z) ** 2 / 2,
}
LIBLINEAR = {"fit_intercept": False, "tol": 1e-6, "max_iter": 200_000, "random_state": 0}
NEWTON = {"solver": "newton-cholesky", "tol": 1e-12, "max_iter": 1000}
cases: list[dict[str, Any]] = []


def export(name: str, source: Any) -> tuple[Array, Array, Array]:
    """Saves a data set, and returns its raw features, standardised features and labels."""
    lines = [",".join([*source.feature_names, "label"])]
    lines += [",".join(f"{cell:.10g}" for cell in row) for row in np.c_[source.data, source.target]]
    (HERE.parent / "data" / f"{name}.csv").write_text("\n".join(lines) + "\n")
    return source.data, (source.data - source.data.mean(0)) / source.data.std(0), source.target


def record(data: str, peer: Any, objective: float, **options: Any) -> None:
    cases.append({"data": data, "peer": type(peer).__name__, **options, "objective": float(objective)})


def scores(model: Any, x: Array) -> Array:
    return np.asarray(x @ np.atleast_2d(model.coef_).T + model.intercept_)


def penalty(model: Any, l2: float) -> float:
    return float(l2 / 2 * np.sum(model.coef_**2))


def kernel_penalty(model: Any, gamma: float, l2: float) -> float:
    duals = model.dual_coef_[0]
    return float(l2 / 2 * duals @ rbf_kernel(model.support_vectors_, gamma=gamma) @ duals)


def binary(model: Any, loss: str, x: Array, signs: Array, rows: int, l2: float) -> float:
    """One output's part of the objective of `rows` rows."""
    model.fit(x, signs)
    return float(CURVES[loss](signs * scores(model, x)[:, 0]).sum() / rows + penalty(model, l2))


def classifiers(name: str, raw: Array, x: Array, y: Array, l2: float) -> None:
    n, classes = len(y), np.unique(y)
    c, uncentred = 1 / (n * l2), raw / raw.std(0)
    words = [np.where(y == k, 1, -1) for k in (classes if len(classes) > 2 else classes[1:])]
    per_output: list[tuple[str, Any, Array, dict[str, Any]]] = [
        ("logistic", LogisticRegression(C=c, **NEWTON), x, {}),
        ("logistic", LogisticRegression(C=c, **NEWTON), raw, {"scale": "none"}),
        ("squared", RidgeClassifier(alpha=n * l2), x, {}),
        ("hinge", svm.SVC(C=c, kernel="linear", tol=1e-8), x, {}),
        ("hinge", svm.LinearSVC(C=c, loss="hinge", **LIBLINEAR), uncentred, {"bias": False}),
        ("squared-hinge", svm.LinearSVC(C=c, **LIBLINEAR), uncentred, {"bias": False}),
    ]
    for loss, model, rows, options in per_output:
        objective = sum(binary(model, loss, rows, signs, n, l2) for signs in words)
        record(name, model, objective, loss=loss, multiclass="one-vs-all", l2=l2, **options)
    if len(classes) == 2:
        model = svm.SVC(C=c, gamma=0.05, tol=1e-8).fit(x, y)
        mean = CURVES["hinge"](words[0] * model.decision_function(x)).mean()
        objective = mean + kernel_penalty(model, 0.05, l2)
        record(name, model, objective, loss="hinge", multiclass="one-vs-all", l2=l2, gamma=0.05)
        return

    model = svm.SVC(C=c, kernel="linear", tol=1e-8)
    pairs = [(np.isin(y, pair), pair[1]) for pair in combinations(classes, 2)]
    objective = sum(
        binary(model, "hinge", x[kept], np.where(y[kept] == b, 1, -1), n, l2) for kept, b in pairs
    )
    record(name, model, objective, loss="hinge", multiclass="all-pairs", l2=l2)
    for balanced in (False, True):
        weights = compute_sample_weight("balanced" if balanced else None, y)
        # Weights count as copies of rows, in the scaling too.
        scaled = StandardScaler().fit_transform(raw, sample_weight=weights)
        model = LogisticRegression(C=c, **NEWTON).fit(scaled, y, sample_weight=weights)
        mean = np.average(-model.predict_log_proba(scaled)[np.arange(n), y], weights=weights)
        record(name, model, mean + penalty(model, l2), loss="softmax", l2=l2, balanced=balanced)
    model = svm.LinearSVC(C=c, multi_class="crammer_singer", **LIBLINEAR).fit(uncentred, y)
    s = scores(model, uncentred)
    mean = (s - s[np.arange(n), y][:, None] + (classes != y[:, None])).max(1).mean()
    record(name, model, mean + penalty(model, l2), loss="hinge-max", l2=l2, bias=False)


def regressors(name: str, raw: Array, x: Array, y: Array, l2: float) -> None:
    n, uncentred = len(y), raw / raw.std(0)
    c, common = 1 / (n * l2), {"task": "regress", "l2": l2}
    model = Ridge(alpha=n * l2).fit(x, y)
    objective = np.mean((model.predict(x) - y) ** 2) / 2 + penalty(model, l2)
    record(name, model, objective, loss="squared", **common)
    model = KernelRidge(alpha=n * l2, kernel="rbf", gamma=0.1).fit(x, y)
    objective = np.mean((model.predict(x) - y) ** 2) / 2 + l2 / 2 * model.dual_coef_ @ model.predict(x)
    record(name, model, objective, loss="squared", gamma=0.1, bias=False, **common)
    tubes: list[tuple[Any, Array, dict[str, Any]]] = [
        (svm.SVR(C=c, kernel="linear", epsilon=10, tol=1e-8), x, {}),
        (svm.LinearSVR(C=c, epsilon=10, **LIBLINEAR), uncentred, {"bias": False}),
        (svm.SVR(C=c, gamma=0.1, epsilon=10, tol=1e-8), x, {"gamma": 0.1}),
    ]
    for model, rows, options in tubes:
        mean = np.maximum(0, np.abs(model.fit(rows, y).predict(rows) - y) - 10).mean()
        rest = kernel_penalty(model, 0.1, l2) if "gamma" in options else penalty(model, l2)
        record(name, model, mean + rest, loss="epsilon-insensitive", epsilon=10, **common, **options)


def rankers(name: str, x: Array, y: Array, l2: float) -> None:
    """Each run of ten rows is a group. Every other difference is turned round, to make two classes."""
    groups = np.arange(len(y)) // 10
    winners, losers = np.nonzero((groups[:, None] == groups) & (y[:, None] > y))
    n = len(winners)
    signs, c = np.resize([1, -1], n), 1 / (n * l2)
    differences = (x[winners] - x[losers]) * signs[:, None]
    for loss, model in [
        ("squared-hinge", svm.LinearSVC(C=c, **LIBLINEAR)),
        ("hinge", svm.LinearSVC(C=c, loss="hinge", **LIBLINEAR)),
        ("logistic", LogisticRegression(C=c, fit_intercept=False, **NEWTON)),
    ]:
        record(name, model, binary(model, loss, differences, signs, n, l2), task="rank", loss=loss, l2=l2)


def one_class(name: str, x: Array, nu: float) -> None:
    """LIBSVM's coefficients sum to `nu` times the rows, and ours to one."""
    model, size = svm.OneClassSVM(nu=nu, gamma=0.05, tol=1e-8).fit(x), nu * len(x)
    mean = np.maximum(0, -model.decision_function(x) / size).mean()
    objective = kernel_penalty(model, 0.05, size**-2) + model.intercept_[0] / size + mean / nu
    record(name, model, objective, task="outliers", loss="hinge", nu=nu, gamma=0.05)


def main() -> None:
    wine = export("wine", datasets.load_wine())
    cancer = export("cancer", datasets.load_breast_cancer())
    raw, x, y = export("diabetes", datasets.load_diabetes(scaled=False))
    for l2 in (1e-1, 1e-3):
        classifiers("wine", *wine, l2)
        classifiers("cancer", *cancer, l2)
        regressors("diabetes", raw, x, y, l2)
        rankers("diabetes", x, y, l2)
    model = LinearRegression().fit(x, y)
    record("diabetes", model, np.mean((model.predict(x) - y) ** 2) / 2, task="regress", loss="squared", l2=0)
    for nu in (0.05, 0.5):
        one_class("wine", wine[1], nu)
    (HERE / "optima.json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")


if __name__ == "__main__":
    main()
