"""Patch features beside the same features in PyTorch, on the CIFAR-10 test pictures.

    python benches/patches.py DATA_DIR [--model FILE]

DATA_DIR holds `cifar-10-batches-bin`. Without a model, one of 1,280 filters is trained on the first batch.
Our time is the whole `predict` process. PyTorch's is the features alone, at its fastest batch size, with
the same whitening to few components. The exit status is 1 if the scores differ or we are not 5x faster.
"""

import csv
import sys
import time
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional

from harness import data, report
from harness.program import binary, median, run, scratch

CONTRAST_FLOOR = 40 / 255**2
# Some features round to the neighbouring byte. A misplaced one would move scores by whole units.
SCORE_TOLERANCE = 0.5


def spans(count: int, grid: int) -> torch.Tensor:
    """[grid, count]: each region's mean along one axis."""
    window = -(-6 * count // (5 * grid))
    starts = [index * (count - window) // (grid - 1) for index in range(grid)]
    inside = torch.zeros(grid, count)
    for index, start in enumerate(starts):
        inside[index, start : count - starts[-1 - index]] = 1
    return inside / inside.sum(1, keepdim=True)


class Basis:
    """A model's patch basis, for pictures of 32 x 32 pixels."""

    def __init__(self, tensors: dict[str, torch.Tensor]) -> None:
        _, self.side, self.grid, self.symmetric = tensors["patches.layout"].tolist()
        whitening = tensors["patches.whitening"]
        self.average = torch.full_like(whitening[:1], 1 / whitening[0].numel())
        self.kernels = torch.cat([self.average, whitening])
        even, odd = tensors["patches.filters"].chunk(2, 1)
        self.filters = torch.cat([torch.cat([even, odd], 1), torch.cat([even, -odd], 1)]).T.contiguous()
        self.threshold = tensors["patches.threshold"].item()
        axis = spans(33 - self.side, self.grid)
        self.pooling = torch.kron(axis, axis)

    def __call__(self, pictures: torch.Tensor) -> torch.Tensor:
        maps = functional.conv2d(pictures, self.kernels)
        variance = functional.conv2d(pictures.square(), self.average) - maps[:, :1].square()
        whitened = (maps[:, 1:] * (variance.relu() + CONTRAST_FLOOR).rsqrt()).flatten(2).mT
        responses = whitened @ self.filters
        above = self.pooling @ responses.clamp_min(self.threshold)
        below = self.pooling @ responses.clamp_max_(-self.threshold)
        means = torch.stack([above, -below], 2) - self.threshold
        # [picture, row, column, sign, mirror, filter].
        roots = means.relu_().sqrt_().reshape(len(pictures), self.grid, self.grid, 2, 2, -1)
        if self.symmetric:
            return ((roots[..., 0, :] + roots[..., 1, :].flip(2)) / 2).flatten(1)
        return roots.transpose(3, 4).flatten(1)


def extract(basis: Basis, pictures: torch.Tensor, batch: int) -> tuple[float, torch.Tensor]:
    """Seconds, and the features as bytes."""
    start = time.perf_counter()
    parts = [(basis(part) * 64).round_().clamp_max_(255).byte() for part in pictures.split(batch)]
    return time.perf_counter() - start, torch.cat(parts)


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("folder", metavar="DATA_DIR", type=Path)
    parser.add_argument("--model", type=Path, help="a model trained on CIFAR-10 with --basis patches")
    arguments = parser.parse_args()
    model, batches = arguments.model, arguments.folder / "cifar-10-batches-bin"
    if not model:
        model, size = scratch() / "patches.safetensors", 32 if arguments.quick else 1280
        options = ["--basis", "patches", "--basis-size", size, "--l2", 0.1, "--out", model]
        run([binary(), "train", batches / "data_batch_1.bin", *options])

    records = data.cifar_records(arguments.folder, "test_batch.bin")[: 1000 if arguments.quick else None]
    records.tofile(scratch() / "test_batch.bin")
    ours = median([binary(), "predict", model, scratch() / "test_batch.bin", "--scores"])

    tensors = load_file(model)
    basis, pictures = (
        Basis(tensors),
        torch.from_numpy(records[:, 1:].reshape(-1, 3, 32, 32) / np.float32(255)),
    )
    batch = min([1, 2, 4, 16, 64], key=lambda batch: extract(basis, pictures[:128], batch)[0])
    seconds, features = extract(basis, pictures, batch)

    scores = functional.linear(features / 64, tensors["weight"], tensors["bias"]).numpy()
    rows = list(csv.reader(ours.output.splitlines()))[1:]
    difference = float(np.abs(np.array([row[-10:] for row in rows], float) - scores).max())
    report.hardware(arguments.quick, "torch")
    report.header("Pictures", "Features", "Our s", "PyTorch s", "Its batch", "Speed-up", "Largest score gap")
    report.row(*features.shape, ours.seconds, seconds, batch, f"{seconds / ours.seconds:.1f}x", difference)
    sys.exit(int(difference > SCORE_TOLERANCE or (seconds < 5 * ours.seconds and not arguments.quick)))


if __name__ == "__main__":
    main()
