"""Real texts as TF-IDF matrices, in memory and in SciPy's files."""

import csv
import functools
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from harness.data import Rows
from harness.program import scratch

Labelled = list[tuple[str, str]]
"""Each text and its label."""


def lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").rstrip("\n").split("\n")


def banking77(folder: Path) -> Labelled:
    with (folder / "train.csv").open(newline="", encoding="utf-8") as file:
        return [(row["text"], row["category"]) for row in csv.DictReader(file)]


def sst2(folder: Path) -> Labelled:
    return [(line[2:], line[0]) for line in lines(folder / "stsa.binary.train")]


def trec(folder: Path) -> Labelled:
    return [(row["sentence"], row["label"]) for row in map(json.loads, lines(folder / "train_full.jsonl"))]


def goemotions(folder: Path) -> Labelled:
    """Each comment's first emotion, since LIBLINEAR takes one label a row."""
    cells = (line.split("\t") for line in lines(folder / "train.tsv"))
    return [(text, labels.split(",")[0]) for text, labels, _ in cells]


def dialogues(folder: Path) -> Labelled:
    """Each turn of the Schema-Guided Dialogue data, labelled by its domain, such as `Flights`."""
    files = (json.loads(path.read_bytes()) for path in sorted(folder.glob("train/dialogues_*.json")))
    turns = (turn for file in files for dialogue in file for turn in dialogue["turns"])
    return [(turn["utterance"], turn["frames"][0]["service"].partition("_")[0]) for turn in turns]


READERS: dict[str, Callable[[Path], Labelled]] = {
    reader.__name__: reader for reader in [sst2, trec, banking77, goemotions, dialogues]
}


@functools.cache
def tfidf(folder: Path, name: str, first: int | None = None) -> Rows:
    """Word 1- and 2-grams, with punctuation as words, beside character 2- to 5-grams inside words.

    Counts are sublinear, and each of the two blocks has unit length. With `first`, so many rows are drawn.
    """
    labelled = READERS[name](folder / name)
    if first:
        labelled = [labelled[row] for row in np.random.default_rng(0).permutation(len(labelled))[:first]]
    texts = [text for text, _ in labelled]
    blocks = [
        TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]"),
        TfidfVectorizer(sublinear_tf=True, ngram_range=(2, 5), analyzer="char_wb"),
    ]
    x = sparse.hstack([block.fit_transform(texts) for block in blocks], "csr", np.float32)
    x.sort_indices()
    y = np.unique([label for _, label in labelled], return_inverse=True)[1]
    path = scratch() / f"{name}-{len(y)}.npz"
    sparse.save_npz(path, x, compressed=False)
    np.save(path.with_suffix(".npy"), y)
    return Rows(path, x, y)


def labels(rows: Rows) -> str:
    """The option that gives our program the labels of a matrix."""
    return f"--labels {rows.path.with_suffix('.npy')}"
