# SPDX-License-Identifier: MIT
"""Making tensors, and moving them. The default dtype is float32, on the current device."""

from __future__ import annotations

import operator
from typing import Literal

from . import _core
from ._core import Tensor
from ._dtypes import default_dtype
from ._exchange import asarray, converted
from ._types import DType, Ints, Number


def empty(shape: Ints, *, dtype: DType | None = None, device: str | None = None) -> Tensor:
    """Elements that are not initialised."""
    return _core.empty(shape, dtype or DType.float32, device)


def empty_reserved(shape: Ints, *, dtype: DType | None = None, device: str | None = None) -> Tensor:
    """Address space whose pages take memory only once they are written."""
    return _core.empty_reserved(shape, dtype or DType.float32, device)


def zeros(shape: Ints, *, dtype: DType | None = None, device: str | None = None) -> Tensor:
    """Every element is 0."""
    return _core.zeros(shape, dtype or DType.float32, device)


def ones(shape: Ints, *, dtype: DType | None = None, device: str | None = None) -> Tensor:
    """Every element is 1."""
    return _core.ones(shape, dtype or DType.float32, device)


def full(
    shape: Ints,
    fill_value: Number | Tensor,
    *,
    dtype: DType | None = None,
    device: str | None = None,
) -> Tensor:
    """Every element is `fill_value`, whose kind sets the default dtype."""
    return _core.full(fill_value, shape, dtype or default_dtype(fill_value), device)


def empty_like(x: Tensor, /, *, dtype: DType | None = None, device: str | None = None) -> Tensor:
    """empty() with the shape of `x`, and by default its dtype and device."""
    return _core.empty_like(x, dtype, device)


def zeros_like(x: Tensor, /, *, dtype: DType | None = None, device: str | None = None) -> Tensor:
    """zeros() with the shape of `x`, and by default its dtype and device."""
    return _core.zeros_like(x, dtype, device)


def ones_like(x: Tensor, /, *, dtype: DType | None = None, device: str | None = None) -> Tensor:
    """ones() with the shape of `x`, and by default its dtype and device."""
    return _core.ones_like(x, dtype, device)


def full_like(
    x: Tensor,
    /,
    fill_value: Number | Tensor,
    *,
    dtype: DType | None = None,
    device: str | None = None,
) -> Tensor:
    """full() with the shape of `x`, and by default its dtype and device."""
    return _core.full_like(fill_value, x, dtype, device)


def arange(
    start: Number,
    /,
    stop: Number | None = None,
    step: Number = 1,
    *,
    dtype: DType | None = None,
    device: str | None = None,
) -> Tensor:
    """start, start + step and so on, without `stop`; int64 by default if all are integers."""
    if stop is None:
        start, stop = 0, start
    return _core.arange(start, stop, step, dtype, device)


def linspace(
    start: Number,
    stop: Number,
    /,
    num: int,
    *,
    dtype: DType | None = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`."""
    return _core.linspace(start, stop, num, endpoint, dtype, device)


def diagonal(k: int) -> int:
    """One that is past 64 bits lies outside any matrix, as these do."""
    return max(-(1 << 62), min(operator.index(k), 1 << 62))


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
    columns = n_rows if n_cols is None else n_cols
    return _core.eye(n_rows, columns, diagonal(k), dtype or DType.float32, device)


def tril(x: Tensor, /, k: int = 0) -> Tensor:
    """The matrices in the last two axes, with zeros above diagonal `k`."""
    return _core.tril(x, diagonal(k))


def triu(x: Tensor, /, k: int = 0) -> Tensor:
    """The matrices in the last two axes, with zeros below diagonal `k`."""
    return _core.triu(x, diagonal(k))


def meshgrid(*arrays: Tensor, indexing: Literal["xy", "ij"] = "xy") -> list[Tensor]:
    """Each vector's values over the grid of them all. "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f'meshgrid: `indexing` is "xy" or "ij", not {indexing!r}')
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


def cast(x: Tensor, dtype: DType, /) -> Tensor:
    """The values in that dtype: a view if they are so already."""
    return _core.cast(x, dtype)


def to(
    x: Tensor,
    /,
    *targets: DType | str,
    dtype: DType | None = None,
    device: str | None = None,
    copy: bool = False,
) -> Tensor:
    """The values in a dtype, on a device, or both, given by name or in any order."""
    for target in targets:
        if isinstance(target, str):
            device = target
        elif isinstance(target, DType):
            dtype = target
        else:
            raise TypeError(f"to: expected a dtype or a device, not {type(target).__name__}")
    return converted(x, dtype, device, copy or None)


def to_device(x: Tensor, device: str, /, *, stream: None = None) -> Tensor:
    """The values on that device: `x` itself if they are there already."""
    if stream is not None:
        raise ValueError("to_device: the copy runs on the device's own stream")
    return converted(x, None, device, None)


def clone(x: Tensor, /) -> Tensor:
    """A row-major copy."""
    return _core.clone(x)


def contiguous(x: Tensor, /) -> Tensor:
    """The values, row-major without gaps: a view if they are so already."""
    return _core.contiguous(x)


def pin_memory(x: Tensor, /, device: str = "cpu") -> Tensor:
    """The values in host memory that is pinned for `device`."""
    return _core.pin_memory(x, device)


def as_source(value: object, target: Tensor) -> object:
    """Lists are read in the target's dtype, so that no digit is lost on the way."""
    if isinstance(value, list | tuple):
        return asarray(value, dtype=target.dtype, device=_core.device_of(target))
    return value


def copy_(x: Tensor, source: object, /) -> Tensor:
    """Overwrites `x` with a tensor, a number or lists, broadcast and converted."""
    _core.copy_(x, as_source(source, x))
    return x
