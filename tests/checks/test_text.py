"""Raw text files with no option but the label, and their features beside scikit-learn's."""

import io
import os
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from harness.program import binary, run
from raw_text import CORPORA, read


def train(name: str, model: Path) -> Path:
    """Returns the test file."""
    folder, corpus = Path(os.environ["CANDLE_LINEAR_TEXTS"]) / name, CORPORA[name]
    run([binary(), "train", folder / corpus.train, "--label", corpus.label, "--out", model])
    return folder / corpus.test


@pytest.mark.parametrize("name", CORPORA)
def test_defaults_reach_the_goal(name: str, model: Path) -> None:
    result = run([binary(), "eval", model, train(name, model), "--json"]).json
    assert result[CORPORA[name].metric] >= CORPORA[name].goal


def words(text: str) -> list[str]:
    return re.findall(r"\w+|[^\w\s]", text.lower())


def words_and_pairs(text: str) -> list[str]:
    ends = ["", *words(text), ""]
    return words(text) + [f"{first} {second}" for first, second in zip(ends, ends[1:], strict=False)]


def ngrams(text: str) -> list[str]:
    padded = [f" {word} " for word in words(text)]
    return [
        word[at : at + size] for word in padded for size in (3, 4, 5) for at in range(len(word) - size + 1)
    ]


def test_trec_is_well_calibrated_and_has_the_features_of_scikit_learn(model: Path) -> None:
    test = train("trec", model)
    assert run([binary(), "eval", model, test, "--json"]).json["log_loss"] <= 0.3

    stored = run([binary(), "inspect", model, "--json"]).json["schema"]["columns"][0]["vocabulary"]
    known, new = ([text for text, _ in read(file)] for file in (test.with_name(CORPORA["trec"].train), test))
    blocks = []
    for key, analyzer in [("words", words_and_pairs), ("ngrams", ngrams)]:
        theirs = TfidfVectorizer(analyzer=analyzer, sublinear_tf=True, min_df=2).fit(known)
        assert set(stored[key]) == set(theirs.vocabulary_)
        blocks.append(theirs.transform(new)[:, [theirs.vocabulary_[term] for term in stored[key]]])
    head, table = load_file(model), run([binary(), "predict", model, test, "--scores"]).output
    ours = np.loadtxt(io.StringIO(table), delimiter=",", skiprows=1, usecols=range(-6, 0))
    np.testing.assert_allclose(ours, sparse.hstack(blocks) @ head["weight"].T + head["bias"], atol=1e-4)
