"""On a CUDA card: the parity tests, then CIFAR-10 softmax beside PyTorch's L-BFGS.

    python benches/gpu.py DATA_DIR

It needs the CUDA toolkit, PyTorch, and `cifar-10-batches-bin` in DATA_DIR, and fails without a card.
Uploads are counted on both sides. Our time is the whole process, which also opens the card and reads the
files; PyTorch starts with a warm card and centred features in memory. See compare.py for the columns.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from harness import data, report
from harness.contest import Contest
from harness.objective import LOSSES, Problem
from harness.program import ROOT, binary
from jobs import peers


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("folder", metavar="DATA_DIR", type=Path)
    parser.add_argument("--device", default="cuda", help="cuda or cuda:N; cpu tries it with CPU tensors")
    parser.add_argument("--no-tests", action="store_true", help="leave out the parity tests")
    arguments = parser.parse_args()
    device = arguments.device

    tests = ["cargo", "test", "--release", "--features", "cuda", "--test", "gpu"]
    environment = os.environ | {"CANDLE_LINEAR_DEVICE": device}
    if not arguments.no_tests and subprocess.call(tests, cwd=ROOT, env=environment, stdout=sys.stderr):
        sys.exit("the parity tests failed")

    contest = Contest(arguments.folder, arguments.quick, 300, partial(binary, "cuda"))
    contest.program()
    report.hardware(arguments.quick, "torch")
    if device != "cpu":
        subprocess.check_call(["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader"])
    contest.header()
    problem = Problem(data.cifar(contest.folder, first=contest.first), LOSSES["softmax"], 1e-3)
    rivals = {"PyTorch L-BFGS": partial(peers.pytorch, device=device)}
    contest.fit(f"CIFAR-10 softmax, λ 1e-3, {device}", problem, f"--backend tensor --device {device}", rivals)


if __name__ == "__main__":
    main()
