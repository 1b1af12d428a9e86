"""Real encoders from the Hugging Face Hub, against their Python references and on real data."""

import csv
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from harness.encoders import embed, least_cosine, picture_reference, text_reference, write_texts
from harness.program import binary, run

MINILM, DINOV2 = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"
ODD_TEXTS = [
    "",
    "a",
    "   spaces\tand\nlines   ",
    "Où est ma carte bancaire ? Ça fait déjà dix jours.",
    "Почему с меня дважды списали комиссию?",
    "我的银行卡还没有收到，应该怎么办？",
    "カードをなくしました 😱🙏",
    "لماذا تم رفض التحويل؟",
    "ＦＵＬＬ ｗｉｄｔｈ ﬁ ½ e\u0301 \u200b [SEP] <s>",
    "x" * 300,
    "今天天气很好" * 2000,
]
# Width, height and mode.
ODD_SHAPES = [(32, 32, "RGB"), (1, 1, "RGB"), (700, 23, "RGB"), (225, 1001, "L"), (1600, 1200, "P")]


@pytest.fixture(scope="module")
def banking() -> Path:
    return Path(os.environ["CANDLE_LINEAR_BANKING_CSV"])


def cifar_pictures(folder: Path, count: int) -> list[tuple[int, Image.Image]]:
    """The first training pictures, with their classes."""
    records = np.fromfile(folder / "cifar-10-batches-bin/data_batch_1.bin", np.uint8).reshape(-1, 3073)
    planes = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    step = len(records) // count
    return [(records[row, 0], Image.fromarray(planes[row])) for row in range(0, step * count, step)]


@pytest.mark.parametrize(
    "name",
    [
        MINILM,
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "intfloat/e5-small-v2",
        "sentence-transformers/all-mpnet-base-v2",
    ],
)
def test_texts_match_sentence_transformers(name: str, banking: Path, tmp_path: Path) -> None:
    with (banking / "train.csv").open(newline="", encoding="utf-8") as file:
        queries = [row["text"] for row in csv.DictReader(file)]
    texts = [*queries[::250], " ".join(queries[::10]), *ODD_TEXTS]
    reference, source = text_reference(name, texts), [write_texts(tmp_path / "texts.csv", texts)]
    assert least_cosine(embed(name, source)[0], reference) >= 0.9999
    assert least_cosine(embed(name, source, "--encoder-precision", "i8")[0], reference) >= 0.995


@pytest.mark.parametrize(
    ("name", "side"), [(DINOV2, None), (DINOV2, 98), ("google/vit-base-patch16-224", None)]
)
def test_pictures_match_transformers(name: str, side: int | None, folder: Path, tmp_path: Path) -> None:
    files = [tmp_path / f"{place}.png" for place in range(len(ODD_SHAPES))]
    for file, (_, picture), (*size, mode) in zip(files, cifar_pictures(folder, 5), ODD_SHAPES, strict=True):
        picture.resize((size[0], size[1])).convert(mode).save(file)
    ours, _ = embed(name, files, *(["--encoder-side", side] if side else []))
    assert least_cosine(ours, picture_reference(name, files, side)) >= 0.995


def test_the_default_precision_holds_where_bytes_do_not(tmp_path: Path) -> None:
    drawing, file = Image.new("RGB", (300, 300), "white"), tmp_path / "circle.png"
    ImageDraw.Draw(drawing).ellipse((80, 80, 220, 220), outline="black", width=2)
    drawing.save(file)
    assert least_cosine(embed(DINOV2, [file])[0], picture_reference(DINOV2, [file])) >= 0.995

    name, texts = "sentence-transformers/all-mpnet-base-v2", [" ".join(["lol"] * 40), "</s>"]
    ours, _ = embed(name, [write_texts(tmp_path / "texts.csv", texts)])
    assert least_cosine(ours, text_reference(name, texts)) >= 0.995


def test_banking77_scores_92_8_percent_from_its_csv(banking: Path, model: Path) -> None:
    data = [banking / "train.csv", "--label", "category", "--test", banking / "test.csv"]
    result = run([binary(), "train", *data, "--encoder", MINILM, "--no-cache", "--out", model, "--json"]).json
    assert result["converged"]
    assert result["test_accuracy"] >= 0.928
    assert model.stat().st_size < 200_000


def test_another_architecture_is_refused_before_its_weights_are_downloaded(tmp_path: Path) -> None:
    command = [str(binary()), "train", "digits", "--encoder", "microsoft/resnet-50"]
    environment = {**os.environ, "HF_HOME": str(tmp_path)}
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert 'its architecture is "resnet"' in done.stderr
    assert not list(tmp_path.rglob("*.safetensors*"))


def test_the_example_learns_from_thirty_pictures_a_class(folder: Path, tmp_path: Path) -> None:
    for row, (label, picture) in enumerate(cifar_pictures(folder, 400)):
        place = tmp_path / "photos" / ("train" if row % 4 else "test") / str(label)
        place.mkdir(parents=True, exist_ok=True)
        picture.save(place / f"{row}.png")
    program, last = Path(os.environ["CANDLE_LINEAR_EXAMPLES"], "encoder_head").resolve(), place / f"{row}.png"
    environment = {**os.environ, "HF_ASSETS_CACHE": str(tmp_path / "assets")}
    output = subprocess.check_output([program, "photos", last], env=environment, cwd=tmp_path, text=True)
    *_, accuracy, answer = output.splitlines()
    assert float(accuracy.split()[-1]) >= 0.75
    assert answer == f"{last}: {label}"
