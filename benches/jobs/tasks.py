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
    x, y = noisy_scores(contest, 200_000, 500)
    problem = Problem(data.saved(x, y), lambda s, y: ((s[:, 0] - y) ** 2 / 2).mean(), 1e-3)
    contest.fit(
        named("Ridge regression", x), problem, "--task regress --loss squared", {"scikit-learn": peers.ridge}
    )


def svr(contest: Contest) -> None:
    rows, epsilon = data.saved(*noisy_scores(contest, 200_000, 100)), 0.1
    problem = Problem(rows, lambda s, y: (abs(s[:, 0] - y) - epsilon).clip(0).mean(), 1e-3)

    def peer(goal: Goal) -> Iterator[Trial]:
        from sklearn.svm import LinearSVR

        make = partial(LinearSVR, C=problem.c, epsilon=epsilon, fit_intercept=False, max_iter=100_000)
        return peers.estimator(goal, make, 0.5, rows.x.astype(np.float64), rows.y)

    options = f"--task regress --loss epsilon-insensitive --epsilon {epsilon} --no-bias"
    contest.fit(named("SVR", rows.x), problem, options, {"LIBLINEAR dual": peer})


def multilabel(contest: Contest) -> None:
    x, scores = noisy_scores(contest, 50_000, 256, 20)
    problem = Problem(data.saved(x, (scores > 1).astype(np.float32)), LOSSES["logistic"], 1e-3)
    rivals = {
        "PyTorch L-BFGS": peers.pytorch,
        **peers.logistic_regressions("lbfgs", split="OneVsRestClassifier"),
    }
    contest.fit(f"{named('Multi-label', x)}, {scores.shape[1]} labels", problem, "--task multilabel", rivals)


def ranking(contest: Contest) -> None:
    x, scores = noisy_scores(contest, 50_000, 50)
    group = 50
    kept = len(x) // group * group
    x, relevance = x[:kept], np.digitize(scores[:kept], [-1, 0, 1, 2])
    grouped = relevance.reshape(-1, group)
    groups, winners, losers = np.nonzero(grouped[:, :, None] > grouped[:, None, :])
    winners, losers = winners + groups * group, losers + groups * group
    rows = data.saved(x, relevance, groups=np.arange(len(x)) // group)
    problem = Problem(rows, lambda s, _: ((1 - s[winners] + s[losers]).clip(0) ** 2).mean(), 1e-3)

    def peer(goal: Goal) -> Iterator[Trial]:
        from sklearn.svm import LinearSVC

        # It needs two classes, so every other pair is turned round.
        signs = np.arange(len(winners)) % 2 * 2.0 - 1
        make = partial(LinearSVC, C=1 / (len(signs) * problem.l2), fit_intercept=False, dual=False)
        return peers.estimator(goal, make, 0.1, (x[winners] - x[losers]) * signs[:, None], signs)

    job = f"{named('Ranking', x)}, {len(winners):,} pairs"
    contest.fit(job, problem, "--task rank", {"LIBLINEAR on differences": peer})


JOBS = [ridge, svr, multilabel, ranking]
