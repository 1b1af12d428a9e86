"""Building our programs, and measuring them as whole processes."""

import atexit
import functools
import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
Command = Sequence[object]


@functools.cache
def scratch() -> Path:
    """A folder under TMPDIR that lasts as long as this process."""
    folder = Path(tempfile.mkdtemp(prefix="candle-linear-"))
    atexit.register(shutil.rmtree, folder)
    return folder


def build(name: str, *arguments: str) -> Path:
    """A copy of a release build, since other features overwrite the original."""
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics", *arguments]
    messages = [json.loads(line) for line in subprocess.check_output(command, cwd=ROOT).splitlines()]
    built = next(m["executable"] for m in messages if m.get("executable") and m["target"]["name"] == name)
    return Path(shutil.copy(built, tempfile.mkdtemp(dir=scratch())))


@functools.cache
def binary(features: str = "default") -> Path:
    """The program that CANDLE_LINEAR_BIN names, or else a fresh build."""
    named = os.environ.get("CANDLE_LINEAR_BIN")
    return Path(named).resolve() if named else build("candle-linear", "--features", features)


@functools.cache
def probe() -> Path:
    """benches/probe, which times parts of the library: the one that CANDLE_LINEAR_PROBE names, or a build."""
    named = os.environ.get("CANDLE_LINEAR_PROBE")
    return Path(named).resolve() if named else build("probe", "--bench", "probe")


def mpirun(ranks: int) -> list[str]:
    """Open MPI's launcher, on loopback alone."""
    options = "--oversubscribe --bind-to none --mca pml ob1 --mca btl self,tcp"
    loopback = "--mca btl_tcp_if_include lo --mca oob_tcp_if_include lo"
    as_root = "--allow-run-as-root" if os.geteuid() == 0 else ""
    return f"mpirun {as_root} {options} {loopback} -n {ranks}".split()


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    """Peak resident memory, mapped files included."""
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def run(command: Command) -> Run:
    # A direct child would inherit this process's peak memory, so GNU time stands between.
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        words = ["time", "-f", "%M", "-o", peak.name, *map(str, command)]
        done = subprocess.run(words, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            raise RuntimeError(f"{' '.join(words[5:])} failed:\n{done.stderr}")
        return Run(seconds, int(peak.read()) * 1024 / 1e6, done.stdout)


def repeat(command: Command, budget: float = 4.0) -> list[Run]:
    """Five runs, or as many as start within `budget` seconds."""
    runs = [run(command)]
    while len(runs) < 5 and sum(done.seconds for done in runs) < budget:
        runs.append(run(command))
    return runs


def median(command: Command) -> Run:
    """The median time and the highest peak of several runs."""
    runs = repeat(command)
    seconds = statistics.median(done.seconds for done in runs)
    return replace(runs[-1], seconds=seconds, megabytes=max(done.megabytes for done in runs))


def own_seconds(runs: list[Run]) -> float:
    """The median of the times that the program itself reports, which leave out its start-up."""
    return float(statistics.median(done.json["seconds"] for done in runs))


def private_megabytes(command: Command) -> float:
    """The peak of RssAnon, which leaves out mapped files, sampled every 2 ms."""
    peak = 0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) if found else 0)
            time.sleep(0.002)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return peak * 1024 / 1e6
