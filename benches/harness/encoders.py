"""Embeddings by the Python references in f32, and by our `embed` command."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.numpy import load_file
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, BitImageProcessorPil, ViTImageProcessorPil

from harness.program import Run, binary, run, scratch


def text_reference(name: str, texts: Sequence[str]) -> np.ndarray:
    return np.asarray(SentenceTransformer(name, device="cpu").float().encode(list(texts), batch_size=4))


def pixel_values(name: str, files: Sequence[Path], side: int | None = None) -> torch.Tensor:
    """By the encoder's own processor. Another side keeps the same share of each picture."""
    settings: dict[str, Any] = {}
    processor: Any
    if "dinov2" in Path(name).name:
        processor = BitImageProcessorPil.from_pretrained(name)
        if side:
            resized = round(processor.size["shortest_edge"] * side / processor.crop_size["height"])
            settings = {"size": {"shortest_edge": resized}, "crop_size": {"height": side, "width": side}}
    else:
        processor = ViTImageProcessorPil.from_pretrained(name)
        if side:
            settings = {"size": {"height": side, "width": side}}
    pictures = [Image.open(file).convert("RGB") for file in files]
    return processor(pictures, return_tensors="pt", **settings)["pixel_values"]


@torch.inference_mode()
def picture_reference(name: str, files: Sequence[Path], side: int | None = None) -> np.ndarray:
    """The class token's last state."""
    network, pixels = AutoModel.from_pretrained(name).float(), pixel_values(name, files, side)
    return network(pixels, interpolate_pos_encoding=True).last_hidden_state[:, 0].numpy()


def write_texts(path: Path, texts: Sequence[str]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([["row", "text"], *enumerate(texts)])
    return path


def embed(name: str, sources: Sequence[Path], *options: object) -> tuple[np.ndarray, Run]:
    """Our embeddings of pictures, or of a file from `write_texts`, without the cache."""
    out = scratch() / "embeddings.safetensors"
    columns = ["--text", "text", "--ignore", "row"] if sources[0].suffix == ".csv" else []
    done = run([binary(), "embed", name, *sources, "--out", out, "--no-cache", *columns, *options])
    return load_file(out)["features"].copy(), done


def least_cosine(ours: np.ndarray, reference: np.ndarray) -> float:
    assert ours.shape == reference.shape
    ours, reference = ours.astype(np.float64), reference.astype(np.float64)
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(reference, axis=1)
    return float(((ours * reference).sum(1) / lengths).min())
