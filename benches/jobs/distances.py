"""Nearest neighbours and RBF features on Fashion-MNIST. They are judged by a metric, not an objective."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from harness import data
from harness.contest import Contest, Trial, timed
from harness.program import run
from jobs import peers

K = 5
LANDMARKS = 1000
Search = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]


def pytorch(stored: np.ndarray, queries: np.ndarray) -> tuple[float, np.ndarray]:
    import torch

    rows, blocks = torch.from_numpy(stored), torch.from_numpy(queries).split(500)
    lengths = rows.square().sum(1)

    def search(block: torch.Tensor) -> torch.Tensor:
        return torch.addmm(lengths, block, rows.T, alpha=-2).topk(K, largest=False).indices

    return timed(lambda: torch.cat([search(block) for block in blocks]).numpy())


def faiss_flat(metric: str, stored: np.ndarray, queries: np.ndarray) -> tuple[float, np.ndarray]:
    import faiss

    index = faiss.IndexFlat(stored.shape[1], getattr(faiss, f"METRIC_{metric}"))
    index.add(stored)
    return timed(lambda: index.search(queries, K)[1])


def vote(search: Search, train: data.Rows, test: data.Rows) -> Iterator[Trial]:
    seconds, nearest = search(train.x, test.x)
    labels = train.y[nearest]
    # Of the classes with the most votes, the one with the nearest member.
    votes = (labels[:, :, None] == labels[:, None, :]).sum(2)
    yield Trial(seconds, np.mean(labels[np.arange(len(labels)), votes.argmax(1)] == test.y))


def neighbours(contest: Contest) -> None:
    train = data.fashion(contest.folder, first=contest.first)
    searches: list[tuple[str, int, dict[str, Search]]] = [
        ("l2", 10_000, {"PyTorch matmul and top-k": pytorch, "FAISS": partial(faiss_flat, "L2")}),
        ("l1", 1000, {"FAISS": partial(faiss_flat, "L1")}),
    ]
    for metric, queries, rivals in searches:
        test = data.fashion(contest.folder, test=True, first=contest.size(queries))
        run(contest.train(train.path, f"--model knn --neighbors {K} --metric {metric} --scale none"))
        contest.score(
            f"Fashion-MNIST {K}-NN, {metric.upper()}, {len(test.y):,} queries",
            [contest.program(), "eval", contest.model, test.path, "--json"],
            "accuracy",
            {name: partial(vote, search, train, test) for name, search in rivals.items()},
        )


def rbf(contest: Contest) -> None:
    train, test = (data.fashion(contest.folder, test, contest.first) for test in (False, True))
    gamma, l2 = 1 / float(train.x.var(0).sum()), 1e-4

    def peer() -> Iterator[Trial]:
        from sklearn.kernel_approximation import Nystroem
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        peers.scikit_learn()
        head = LogisticRegression(C=1 / (len(train.y) * l2), solver="newton-cg")
        pipeline = make_pipeline(Nystroem(gamma=gamma, n_components=LANDMARKS, random_state=0), head)
        seconds, _ = timed(lambda: pipeline.fit(train.x, train.y))
        yield Trial(seconds, pipeline.score(test.x, test.y))

    options = (
        f"--basis rbf --basis-size {LANDMARKS} --gamma {gamma} --l2 {l2} --scale none --test {test.path}"
    )
    job = f"Fashion-MNIST softmax on {LANDMARKS:,} RBF features"
    contest.score(job, contest.train(train.path, options), "test_accuracy", {"scikit-learn Nystroem": peer})


def one_class(contest: Contest) -> None:
    rows, nu = data.fashion(contest.folder, first=contest.size(20_000)), 0.05
    gamma = 1 / float(rows.x.var(0).sum())

    def peer(exact: bool) -> Iterator[Trial]:
        from sklearn.kernel_approximation import Nystroem
        from sklearn.linear_model import SGDOneClassSVM
        from sklearn.pipeline import make_pipeline
        from sklearn.svm import OneClassSVM

        peers.scikit_learn()
        basis = Nystroem(gamma=gamma, n_components=min(LANDMARKS, len(rows.x)), random_state=0)
        approximate = make_pipeline(basis, SGDOneClassSVM(nu=nu, random_state=0))
        model = OneClassSVM(gamma=gamma, nu=nu, cache_size=2000) if exact else approximate
        seconds, _ = timed(lambda: model.fit(rows.x))
        yield Trial(seconds, np.mean(model.predict(rows.x[:4000]) > 0))

    options = f"--task outliers --nu {nu} --basis-size {LANDMARKS} --gamma {gamma} --scale none"
    rivals = {"LIBSVM, exact kernel": partial(peer, True), "scikit-learn Nystroem, SGD": partial(peer, False)}
    job = f"One-class SVM, ν {nu}, {len(rows.x):,} Fashion-MNIST rows"
    contest.score(job, contest.train(rows.path, options), "train_inlier_share", rivals)


JOBS = [neighbours, rbf, one_class]
