# SPDX-License-Identifier: MIT
"""How a tensor prints."""

from __future__ import annotations

from typing import TypeAlias

from . import _core
from ._core import Tensor
from ._types import DType

Words: TypeAlias = "str | list[Words]"

OPENING = "Tensor("
MOST_ELEMENTS = 1000  # a larger tensor shows only the ends of each axis
EDGE = 3
LINE = 80
DIGITS = {DType.float16: 4, DType.bfloat16: 3, DType.float32: 7}


def word_for(x: Tensor) -> str:
    value = x.item()
    return repr(float(f"{value:.{DIGITS[x.dtype]}g}") if x.dtype in DIGITS else value)


def words_for(x: Tensor, edge: int | None, widths: list[int]) -> Words:
    if not x.ndim:
        word = word_for(x)
        widths.append(len(word))
        return word
    count = len(x)
    if edge is None or count <= 2 * edge:
        return [words_for(x[i], edge, widths) for i in range(count)]
    ends = [words_for(x[i], edge, widths) for i in (*range(edge), *range(-edge, 0))]
    return [*ends[:edge], "...", *ends[edge:]]


def lay_out(words: Words, axes: int, indent: int, width: int) -> str:
    if isinstance(words, str):
        return words if words == "..." else words.rjust(width)
    parts = [lay_out(part, axes - 1, indent + 1, width) for part in words]
    if axes == 1:
        step = max(1, (LINE - indent) // (width + 2))
        parts = [", ".join(parts[start : start + step]) for start in range(0, len(parts), step)]
    return "[" + ("," + "\n" * max(1, axes - 1) + " " * (indent + 1)).join(parts) + "]"


def represent(x: Tensor) -> str:
    device = _core.device_of(x)
    has_values = not (_core.is_fake(x) or _core.is_quantized(x) or _core.is_capturing())
    # A large tensor with many axes has too many elements to show, even at the axes' ends.
    shows = has_values and x.size > 0 and (x.size <= MOST_ELEMENTS or x.ndim <= 6)
    fields = ["[]" if has_values and not x.size else "..."]
    if shows:
        widths: list[int] = []
        edge = None if x.size <= MOST_ELEMENTS else EDGE if x.ndim <= 4 else 1
        words = words_for(_core.detach(x), edge, widths)
        fields = [lay_out(words, x.ndim, len(OPENING), max(widths))]
    if not shows or x.size > MOST_ELEMENTS:
        fields.append(f"shape={x.shape}")
    fields.append(f"dtype={x.dtype.name}")
    fields += [f"device={device!r}"] * (device != "cpu")
    if _core.is_quantized(x):
        fields += [f"encoding={_core.encoding_of(x)!r}"] + ["packed=True"] * _core.is_packed(x)
    fields += ["requires_grad=True"] * _core.requires_grad(x)
    return OPENING + ", ".join(fields) + ")"
