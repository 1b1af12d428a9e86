"""Us beside a peer: our whole process, or our library call, against its fit or query alone."""

import multiprocessing
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from harness import report
from harness.objective import Linear, Problem
from harness.program import Command, Run, binary, median, probe, run, scratch

TOLERANCE = 1e-4
SMALL = 2000
T = TypeVar("T")

# When the peer's timed call began, or 0 outside one. It is shared with the peer's process.
_started = multiprocessing.Value("d", 0.0)


class Trial(NamedTuple):
    seconds: float
    value: float
    """The objective, or whatever else the job is judged by."""


def timed(work: Callable[[], T]) -> tuple[float, T]:
    """The median of five calls, or of as many as start within a second."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 1:
        _started.value = start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        _started.value = 0
    return statistics.median(times), result


@dataclass(frozen=True)
class Goal:
    problem: Problem
    target: float
    """The objective at which a peer may stop."""

    def trial(self, seconds: float, model: Linear) -> Trial:
        return Trial(seconds, self.problem.value(model))

    def search(self, tolerance: float, fit: Callable[[float], tuple[float, Linear]]) -> Iterator[Trial]:
        """Fits afresh, from a guessed tolerance. The peer pays only for the loosest fit that suffices."""
        yield (trial := self.trial(*fit(tolerance)))
        if trial.value <= self.target:
            while (tolerance := tolerance * 2.5) < 10:
                if (trial := self.trial(*fit(tolerance))).value > self.target:
                    return
                yield trial
            return
        while trial.value > self.target and tolerance > 1e-9:
            tolerance /= 8 if trial.value > self.target * (1 + 100 * TOLERANCE) else 2.5
            yield (trial := self.trial(*fit(tolerance)))


Fitter = Callable[[Goal], Iterable[Trial]]
Peer = Callable[[], Iterable[Trial]]


def _serve(peer: Peer, pipe: Connection) -> None:
    os.setpgid(0, 0)
    for trial in peer():
        pipe.send(trial)


def capped(peer: Peer, cap: float) -> tuple[Trial | None, float]:
    """A peer's last trial, from a process of its own, and how long a call that was cut off had run.

    It is cut off after `cap` seconds, or never if that is 0.
    """
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=_serve, args=(peer, sender))
    deadline, last = time.perf_counter() + cap, None
    _started.value = 0
    process.start()
    sender.close()
    try:
        while receiver.poll(max(0, deadline - time.perf_counter()) if cap else None):
            last = receiver.recv()
        return last, time.perf_counter() - _started.value if _started.value else 0.0
    except EOFError:
        process.join()
        if process.exitcode != 0:
            raise RuntimeError("the peer failed; see its message above") from None
        return last, 0.0
    finally:
        if process.pid and process.is_alive():
            os.killpg(process.pid, signal.SIGKILL)
            process.join()


@dataclass(frozen=True)
class Contest:
    folder: Path
    quick: bool
    cap: float
    program: Callable[[], Path] = binary
    """`probe` takes the same commands as `binary`, and times the library call alone."""
    small: bool = False
    seed: int = 0
    with_peers: bool = True

    def header(self) -> None:
        theirs = ["Peer", "Its s", "Its result", "Speed-up"] if self.with_peers else ["Passes", "Gap"]
        report.header("Job", "Our s", "Our MB", "Our result", *theirs)

    def size(self, rows: int) -> int:
        if self.quick:
            return max(rows // 50, 200)
        return min(rows, SMALL) if self.small else rows

    def shape(self, *lengths: int) -> list[int]:
        """Under a seed, each length of a synthetic job is 0.6 to 1.5 times as long. Two classes stay two."""
        random = np.random.default_rng([self.seed, *lengths])
        return [max(3, round(n * random.uniform(0.6, 1.5))) if self.seed and n > 2 else n for n in lengths]

    @property
    def first(self) -> int | None:
        """How many rows of a real data set to use, if not all."""
        return 1000 if self.quick else SMALL if self.small else None

    @property
    def model(self) -> Path:
        return scratch() / "model.safetensors"

    def train(self, source: Path, options: str) -> Command:
        return [self.program(), "train", source, *options.split(), "--out", self.model, "--json"]

    def measure(self, command: Command) -> Run:
        # After making the data, BLAS threads spin for a moment, and would take a core from a short run.
        time.sleep(0.5)
        if self.program is not probe:
            return median(command)
        done = run(command)
        return Run(done.json["seconds"], 0, done.output)

    def solve(self, problem: Problem, options: str) -> tuple[Run, float, float]:
        """Our timed run, its objective, and the objective of a run twenty times as exact."""
        options += f" --l1 {problem.l1}" if problem.l1 else ""
        command = self.train(problem.rows.path, f"{options} --l2 {problem.l2} --scale none")
        ours = self.measure(command)
        value = problem.value(Linear.load(self.model))
        if abs(value - ours.json["objective"]) > TOLERANCE * value:
            raise RuntimeError(f"we report {ours.json['objective']}, but the objective is {value}")
        if not ours.json["converged"]:
            print(f"warning: we stopped uncertified with {options}: {ours.json['stop']}", file=sys.stderr)
        if self.with_peers:
            run([*command, "--tol", TOLERANCE / 20, "--max-passes", max(3 * ours.json["passes"], 100)])
        return ours, value, min(value, problem.value(Linear.load(self.model)))

    def fit(self, job: str, problem: Problem, options: str, peers: Mapping[str, Fitter]) -> None:
        """Each result is the relative distance above the best objective that anyone found."""
        ours, value, best = self.solve(problem, options)
        if not self.with_peers:
            return self.row_alone(job, ours, f"{value:.7g}")
        goal = Goal(problem, best * (1 + TOLERANCE))
        results = {name: capped(partial(peer, goal), self.cap) for name, peer in peers.items()}
        best = min([best, *(trial.value for trial, _ in results.values() if trial)])
        for name, (trial, cut_off) in results.items():
            short = not trial or trial.value > goal.target
            theirs = (trial.seconds, f"{trial.value / best - 1:.1e}") if trial else (cut_off, "unfinished")
            self.row(job, ours, f"{value / best - 1:.1e}", name, *theirs, short)

    def score(self, job: str, command: Command, metric: str, peers: Mapping[str, Peer]) -> None:
        """For jobs with no common objective, each result is a metric of our `--json` output."""
        ours = self.measure(command)
        result = f"{metric} {ours.json[metric]:.4f}"
        if not self.with_peers:
            return self.row_alone(job, ours, result)
        for name, peer in peers.items():
            trial, cut_off = capped(peer, self.cap)
            theirs = (trial.seconds, f"{trial.value:.4f}") if trial else (cut_off, "unfinished")
            self.row(job, ours, result, name, *theirs, not trial)

    @staticmethod
    def row_alone(job: str, ours: Run, result: str) -> None:
        """Passes are those of the final fit. Neighbours have none, and no gap."""
        passes, gap = ours.json.get("passes", ""), ours.json.get("gap")
        report.row(
            job, ours.seconds, ours.megabytes or "", result, passes, "" if gap is None else f"{gap:.1e}"
        )

    @staticmethod
    def row(job: str, ours: Run, result: str, peer: str, seconds: float, theirs: str, short: bool) -> None:
        """A peer that stopped `short` of the goal would have needed longer."""
        bound, ratio = "> " if short else "", seconds / ours.seconds
        times = f"{bound}{seconds:.3g}", theirs, f"{bound}{ratio:.{2 if ratio < 2 else 1}f}x"
        report.row(job, ours.seconds, ours.megabytes or "", result, peer, *times)
