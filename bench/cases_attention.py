# SPDX-License-Identifier: MIT
"""The cases of attention."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from cases import Array, Case


@dataclass(frozen=True)
class Attention(Case):
    """The operands are row-major. If some keys are `hidden`, an additive mask follows them."""

    hidden: str = ""

    def inputs(self) -> list[Array]:
        arrays = [np.ascontiguousarray(array) for array in super().inputs()]
        if self.hidden:
            keys = self.shapes[1][2]
            order = np.arange(keys)
            if self.hidden == "scattered":
                np.random.default_rng(0).shuffle(order)
            arrays.append(np.where(order < keys // 10, 0, -np.inf).astype(np.float32)[None])
        return arrays


def attention(
    heads: int,
    queries: int,
    keys: int,
    *,
    key_heads: int = 0,
    causal: bool = False,
    backward: bool = False,
    hidden: str = "",
    dtype: str = "float32",
    group: str = "attention",
) -> Case:
    """A backward case takes the result's gradient as a fourth operand, and times both passes."""
    width = 64
    query, key = (1, heads, queries, width), (1, key_heads or heads, keys, width)
    name = f"attention {heads}x{queries}x{keys}" + f" on {key_heads} heads" * bool(key_heads)
    name += ", causal" * causal + f", {hidden} keys hidden" * bool(hidden)
    name += ", with backward" * backward + f" {dtype}" * (dtype != "float32")
    flops = (14 if backward else 4) * heads * queries * keys * width // (1 + causal)
    return Attention(
        name,
        "attention_backward" if backward else "attention",
        (query, key, key, query) if backward else (query, key, key),
        ("pytorch",) if backward or dtype != "float32" else ("pytorch", "onnxruntime"),
        group,
        flops=flops * (queries > 1),
        options={"is_causal": causal, "enable_gqa": bool(key_heads)},
        dtype=dtype,
        hidden=hidden,
    )


CASES = [
    *(
        attention(heads, tokens, tokens, causal=causal)
        for heads, tokens in [(12, 128), (12, 1024), (2, 8192)]
        for causal in (False, True)
    ),
    attention(12, 1, 8192),
    attention(12, 1, 8192, dtype="bfloat16"),
    attention(12, 1024, 1024, causal=True, dtype="bfloat16"),
    attention(12, 128, 128, backward=True),
    *(attention(12, 1024, 1024, causal=causal, backward=True) for causal in (False, True)),
    *(
        attention(9, 1, 4096, key_heads=3, hidden=hidden, group="attention corners")
        for hidden in ("", "later", "scattered")
    ),
]
