# SPDX-License-Identifier: MIT
"""Making tensors, and moving them. The default dtype is float32, on the current device."""

from __future__ import annotations

from typing import Any, Literal

from . import _core
from ._complex import ComplexTensor
from ._core import Tensor
from ._dtypes import default_dtype
from ._errors import refusal
from ._exchange import asarray, converted, leaf
from ._spellings import takes_aliases
from ._types import DType, Ints, Number, find_dtype

__all__ = [
    "arange",
    "astype",
    "copy_",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "linspace",
    "logspace",
    "meshgrid",
    "ones",
    "ones_like",
    "tensor",
    "to",
    "to_device",
    "zeros",
    "zeros_like",
]


def shape_and_dtype(shape: Ints, more: tuple[Any, ...], dtype: object) -> tuple[object, object]:
    """Reads the standard's f((2, 3)), PyTorch's f(2, 3), and NumPy's f((2, 3), dtype)."""
    if len(more) == 1 and dtype is None and find_dtype(more[0]):
        return shape, more[0]
    return (shape, *more) if more else shape, dtype


@takes_aliases
def empty(
    shape: Ints,
    *more: Any,
    dtype: DType | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor whose elements are not initialised."""
    return leaf(_core.empty(*shape_and_dtype(shape, more, dtype), device), requires_grad)


@takes_aliases
def zeros(
    shape: Ints,
    *more: Any,
    dtype: DType | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Every element is 0."""
    return leaf(_core.zeros(*shape_and_dtype(shape, more, dtype), device), requires_grad)


@takes_aliases
def ones(
    shape: Ints,
    *more: Any,
    dtype: DType | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Every element is 1."""
    return leaf(_core.ones(*shape_and_dtype(shape, more, dtype), device), requires_grad)


@takes_aliases
def full(
    shape: Ints,
    fill_value: Number | Tensor,
    dtype: DType | None = None,
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Every element is `fill_value`, whose kind sets the default dtype."""
    x = _core.full(shape, fill_value, dtype or default_dtype(fill_value), device)
    return leaf(x, requires_grad)


def empty_like(
    x: Tensor,
    /,
    *,
    dtype: DType | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """empty() with the shape of `x`, and by default its dtype and device."""
    return leaf(_core.empty_like(x, dtype, device), requires_grad)


def zeros_like(
    x: Tensor,
    /,
    *,
    dtype: DType | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """zeros() with the shape of `x`, and by default its dtype and device."""
    return leaf(_core.zeros_like(x, dtype, device), requires_grad)


def ones_like(
    x: Tensor,
    /,
    *,
    dtype: DType | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """ones() with the shape of `x`, and by default its dtype and device."""
    return leaf(_core.ones_like(x, dtype, device), requires_grad)


def full_like(
    x: Tensor,
    /,
    fill_value: Number | Tensor,
    *,
    dtype: DType | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """full() with the shape of `x`, and by default its dtype and device."""
    return leaf(_core.full_like(x, fill_value, dtype, device), requires_grad)


def tensor(
    data: object,
    /,
    dtype: DType | None = None,
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Like asarray(), but always a copy, and without a history."""
    if isinstance(data, Tensor | ComplexTensor):
        data = _core.detach(data)  # type: ignore[arg-type]
    return asarray(data, dtype=dtype, device=device, copy=True, requires_grad=requires_grad)


@takes_aliases
def arange(
    start: Number,
    /,
    stop: Number | None = None,
    step: Number = 1,
    *,
    dtype: DType | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """start, start + step and so on, up to but without `stop`. Integers give int64 by default."""
    if stop is None:
        start, stop = 0, start
    return leaf(_core.arange(start, stop, step, dtype, device), requires_grad)


@takes_aliases
def linspace(
    start: Number | Tensor,
    stop: Number | Tensor,
    /,
    num: int,
    *,
    endpoint: bool = True,
    dtype: DType | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`."""
    return leaf(_core.linspace(start, stop, num, endpoint, dtype, device), requires_grad)


@takes_aliases
def logspace(
    start: Number,
    stop: Number,
    /,
    num: int,
    *,
    base: float = 10.0,
    dtype: DType | None = None,
    device: str | None = None,
) -> Tensor:
    """`base` to the powers that linspace() gives."""
    powers = base ** _core.linspace(start, stop, num, True, DType.float64, "cpu")
    return converted(powers, dtype or DType.float32, device or _core.current_device(), None)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DType | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Ones on the diagonal `k` places above the main one, and zeros elsewhere."""
    x = _core.eye(n_rows, n_rows if n_cols is None else n_cols, k, dtype, device)
    return leaf(x, requires_grad)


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
    *targets: DType | str | Tensor,
    dtype: DType | None = None,
    device: str | None = None,
    copy: bool = False,
    non_blocking: bool = False,
) -> Tensor:
    """
    The values in a dtype, on a device, or both: given as keywords, in either order, or as a tensor
    that has them. `non_blocking` changes nothing, since the current stream decides what waits.
    """
    for target in targets:
        if isinstance(target, Tensor):
            dtype, device = target.dtype, target.device
        elif find_dtype(target):
            dtype = target  # type: ignore[assignment]
        elif isinstance(target, str):
            device = target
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
