# SPDX-License-Identifier: MIT
"""What a compiled function knows of each kind of call, kept in the library's cache by shape."""

from __future__ import annotations

import itertools
import marshal
from typing import NamedTuple, TypeVar

from .. import _core
from .._core import Tensor
from .arguments import Arguments
from .capture import Graph
from .observe import Guard

MAX_VARIANTS = 3


class Candidate(NamedTuple):
    """A call that was watched, and that a graph could have replaced."""

    guard: Guard
    leaves: list[Tensor]


Guarded = TypeVar("Guarded", Graph, Candidate)


class Variants(list[Guarded]):
    """
    One graph or candidate for each set of leaves that have a gradient. A function that accumulates
    gradients takes turns between two such sets.
    """

    def current(self) -> Guarded | None:
        return next((each for each in self if each.guard.has_gradient.holds()), None)

    def take_current(self) -> Guarded | None:
        current = self.current()
        self[:] = [each for each in self if each is not current]
        return current

    def add(self, new: Guarded) -> None:
        self.insert(0, new)
        del self[MAX_VARIANTS:]


class Entry:
    """What the cache knows about the calls whose arguments have one key."""

    def __init__(self) -> None:
        self.graphs: Variants[Graph] = Variants()
        self.candidates: Variants[Candidate] = Variants()
        self.is_new = True

    def graph_for(self, arguments: Arguments) -> Graph | None:
        """Returns the graph that can stand for this call. It drops one that has gone stale."""
        for graph in self.graphs:
            if graph.guard.holds(arguments):
                return graph
        self.graphs.take_current()
        return None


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
        modes = _core.is_grad_enabled(), _core.autocast_dtype(), _core.current_device()
        key = marshal.dumps((arguments.key, modes), 2)
        entry = self._entries.get(_core.cache_find(self._handle, arguments.tensors, key))
        if entry is None:
            tag = next(self._tags)
            entry = self._entries[tag] = Entry()
            self._entries.pop(_core.cache_put(self._handle, arguments.tensors, key, tag), None)
        return entry
