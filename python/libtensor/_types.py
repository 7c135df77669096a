# SPDX-License-Identifier: MIT
"""Dtypes and devices. The extension imports this module, so it must not need the extension yet."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Self, SupportsIndex, TypeAlias

Number: TypeAlias = bool | int | float
Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex]


class DType(enum.Enum):
    """The type of a tensor's elements. The values are those of lt_dtype."""

    bool = 1
    int8 = 2
    int16 = 3
    int32 = 4
    int64 = 5
    uint8 = 6
    uint16 = 7
    uint32 = 8
    uint64 = 9
    float16 = 10
    bfloat16 = 11
    float32 = 12
    float64 = 13

    @property
    def itemsize(self) -> int:
        """Bytes per element."""
        from . import _core

        return _core.dtype_size(self)

    def __repr__(self) -> str:
        return f"libtensor.{self.name}"

    __str__ = __repr__


class ComplexDType(enum.Enum):
    """The dtype of a ComplexTensor. The value is the dtype of its parts."""

    complex64 = DType.float32
    complex128 = DType.float64

    @property
    def parts(self) -> DType:
        """The dtype of the real part, and of the imaginary one."""
        return self.value

    @property
    def itemsize(self) -> int:
        """Bytes per element."""
        return 2 * self.parts.itemsize

    __repr__ = __str__ = DType.__repr__


def complex_dtype(parts: DType) -> ComplexDType:
    return ComplexDType.complex128 if parts is DType.float64 else ComplexDType.complex64


BY_NAME: dict[str, DType | ComplexDType] = {
    **{dtype.name: dtype for kind in (DType, ComplexDType) for dtype in kind},
    **{"bool_": DType.bool, "int": DType.int64, "float": DType.float64},
    "complex": ComplexDType.complex128,
}


def find_dtype(given: object) -> DType | ComplexDType | None:
    """Returns our dtype for NumPy's, PyTorch's, Python's type or a name; or None for all else."""
    if isinstance(given, DType | ComplexDType):
        return given
    if isinstance(given, type):
        return BY_NAME.get(given.__name__) if given.__module__ in ("builtins", "numpy") else None
    is_dtype = any(kind.__name__ == "dtype" for kind in type(given).__mro__)
    return (
        BY_NAME.get(str(given).removeprefix("torch.")) if is_dtype or type(given) is str else None
    )


class Device(str):
    """A device that exists here, such as Device("cpu") or Device("cuda:0"). It equals its name."""

    __slots__ = ()

    def __new__(cls, name: str) -> Self:
        from . import _core

        return super().__new__(cls, _core.device_name(name))

    @property
    def type(self) -> str:
        """The name without its number, such as "cuda"."""
        return str(self).partition(":")[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class PinnedFor(Device):
    """Given as `device=`, it asks for host memory that is pinned for that device, and near it."""

    __slots__ = ()
