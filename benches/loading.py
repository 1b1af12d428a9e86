"""Loading 500 MB of CSV, JSON Lines or LIBSVM text, and 50,000 pictures, beside the best Python reader.

    python benches/loading.py DATA_DIR

DATA_DIR holds `cifar-10-batches-bin`, which becomes a folder of JPEG files. The files are written under
TMPDIR and read from the page cache, each at a tenth of its size too. Both times are the reading call alone.
pyarrow stops at a table of columns, though we go on to rows of features; Pillow has a process for each core.
We parse the one column of free text and leave it out; raw_text.py times TF-IDF.
Our private memory leaves out the mapped file, which the resident figure includes.
"""

import functools
import json
import multiprocessing
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image
from pyarrow import csv
from pyarrow import json as arrow_json
from sklearn.datasets import load_svmlight_file

from harness import data, report
from harness.contest import Trial, capped, timed
from harness.program import own_seconds, private_megabytes, probe, repeat, scratch

COLUMNS = [f"x{column}" for column in range(100)]


def fill(path: Path, head: bytes, body: bytes, share: float) -> None:
    """Repeats the lines of `body` up to about that share of 500 MB."""
    with path.open("wb") as file:
        file.write(head)
        for _ in range(max(1, round(share * 500e6 / len(body)))):
            file.write(body)


def write_csv(path: Path, share: float) -> None:
    x, y = data.embeddings(1000, len(COLUMNS), 10)
    np.savetxt(path, np.column_stack([x, y]), "%.6g", ",")
    fill(path, f"{','.join(COLUMNS)},label\n".encode(), path.read_bytes(), share)


def customers() -> list[dict[str, object]]:
    """Rows that are mostly text: twelve columns of categories, a remark and three numbers."""
    random = np.random.default_rng(0)
    words = ["Month-to-month", "Fiber optic", "Electronic check", "No internet service", "Yes", "No"]
    return [
        {f"kind{column}": str(random.choice(words[column % 5 :][:3])) for column in range(12)}
        | {"remark": ", ".join(random.choice(words, 8)), "months": int(random.integers(72))}
        | {"charge": round(random.uniform(20, 120), 2), "label": int(random.integers(2))}
        for _ in range(2000)
    ]


def write_text_csv(path: Path, share: float) -> None:
    csv.write_csv(pa.Table.from_pylist(customers()), path)
    head, body = path.read_bytes().split(b"\n", 1)
    fill(path, head + b"\n", body, share)


def write_json_lines(path: Path, share: float) -> None:
    fill(path, b"", "".join(json.dumps(row) + "\n" for row in customers()).encode(), share)


def write_libsvm(path: Path, share: float) -> None:
    data.write_documents(path, 1000, 1_000_000, 10)
    fill(path, b"", path.read_bytes(), share)


def write_pictures(source: Path, path: Path, share: float) -> None:
    for number, record in enumerate(data.cifar_records(source, "data_batch_*.bin")[: round(share * 50_000)]):
        (path / str(record[0])).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(record[1:].reshape(3, 32, 32).transpose(1, 2, 0))
        picture.save(path / str(record[0]) / f"{number}.jpg")


def read_csv(path: Path) -> object:
    types = dict.fromkeys(COLUMNS, pa.float32())
    return csv.read_csv(path, convert_options=csv.ConvertOptions(column_types=types))


def read_libsvm(path: Path) -> object:
    return load_svmlight_file(str(path), dtype=np.float32)


def decode(files: list[Path]) -> np.ndarray:
    return np.stack([np.asarray(Image.open(file)) for file in files])


def read_pictures(path: Path) -> object:
    files = list(path.glob("*/*.jpg"))
    with multiprocessing.get_context("fork").Pool(report.cores()) as pool:
        return np.concatenate(pool.map(decode, [files[at : at + 500] for at in range(0, len(files), 500)]))


def measure(path: Path, peer: str, read: Callable[[Path], object], tenth: float | None) -> float:
    command = [probe(), "load", path]
    runs = repeat(command)
    seconds, loaded = own_seconds(runs), runs[0].json
    trial, _ = capped(lambda: [Trial(timed(lambda: read(path))[0], 0)], 600)
    assert trial, f"{peer} ran out of time"
    files = sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())
    memory = loaded["bytes"] / 1e6, private_megabytes(command), max(done.megabytes for done in runs)
    growth = f"{seconds / tenth:.1f}x" if tenth else ""
    ratio = f"{trial.seconds / seconds:.1f}x"
    report.row(path.name, loaded["rows"], files / 1e6, seconds, growth, *memory, peer, trial.seconds, ratio)
    return seconds


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("folder", metavar="DATA_DIR", type=Path)
    arguments = parser.parse_args()
    forms: list[tuple[str, Callable[[Path, float], None], str, Callable[[Path], object]]] = [
        ("table.csv", write_csv, "pyarrow", read_csv),
        ("text.csv", write_text_csv, "pyarrow", csv.read_csv),
        ("text.jsonl", write_json_lines, "pyarrow", arrow_json.read_json),
        ("documents.libsvm", write_libsvm, "scikit-learn", read_libsvm),
        ("pictures", functools.partial(write_pictures, arguments.folder), "Pillow", read_pictures),
    ]
    probe()
    report.hardware(arguments.quick, "pyarrow", "scikit-learn", "pillow")
    ours = "Our s", "Growth", "Loaded MB", "Private MB", "Resident MB"
    report.header("Form", "Rows", "File MB", *ours, "Peer", "Its s", "Speed-up")
    for name, write, peer, read in forms:
        seconds = None
        for share in [0.002, 0.02] if arguments.quick else [0.1, 1]:
            write(scratch() / name, share)
            seconds = measure(scratch() / name, peer, read, seconds)


if __name__ == "__main__":
    main()
