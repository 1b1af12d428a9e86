"""Embedding speed beside PyTorch and ONNX Runtime, and the least cosine to PyTorch in f32.

    python benches/encoders.py text banking77/train.csv
    python benches/encoders.py pictures FOLDER [--side 140] [--rows 200]

Ours is the whole `embed` process without its cache: loading the encoder, reading, tokenising or resizing, and
writing. The peers are timed on the network alone, warm, on prepared batches of texts sorted by length, at the
better of two batch sizes.
"""

import argparse
import csv
import os
import random
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from transformers import AutoModel, AutoTokenizer

from harness.encoders import embed, least_cosine, pixel_values, write_texts
from harness.program import scratch

ENCODERS = {"text": "sentence-transformers/all-MiniLM-L6-v2", "pictures": "facebook/dinov2-small"}
BATCHES = {"text": (32, 128), "pictures": (2, 8)}
Batch = dict[str, torch.Tensor]
Peer = Callable[[Batch], np.ndarray]


class Pooled(torch.nn.Module):
    """The mean of a text's tokens, or a picture's class token."""

    def __init__(self, name: str, dtype: torch.dtype) -> None:
        super().__init__()
        self.network = AutoModel.from_pretrained(name, dtype=dtype)

    def forward(self, inputs: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        if mask is None:
            return self.network(inputs.to(self.network.dtype)).last_hidden_state[:, 0].float()
        states = self.network(inputs, attention_mask=mask).last_hidden_state
        return (states * mask[..., None]).sum(1).float() / mask.sum(1, keepdim=True)


def pytorch(name: str, dtype: torch.dtype) -> Peer:
    network = Pooled(name, dtype).eval()
    return torch.inference_mode()(lambda batch: network(**batch).numpy())


def onnx(name: str, example: Batch) -> Peer:
    file, free = scratch() / "encoder.onnx", {0: "rows", 1: "tokens"} if "mask" in example else {0: "rows"}
    network, names = Pooled(name, torch.float32).eval(), list(example)
    axes = dict.fromkeys(names, free)
    torch.onnx.export(
        network, tuple(example.values()), file, input_names=names, dynamic_shapes=axes, verbose=False
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file, options)
    return lambda batch: session.run(None, {key: value.numpy() for key, value in batch.items()})[0]


def timed(peer: Peer, batches: list[Batch]) -> tuple[float, np.ndarray]:
    peer(batches[0])
    start = time.perf_counter()
    embeddings = np.concatenate([peer(batch) for batch in batches])
    return time.perf_counter() - start, embeddings


def text_batches(name: str, source: Path, rows: int | None) -> tuple[list[Path], list[list[Batch]]]:
    with source.open(newline="", encoding="utf-8") as file:
        texts, tokenizer = [row["text"] for row in csv.DictReader(file)], AutoTokenizer.from_pretrained(name)
    texts = sorted(random.sample(texts, rows or len(texts)), key=lambda text: -len(tokenizer(text).input_ids))

    def batch(part: list[str]) -> Batch:
        tokens = tokenizer(part, padding=True, truncation=True, max_length=256, return_tensors="pt")
        return {"inputs": tokens.input_ids, "mask": tokens.attention_mask}

    cuts = [[batch(texts[at : at + size]) for at in range(0, len(texts), size)] for size in BATCHES["text"]]
    return [write_texts(scratch() / "texts.csv", texts)], cuts


def picture_batches(
    name: str, source: Path, rows: int, side: int | None
) -> tuple[list[Path], list[list[Batch]]]:
    files = random.sample(sorted(file for file in source.rglob("*") if file.suffix in (".png", ".jpg")), rows)
    pixels = pixel_values(name, files, side)
    return files, [[{"inputs": part} for part in pixels.split(size)] for size in BATCHES["pictures"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=ENCODERS)
    parser.add_argument("source", type=Path, help="a CSV file with a column `text`, or a folder of pictures")
    parser.add_argument("--rows", type=int, help="by default all texts, or 200 pictures")
    parser.add_argument("--side", type=int)
    arguments = parser.parse_args()
    random.seed(0)
    name, side = ENCODERS[arguments.kind], ["--encoder-side", arguments.side] if arguments.side else []
    if arguments.kind == "text":
        sources, cuts = text_batches(name, arguments.source, arguments.rows)
    else:
        sources, cuts = picture_batches(name, arguments.source, arguments.rows or 200, arguments.side)

    peers = {
        "PyTorch, f32": pytorch(name, torch.float32),
        "PyTorch, bf16": pytorch(name, torch.bfloat16),
        "ONNX Runtime, f32": onnx(name, cuts[0][0]),
    }
    results = {}
    for label, peer in peers.items():
        # An eighth of the batches, evenly spread, chooses the batch size.
        trials = [timed(peer, cut[min(4, len(cut) - 1) :: 8]) for cut in cuts]
        paces = [seconds / len(embeddings) for seconds, embeddings in trials]
        results[label] = timed(peer, cuts[paces.index(min(paces))])
    fastest, reference = min(seconds for seconds, _ in results.values()), results["PyTorch, f32"][1]

    embed(name, sources[:1], *side)
    for label, precision, simd in [("", "i16", ""), (", i8", "i8", ""), (", i8 with AVX2", "i8", "avx2")]:
        os.environ["CANDLE_LINEAR_SIMD"] = simd
        embeddings, done = embed(name, sources, "--encoder-precision", precision, *side)
        results[f"Ours{label}"] = done.seconds, embeddings

    print(
        f"| {name}, {len(reference)} rows | Seconds | Rows a second | Over the fastest peer | Least cosine |"
    )
    print("|---|---|---|---|---|")
    for label, (seconds, embeddings) in results.items():
        pace, cosine = len(reference) / seconds, least_cosine(embeddings, reference)
        print(f"| {label} | {seconds:.2f} | {pace:.0f} | {fastest / seconds:.2f}× | {cosine:.4f} |")


if __name__ == "__main__":
    main()
