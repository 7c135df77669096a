# SPDX-License-Identifier: MIT
"""Linear layers whose weights are narrow floats, bytes or encoded blocks."""

from __future__ import annotations

from dataclasses import dataclass

import gguf
import numpy as np
from cases import Array, Case

DEPTH = 4096
# A weight of this size is read from memory, and not from the last cache.
UNCACHED_BYTES = 128 << 20
AFFINE_BLOCK = 128

# Each GGUF encoding has this many f16 scales in a block, from this byte on.
GGUF_SCALES = {
    **dict.fromkeys(["Q8_0", "Q4_0", "Q5_0", "IQ4_NL"], (1, 0)),
    **dict.fromkeys(["Q4_1", "Q5_1", "Q4_K", "Q5_K"], (2, 0)),
    "Q6_K": (1, 208),
}
PEERS = {
    "f16": ("llama_cpp", "pytorch", "openvino"),
    "bf16": ("llama_cpp", "pytorch"),
    "i8": ("onnxruntime",),
    "affine_u8": ("onnxruntime", "openvino"),
    "affine_u4": ("onnxruntime", "openvino"),
    **dict.fromkeys(GGUF_SCALES, ("llama_cpp",)),
}


def block_size(encoding: str) -> tuple[int, int]:
    """Returns the elements and the bytes of a block."""
    if encoding.startswith("affine"):
        return AFFINE_BLOCK, AFFINE_BLOCK * int(encoding[-1]) // 8
    elements, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[encoding.upper()]]
    return int(elements), int(size)


@dataclass(frozen=True)
class LinearCase(Case):
    """Every contestant gets the same bytes as its weight, and may pack them once."""

    encoding: str = ""
    rounds_rows: bool = False

    def rows(self) -> Array:
        generator = np.random.default_rng(0)
        if self.encoding == "i8":
            return generator.integers(0, 256, self.shapes[0], np.uint8)
        return generator.standard_normal(self.shapes[0], np.float32)

    def weight(self) -> Array:
        """Returns the bytes of each row. An affine encoding's zero point is its middle code."""
        generator, (columns, depth) = np.random.default_rng(1), self.shapes[1]
        elements, size = block_size(self.encoding)
        if self.encoding.endswith("f16"):
            kind = gguf.GGMLQuantizationType[self.encoding.upper()]
            floats = generator.standard_normal((columns, depth), np.float32)
            return np.asarray(gguf.quants.quantize(floats, kind)).view(np.uint8)
        if self.encoding == "i8":
            # Without VNNI, ONNX Runtime's sums saturate unless the weights have seven bits.
            return generator.integers(-64, 64, (columns, depth), np.int8).view(np.uint8)
        blocks = generator.integers(0, 256, (columns, depth // elements, size), np.uint8)
        count, at = GGUF_SCALES.get(self.encoding, (0, 0))
        scales = generator.uniform(0.001, 0.002, (*blocks.shape[:2], count)).astype(np.float16)
        blocks[..., at : at + 2 * count] = scales.view(np.uint8)
        return blocks.reshape(columns, -1)

    def affine_scales(self) -> Array:
        columns, depth = self.shapes[1]
        scales = np.random.default_rng(2).uniform(0.01, 0.02, (columns, depth // AFFINE_BLOCK))
        return scales.astype(np.float32)


def linear(rows: int, encoding: str, columns: int = 0, *, exact: bool = False) -> LinearCase:
    """Without `columns`, the weight is larger than the last cache."""
    elements, size = block_size(encoding)
    row_bytes = DEPTH // elements * size
    group = f"{encoding} linear" if columns else "uncached linear"
    columns = columns or UNCACHED_BYTES // row_bytes // 256 * 256
    rounds_rows = elements > 1 and not exact
    return LinearCase(
        f"linear {rows}x{DEPTH}x{columns} {encoding}" + ", 8-bit rows" * rounds_rows,
        "linear",
        ((rows, DEPTH), (columns, DEPTH)),
        PEERS[encoding],
        group,
        flops=2 * rows * DEPTH * columns * (rows > 1),
        moved=row_bytes * columns * (rows == 1),
        tolerance=0.02 if rounds_rows or encoding.endswith("f16") else 0,
        encoding=encoding,
        rounds_rows=rounds_rows,
    )


CASES = [
    *(linear(rows, encoding) for encoding in PEERS if encoding != "i8" for rows in (1, 4, 16)),
    *(linear(rows, "affine_u4", exact=True) for rows in (1, 16)),
    *(
        linear(rows, encoding, columns)
        for encoding in ("bf16", "i8", "Q8_0", "Q4_0", "Q4_K")
        for rows, columns in ((128, 4096), (2048, 1024))
    ),
]
