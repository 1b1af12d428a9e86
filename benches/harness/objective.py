"""The objectives in float64, written from their formulas and sharing nothing with the Rust code."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load_file

from harness.data import Rows

Loss = Callable[[np.ndarray, np.ndarray], Any]
"""The mean loss of scores [rows, outputs] and targets [rows], or of 0 and 1 [rows, outputs]."""


class Linear(NamedTuple):
    weight: np.ndarray
    bias: Any = 0.0

    @classmethod
    def load(cls, path: Path) -> "Linear":
        tensors = load_file(path)
        return cls(tensors["weight"], tensors["bias"])

    def scores(self, x: Any) -> np.ndarray:
        weight = np.ascontiguousarray(self.weight.T, np.float64)
        parts = [x[row : row + 4096].astype(np.float64) @ weight for row in range(0, x.shape[0], 4096)]
        return np.concatenate(parts) + self.bias


@dataclass(frozen=True)
class Problem:
    rows: Rows
    loss: Loss
    l2: float
    l1: float = 0

    def value(self, model: Linear) -> float:
        penalty = self.l2 / 2 * np.square(model.weight, dtype=np.float64).sum()
        penalty += self.l1 * np.abs(model.weight).sum(dtype=np.float64)
        return float(self.loss(model.scores(self.rows.x), self.rows.y) + penalty)

    @property
    def c(self) -> float:
        """The C of scikit-learn and LIBLINEAR."""
        return 1 / (len(self.rows.y) * (self.l2 + self.l1))


def violations(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    margins = 1 + scores - np.take_along_axis(scores, labels[:, None], 1)
    np.put_along_axis(margins, labels[:, None], 0, 1)
    return margins.clip(0)


def signs(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each class against the rest. A single output stands for the later of two classes."""
    if labels.ndim == 2:
        return 2.0 * labels - 1
    outputs = np.arange(scores.shape[1]) if scores.shape[1] > 1 else 1
    return np.where(labels[:, None] == outputs, 1.0, -1.0)


def softmax(scores: np.ndarray, labels: np.ndarray) -> float:
    scores = scores - scores.max(1, keepdims=True)
    return float(np.mean(np.log(np.exp(scores).sum(1)) - scores[np.arange(len(labels)), labels]))


def all_pairs_squared_hinge(scores: np.ndarray, labels: np.ndarray) -> float:
    pairs = itertools.combinations(range(labels.max() + 1), 2)
    code = np.column_stack([(labels == later) * 1.0 - (labels == earlier) for earlier, later in pairs])
    return float(np.mean(np.sum(code**2 * (1 - code * scores).clip(0) ** 2, 1)))


LOSSES: dict[str, Loss] = {
    "softmax": softmax,
    "hinge": lambda s, y: violations(s, y).sum(1).mean(),
    "hinge-max": lambda s, y: violations(s, y).max(1).mean(),
    "squared-hinge": lambda s, y: (violations(s, y) ** 2).sum(1).mean(),
    "logistic": lambda s, y: np.logaddexp(0, -signs(s, y) * s).sum(1).mean(),
    "squared": lambda s, y: ((s - signs(s, y)) ** 2 / 2).sum(1).mean(),
    "hinge --multiclass one-vs-all": lambda s, y: (1 - signs(s, y) * s).clip(0).sum(1).mean(),
    "squared-hinge --multiclass one-vs-all": lambda s, y: ((1 - signs(s, y) * s).clip(0) ** 2).sum(1).mean(),
    "squared-hinge --multiclass all-pairs": all_pairs_squared_hinge,
}
"""By what follows `--loss` on our command line."""
