"""Us beside the fastest peers, job by job.

    pip install -r benches/requirements.txt
    python benches/compare.py DATA_DIR [JOB ...]

DATA_DIR holds `cifar-10-batches-bin`, and `fashion-train.safetensors` and `fashion-test.safetensors`
with `features` (f32 from 0 to 1) and `labels` (i64). For the sparse jobs it holds any of the folders
`banking77`, `sst2`, `trec`, `goemotions` and `dialogues`, which docs/benchmarks.md describes. jobs/public.py
names the other files.

Our time is the whole process from a default release build, reading and saving included: the median of
up to five runs. A peer's is its fit or query alone, on data in memory in its own format, centred where
there is a bias. It is told the optimum, and may stop as soon as it is within 1e-4 of it.

With `--library`, our time is the `train` call alone, or `predict` for neighbours, on data in memory and with
the same options: the median of up to nine calls in benches/probe. The sparse and lasso jobs are
always timed so. CANDLE_LINEAR_BIN and CANDLE_LINEAR_PROBE name builds to use.

Unless a metric is named, a result is the relative distance above the best objective that anyone found,
recomputed in float64. `>` marks a peer that had not got there when its time ran out. Time can also
run out before a peer has found its loosest tolerance, so report figures from `--cap 0`, which sets no limit.
With `--no-peers`, the result is the objective itself.
"""

from pathlib import Path

from harness import report
from harness.contest import SMALL, Contest
from harness.program import binary, probe
from jobs import distances, images, lasso, public, shapes, sparse, tasks

JOBS = {
    job.__name__.replace("_", "-"): job
    for module in (images, distances, shapes, tasks, public, sparse, lasso)
    for job in module.JOBS
}


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("folder", metavar="DATA_DIR", type=Path)
    parser.add_argument("jobs", metavar="JOB", nargs="*", help=f"all by default: {', '.join(JOBS)}")
    parser.add_argument("--cap", type=float, default=40, help="seconds for all of a peer's attempts, or 0")
    parser.add_argument("--small", action="store_true", help=f"the same jobs on about {SMALL:,} rows")
    parser.add_argument("--seed", type=int, default=0, help="above 0, other synthetic data of other shapes")
    parser.add_argument("--library", action="store_true", help="time our library call, not our process")
    parser.add_argument("--no-peers", action="store_true", help="only our times and passes")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.jobs if name not in JOBS]:
        parser.error(f"there is no job {unknown[0]}; choose from {', '.join(JOBS)}")
    if arguments.cap < 0 or arguments.seed < 0:
        parser.error("--cap and --seed cannot be negative")

    contest = Contest(
        arguments.folder,
        arguments.quick,
        arguments.cap,
        program=probe if arguments.library else binary,
        small=arguments.small,
        seed=arguments.seed,
        with_peers=not arguments.no_peers,
    )
    contest.program()
    packages = [
        "torch",
        "scikit-learn",
        "faiss-cpu",
        "liblinear-multicore",
        "snapml",
        "skglm",
        "celer",
        "adelie",
    ]
    report.hardware(arguments.quick, *(packages if contest.with_peers else []))
    contest.header()
    for name in arguments.jobs or JOBS:
        JOBS[name](contest)


if __name__ == "__main__":
    main()
