# SPDX-License-Identifier: MIT
"""The methods of PyTorch's tensors and NumPy's arrays for which the package has no function."""

from __future__ import annotations

import builtins
from typing import Any, cast

from . import _core, _create, _idioms, _random
from ._core import Tensor
from ._dtypes import dtype_of
from ._errors import refusal
from ._exchange import converted
from ._join import repeat
from ._random import Generator
from ._types import DType, Ints, Number


class Size(int):
    """The number of elements, as the standard has it. Calling it is PyTorch's size()."""

    shape: tuple[int, ...]

    def __call__(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)


def size(x: Tensor) -> Size:
    count = Size(_core.numel(x))
    count.shape = x.shape
    return count


def set_data(x: Tensor, values: Tensor) -> None:
    """
    This serves `x.data -= y`. A copy cannot stand for PyTorch's `x.data = y`, since it would
    overwrite an `old = x.data` that is kept to be put back.
    """
    if not _core.is_alias_of(x, values) or (values.shape, values.strides) != (x.shape, x.strides):
        raise refusal(
            TypeError,
            "a tensor keeps its memory; write x.data.copy_(y), and clone() what must stay",
        )
    _core.copy_(_core.detach(x), _core.detach(values))


def as_tensor(x: Idioms) -> Tensor:
    return cast(Tensor, x)


class Idioms:
    """Each of these becomes a method of Tensor, as those of _methods.Methods do."""

    def type_as(self, other: Tensor) -> Tensor:
        """The values in the dtype of `other`, and on its device."""
        return converted(as_tensor(self), other.dtype, other.device, None)

    def type(self, dtype: DType, /) -> Tensor:
        """The values in that dtype."""
        return converted(as_tensor(self), dtype_of(dtype), None, None)

    def inverse(self) -> Tensor:
        """lt.inverse() of this tensor."""
        return _idioms.inverse(as_tensor(self))

    def cpu(self) -> Tensor:
        """The values in host memory."""
        x = as_tensor(self)
        return x if x.device.startswith("cpu") else converted(x, None, "cpu", None)

    def cuda(self, device: builtins.int | str = 0, non_blocking: builtins.bool = False) -> Tensor:
        """The values on cuda:N, which is given by its number or its name."""
        name = device if str(device).startswith("cuda") else f"cuda:{device}"
        return converted(as_tensor(self), None, str(name), None)

    def copy(self) -> Tensor:
        """clone()."""
        return _core.clone(as_tensor(self))

    def dim(self) -> builtins.int:
        """The number of axes."""
        return as_tensor(self).ndim

    def element_size(self) -> builtins.int:
        """The bytes of one element."""
        return as_tensor(self).dtype.itemsize

    def stride(self, dim: builtins.int | None = None) -> Any:
        """The steps along the axes in elements, or the step along one."""
        strides = as_tensor(self).strides
        return strides if dim is None else strides[dim]

    def fill_(self, value: Number | Tensor) -> Tensor:
        """Sets every element to `value`."""
        return _core.copy_(self, value)

    fill = fill_

    def zero_(self) -> Tensor:
        """Sets every element to 0."""
        return _core.copy_(self, False)

    def fill_diagonal_(self, value: Number) -> Tensor:
        """Sets the main diagonal of a matrix to `value`."""
        x = as_tensor(self)
        if x.ndim != 2:
            raise refusal(ValueError, f"shape {x.shape} is not that of a matrix")
        _core.copy_(_core.diagonal(x, 0), value)
        return x

    def addcmul_(self, a: Tensor, b: Tensor, *, value: Number = 1) -> Tensor:
        """Adds value * a * b."""
        return _core.add_(as_tensor(self), value * a * b)

    def addcdiv_(self, a: Tensor, b: Tensor, *, value: Number = 1) -> Tensor:
        """Adds value * a / b."""
        return _core.add_(as_tensor(self), value * a / b)

    def uniform_(
        self, a: builtins.float = 0, b: builtins.float = 1, *, generator: Generator | None = None
    ) -> Tensor:
        """Overwrites the elements with floats that are uniform from `a` to `b`."""
        return _core.copy_(
            self, _random.rand_like(as_tensor(self), generator=generator) * (b - a) + a
        )

    def normal_(
        self,
        mean: builtins.float = 0,
        std: builtins.float = 1,
        *,
        generator: Generator | None = None,
    ) -> Tensor:
        """Overwrites the elements with floats from that normal distribution."""
        return _core.copy_(
            self, _random.randn_like(as_tensor(self), generator=generator) * std + mean
        )

    def view_as(self, other: Tensor) -> Tensor:
        """view() with the shape of `other`."""
        return _core.view(as_tensor(self), other.shape)

    def reshape_as(self, other: Tensor) -> Tensor:
        """reshape() with the shape of `other`."""
        return _core.reshape(self, other.shape)

    def expand_as(self, other: Tensor) -> Tensor:
        """expand() with the shape of `other`."""
        return _core.expand(as_tensor(self), other.shape)

    def repeat(self, *repeats: Any, **keywords: Any) -> Tensor:
        """NumPy's repeat(), if `axis` is named. Otherwise PyTorch's, tile(), could be meant."""
        if len(repeats) != 1 or "axis" not in keywords:
            raise refusal(
                TypeError,
                "PyTorch repeats the whole, and NumPy each element; write tile(), or "
                "repeat(n, axis=) or repeat_interleave()",
            )
        return repeat(as_tensor(self), *repeats, **keywords)

    def new_empty(self, *shape: Ints, **options: Any) -> Tensor:
        """empty(), by default with this tensor's dtype and device."""
        return _create.empty(*shape, **like(self, options))

    def new_zeros(self, *shape: Ints, **options: Any) -> Tensor:
        """zeros(), by default with this tensor's dtype and device."""
        return _create.zeros(*shape, **like(self, options))

    def new_ones(self, *shape: Ints, **options: Any) -> Tensor:
        """ones(), by default with this tensor's dtype and device."""
        return _create.ones(*shape, **like(self, options))

    def new_full(self, shape: Ints, fill_value: Number, **options: Any) -> Tensor:
        """full(), by default with this tensor's dtype and device."""
        return _create.full(shape, fill_value, **like(self, options))

    def new_tensor(self, data: object, **options: Any) -> Tensor:
        """tensor(), by default with this tensor's dtype and device."""
        return _create.tensor(data, **like(self, options))


def like(x: Idioms, options: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    return {"dtype": as_tensor(x).dtype, "device": as_tensor(x).device} | given
