# SPDX-License-Identifier: MIT
"""
Functions that run as graphs wherever a graph does just what they would.

A call runs eagerly at first, and is watched. If it has changed no Python state and done nothing
that a graph cannot, the next call in the same state is captured. The graph then serves for as long
as all that the function can reach stays the same.
"""

from __future__ import annotations

import contextlib
import functools
import os
import pkgutil
import types
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

from .. import _core
from .arguments import Arguments
from .cache import Cache, Candidate, Entry
from .capture import Graph, StateLost, capture, is_overlap
from .observe import Observer, is_observing
from .results import Obstacle

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

CACHE_SIZE = 32

# Watching a call and capturing one are slow, so a function has a budget of watched calls. It starts
# with one for each graph of its cache and a few more, and earns another after so many calls.
SPARE_WATCHED_CALLS = 8
REPLAYS_PER_WATCHED_CALL = 8
EAGER_CALLS_PER_WATCHED_CALL = 128


class GraphInfo(NamedTuple):
    input_count: int
    output_count: int
    captured_commands: int
    commands: int
    arena_bytes: int


class CacheInfo(NamedTuple):
    captures: int
    graph_runs: int
    eager_runs: int
    obstacle: str | None  # why the last call that was watched could not become a graph


class Compiled(Generic[Parameters, Result]):
    """A function that runs as a graph where it can. compile() makes one."""

    _cache: Cache
    _budget: float
    _captures: int
    _graph_runs: int
    _eager_runs: int
    _obstacle: str | None

    def __init__(self, function: Callable[Parameters, Result], cache_size: int) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._cache_size = cache_size
        self._full_budget = cache_size + SPARE_WATCHED_CALLS
        self._binds = hasattr(type(function), "__get__") and not isinstance(
            function, (types.MethodType, staticmethod, functools.partial)
        )
        self.cache_clear()

    def __call__(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if _core.is_capturing() or is_observing():
            return self._function(*args, **kwargs)
        arguments = Arguments(args, kwargs)
        entry = self._cache.entry_for(arguments)
        graph = entry.graph_for(arguments) or self._capture_candidate(entry, arguments)
        if graph is None:
            return self._run_eagerly(entry, arguments)
        try:
            result: Result = graph.run(arguments)
        except ValueError as error:
            if not is_overlap(error):
                raise
            self._obstacle = "it writes to memory that two of its tensors share"
        else:
            self._graph_runs += 1
            self._budget += 1 / REPLAYS_PER_WATCHED_CALL
            return result
        self._eager_runs += 1
        return self._function(*args, **kwargs)

    def _capture_candidate(self, entry: Entry, arguments: Arguments) -> Graph | None:
        candidate = entry.candidates.take_current()
        if candidate is None:
            return None
        if not candidate.guard.holds(arguments):
            self._obstacle = candidate.guard.reason()
            return None
        try:
            graph = capture(self._function, arguments, candidate.leaves, undo=False)
        except StateLost:
            raise
        except Exception as error:  # if the function raised it, the eager run raises it again
            self._obstacle = str(error)
            return None
        entry.graphs.add(graph)
        self._captures += 1
        self._obstacle = None
        return graph

    def _run_eagerly(self, entry: Entry, arguments: Arguments) -> Result:
        self._eager_runs += 1
        self._budget = min(self._budget + 1 / EAGER_CALLS_PER_WATCHED_CALL, self._full_budget)
        if self._budget < 1:
            return self._function(*arguments.args, **arguments.kwargs)
        self._budget -= 1
        if entry.is_new and self._eager_runs > 1:
            self._obstacle = "an argument is a new object, or has a new shape or value"
        entry.is_new = False
        observer = Observer()
        result: Result = observer.run(self._function, arguments, arguments.args, arguments.kwargs)
        if obstacle := observer.obstacle(arguments):
            self._obstacle = obstacle
        else:
            leaves = observer.leaves if observer.touches_gradients else []
            entry.candidates.add(Candidate(observer.guard(), leaves))
        return result

    def _graph_for(self, arguments: Arguments) -> Graph:
        entry = self._cache.entry_for(arguments)
        graph = entry.graph_for(arguments)
        if graph is None:
            try:
                graph = capture(self._function, arguments, (), undo=True)
            except Obstacle as obstacle:
                raise RuntimeError(f"compile: the call cannot be a graph: {obstacle}") from None
            entry.graphs.add(graph)
            self._captures += 1
        return graph

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return types.MethodType(self, instance) if instance is not None and self._binds else self

    def __reduce__(self) -> str | tuple[object, ...]:
        """
        Like a function, this is pickled by its name if it has one. Any other copy starts with no
        graphs, since it may belong to a copy of the model, and they hold the original's tensors.
        """
        name = getattr(self, "__qualname__", "")
        with contextlib.suppress(AttributeError, ImportError, ValueError):
            if pkgutil.resolve_name(f"{self.__module__}:{name}") is self:
                return name
        return Compiled, (self._function, self._cache_size)

    def info(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> GraphInfo:
        """
        Describes the graph for these arguments, which is captured if need be, but not run. If
        there can be no graph, a RuntimeError says why.
        """
        return GraphInfo(*_core.graph_get_info(self._graph_for(Arguments(args, kwargs)).handle))

    def save_dot(
        self, path: str | os.PathLike[str], /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> None:
        """Writes the graph for these arguments in Graphviz's language."""
        _core.graph_save_dot(path, self._graph_for(Arguments(args, kwargs)).handle)

    def cache_info(self) -> CacheInfo:
        """How the calls have run, and what last kept one from running as a graph."""
        return CacheInfo(self._captures, self._graph_runs, self._eager_runs, self._obstacle)

    def cache_clear(self) -> None:
        """Forgets the graphs and the counts."""
        self._cache = Cache(self._cache_size)
        self._budget = self._full_budget
        self._captures = self._graph_runs = self._eager_runs = 0
        self._obstacle = None


@overload
def compile(
    function: Callable[Parameters, Result], /, *, cache_size: int = CACHE_SIZE
) -> Compiled[Parameters, Result]: ...
@overload
def compile(
    *, cache_size: int = CACHE_SIZE
) -> Callable[[Callable[Parameters, Result]], Compiled[Parameters, Result]]: ...
def compile(function: Any = None, /, *, cache_size: int = CACHE_SIZE) -> Any:
    """
    Returns a function that gives the same results, and may be used as a decorator. A call that
    repeats an earlier one, with tensors of the same shapes and dtypes and with all else the same,
    runs as a graph. The last `cache_size` graphs are kept. A call that no graph can replace runs
    eagerly, and cache_info() says why.
    """
    if cache_size < 1:
        raise ValueError(f"compile: `cache_size` is {cache_size}, and must be at least 1")
    if function is None:
        return functools.partial(compile, cache_size=cache_size)
    if not callable(function):
        raise TypeError(f"compile: expected a function, not {type(function).__name__}")
    return Compiled(function, cache_size)
