# SPDX-License-Identifier: MIT
"""
Complex numbers, as two real tensors. The library has no complex dtype, so none of its ops can
misread one, and gradients, streams and devices work through the parts. _complex_ops.py has the ops.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from . import _core
from ._core import Tensor
from ._errors import refusal
from ._types import ComplexDType, DType, complex_dtype

__all__ = ["ComplexTensor", "view_as_complex", "view_as_real"]


@dataclass(frozen=True, eq=False, repr=False)
class ComplexTensor:
    """
    A tensor of complex64 or complex128. Its parts have the same shape, dtype and device.

    It has a tensor's operators, its indexing, and the methods that make sense for it.
    """

    real: Tensor
    imag: Tensor

    __array_priority__ = 1000

    @property
    def dtype(self) -> ComplexDType:
        return complex_dtype(self.real.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.real.shape

    @property
    def ndim(self) -> int:
        return self.real.ndim

    @property
    def size(self) -> int:
        return self.real.size

    @property
    def device(self) -> str:
        return self.real.device

    @property
    def requires_grad(self) -> bool:
        return self.real.requires_grad or self.imag.requires_grad

    def item(self) -> complex:
        """The only element, as a number."""
        return complex(self.real.item(), self.imag.item())

    def tolist(self) -> Any:
        """The elements, in nested lists."""
        return joined(self.real.tolist(), self.imag.tolist())

    def numpy(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """A copy as a NumPy array."""
        if copy is False:
            raise refusal(ValueError, "complex numbers need a copy, and `copy` is False")
        pairs = _core.to(_core.detach(view_as_real(self)), self.real.dtype, "cpu")
        array = _core.contiguous(pairs).numpy().view(self.dtype.name)[..., 0]
        return array if dtype is None else array.astype(dtype)

    __array__ = numpy
    __complex__ = item

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy(copy=options.pop("copy", None)).__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return _core.empty(0, None, "cpu").__dlpack_device__()

    def __len__(self) -> int:
        return len(self.real)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __getitem__(self, key: object) -> ComplexTensor:
        return ComplexTensor(self.real[key], self.imag[key])

    def __setitem__(self, key: object, value: object) -> None:
        _core.index_put_(self, key, value, False)

    def __repr__(self) -> str:
        parts = (repr(part).replace("\n", "\n     ") for part in (self.real, self.imag))
        return "ComplexTensor(\nreal={},\nimag={})".format(*parts).replace("\n", "\n    ")


def joined(real: Any, imag: Any) -> Any:
    return list(map(joined, real, imag)) if isinstance(real, list) else complex(real, imag)


def from_parts(real: Tensor, imag: Tensor) -> ComplexTensor:
    """The complex numbers with these parts, which broadcast and promote."""
    dtype = DType.float64 if DType.float64 in (real.dtype, imag.dtype) else DType.float32
    shape = _core.shape_broadcast(real.shape, imag.shape)
    parts = [x if x.shape == shape else _core.clone(_core.expand(x, shape)) for x in (real, imag)]
    return ComplexTensor(*(x if x.dtype is dtype else _core.cast(x, dtype) for x in parts))


def view_as_complex(x: Tensor, /) -> ComplexTensor:
    """The pairs along the last axis as complex numbers, over the same memory."""
    if x.shape[-1:] != (2,) or x.dtype not in (DType.float32, DType.float64):
        raise refusal(ValueError, f"`x` is {x.dtype} {x.shape}, not float32 or float64 (..., 2)")
    return ComplexTensor(x[..., 0], x[..., 1])


def view_as_real(z: ComplexTensor, /) -> Tensor:
    """The parts as pairs along a new last axis. Unlike PyTorch's, the result is a copy."""
    return _core.stack((z.real, z.imag), -1)


def holds_complex(value: object) -> bool:
    """Whether it is a complex number, an array of them, or a sequence with either inside."""
    if isinstance(value, list | tuple):
        return any(map(holds_complex, value))
    return isinstance(value, complex) or "complex" in str(getattr(value, "dtype", ""))


def part_of(value: Any, name: str) -> Any:
    """Returns the part "real" or "imag" of a number, of any library's array, or of a sequence."""
    if isinstance(value, list | tuple):
        return [part_of(item, name) for item in value]
    if holds_complex(value):
        return getattr(value, name)
    if name == "real":
        return value
    return 0.0 if isinstance(value, int | float) else _core.zeros_like(value)
