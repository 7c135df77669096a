# SPDX-License-Identifier: MIT
"""Making tensors, and moving them. The default dtype is float32, on the current device."""

from __future__ import annotations

from typing import Literal

from . import _core
from ._core import Tensor
from ._dtypes import default_dtype
from ._errors import refusal
from ._exchange import asarray, converted
from ._types import DType, Ints, Number

__all__ = ["arange", "astype", "copy_", "eye", "full", "meshgrid", "to", "to_device"]


def full(
    shape: Ints,
    fill_value: Number | Tensor,
    *,
    dtype: DType | None = None,
    device: str | None = None,
) -> Tensor:
    """Every element is `fill_value`, whose kind sets the default dtype."""
    return _core.full(shape, fill_value, dtype or default_dtype(fill_value), device)


def arange(
    start: Number,
    /,
    stop: Number | None = None,
    step: Number = 1,
    *,
    dtype: DType | None = None,
    device: str | None = None,
) -> Tensor:
    """start, start + step and so on, up to but without `stop`. Integers give int64 by default."""
    if stop is None:
        start, stop = 0, start
    return _core.arange(start, stop, step, dtype, device)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DType | None = None,
    device: str | None = None,
) -> Tensor:
    """Ones on the diagonal `k` places above the main one, and zeros elsewhere."""
    return _core.eye(n_rows, n_rows if n_cols is None else n_cols, k, dtype, device)


def meshgrid(*arrays: Tensor, indexing: Literal["xy", "ij"] = "xy") -> list[Tensor]:
    """Each vector's values over the grid of them all. "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise refusal(ValueError, f'`indexing` is "xy" or "ij", not {indexing!r}')
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [arrays[axis].size for axis in axes]
    lines = [
        _core.reshape(vector, [vector.size if other == axis else 1 for other in range(len(axes))])
        for vector, axis in zip(arrays, axes, strict=True)
    ]
    return [_core.clone(_core.expand(line, shape)) for line in lines]


def astype(x: Tensor, dtype: DType, /, *, copy: bool = True, device: str | None = None) -> Tensor:
    """The values in another dtype. Without `copy`, it is `x` itself if nothing has to change."""
    return converted(x, dtype, device, copy or None)


def to(
    x: Tensor,
    /,
    *targets: DType | str,
    dtype: DType | None = None,
    device: str | None = None,
    copy: bool = False,
) -> Tensor:
    """The values in a dtype, on a device, or both, given as keywords or in either order."""
    for target in targets:
        if isinstance(target, str):
            device = target
        elif isinstance(target, DType):
            dtype = target
        else:
            raise refusal(TypeError, f"expected a dtype or a device, not {type(target).__name__}")
    return converted(x, dtype, device, copy or None)


def to_device(x: Tensor, device: str, /, *, stream: None = None) -> Tensor:
    """The values on that device. The result is `x` itself if they are there already."""
    if stream is not None:
        raise refusal(ValueError, "the copy runs on the device's own stream")
    return converted(x, None, device, None)


def as_source(value: object, target: Tensor) -> object:
    """Converts lists straight to the target's dtype, since float32 on the way would lose digits."""
    if isinstance(value, list | tuple):
        return asarray(value, dtype=target.dtype, device=_core.device_of(target))
    return value


def copy_(x: Tensor, source: object, /) -> Tensor:
    """Overwrites `x` with a tensor, a number or lists, broadcast and converted."""
    return _core.copy_(x, as_source(source, x))
