"""Linear classifiers on CIFAR-10 and Fashion-MNIST."""

from dataclasses import replace
from functools import partial

import numpy as np

from harness import data
from harness.contest import Contest, Fitter
from harness.objective import LOSSES, Problem
from jobs import peers


def cifar_softmax(contest: Contest) -> None:
    problem = Problem(data.cifar(contest.folder, first=contest.first), LOSSES["softmax"], 1e-3)
    rivals = {
        "PyTorch L-BFGS": peers.pytorch,
        **peers.logistic_regressions("newton-cg"),
    }
    if contest.with_peers:
        rivals["plain candle, L-BFGS"] = peers.candle()
    # The main job, and its peers are slow: they get twice the usual time.
    replace(contest, cap=2 * contest.cap).fit("CIFAR-10 softmax, λ 1e-3", problem, "", rivals)


def cifar_hinge(contest: Contest) -> None:
    rows = data.cifar(contest.folder, first=contest.first)
    ours, value, best = contest.solve(Problem(rows, LOSSES["hinge"], 1e-2), "--loss hinge")
    job = "CIFAR-10 sum-rule hinge, λ 1e-2"
    if not contest.with_peers:
        return contest.row_alone(job, ours, f"{value:.7g}")
    softmax = contest.measure(contest.train(rows.path, "--l2 1e-3 --scale none"))
    contest.row(job, ours, f"{value / best - 1:.1e}", "our own softmax", softmax.seconds, "", short=False)


def cifar_ridge(contest: Contest) -> None:
    problem = Problem(data.cifar(contest.folder, first=contest.first), LOSSES["squared"], 1e-2)
    contest.fit("CIFAR-10 ridge classifier, λ 1e-2", problem, "--loss squared", {"scikit-learn": peers.ridge})


def on_fashion(contest: Contest, loss: str) -> Problem:
    return Problem(data.fashion(contest.folder, first=contest.first), LOSSES[loss], 1e-3)


def fashion_softmax(contest: Contest) -> None:
    rivals = {"PyTorch L-BFGS": peers.pytorch}
    contest.fit("Fashion-MNIST softmax, λ 1e-3", on_fashion(contest, "softmax"), "", rivals)


def fashion_svm(contest: Contest, name: str, loss: str, rivals: dict[str, Fitter]) -> None:
    contest.fit(
        f"Fashion-MNIST {name}, λ 1e-3", on_fashion(contest, loss), f"--no-bias --loss {loss}", rivals
    )


def fashion_max_hinge(contest: Contest) -> None:
    rivals = {"LIBLINEAR dual": peers.linear_svc(0.03, multi_class="crammer_singer")}
    fashion_svm(contest, "max-rule hinge", "hinge-max", rivals)


def fashion_one_vs_all(contest: Contest) -> None:
    rivals = {
        "LIBLINEAR dual": peers.linear_svc(0.2, "OneVsRestClassifier", dual=True),
        "Snap ML": peers.snap_ml(2.5e-3),
        "Snap ML, a process for each core": peers.snap_ml(2.5e-3, "OneVsRestClassifier"),
    }
    fashion_svm(contest, "one-vs-all squared hinge", "squared-hinge --multiclass one-vs-all", rivals)


def fashion_all_pairs(contest: Contest) -> None:
    rivals = {"LIBLINEAR dual": peers.linear_svc(0.2, "OneVsOneClassifier", dual=True)}
    fashion_svm(contest, "all-pairs squared hinge", "squared-hinge --multiclass all-pairs", rivals)


def fashion_folds(contest: Contest) -> None:
    train, test = (data.fashion(contest.folder, test, contest.first) for test in (False, True))
    penalties = np.geomspace(1e-1, 10**-4.5, 8)
    peer = partial(peers.cross_validation, train, test, penalties, "newton-cg")
    options = f"--scale none --folds 5 --l2 {','.join(map(str, penalties))} --test {test.path}"
    command = contest.train(train.path, options)
    contest.score("Fashion-MNIST, 5 folds × 8 λ", command, "test_accuracy", {"LogisticRegressionCV": peer})


JOBS = [
    cifar_softmax,
    cifar_hinge,
    cifar_ridge,
    fashion_softmax,
    fashion_max_hinge,
    fashion_one_vs_all,
    fashion_all_pairs,
    fashion_folds,
]
