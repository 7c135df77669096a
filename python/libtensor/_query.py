# SPDX-License-Identifier: MIT
"""What a tensor is, and shapes without a tensor."""

from __future__ import annotations

import functools
from typing import TypeAlias

from . import _core
from ._core import Tensor
from ._types import Ints

Shape: TypeAlias = tuple[int, ...]


def numel(x: Tensor, /) -> int:
    """The number of elements."""
    return x.size


def is_contiguous(x: Tensor, /) -> bool:
    """Whether it is row-major without gaps."""
    return _core.is_contiguous(x)


def is_same(a: Tensor, b: Tensor, /) -> bool:
    """Whether they are one tensor."""
    return _core.is_same(a, b)


def is_alias_of(a: Tensor, b: Tensor, /) -> bool:
    """Whether they are views of one storage."""
    return _core.is_alias_of(a, b)


def is_unique(x: Tensor, /) -> bool:
    """Whether no other tensor, tape or borrower has its storage."""
    return _core.is_unique(x)


def is_pinned(x: Tensor, /, device: str = "cpu") -> bool:
    """Whether it lies in host memory that is pinned for `device`."""
    return _core.is_pinned(x, device)


def is_fake(x: Tensor, /) -> bool:
    """Whether it has only a shape and a dtype, on the device "fake"."""
    return _core.is_fake(x)


def is_lazy(x: Tensor, /) -> bool:
    """Whether its values are in a GPU's memory, and not yet read back."""
    return _core.is_lazy(x)


def freeze(x: Tensor, /) -> Tensor:
    """Makes its storage read-only for good, so that as a weight it is packed once. Returns `x`."""
    _core.freeze(x)
    return x


def realize(x: Tensor, /) -> Tensor:
    """Reads a GPU's values back now, and returns `x`."""
    _core.realize(x)
    return x


def data_ptr(x: Tensor, /) -> int:
    """The address of the first element, in the memory of its own device."""
    return _core.device_data(x)


def to_string(x: Tensor, /) -> str:
    """Such as "f32 [2, 2] {1, 2, 3, 4}", with the first values only."""
    return _core.to_string(x)


def shape_tensor(x: Tensor, /) -> Tensor:
    """The shape as int64 on cpu."""
    return _core.shape_tensor(x)


def dim_tensor(x: Tensor, /, axis: int) -> Tensor:
    """One extent as int64 on cpu."""
    return _core.dim_tensor(x, axis)


def ndim_tensor(x: Tensor, /) -> Tensor:
    """The number of axes as int64 on cpu."""
    return _core.ndim_tensor(x)


def numel_tensor(x: Tensor, /) -> Tensor:
    """The number of elements as int64 on cpu."""
    return _core.numel_tensor(x)


def shape_validate(shape: Ints, /) -> None:
    """Raises ValueError unless a tensor may have that shape."""
    _core.shape_validate(shape)


def shape_equal(a: Ints, b: Ints, /) -> bool:
    """Whether they are one shape."""
    return _core.shape_equal(a, b)


def shape_numel(shape: Ints, /) -> int:
    """The number of elements."""
    return _core.shape_numel(shape)


def shape_strides(shape: Ints, /) -> Shape:
    """Row-major strides, in elements."""
    return _core.shape_strides(shape)


def shape_broadcast(*shapes: Ints) -> Shape:
    """The shape of an elementwise op's result."""
    return tuple(functools.reduce(_core.shape_broadcast, shapes, ()))


def shape_matmul(a: Ints, b: Ints, /) -> Shape:
    """The shape of matmul()'s result."""
    return _core.shape_matmul(a, b)
