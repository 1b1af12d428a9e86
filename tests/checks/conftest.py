"""Checks that drive the built program. `.ci/run data examples mpi` builds it and runs them.

CANDLE_LINEAR_DATA is a folder with `cifar-10-batches-bin` and `fashion-{train,test}.safetensors`.
CANDLE_LINEAR_BANKING is the folder that `embed_banking77.py` writes.
CANDLE_LINEAR_TEXTS is a folder with the public texts that `benches/raw_text.py` names.
CANDLE_LINEAR_BANKING_CSV holds banking77's `train.csv` and `test.csv`.
CANDLE_LINEAR_REAL holds the public files that the `files` of `test_manual.py` names.
CANDLE_LINEAR_BIN is the program, and CANDLE_LINEAR_EXAMPLES the folder of built examples.
"""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def folder() -> Path:
    return Path(os.environ["CANDLE_LINEAR_DATA"]).resolve()


@pytest.fixture
def model(tmp_path: Path) -> Path:
    return tmp_path / "model.safetensors"
