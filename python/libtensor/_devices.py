# SPDX-License-Identifier: MIT
"""Devices, their memory, and the standard's inspection namespace."""

from __future__ import annotations

import contextlib
import itertools
from typing import NamedTuple

from . import _core
from ._core import Tensor
from ._dtypes import KINDS, AnyDType, Kind, isdtype
from ._types import ComplexDType, Device, DType

__all__ = [
    "__array_namespace_info__",
    "current_device",
    "device_of",
    "memory_stats",
    "numa_devices",
]

HALVES = (DType.float16, DType.bfloat16)


class MemoryStats(NamedTuple):
    used_bytes: int
    peak_used_bytes: int
    cached_bytes: int
    cache_limit_bytes: int
    allocations: int
    system_allocations: int


def device_of(x: Tensor, /) -> Device:
    """Where the tensor's elements are."""
    return str.__new__(Device, _core.device_of(x))


def current_device() -> Device:
    """The device of this thread's new tensors. At first it is $LT_DEVICE, or else cpu."""
    return str.__new__(Device, _core.current_device())


def numa_devices() -> list[Device]:
    """The device cpu:N of each node that has processors, and memory that the process may use."""
    return [Device(_core.numa_device(index)) for index in range(_core.cpu_nodes())]


def memory_stats(device: str = "cpu") -> MemoryStats:
    """The state of a device's caching allocator."""
    return MemoryStats(*_core.memory_get_stats(device))


class Info:
    """Answers the standard's questions about the library. __array_namespace_info__() makes one."""

    def capabilities(self) -> dict[str, bool | int]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": _core.MAX_RANK,
        }

    def default_device(self) -> Device:
        return current_device()

    def default_dtypes(self, *, device: str | None = None) -> dict[str, AnyDType]:
        Device(device or "cpu")
        floats = {"real floating": DType.float32, "complex floating": ComplexDType.complex64}
        return {**floats, "integral": DType.int64, "indexing": DType.int64}  # type: ignore[dict-item]

    def dtypes(self, *, device: str | None = None, kind: Kind | None = None) -> dict[str, AnyDType]:
        """The dtypes that the standard names, which are all but float16 and bfloat16."""
        Device(device or "cpu")
        standard = [dtype for dtype in KINDS["bool"] + KINDS["numeric"] if dtype not in HALVES]
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}

    def devices(self) -> list[Device]:
        """Lists the current device, cpu, reference and each GPU. This opens the GPUs."""
        found = [current_device(), Device("cpu"), Device("reference")]
        for family in "cuda", "vulkan":
            with contextlib.suppress(RuntimeError, ValueError):
                for number in itertools.count():
                    found.append(Device(f"{family}:{number}"))
        return list(dict.fromkeys(found))


def __array_namespace_info__() -> Info:
    """The standard's inspection namespace."""
    return Info()
