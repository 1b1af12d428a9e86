"""CIFAR-10, Fashion-MNIST and seeded synthetic rows, each in memory and in a file that we read."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from harness.program import scratch


@dataclass(frozen=True)
class Rows:
    path: Path
    x: Any
    """[rows, features] of float32, dense or sparse."""
    y: np.ndarray


def saved(x: np.ndarray, y: np.ndarray, **more: np.ndarray) -> Rows:
    path = Path(tempfile.mkdtemp(dir=scratch()), "rows.safetensors")
    save_file({"features": x, "labels": y, **more}, path)
    return Rows(path, x, y)


def table(x: np.ndarray, y: np.ndarray) -> Rows:
    path = Path(tempfile.mkdtemp(dir=scratch()), "rows.csv")
    names = ",".join(["label", *(f"x{column}" for column in range(x.shape[1]))])
    np.savetxt(path, np.column_stack([y, x]), "%.9g", ",", header=names, comments="")
    return Rows(path, x, y)


def cifar_records(folder: Path, pattern: str) -> np.ndarray:
    """Each row is a label, then the red, green and blue planes."""
    batches = sorted((folder / "cifar-10-batches-bin").glob(pattern))
    return np.concatenate([np.fromfile(batch, np.uint8).reshape(-1, 3073) for batch in batches])


def cifar(folder: Path, test: bool = False, first: int | None = None) -> Rows:
    records = cifar_records(folder, "test_batch.bin" if test else "data_batch_*.bin")[:first]
    x, y = records[:, 1:] / np.float32(255), records[:, 0].astype(np.int64)
    return saved(x, y) if first else Rows(folder / "cifar-10-batches-bin", x, y)


def fashion(folder: Path, test: bool = False, first: int | None = None) -> Rows:
    path = folder / f"fashion-{'test' if test else 'train'}.safetensors"
    tensors = load_file(path)
    x, y = tensors["features"][:first], tensors["labels"][:first]
    return saved(x, y) if first else Rows(path, x, y)


def embeddings(
    rows: int, columns: int, classes: int, seed: int = 0, part: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Overlapping classes with correlated columns. `seed` picks the distribution, and `part` rows of it."""
    shape, random = np.random.default_rng(seed), np.random.default_rng([1 + seed, part])
    factors = min(columns, 256)
    # The k-th factor's variance falls as 1 / k.
    mixing = (shape.standard_normal((columns, factors)) / np.sqrt(np.arange(1, factors + 1))).T
    centres = shape.standard_normal((classes, factors), np.float32) * (3 / factors**0.5)
    y = random.integers(classes, size=rows)
    latent = centres[y] + random.standard_normal((rows, factors), np.float32)
    x = latent @ (0.4 * mixing).astype(np.float32)
    x += 0.1 * random.standard_normal((rows, columns), np.float32)
    return x, y


def write_documents(path: Path, rows: int, columns: int, classes: int, seed: int = 0) -> None:
    """LIBSVM text like bags of words: Zipf frequencies, about 70 words a row, and unit length."""
    random = np.random.default_rng(seed)
    with path.open("w") as file:
        for label in random.integers(classes, size=rows):
            words = (columns ** random.random(90)).astype(np.int64)
            # A few of a row's words lean to its class.
            words[:25] += label - words[:25] % classes
            words = np.unique(words.clip(1, columns))
            values = np.log1p(words)
            values /= np.linalg.norm(values)
            pairs = map("{}:{:.5f}".format, words.tolist(), values.tolist())
            file.write(f"{label} {' '.join(pairs)}\n")
