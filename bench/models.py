# SPDX-License-Identifier: MIT
"""The published networks' weights, and inputs for them."""

from __future__ import annotations

import numpy as np
from cases import Array
from huggingface_hub import hf_hub_download

REPOSITORIES = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "resnet18": "timm/resnet18.a1_in1k",
}
FIRST_TOKENS = 16


def weights(model: str) -> str:
    return str(hf_hub_download(REPOSITORIES[model], "model.safetensors"))


def token_ids(batch: int, tokens: int) -> Array:
    """Returns made-up token ids. first_answer.c makes the same ones."""
    return 1000 + 7 * np.arange(batch * tokens, dtype=np.int32).reshape(batch, tokens)


def pixels(batch: int) -> Array:
    return np.random.default_rng(0).integers(0, 256, (batch, 224, 224, 3), np.uint8)
