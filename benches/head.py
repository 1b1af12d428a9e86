"""PyTorch's language-model head, forward and backward, to set beside `cargo bench --bench tensors -- head`.

python benches/head.py
"""

import os
import statistics
import time
from collections.abc import Callable

import torch
from torch.nn import functional

ROWS, FEATURES, CLASSES = 2048, 768, 50_257


def main() -> None:
    device = torch.device(os.environ.get("CANDLE_LINEAR_DEVICE", "cpu"))
    torch.set_default_device(device)
    hidden = torch.randn(ROWS, FEATURES).requires_grad_()
    weight = (0.02 * torch.randn(CLASSES, FEATURES)).requires_grad_()
    labels = torch.randint(CLASSES, (ROWS,))
    losses: dict[str, Callable[[], torch.Tensor]] = {
        "`cross_entropy(linear(...))`": lambda: functional.cross_entropy(hidden @ weight.T, labels)
    }
    if hasattr(functional, "linear_cross_entropy"):
        chunked = torch.nn.LinearCrossEntropyOptions()
        losses["`linear_cross_entropy`, chunked"] = lambda: functional.linear_cross_entropy(
            hidden, weight, labels, options=chunked
        )
    print(f"| PyTorch {torch.__version__}, {torch.get_num_threads()} threads | Seconds |\n|---|---|")
    for name, loss in losses.items():
        times = []
        for _ in range(3):
            start = time.perf_counter()
            torch.autograd.grad(loss(), [hidden, weight])
            torch.get_device_module(device).synchronize()
            times.append(time.perf_counter() - start)
        print(f"| {name} | {statistics.median(times):.3f} |")


if __name__ == "__main__":
    main()
