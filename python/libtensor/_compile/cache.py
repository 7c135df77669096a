# SPDX-License-Identifier: MIT
"""What a compiled function knows of each kind of call, kept in the library's cache by shape."""

from __future__ import annotations

import itertools
import marshal
from typing import NamedTuple

from .. import _core
from .._core import Tensor
from .arguments import Arguments
from .capture import Graph
from .observe import Guard


class Candidate(NamedTuple):
    """A call that was watched, and that a graph could have replaced."""

    guard: Guard
    leaves: list[Tensor]


class Entry:
    """What the cache knows about the calls whose arguments have one key."""

    def __init__(self) -> None:
        self.graph: Graph | None = None
        self.candidate: Candidate | None = None
        self.is_new = True


class Cache:
    """
    The library's cache matches the keys and chooses what to evict. It holds only each entry's tag,
    because an entry refers to Python objects, which the garbage collector must be able to see.
    """

    def __init__(self, size: int) -> None:
        self._handle = _core.cache_new(size)
        self._entries: dict[int, Entry] = {}
        self._tags = itertools.count(1)

    def entry_for(self, arguments: Arguments) -> Entry:
        # From version 3 on, marshal's bytes also depend on which objects are shared.
        key = marshal.dumps((arguments.key, _core.is_grad_enabled(), _core.current_device()), 2)
        entry = self._entries.get(_core.cache_find(self._handle, arguments.tensors, key))
        if entry is None:
            tag = next(self._tags)
            entry = self._entries[tag] = Entry()
            self._entries.pop(_core.cache_put(self._handle, arguments.tensors, key, tag), None)
        return entry
