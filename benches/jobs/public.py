"""Public data sets for the kinds of job that `shapes.py` and `tasks.py` run on synthetic rows.

DATA_DIR holds `banking77/train.csv` (PolyAI), `goemotions/train.tsv` (Demszky et al.), `a9a/a9a.txt`
(UCI's Adult, from the LIBSVM collection), `Folds5x2_pp.xlsx` (UCI's power plant), and `letor/test.txt`
(LETOR 4.0, Qin and Liu). Texts are embedded by all-MiniLM-L6-v2.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from sklearn.datasets import load_breast_cancer, load_svmlight_file

from harness import data, text
from harness.contest import Contest
from harness.objective import LOSSES, Problem
from harness.program import binary, probe, run, scratch
from jobs import peers, tasks


def sample(contest: Contest, *arrays: np.ndarray) -> list[np.ndarray]:
    """As many random rows as the contest takes."""
    rows = np.sort(np.random.default_rng(0).permutation(len(arrays[0]))[: contest.first])
    return [array[rows] for array in arrays]


def standardised(values: np.ndarray) -> np.ndarray:
    return np.asarray((values - values.mean(0)) / values.std(0, dtype=np.float64), np.float32)


def embedded(texts: list[str]) -> np.ndarray:
    source, out = scratch() / "texts.txt", scratch() / "embeddings.safetensors"
    source.write_text("".join(" ".join(line.split()) + "\n" for line in texts), encoding="utf-8")
    run([binary(), "embed", "sentence-transformers/all-MiniLM-L6-v2", source, "--out", out])
    return load_file(out)["features"].copy()


def dense(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A LIBSVM file's features, classes from 0, and any queries."""
    x, y, queries = load_svmlight_file(path, dtype=np.float32, query_id=True)
    return x.toarray(), np.unique(y, return_inverse=True)[1], queries


def banking77_embeddings(contest: Contest) -> None:
    texts, labels = zip(*text.banking77(contest.folder / "banking77"), strict=True)
    x, names = sample(contest, embedded(list(texts)), np.array(labels))
    problem = Problem(data.saved(x, np.unique(names, return_inverse=True)[1]), LOSSES["softmax"], 1e-5)
    rivals = {"PyTorch L-BFGS": peers.pytorch, **peers.logistic_regressions("newton-cg")}
    contest.fit(tasks.named("banking77 embeddings", x), problem, "", rivals)


def goemotions_embeddings(contest: Contest) -> None:
    """The first 10,000 comments."""
    cells = [line.split("\t") for line in text.lines(contest.folder / "goemotions/train.tsv")[:10_000]]
    y = np.array([[str(label) in row[1].split(",") for label in range(28)] for row in cells])
    x, y = sample(contest, embedded([row[0] for row in cells]), y)
    tasks.fit_multilabel(contest, "GoEmotions embeddings", standardised(x), y)


def adult(contest: Contest) -> None:
    rows = data.saved(*sample(contest, *dense(contest.folder / "a9a/a9a.txt")[:2]))
    rivals = peers.logistic_regressions("newton-cholesky", "lbfgs")
    problem = Problem(rows, LOSSES["logistic"], 1e-3)
    contest.fit(tasks.named("a9a logistic", rows.x), problem, "--loss logistic", rivals)
    loss = "hinge --multiclass one-vs-all"
    rivals = {"LIBLINEAR dual": peers.linear_svc(0.05, loss="hinge", dual=True)}
    problem = Problem(rows, LOSSES[loss], 1e-3)
    contest.fit(tasks.named("a9a hinge", rows.x), problem, f"--no-bias --loss {loss}", rivals)


def breast_cancer(contest: Contest) -> None:
    x, y = load_breast_cancer(return_X_y=True)
    problem = Problem(data.saved(standardised(x), y), LOSSES["logistic"], 1e-3)
    rivals = peers.logistic_regressions("newton-cholesky", "lbfgs")
    job = tasks.named("Breast cancer logistic", x)
    replace(contest, program=probe).fit(job, problem, "--loss logistic", rivals)


def power_plant(contest: Contest) -> None:
    from openpyxl import load_workbook

    sheet = load_workbook(contest.folder / "Folds5x2_pp.xlsx", read_only=True).worksheets[0]
    table = standardised(np.array(list(sheet.values)[1:]))
    x, y = sample(contest, table[:, :-1], table[:, -1].astype(np.float64))
    tasks.fit_ridge(replace(contest, program=probe), "Power plant ridge", x, y)
    tasks.fit_svr(replace(contest, program=probe), "Power plant SVR", x, y)


def letor(contest: Contest) -> None:
    x, relevance, queries = (array[: contest.first] for array in dense(contest.folder / "letor/test.txt"))
    tasks.fit_ranking(replace(contest, program=probe), "LETOR ranking", x, relevance, queries)


JOBS = [banking77_embeddings, goemotions_embeddings, adult, breast_cancer, power_plant, letor]
