"""Regression, multi-label and ranking, on seeded synthetic rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from harness import data
from harness.contest import Contest, Goal, Trial
from harness.objective import LOSSES, Problem
from jobs import peers


def noisy_scores(contest: Contest, rows: int, columns: int, *outputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Features, and a noisy linear function of them: [rows], or [rows, outputs]."""
    rows, columns, *more = contest.shape(contest.size(rows), columns, *outputs)
    x, _ = data.embeddings(rows, columns, 10, contest.seed)
    random = np.random.default_rng(2 + contest.seed)
    signal = x @ random.standard_normal((columns, *more))
    return x, signal / signal.std(0) + 0.5 * random.standard_normal(signal.shape)


def named(job: str, x: np.ndarray) -> str:
    return f"{job}, {len(x):,} × {x.shape[1]:,}"


def ridge(contest: Contest) -> None:
    fit_ridge(contest, "Ridge regression", *noisy_scores(contest, 200_000, 500))


def fit_ridge(contest: Contest, job: str, x: np.ndarray, y: np.ndarray) -> None:
    problem = Problem(data.saved(x, y), lambda s, y: ((s[:, 0] - y) ** 2 / 2).mean(), 1e-3)
    contest.fit(named(job, x), problem, "--task regress --loss squared", {"scikit-learn": peers.ridge})


def svr(contest: Contest) -> None:
    fit_svr(contest, "SVR", *noisy_scores(contest, 200_000, 100))


def fit_svr(contest: Contest, job: str, x: np.ndarray, y: np.ndarray) -> None:
    rows, epsilon = data.saved(x, y), 0.1
    problem = Problem(rows, lambda s, y: (abs(s[:, 0] - y) - epsilon).clip(0).mean(), 1e-3)

    def peer(goal: Goal) -> Iterator[Trial]:
        from sklearn.svm import LinearSVR

        make = partial(LinearSVR, C=problem.c, epsilon=epsilon, fit_intercept=False, max_iter=100_000)
        return peers.estimator(goal, make, 0.5, rows.x.astype(np.float64), rows.y)

    options = f"--task regress --loss epsilon-insensitive --epsilon {epsilon} --no-bias"
    contest.fit(named(job, x), problem, options, {"LIBLINEAR dual": peer})


def multilabel(contest: Contest) -> None:
    x, scores = noisy_scores(contest, 50_000, 256, 20)
    fit_multilabel(contest, "Multi-label", x, scores > 1)


def fit_multilabel(contest: Contest, job: str, x: np.ndarray, y: np.ndarray) -> None:
    problem = Problem(data.saved(x, y.astype(np.float32)), LOSSES["logistic"], 1e-3)
    rivals = {
        "PyTorch L-BFGS": peers.pytorch,
        **peers.logistic_regressions("lbfgs", split="OneVsRestClassifier"),
    }
    contest.fit(f"{named(job, x)}, {y.shape[1]} labels", problem, "--task multilabel", rivals)


def ranking(contest: Contest) -> None:
    x, scores = noisy_scores(contest, 50_000, 50)
    group = 50
    kept = len(x) // group * group
    relevance = np.digitize(scores[:kept], [-1, 0, 1, 2])
    fit_ranking(contest, "Ranking", x[:kept], relevance, np.arange(kept) // group)


def fit_ranking(contest: Contest, job: str, x: np.ndarray, relevance: np.ndarray, groups: np.ndarray) -> None:
    members = (np.flatnonzero(groups == group) for group in np.unique(groups))
    pairs = [own[np.argwhere(relevance[own, None] > relevance[own])] for own in members]
    (winners, losers), rows = np.concatenate(pairs).T, data.saved(x, relevance, groups=groups)
    problem = Problem(rows, lambda s, _: ((1 - s[winners] + s[losers]).clip(0) ** 2).mean(), 1e-3)

    def peer(goal: Goal) -> Iterator[Trial]:
        from sklearn.svm import LinearSVC

        # It needs two classes, so every other pair is turned round.
        signs = np.arange(len(winners)) % 2 * 2.0 - 1
        make = partial(LinearSVC, C=1 / (len(signs) * problem.l2), fit_intercept=False, dual=False)
        return peers.estimator(goal, make, 0.1, (x[winners] - x[losers]) * signs[:, None], signs)

    job = f"{named(job, x)}, {len(winners):,} pairs"
    contest.fit(job, problem, "--task rank", {"LIBLINEAR on differences": peer})


JOBS = [ridge, svr, multilabel, ranking]
