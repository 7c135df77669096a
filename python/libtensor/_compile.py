# SPDX-License-Identifier: MIT
"""Functions that are captured once for each kind of arguments, and then run as graphs."""

from __future__ import annotations

import functools
import os
import types
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

from . import _core
from ._core import Tensor
from ._random import drawn
from ._watch import Watch, watches_for

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

CACHE_SIZE = 32


class Form(NamedTuple):
    """All of a value but its tensors' elements."""

    kind: type
    detail: Any = None
    parts: tuple[Form, ...] | None = None  # of a container


def form_of(value: Any, tensors: list[Tensor]) -> Form:
    """Adds the value's tensors to the list."""
    kind = type(value)
    if kind is Tensor:
        tensors.append(value)
        return Form(kind, (value.shape, value.dtype, _core.device_of(value)))
    if kind in (tuple, list) or (isinstance(value, tuple) and hasattr(kind, "_make")):
        return Form(kind, None, tuple([form_of(part, tensors) for part in value]))
    if isinstance(value, dict):
        return Form(dict, tuple(value), tuple([form_of(part, tensors) for part in value.values()]))
    if kind is float:  # -0.0 is not 0.0, and NaN is NaN
        return Form(kind, value.hex())
    return Form(kind, value)


def filled(form: Form, tensor_for: Callable[[Form], Tensor]) -> Any:
    if form.kind is Tensor:
        return tensor_for(form)
    if form.parts is None:
        return float.fromhex(form.detail) if form.kind is float else form.detail
    parts = [filled(part, tensor_for) for part in form.parts]
    if form.kind is dict:
        return dict(zip(form.detail, parts, strict=True))
    return getattr(form.kind, "_make", form.kind)(parts)


def check_result(form: Form) -> None:
    """Another object could hide tensors, which would have no values."""
    for part in form.parts or ():
        check_result(part)
    if form.parts is None and not issubclass(form.kind, Tensor | int | float | str | None):
        raise TypeError(
            f"compile: the function returned a {form.kind.__name__}, not tensors, numbers, text or "
            "None, or tuples, lists and dicts of them"
        )


class Graph(NamedTuple):
    handle: object
    result: Form
    output_count: int
    watches: list[Watch]  # it is right while they all hold


class GraphInfo(NamedTuple):
    input_count: int
    output_count: int
    captured_commands: int
    commands: int
    arena_bytes: int


def objects_in(form: Form) -> Iterator[object]:
    if form.parts is None:
        yield form.detail
    for part in form.parts or ():
        yield from objects_in(part)


def capture(function: Callable[..., object], arguments: Form) -> Graph:
    outputs: list[Tensor] = []
    watches = watches_for(function, objects_in(arguments))
    _core.capture_begin()
    try:
        args, kwargs = filled(arguments, lambda form: _core.capture_input(*form.detail))
        result = form_of(function(*args, **kwargs), outputs)
        check_result(result)
        watches = [watch for watch in watches if watch.holds()]  # not what it changes itself
        for generator, handle in drawn.handles.items():
            watches.append(Watch(functools.partial(getattr, generator, "_handle"), handle))
        return Graph(_core.capture_end(outputs), result, len(outputs), watches)
    finally:
        drawn.handles.clear()
        _core.capture_cancel()


class Slot:
    """The cache's room for one graph."""

    def __init__(self, *key: object) -> None:
        self.graph: Graph | None = None


class Compiled(Generic[Arguments, Result]):
    """What compile() returns."""

    def __init__(self, function: Callable[Arguments, Result], cache_size: int) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._slot_for = functools.lru_cache(cache_size)(Slot)

    def _graph_for(self, arguments: object, inputs: list[Tensor]) -> Graph:
        form = form_of(arguments, inputs)
        try:
            hash(form)
        except TypeError as error:
            raise TypeError(
                f"compile: an argument is no Tensor, and cannot be hashed ({error})"
            ) from None
        records = _core.grad_enabled()
        if records and any(map(_core.requires_grad, inputs)):
            raise RuntimeError(
                "compile: an argument requires a gradient, which cannot pass through a graph "
                "(detach it, or let the function refer to it)"
            )
        slot = self._slot_for(form, records, _core.current_device())
        graph = slot.graph
        if graph is None or not all(map(Watch.holds, graph.watches)):
            graph = slot.graph = capture(self._function, form)
        return graph

    def __call__(self, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if _core.is_capturing():
            return self._function(*args, **kwargs)
        inputs: list[Tensor] = []
        graph = self._graph_for((args, kwargs), inputs)
        outputs: Iterator[Tensor] = iter(_core.graph_run(graph.handle, inputs, graph.output_count))
        result: Result = filled(graph.result, lambda _: next(outputs))
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def info(self, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> GraphInfo:
        """About the graph for these arguments, which is captured if need be, but not run."""
        return GraphInfo(*_core.graph_get_info(self._graph_for((args, kwargs), []).handle))

    def save_dot(
        self, path: str | os.PathLike[str], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> None:
        """Writes that graph in Graphviz's language."""
        _core.graph_save_dot(path, self._graph_for((args, kwargs), []).handle)

    def cache_clear(self) -> None:
        """Forgets the graphs, so that the next call captures again."""
        self._slot_for.cache_clear()


@overload
def compile(
    function: Callable[Arguments, Result], /, *, cache_size: int = CACHE_SIZE
) -> Compiled[Arguments, Result]: ...
@overload
def compile(
    *, cache_size: int = CACHE_SIZE
) -> Callable[[Callable[Arguments, Result]], Compiled[Arguments, Result]]: ...
def compile(function: Any = None, /, *, cache_size: int = CACHE_SIZE) -> Any:
    """
    Captures the function once for each set of shapes, dtypes, devices and other arguments, and
    keeps the `cache_size` graphs that were used last. It captures again if a variable or an
    attribute that it names has been set since. Its Python code runs only at a capture, and cannot
    read a tensor's values. The results have no history. It may be used as a decorator.
    """
    if cache_size < 1:
        raise ValueError(f"compile: `cache_size` is {cache_size}, and must be at least 1")
    if function is None:
        return functools.partial(compile, cache_size=cache_size)
    if not callable(function):
        raise TypeError(f"compile: expected a function, not {type(function).__name__}")
    return Compiled(function, cache_size)


def is_capturing() -> bool:
    """Whether this thread is in a compiled function, where ops are noted and not run."""
    return _core.is_capturing()
