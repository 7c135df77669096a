# SPDX-License-Identifier: MIT
"""Resizing images and signals."""

from __future__ import annotations

import math
from collections.abc import Sequence

from . import _core
from ._core import Tensor
from ._create import arange
from ._errors import refusal
from ._types import DType

MODES = "nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic"


def for_each_axis(given: float | Sequence[float], rank: int) -> Sequence[float]:
    numbers = given if isinstance(given, Sequence) else [given] * rank
    if len(numbers) != rank or not all(number > 0 for number in numbers):
        raise refusal(ValueError, f"{given} is not one positive number, or {rank} of them")
    return numbers


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the axes of `input` that follow [batch, channels], to a `size` or by a factor."""
    if mode not in MODES:
        raise refusal(ValueError, f"`mode` is {mode!r}, not one of {MODES}")
    given = scale_factor if size is None else size
    if given is None or (size is not None and scale_factor is not None) or input.ndim < 3:
        raise refusal(
            ValueError, "needs [batch, channels, ...], and either `size` or `scale_factor`"
        )
    dtype = DType.float64 if input.dtype == DType.float64 else DType.float32
    for axis, number in enumerate(for_each_axis(given, input.ndim - 2), 2):
        extent = input.shape[axis]
        count = math.floor(extent * number if size is None else number)
        step = 1 / number if size is None and not recompute_scale_factor else extent / max(count, 1)
        steps = arange(count, dtype=dtype, device=input.device)
        if mode.startswith("nearest"):
            places = _core.floor((steps + 0.5 * (mode != "nearest")) * step)
            input = _core.take(
                input, _core.cast(_core.clamp_max(places, extent - 1), DType.int64), axis
            )
            continue
        if align_corners:
            step = (extent - 1) / max(count - 1, 1)
        input = _core.resample(
            input,
            axis,
            steps * step if align_corners else (steps + 0.5) * step - 0.5,
            cubic=mode == "bicubic",
            slope=-0.5 if antialias else -0.75,
            width=max(step, 1) if antialias else 1,
            exclude_outside=antialias,
        )
    return input
