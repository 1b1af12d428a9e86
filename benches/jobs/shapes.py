"""Other shapes and tasks, on seeded synthetic rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from harness import data
from harness.contest import Contest, Goal, Trial
from harness.objective import LOSSES, Linear, Problem
from harness.program import Run, probe, run
from jobs import peers


def synthetic(rows: int, columns: int, classes: int, loss: str) -> tuple[str, Problem]:
    problem = Problem(data.saved(*data.embeddings(rows, columns, classes)), LOSSES[loss], 1e-3)
    return f"{rows:,} × {columns:,}, {classes:,} classes", problem


def embeddings(contest: Contest) -> None:
    for rows, columns, classes in [(50_000, 256, 50), (10_000, 2048, 20 if contest.quick else 1000)]:
        shape, problem = synthetic(contest.size(rows), columns, classes, "softmax")
        contest.fit(f"Embeddings, {shape}", problem, "", {"PyTorch L-BFGS": peers.pytorch})


def tall_and_wide(contest: Contest) -> None:
    for rows, columns, solvers in [
        (contest.size(1_000_000), 20, ["newton-cholesky", "lbfgs"]),
        (500, contest.size(50_000), ["newton-cg", "lbfgs"]),
    ]:
        shape, problem = synthetic(rows, columns, 2, "logistic")
        rivals = {f"scikit-learn {solver}": peers.logistic_regression(solver) for solver in solvers}
        contest.fit(f"Logistic, {shape}", problem, "--loss logistic", rivals)


def few_rows(contest: Contest) -> None:
    shape, problem = synthetic(300, 30, 3, "softmax")
    *_, best = contest.solve(problem, "")
    seconds = run([probe(), "train", problem.rows.path, problem.l2, contest.model]).json["seconds"]
    value = problem.value(Linear.load(contest.model))
    solvers = ["newton-cholesky", "lbfgs"]
    rivals = {f"scikit-learn {solver}": peers.logistic_regression(solver) for solver in solvers}
    contest.race(f"Through the library, {shape}", problem, Run(seconds, 0, ""), value, best, rivals)


def noisy_scores(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    x, _ = data.embeddings(rows, columns, 10)
    random = np.random.default_rng(2)
    signal = x @ random.standard_normal(columns)
    return x, signal / signal.std() + 0.5 * random.standard_normal(rows)


def svr(contest: Contest) -> None:
    rows, epsilon = data.saved(*noisy_scores(contest.size(200_000), 100)), 0.1
    problem = Problem(rows, lambda s, y: (abs(s[:, 0] - y) - epsilon).clip(0).mean(), 1e-3)

    def peer(goal: Goal) -> Iterator[Trial]:
        from sklearn.svm import LinearSVR

        make = partial(LinearSVR, C=problem.c, epsilon=epsilon, fit_intercept=False, max_iter=100_000)
        return peers.estimator(goal, make, 0.5, rows.x.astype(np.float64), rows.y)

    options = f"--task regress --loss epsilon-insensitive --epsilon {epsilon} --no-bias"
    contest.fit(f"SVR, {len(rows.y):,} × 100", problem, options, {"LIBLINEAR dual": peer})


def ranking(contest: Contest) -> None:
    x, scores = noisy_scores(contest.size(50_000), 50)
    relevance, group = np.digitize(scores, [-1, 0, 1, 2]), 50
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

    job = f"Ranking, {len(x):,} × 50, {len(winners):,} pairs"
    contest.fit(job, problem, "--task rank", {"LIBLINEAR on differences": peer})


JOBS = [embeddings, tall_and_wide, few_rows, svr, ranking]
