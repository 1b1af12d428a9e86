"""Every `candle-linear` and `cargo run` command in the README and the manual.

A page's commands run in order, in a folder that holds the files which the manual names. In a `console` block,
the lines after a command must be in its output, in that order. Numbers may differ a little, since they depend
on the CPU and on the copy of CIFAR-10. Commands for a GPU or for MPI are left to those steps of `.ci/run`.
"""

import math
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from harness import data
from harness.program import ROOT, binary

TUTORIALS = sorted((ROOT / "docs/tutorials").glob("*.md"))
PAGES = [ROOT / "README.md", *TUTORIALS, *sorted((ROOT / "docs").glob("*.md"))]
ELSEWHERE = re.compile(r"cargo (install|test)|python benches/|mpirun|--device cuda")
# They vary from run to run, or with the instruction set.
UNSTABLE = re.compile(r"(?<=after )\d+ pass(es)?|(?<=within )\S+|[\d.]+ s(?=\))| +<- chosen")
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e-?\d+)?)")
CIFAR10_CACHE = "candle-linear/cifar10/0b2714987fa478483af9968de7c934580d0bb9a2"


def blocks(page: Path, language: str) -> list[str]:
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page: Path) -> Iterator[tuple[str, list[str]]]:
    """Each command, with the lines that are shown as its output."""
    for block in blocks(page, "sh|console"):
        block = block.replace("\\\n", "")
        parts = block[2:].split("\n$ ") if block.startswith("$ ") else block.splitlines()
        for command, *shown in (part.splitlines() for part in parts if part):
            if not ELSEWHERE.search(command):
                yield command, [line for line in shown if line not in ("", "...")]


def is_alike(shown: str, printed: str) -> bool:
    left, right = (NUMBER.split(" ".join(UNSTABLE.sub("", line).split())) for line in (shown, printed))
    pairs = zip(left[1::2], right[1::2], strict=False)
    close = (math.isclose(float(a), float(b), rel_tol=0.05, abs_tol=0.005) for a, b in pairs)
    return left[::2] == right[::2] and all(close)


@pytest.fixture(scope="module")
def files(folder: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The tutorials' public data, and made-up files for the names in other pages."""
    files, real = tmp_path_factory.mktemp("files"), Path(os.environ["CANDLE_LINEAR_REAL"])
    shutil.copytree(real / "banking77", files / "banking77")
    shutil.copy(real / "Telco-Customer-Churn.csv", files / "churn.csv")
    shutil.copy(real / "ames/train.csv", files / "houses.csv")
    shutil.copy(real / "bank-original.csv", files / "bank.csv")

    records = data.cifar_records(folder, "data_batch_*.bin")
    for label, name in enumerate((folder / "cifar-10-batches-bin/batches.meta.txt").read_text().split()):
        for place, record in enumerate(records[records[:, 0] == label][:40]):
            path = files / "photos" / ("train" if place < 30 else "test") / name / f"{place}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(record[1:].reshape(3, 32, 32).transpose(1, 2, 0)).save(path)

    x, y = data.embeddings(200, 30, 2)
    names = ",".join(["response", *(f"gene{column}" for column in range(30))])
    genes = np.column_stack([x[:, 0] + y, x])
    np.savetxt(files / "genes.csv", genes, delimiter=",", header=names, comments="")
    dump_svmlight_file(x, y, str(files / "reviews.libsvm"))
    sparse.save_npz(files / "tfidf.npz", sparse.csr_array(x.clip(0)))
    np.save(files / "labels.npy", y)
    (files / "embeddings").mkdir()
    for part, rows in enumerate(np.split(np.arange(200), 2)):
        np.save(files / f"part-{part}.npy", x[rows])
        np.savez(files / f"embeddings/{part}.npz", features=x[rows], labels=y[rows])
    return files


@pytest.fixture(scope="module")
def assets(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """One cache for all pages, so that each input is embedded once."""
    return tmp_path_factory.mktemp("assets")


def cache_cifar10(folder: Path, assets: Path, every: int) -> None:
    """As the first download leaves it, with one picture in `every`."""
    cache = assets / CIFAR10_CACHE
    cache.mkdir(parents=True, exist_ok=True)
    shutil.copy(folder / "cifar-10-batches-bin/batches.meta.txt", cache)
    data.cifar_records(folder, "data_batch_*.bin")[::every].tofile(cache / "train_batch.bin")
    data.cifar_records(folder, "test_batch.bin")[::every].tofile(cache / "test_batch.bin")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(commands(page))], ids=lambda page: str(page.relative_to(ROOT))
)
def test_commands_print_what_is_shown(
    page: Path, folder: Path, files: Path, assets: Path, tmp_path: Path
) -> None:
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    # All of CIFAR-10 is needed only where its results are shown.
    cache_cifar10(folder, assets, 1 if any("cifar10" in block for block in blocks(page, "console")) else 49)
    path = [binary().parent, Path(os.environ["CANDLE_LINEAR_EXAMPLES"]).resolve(), os.environ["PATH"]]
    environment = os.environ | {"PATH": os.pathsep.join(map(str, path)), "HF_ASSETS_CACHE": str(assets)}
    for command, shown in commands(page):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command.removeprefix("cargo run --release --example ")],
            cwd=tmp_path,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(f"$ {command}\n{done.stdout}")
        assert done.returncode == 0
        printed = iter(done.stdout.splitlines())
        for line in shown:
            assert any(is_alike(line, other) for other in printed), line


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_a_tutorial_quotes_the_source_that_it_links_to(page: Path) -> None:
    linked = re.findall(r"\]\((\S+\.rs)\)", page.read_text())
    sources = ["".join((page.parent / path).read_text().split()) for path in linked]
    for block in blocks(page, "rust"):
        assert any("".join(block.split()) in source for source in sources), block
