"""From raw text to a model and to answers, beside scikit-learn: accuracy, time and memory.

    python benches/raw_text.py FOLDER [NAME ...]

FOLDER holds the public files that `CORPORA` names; any that is missing is skipped. Our time is the whole
process with no option but the label: reading, the search for λ and saving. scikit-learn's is its two
vectorisers and one `LinearSVC(C=0.5)`, on texts in memory. Both then answer the test texts, repeated to
50,000: our whole process against its `predict`. The name `memory` trains on SST-2, and on ten copies of
it in ten alphabets, so that the vocabulary grows with the rows.

The exit status is 1 if a score is below its goal, if we train more slowly on banking77, or if we predict less
than five times as fast.
"""

import argparse
import csv
import json
import statistics
import string
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from harness.program import binary, median, run, scratch

PREDICTED = 50_000


def read(path: Path) -> list[tuple[str, Any]]:
    """Each text with its label, or with its list of labels."""
    with path.open(newline="", encoding="utf-8") as file:
        if path.suffix == ".csv":
            return [(row["text"], row["category"]) for row in csv.DictReader(file)]
        if path.suffix == ".tsv":
            return [(text, labels.split(",")) for text, labels, _ in csv.reader(file, delimiter="\t")]
        if path.suffix == ".jsonl":
            return [(row["sentence"], row["label"]) for row in map(json.loads, file)]
        return [(line[2:].strip(), line[0]) for line in file]


@dataclass(frozen=True)
class Corpus:
    train: str
    test: str
    goal: float
    label: str = "label"
    metric: str = "accuracy"


CORPORA = {
    "banking77": Corpus("train.csv", "test.csv", 0.91, "category"),
    "sst2": Corpus("stsa.binary.train", "stsa.binary.test", 0.825),
    "trec": Corpus("train_full.jsonl", "test.jsonl", 0.89),
    "goemotions": Corpus("train.tsv", "test.tsv", 0.56, "column2", "micro_f1"),
}


def seconds(job: Callable[[], object]) -> float:
    """The median of three runs, or of as many as start within four seconds."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 4:
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def theirs(corpus: Corpus, folder: Path, many: list[str]) -> tuple[float, float, float]:
    """The test score, and the seconds to train and to predict."""
    (texts, labels), (test, truth) = (
        zip(*read(folder / file), strict=True) for file in (corpus.train, corpus.test)
    )
    words = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]")
    letters = TfidfVectorizer(sublinear_tf=True, ngram_range=(2, 5), analyzer="char_wb")
    machine = LinearSVC(C=0.5)
    if corpus.metric == "micro_f1":
        marks = MultiLabelBinarizer().fit(labels)
        labels, truth, machine = marks.transform(labels), marks.transform(truth), OneVsRestClassifier(machine)
    pipeline = make_pipeline(make_union(words, letters), machine)
    training = seconds(lambda: pipeline.fit(texts, labels))
    # With one label a row, micro-F1 is the accuracy.
    score = f1_score(truth, pipeline.predict(test), average="micro")
    return score, training, seconds(lambda: pipeline.predict(many))


def compare(name: str, corpus: Corpus, folder: Path) -> bool:
    model, lines = scratch() / "model", scratch() / "texts.txt"
    test = [" ".join(text.split()) for text, _ in read(folder / corpus.test)]
    many = [test[row % len(test)] for row in range(PREDICTED)]
    lines.write_text("\n".join(many), encoding="utf-8")
    training = median(
        [binary(), "train", folder / corpus.train, "--label", corpus.label, "--out", model]
    ).seconds
    score = run([binary(), "eval", model, folder / corpus.test, "--json"]).json[corpus.metric]
    predicting = median([binary(), "predict", model, lines]).seconds
    their_score, their_training, their_predicting = theirs(corpus, folder, many)
    print(
        f"| {name} | {corpus.metric} | {score:.1%} | {their_score:.1%} "
        f"| {training:.2f} | {their_training:.2f} | {predicting:.2f} | {their_predicting:.2f} |",
        flush=True,
    )
    is_fast = 5 * predicting <= their_predicting and (name != "banking77" or training <= their_training)
    return bool(score >= corpus.goal and is_fast)


def memory(folder: Path) -> None:
    rows, path = read(folder / CORPORA["sst2"].train), scratch() / "copies.txt"
    letters = string.ascii_lowercase
    print("\n| Rows | Features | Seconds | Peak MB |\n|---|---|---|---|")
    for copies in (1, 10):
        alphabets = [str.maketrans(letters, letters[shift:] + letters[:shift]) for shift in range(copies)]
        lines = (f"{label} {text.translate(alphabet)}\n" for alphabet in alphabets for text, label in rows)
        path.write_text("".join(lines), encoding="utf-8")
        done = run([binary(), "train", path, "--folds", 5, "--out", scratch() / "model"])
        features = run([binary(), "inspect", scratch() / "model", "--json"]).json["features"]
        print(
            f"| {copies * len(rows):,} | {features:,} | {done.seconds:.2f} | {done.megabytes:.0f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[*CORPORA, "memory"])
    arguments = parser.parse_args()
    print("| Texts | Score | Ours | scikit-learn | Our training s | Its | Our prediction s | Its |")
    print("|---" * 8 + "|")
    present = [name for name in arguments.names if name != "memory" and (arguments.folder / name).is_dir()]
    verdicts = [compare(name, CORPORA[name], arguments.folder / name) for name in present]
    if "memory" in arguments.names:
        memory(arguments.folder / "sst2")
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
