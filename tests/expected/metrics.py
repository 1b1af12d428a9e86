"""Writes metrics.json: seeded predictions, and what scikit-learn makes of them."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import metrics as sk

ROWS = 48
random = np.random.default_rng(0)
weights = random.choice([0.0, 0.5, 1.0, 3.0], ROWS, p=[0.1, 0.3, 0.3, 0.3])
weighted = {"sample_weight": weights}


def case(task: str, targets: Any, decisions: Any, scores: Any, probabilities: Any, **expected: Any) -> Any:
    """One evaluation. Expected keys are JSON pointers with `__` for `/`."""
    return {
        "task": task,
        "targets": targets,
        "decisions": decisions,
        "scores": scores.ravel(),
        "probabilities": None if probabilities is None else probabilities.ravel(),
        "weights": weights,
        "expected": {"/" + key.replace("__", "/"): value for key, value in expected.items()},
    }


def names(count: int) -> list[str]:
    return [str(number) for number in range(count)]


def calibration_error(chances: Any, outcomes: Any) -> float:
    """Over 15 bins of equal width: each bin's share of the weight, times how far its mean chance is off."""
    bins = np.digitize(chances, np.linspace(0, 1, 16)[1:-1])
    members = [bins == each for each in np.unique(bins[weights > 0])]
    gaps = [abs(np.average(chances[rows] - outcomes[rows], weights=weights[rows])) for rows in members]
    return float(np.average(gaps, weights=[weights[rows].sum() for rows in members]))


def classes(count: int) -> Any:
    labels = random.integers(count, size=ROWS)
    scores = (random.normal(size=(ROWS, count)) + 1.5 * np.eye(count)[labels]).round(3)
    chances = (np.exp(scores) / np.exp(scores).sum(1, keepdims=True)).astype(np.float32)
    decided = scores.argmax(1)
    precision, recall, f1, support = sk.precision_recall_fscore_support(labels, decided, **weighted)
    return case(
        "classify",
        {"Classes": {"names": names(count), "labels": labels}},
        decided,
        scores,
        chances,
        accuracy=sk.accuracy_score(labels, decided, **weighted),
        balanced_accuracy=sk.balanced_accuracy_score(labels, decided, **weighted),
        **{f"top_{k}_accuracy": sk.top_k_accuracy_score(labels, chances, k=k, **weighted) for k in (2, 3, 5)},
        log_loss=sk.log_loss(labels, chances, **weighted),
        auc=sk.roc_auc_score(labels, chances, multi_class="ovr", **weighted),
        micro_f1=sk.f1_score(labels, decided, average="micro", **weighted),
        macro_f1=sk.f1_score(labels, decided, average="macro", **weighted),
        calibration_error=calibration_error(chances.max(1), decided == labels),
        mean_confidence=np.average(chances.max(1), weights=weights),
        classes__0__average_precision=sk.average_precision_score(labels == 0, chances[:, 0], **weighted),
        classes__1__precision=precision[1],
        classes__2__recall=recall[2],
        classes__3__f1=f1[3],
        classes__4__support=support[4],
        **{
            f"confusion__1__{c}": n for c, n in enumerate(sk.confusion_matrix(labels, decided, **weighted)[1])
        },
    )


def binary_with_ties() -> Any:
    labels = random.integers(2, size=ROWS)
    scores = (random.normal(size=ROWS) + labels - 0.5).round()
    decided = (scores > 0).astype(int)
    chances = (1 / (1 + np.exp(np.outer(scores, [0.9, -0.9]) + [0.1, -0.1]))).astype(np.float32)
    return case(
        "classify",
        {"Classes": {"names": names(2), "labels": labels}},
        decided,
        scores,
        chances,
        accuracy=sk.accuracy_score(labels, decided, **weighted),
        auc=sk.roc_auc_score(labels, scores, **weighted),
        average_precision=sk.average_precision_score(labels, scores, **weighted),
        calibration_error=calibration_error(chances[:, 1], labels),
        mean_confidence=np.average(chances[np.arange(ROWS), decided], weights=weights),
    )


def label_sets(count: int) -> Any:
    truth = random.random((ROWS, count)) < 0.3
    scores = (random.normal(size=truth.shape) + 2 * truth - 1).round(3)
    chances, decided = (1 / (1 + np.exp(-scores))).astype(np.float32), scores > 0
    targets = {"LabelSets": {"names": names(count), "sets": [row.nonzero()[0][::-1] for row in truth]}}
    return case(
        "multilabel",
        targets,
        [row.nonzero()[0] for row in decided],
        scores,
        chances,
        accuracy=sk.accuracy_score(truth, decided, **weighted),
        micro_f1=sk.f1_score(truth, decided, average="micro", **weighted),
        macro_f1=sk.f1_score(truth, decided, average="macro", **weighted),
        row_f1=sk.f1_score(truth, decided, average="samples", zero_division=1, **weighted),
        hamming_loss=sk.hamming_loss(truth, decided, **weighted),
        log_loss=sk.log_loss(truth.ravel(), chances.ravel(), sample_weight=weights.repeat(count)),
        auc=sk.roc_auc_score(truth, scores, **weighted),
        average_precision=sk.average_precision_score(truth, scores, **weighted),
        micro_average_precision=sk.average_precision_score(truth, scores, average="micro", **weighted),
    )


def values(count: int) -> Any:
    truth = (random.normal(size=(ROWS, count)) * np.arange(1, count + 1)).round(3)
    predicted = (truth + random.normal(size=truth.shape)).round(3)
    return case(
        "regress",
        {"Values": {"names": names(count), "values": truth.ravel()}},
        predicted.ravel(),
        predicted,
        None,
        rmse=sk.mean_squared_error(truth, predicted, **weighted) ** 0.5,
        mae=sk.mean_absolute_error(truth, predicted, **weighted),
        r2=sk.r2_score(truth, predicted, **weighted),
        outputs__1__r2=sk.r2_score(truth[:, 1], predicted[:, 1], **weighted),
    )


def relevance() -> Any:
    truth, groups = random.integers(4, size=ROWS), random.integers(3, size=ROWS)
    scores = (truth + 2 * random.normal(size=ROWS)).round()
    members = [(groups == group) & (weights > 0) for group in range(3)]

    def ndcg(places: int | None) -> Any:
        each = [sk.ndcg_score([truth[rows]], [scores[rows]], k=places) for rows in members]
        return np.average(each, weights=[weights[rows].mean() for rows in members])

    targets = {"Relevance": {"relevance": truth, "groups": groups}}
    return case("rank", targets, scores, scores, None, ndcg=ndcg(None), ndcg_at_10=ndcg(10))


cases = [classes(6), binary_with_ties(), label_sets(4), values(3), relevance()]
lines = [json.dumps(each, default=lambda array: array.tolist(), separators=(",", ":")) for each in cases]
Path(__file__).with_suffix(".json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
