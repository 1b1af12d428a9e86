"""Training on a mapped file of up to 4 GB, and two MPI ranks beside two threads.

    python benches/scale.py

It writes 4.1 GB of synthetic embeddings under TMPDIR, which are then read from the page cache. Private
memory is the peak of RssAnon. The MPI table needs Open MPI, and leaves out its start-up.
"""

from pathlib import Path

import numpy as np

from harness import data, report
from harness.program import binary, median, mpirun, own_seconds, private_megabytes, repeat, scratch

COLUMNS, CLASSES = 2048, 10


def write(rows: int, block: int) -> tuple[Path, list[object]]:
    """The feature file, and the arguments that train on it."""
    features, labels = scratch() / "features.npy", scratch() / "labels.npy"
    x = np.lib.format.open_memmap(features, "w+", np.float32, (rows, COLUMNS))
    y = np.empty(rows, np.int64)
    for at in range(0, rows, block):
        x[at : at + block], y[at : at + block] = data.embeddings(block, COLUMNS, CLASSES, part=at)
    x.flush()
    np.save(labels, y)
    model = scratch() / "model.safetensors"
    return features, ["train", features, "--labels", labels, "--l2", 1e-3, "--out", model, "--json"]


def growth(sizes: list[int]) -> None:
    report.header("Rows", "File MB", "Private MB", "Seconds", "Passes", "Gap", "µs a row")
    for rows in sizes:
        features, arguments = write(rows, sizes[0])
        command = [binary(), *arguments]
        done, memory = median(command), (features.stat().st_size / 1e6, private_megabytes(command))
        result = done.json["passes"], f"{done.json['gap']:.1e}"
        report.row(rows, *memory, done.seconds, *result, done.seconds / rows * 1e6)


def ranks(rows: int) -> None:
    _, arguments = write(rows, rows // 2)
    report.header(f"{rows:,} rows", "Seconds", "Passes", "Objective", "Time against threads")
    threads = repeat([binary("mpi"), *arguments, "--threads", 2], budget=15)
    processes = repeat([*mpirun(2), binary("mpi"), *arguments, "--threads", 1], budget=15)
    for name, runs in [("1 process of 2 threads", threads), ("2 ranks of 1 thread", processes)]:
        result, ratio = runs[0].json, own_seconds(runs) / own_seconds(threads)
        report.row(name, own_seconds(runs), result["passes"], f"{result['objective']:.6f}", f"{ratio:.2f}x")


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("--no-mpi", action="store_true", help="leave out the MPI table")
    arguments = parser.parse_args()
    sizes = [rows // (100 if arguments.quick else 1) for rows in (50_000, 150_000, 500_000)]
    report.hardware(arguments.quick)
    growth(sizes)
    if not arguments.no_mpi:
        ranks(2 * sizes[0])


if __name__ == "__main__":
    main()
