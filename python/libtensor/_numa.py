# SPDX-License-Identifier: MIT
"""Where a tensor's pages lie, on a machine with several NUMA nodes."""

from __future__ import annotations

from . import _core
from ._core import Tensor
from ._types import Device


def numa_devices() -> list[Device]:
    """The device cpu:N of each node that has processors, and memory that the process may use."""
    return [Device(_core.numa_device(index)) for index in range(_core.cpu_nodes())]


def numa_interleave(x: Tensor, /) -> Tensor:
    """A copy on cpu, with no history, whose pages are dealt to the nodes in turn."""
    return _core.numa_interleave(x)


def numa_replicate(x: Tensor, /) -> Tensor:
    """A frozen copy on each node, as one tensor. Work on a node reads that node's."""
    return _core.numa_replicate(x)


def numa_migrate(x: Tensor, device: str, /) -> None:
    """Moves the tensor's storage to cpu:N, at the same address. Up to 32 KiB stays where it is."""
    _core.numa_migrate(x, device)


def numa_bytes_on(x: Tensor, device: str, /) -> int:
    """How much of the tensor's storage is now in the memory of cpu:N, or for cpu, of any node."""
    return _core.numa_bytes_on(x, device)
