# SPDX-License-Identifier: MIT
"""Devices, their memory, and the standard's inspection namespace."""

from __future__ import annotations

import contextlib
import itertools
from typing import NamedTuple

from . import _core
from ._core import Tensor
from ._dtypes import Kind, isdtype
from ._types import Device, DType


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
    """Where this thread's new tensors go: at first $LT_DEVICE, or cpu."""
    return str.__new__(Device, _core.current_device())


def use_device(device: str, /) -> None:
    """Makes it this thread's current device."""
    _core.use_device(device)


def stream_handle(device: str, /) -> int:
    """The CUstream on which the work of cuda:N runs."""
    return _core.stream_handle(device)


def device_description(device: str, /) -> str:
    """What the device is: for a GPU, its model, architecture and memory."""
    return _core.device_description(device)


def allow_tf32(device: str, allowed: bool = True, /) -> None:
    """Lets a GPU's float32 matmul round its operands to 11 bits, for speed."""
    _core.allow_tf32(device, allowed)


def cpu_isa() -> str:
    """The instruction set that the cpu device uses."""
    return _core.cpu_isa()


def cpu_threads() -> int:
    """The threads that share an op on the cpu device."""
    return _core.cpu_threads()


def cpu_nodes() -> int:
    """How many NUMA nodes numa_devices() lists."""
    return _core.cpu_nodes()


def memory_stats(device: str = "cpu") -> MemoryStats:
    """The state of a device's caching allocator."""
    return MemoryStats(*_core.memory_get_stats(device))


def memory_trim(device: str = "cpu") -> None:
    """Gives the cached memory back to the system."""
    _core.memory_trim(device)


def memory_set_cache_limit(device: str, bytes: int) -> None:
    """Bounds the free memory that is kept for the next request."""
    _core.memory_set_cache_limit(device, bytes)


class Info:
    """What __array_namespace_info__() returns."""

    def capabilities(self) -> dict[str, bool | int]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": _core.MAX_RANK,
        }

    def default_device(self) -> Device:
        return current_device()

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        Device(device or "cpu")
        return {"real floating": DType.float32, "integral": DType.int64, "indexing": DType.int64}

    def dtypes(self, *, device: str | None = None, kind: Kind | None = None) -> dict[str, DType]:
        """Those that the standard names: all but float16 and bfloat16."""
        Device(device or "cpu")
        standard = [dtype for dtype in DType if dtype not in (DType.float16, DType.bfloat16)]
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}

    def devices(self) -> list[Device]:
        """The current device, cpu, reference and each GPU, which this opens."""
        found = [current_device(), Device("cpu"), Device("reference")]
        for family in "cuda", "vulkan":
            with contextlib.suppress(RuntimeError, ValueError):
                for number in itertools.count():
                    found.append(Device(f"{family}:{number}"))
        return list(dict.fromkeys(found))


def __array_namespace_info__() -> Info:
    """The standard's inspection namespace."""
    return Info()
