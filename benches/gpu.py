"""On a CUDA card: the parity tests, then softmax training beside PyTorch's L-BFGS.

    python benches/gpu.py DATA_DIR

The jobs are a million embeddings of 1,000 classes, for a machine with about 100 GB of host memory, and
CIFAR-10. It needs the CUDA toolkit, PyTorch, and `cifar-10-batches-bin` in DATA_DIR, and fails without a
card. Both sides time a library call on rows in host memory, upload included, after a call that warms the
card. Ours also certifies its answer; PyTorch is given centred features and told when to stop. See compare.py
for the columns.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from harness import data, report
from harness.contest import Contest
from harness.objective import LOSSES, Problem
from harness.program import ROOT, build, probe
from jobs import peers


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("folder", metavar="DATA_DIR", type=Path)
    parser.add_argument("--device", default="cuda", help="cuda or cuda:N; cpu tries it with CPU tensors")
    parser.add_argument("--no-tests", action="store_true", help="leave out the parity tests")
    arguments = parser.parse_args()
    device = arguments.device

    on_card = device != "cpu"
    features = ["--features", "cuda"] if on_card else []
    tests = ["cargo", "test", "--release", *features, "--test", "gpu", "--", "--ignored"]
    environment = os.environ | {"CANDLE_LINEAR_DEVICE": device}
    if not arguments.no_tests and subprocess.call(tests, cwd=ROOT, env=environment, stdout=sys.stderr):
        sys.exit("the parity tests failed")

    if "CANDLE_LINEAR_PROBE" not in os.environ:
        os.environ["CANDLE_LINEAR_PROBE"] = str(build("probe", "--bench", "probe", *features))
    contest = Contest(arguments.folder, arguments.quick, 900, probe)
    report.hardware(arguments.quick, "torch")
    if on_card:
        subprocess.check_call(["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader"])
    contest.header()
    rows, columns, classes = (2000, 32, 20) if arguments.quick else (1_000_000, 768, 1000)
    jobs = [
        (
            f"{rows:,} embeddings of {classes:,} classes",
            data.saved(*data.embeddings(rows, columns, classes)),
            1e-4,
        ),
        ("CIFAR-10", data.cifar(contest.folder, first=contest.first), 1e-3),
    ]
    rivals = {"PyTorch L-BFGS": partial(peers.pytorch, device=device)}
    for name, examples, l2 in jobs:
        problem = Problem(examples, LOSSES["softmax"], l2)
        contest.fit(f"{name}, λ {l2:g}, {device}", problem, f"--backend tensor --device {device}", rivals)


if __name__ == "__main__":
    main()
