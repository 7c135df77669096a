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


class Device(str):
    """A device that exists here, such as Device("cpu") or Device("cuda:0"). It equals its name."""

    __slots__ = ()

    def __new__(cls, name: str) -> Self:
        from . import _core

        return super().__new__(cls, _core.device_name(name))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class PinnedFor(Device):
    """Given as `device=`, it asks for host memory that is pinned for that device, and near it."""

    __slots__ = ()
