"""Linear classifiers on CIFAR-10 and Fashion-MNIST."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from harness import data
from harness.contest import Contest, Fitter, Trial, timed
from harness.objective import LOSSES, Problem
from harness.program import median
from jobs import peers


def cifar_softmax(contest: Contest) -> None:
    problem = Problem(data.cifar(contest.folder, first=contest.first), LOSSES["softmax"], 1e-3)
    rivals = {
        "PyTorch L-BFGS": peers.pytorch,
        "scikit-learn newton-cg": peers.logistic_regression("newton-cg"),
        "plain candle, L-BFGS": peers.candle(),
    }
    # The main job, and its peers are slow: they get twice the usual time.
    replace(contest, cap=2 * contest.cap).fit("CIFAR-10 softmax, λ 1e-3", problem, "", rivals)


def cifar_hinge(contest: Contest) -> None:
    rows = data.cifar(contest.folder, first=contest.first)
    ours, value, best = contest.solve(Problem(rows, LOSSES["hinge"], 1e-2), "--loss hinge")
    softmax = median(contest.train(rows.path, "--l2 1e-3 --scale none"))
    job, distance = "CIFAR-10 sum-rule hinge, λ 1e-2", f"{value / best - 1:.1e}"
    contest.row(job, ours, distance, "our own softmax", softmax.seconds, "", short=False)


def cifar_ridge(contest: Contest) -> None:
    problem = Problem(data.cifar(contest.folder, first=contest.first), LOSSES["squared"], 1e-2)
    contest.fit("CIFAR-10 ridge classifier, λ 1e-2", problem, "--loss squared", {"scikit-learn": peers.ridge})


def on_fashion(contest: Contest, loss: str) -> Problem:
    return Problem(data.fashion(contest.folder, first=contest.first), LOSSES[loss], 1e-3)


def fashion_softmax(contest: Contest) -> None:
    rivals = {"PyTorch L-BFGS": peers.pytorch}
    contest.fit("Fashion-MNIST softmax, λ 1e-3", on_fashion(contest, "softmax"), "", rivals)


def fashion_svm(contest: Contest, name: str, loss: str, peer: Fitter) -> None:
    rivals = {"LIBLINEAR dual": peer}
    contest.fit(
        f"Fashion-MNIST {name}, λ 1e-3", on_fashion(contest, loss), f"--no-bias --loss {loss}", rivals
    )


def fashion_max_hinge(contest: Contest) -> None:
    fashion_svm(contest, "max-rule hinge", "hinge-max", peers.linear_svc(multi_class="crammer_singer"))


def fashion_one_vs_all(contest: Contest) -> None:
    loss = "squared-hinge --multiclass one-vs-all"
    fashion_svm(contest, "one-vs-all squared hinge", loss, peers.linear_svc("OneVsRestClassifier", dual=True))


def fashion_all_pairs(contest: Contest) -> None:
    loss = "squared-hinge --multiclass all-pairs"
    fashion_svm(contest, "all-pairs squared hinge", loss, peers.linear_svc("OneVsOneClassifier", dual=True))


def fashion_folds(contest: Contest) -> None:
    train, test = (data.fashion(contest.folder, test, contest.first) for test in (False, True))
    penalties = np.geomspace(1e-1, 10**-4.5, 8)

    def peer() -> Iterator[Trial]:
        from sklearn.linear_model import LogisticRegressionCV

        peers.scikit_learn()
        mean, strengths = train.x.mean(0), 1 / (0.8 * len(train.y) * penalties)
        x = train.x - mean
        search = LogisticRegressionCV(Cs=strengths, cv=5, solver="newton-cg", tol=1e-3)
        seconds, _ = timed(lambda: search.fit(x, train.y))
        yield Trial(seconds, search.score(test.x - mean, test.y))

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
