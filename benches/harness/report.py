"""The command line and the Markdown tables of the benchmarks."""

import argparse
import os
import platform
import re
import sys
from importlib import metadata
from pathlib import Path

BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def parser(description: str | None) -> argparse.ArgumentParser:
    """Starts the script again if need be, without the variables that hold OpenBLAS to older kernels."""
    if any([os.environ.pop(name, None) for name in BLAS_OVERRIDES]):
        os.execv(sys.executable, sys.orig_argv)
    result = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    result.add_argument("--quick", action="store_true", help="small sizes, only to see that it runs")
    return result


def cores() -> int:
    return len(os.sched_getaffinity(0))


def hardware(quick: bool, *packages: str) -> None:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    parts = [found[1] if found else platform.machine(), f"{cores()} cores", f"{memory:.0f} GiB"]
    parts += [f"{name} {metadata.version(name)}" for name in packages]
    if "CANDLE_LINEAR_SIMD" in os.environ:
        parts.append(f"CANDLE_LINEAR_SIMD={os.environ['CANDLE_LINEAR_SIMD']}")
    print(", ".join(parts) + (". Quick sizes: these figures mean nothing." if quick else "."))


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells: object) -> None:
    """Floats get three significant digits."""

    def text(cell: object) -> str:
        if isinstance(cell, float):
            return f"{cell:#.3g}" if cell < 99.5 else f"{cell:,.0f}"
        return f"{cell:,}" if isinstance(cell, int) else str(cell)

    print(f"| {' | '.join(map(text, cells))} |", flush=True)
