"""Writes ../data/wide.csv and lasso.json: the objectives that other solvers reach under an L1 penalty.

skglm solves the squared and logistic losses, and scikit-learn's SAGA the softmax. Neither has the squared
hinge with a free bias, so SciPy's L-BFGS-B solves that with each weight split into two positive parts. Every
objective is computed here, in float64, from the coefficients.
"""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logsumexp
from skglm import datafits, penalties, solvers
from sklearn.linear_model import LogisticRegression

Array = NDArray[Any]
HERE = Path(__file__).parent


def write_wide() -> None:
    """Word counts of 60 rows in three classes, with more columns than rows."""
    random = np.random.default_rng(0)
    labels = np.arange(60) % 3
    leans = labels[:, None] == np.arange(150) % 15
    counts = random.poisson(0.1 + 0.5 * leans + 3 * (np.arange(150) == 149))
    header = ",".join([*(f"w{column}" for column in range(150)), "label"])
    np.savetxt(HERE.parent / "data/wide.csv", np.c_[counts, labels], "%d", ",", header=header, comments="")


def signs(y: Array) -> Array:
    """Each class against the rest. Two classes share one output."""
    classes = np.unique(y)
    return np.where(y[:, None] == classes[int(len(classes) == 2) :], 1.0, -1.0)


def skglm(x: Array, targets: Array, loss: str, l1: float, l2: float, bias: bool) -> float:
    total = 0.0
    for target in targets.T:
        solver = (solvers.ProxNewton if loss == "logistic" else solvers.AndersonCD)(
            tol=1e-10, max_iter=1000, fit_intercept=bias
        )
        datafit = datafits.Logistic() if loss == "logistic" else datafits.Quadratic()
        penalty = penalties.L1_plus_L2(l1 + l2, l1 / (l1 + l2))
        found = solver.solve(np.asfortranarray(x), target.copy(), datafit, penalty)[0]
        weight = found[: x.shape[1]]
        s = x @ weight + (found[-1] if bias else 0)
        each = np.logaddexp(0, -target * s) if loss == "logistic" else (s - target) ** 2 / 2
        total += each.mean() + l1 * np.abs(weight).sum() + l2 / 2 * weight @ weight
    return float(total)


def saga(x: Array, y: Array, l1: float, l2: float, bias: bool) -> float:
    c, ratio = 1 / (len(y) * (l1 + l2)), l1 / (l1 + l2)
    model = LogisticRegression(
        C=c, l1_ratio=ratio, solver="saga", fit_intercept=bias, tol=1e-9, max_iter=10**6, random_state=0
    ).fit(x, y)
    s, weight = model.decision_function(x), model.coef_
    loss = np.mean(logsumexp(s, 1) - s[np.arange(len(y)), y])
    return float(loss + l1 * np.abs(weight).sum() + l2 / 2 * np.sum(weight**2))


def squared_hinge(x: Array, y: Array, l1: float, l2: float, bias: bool) -> float:
    """Over all classes at once."""
    is_label = y[:, None] == np.unique(y)
    shape = (x.shape[1], is_label.shape[1])
    count = shape[0] * shape[1]

    def value_and_gradient(unknowns: Array) -> tuple[float, Array]:
        weight = (unknowns[:count] - unknowns[count : 2 * count]).reshape(shape)
        s = x @ weight + bias * unknowns[2 * count :]
        short = (1 + s - s[is_label][:, None]).clip(0) * ~is_label
        slopes = 2 * (short - is_label * short.sum(1, keepdims=True)) / len(y)
        gradient = (x.T @ slopes + l2 * weight).ravel()
        value = np.sum(short**2) / len(y) + l1 * unknowns[: 2 * count].sum() + l2 / 2 * np.sum(weight**2)
        return value, np.r_[l1 + gradient, l1 - gradient, bias * slopes.sum(0)]

    bounds = [(0, None)] * (2 * count) + [(None, None)] * shape[1]
    options = {"ftol": 0, "gtol": 1e-12, "maxiter": 10**6, "maxfun": 10**6}
    return float(
        minimize(value_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds, options=options).fun
    )


def case(name: str, loss: str, l1: float, l2: float, bias: bool) -> dict[str, Any]:
    table = np.loadtxt(HERE.parent / "data" / f"{name}.csv", delimiter=",", skiprows=1)
    x, y, scale = table[:, :-1], table[:, -1], "none" if name == "wide" else "standard"
    x = x if scale == "none" else (x - bias * x.mean(0)) / x.std(0)
    if loss == "softmax":
        peer, objective = "scikit-learn", saga(x, y.astype(int), l1, l2, bias)
    elif loss == "squared-hinge":
        peer, objective = "SciPy", squared_hinge(x, y, l1, l2, bias)
    else:
        peer, objective = (
            "skglm",
            skglm(x, y[:, None] if name == "diabetes" else signs(y), loss, l1, l2, bias),
        )
    task = "regress" if name == "diabetes" else "classify"
    settings = {"task": task, "loss": loss, "scale": scale, "l1": l1, "l2": l2, "bias": bias}
    return {"data": name, "peer": peer, **settings, "objective": objective}


def main() -> None:
    write_wide()
    problems = [("diabetes", "squared", 1.0), ("cancer", "logistic", 1e-2), ("cancer", "squared-hinge", 1e-2)]
    losses = ["squared", "logistic", "softmax", "squared-hinge"]
    problems += [(name, loss, 3e-2) for name in ["wine", "wide"] for loss in losses]
    variants = [(1, 0.0, True), (0.1, 0.0, True), (1, 0.05, True), (1, 0.0, False)]
    cases = [
        case(name, loss, share * l1, l2, bias)
        for (name, loss, l1), (share, l2, bias) in itertools.product(problems, variants)
    ]
    (HERE / "lasso.json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")


if __name__ == "__main__":
    main()
