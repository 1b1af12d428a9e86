"""Embeds banking77 (Casanueva et al., 2020) with all-MiniLM-L6-v2: mean pooling, then unit length.

    python tests/checks/embed_banking77.py CSV_DIR OUT_DIR

CSV_DIR holds `train.csv` and `test.csv`, with the columns `text` and `category`. OUT_DIR gets
`train.safetensors` and `test.safetensors`, with `features` (f32) and `labels` (i64).
"""

import argparse
import csv
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BATCH = 64


def read(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@torch.inference_mode()
def embed(texts: list[str]) -> torch.Tensor:
    tokenizer, encoder = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER)
    features = torch.empty(len(texts), encoder.config.hidden_size)
    # Texts of like length share a batch, so that little of it is padding.
    order = torch.tensor([len(tokens) for tokens in tokenizer(texts)["input_ids"]]).argsort(stable=True)
    for rows in order.split(BATCH):
        batch = tokenizer([texts[row] for row in rows], padding=True, truncation=True, return_tensors="pt")
        sums = (encoder(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)
        features[rows] = torch.nn.functional.normalize(sums)
    return features


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", metavar="CSV_DIR", type=Path)
    parser.add_argument("out", metavar="OUT_DIR", type=Path)
    arguments = parser.parse_args()

    splits = {split: read(arguments.source / f"{split}.csv") for split in ("train", "test")}
    categories = sorted({row["category"] for row in splits["train"]})
    arguments.out.mkdir(parents=True, exist_ok=True)
    for split, rows in splits.items():
        features = embed([row["text"] for row in rows])
        labels = torch.tensor([categories.index(row["category"]) for row in rows])
        save_file({"features": features, "labels": labels}, arguments.out / f"{split}.safetensors")


if __name__ == "__main__":
    main()
