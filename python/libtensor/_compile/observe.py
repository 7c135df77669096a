# SPDX-License-Identifier: MIT
"""Running a function under a profile hook, to learn whether a graph could stand for it."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from .. import _core, _errors, _steps
from .._core import Tensor
from .._random import default_generator
from . import purity
from .arguments import Arguments
from .snapshot import Snapshot, Variable
from .state import State, is_trusted

IMPORT_HELPERS = {"_handle_fromlist", "parent"}
OVERLAP = "it can also reach one of its arguments by a name"


def is_observing() -> bool:
    return type(sys.getprofile()) is Observer


def is_ignored(code: types.CodeType) -> bool:
    """
    Wording an op's error takes much of the standard library, which is not worth a search. An import
    statement's helpers use hasattr(), which would have every attribute of everything watched. What
    a scheduler does need not be watched, since each run of a graph calls it again.
    """
    is_in_importlib = code.co_filename == "<frozen importlib._bootstrap>"
    words_an_error = code in (_errors.make_exception.__code__, _errors.rename.__code__)
    is_replayed = code is _steps.after_step.__code__
    return words_an_error or is_replayed or (is_in_importlib and code.co_name in IMPORT_HELPERS)


def set_profile(hook: Any) -> None:
    if hook is None or callable(hook):
        sys.setprofile(hook)
    else:
        hook.enable()  # sys.getprofile() gives cProfile's object, not the C function that it set


class Guard(NamedTuple):
    """The state at one call. A later call with the same key does the same if this is unchanged."""

    snapshot: Snapshot
    has_gradient: Snapshot  # for each leaf, if the call touches gradients
    objects: Mapping[int, object]  # all that the call can reach, or has in its key by id

    def holds(self, arguments: Arguments) -> bool:
        is_unchanged = self.has_gradient.holds() and self.snapshot.holds()
        return is_unchanged and not arguments.overlap(self.objects)

    def reason(self) -> str:
        """Says why the guard does not hold."""
        for variable, _ in self.snapshot.changes():
            return f"{variable} changes between calls"
        return OVERLAP


class Observer:
    """The profile hook that watches one call."""

    def __init__(self, on_leaf: Callable[[Tensor], None] = lambda leaf: None) -> None:
        self.state = State(self._add_leaf)
        self.leaves: list[Tensor] = []
        self.steps = _steps.Log()
        self.touches_gradients = False
        self.op_objected = False  # in a capture, this means that the op has failed
        self._may_raise: set[type] = set()  # what its ops may raise because of values
        self._on_leaf = on_leaf
        # Whether each leaf has a gradient. The function may change that, since a graph can too.
        self.has_gradient = Snapshot()
        self._saw_the_end = False
        self._ignored: types.FrameType | None = None

    def _add_leaf(self, leaf: Tensor) -> None:
        self.leaves.append(leaf)
        self.has_gradient.add(Variable("grad", partial(_core.has_grad, leaf)))
        self._on_leaf(leaf)

    def __call__(self, frame: types.FrameType, event: str, callee: Any) -> None:
        if self._ignored:
            self._ignored = None if event == "return" and frame is self._ignored else self._ignored
        elif event == "call" and is_ignored(frame.f_code):
            self._ignored = frame
        elif event == "call":
            self.state.enter(frame)
        elif event == "c_call":
            self._note_call(frame, callee)
        if self.state.obstacle and self.state.is_abandoned():
            sys.setprofile(None)

    def _note_call(self, frame: types.FrameType, callee: types.BuiltinFunctionType) -> None:
        if callee is _core.take_obstacle:
            self._saw_the_end = True
        elif callee.__self__ is _core or not is_trusted(frame.f_globals.get("__name__")):
            self._check(callee)

    def _check(self, callee: types.BuiltinFunctionType) -> None:
        self.touches_gradients |= purity.touches_gradients(callee)
        if purity.may_refuse_values(callee):
            self._may_raise.add(ValueError)
        if isinstance(callee.__self__, str) and callee.__name__.startswith("format"):
            self.state.read_template(callee.__self__)
        if not purity.is_pure(callee):
            self.state.object_to(f"it calls `{callee.__qualname__}`, which a graph cannot do")

    def run(
        self, function: Callable[..., Any], arguments: Arguments, args: Any, kwargs: Any
    ) -> Any:
        self.state.snapshot.add(
            Variable("lt.is_grad_enabled()", _core.is_grad_enabled, _core.set_grad_enabled)
        )
        self.state.snapshot.add(Variable("lt.autocast()", _core.autocast_dtype))
        name = function.__name__ if isinstance(function, types.FunctionType) else "function"
        roots = [(name, function), ("lt.default_generator", default_generator)]
        self.state.add_roots([*roots, *named(arguments.objects)])
        if isinstance(function, types.BuiltinFunctionType):
            self._check(function)
        previous = sys.getprofile()
        _core.take_obstacle()
        _core.take_use_of_indices()
        _steps.thread.log = self.steps
        sys.setprofile(self)
        try:
            return function(*args, **kwargs)
        finally:
            obstacle = _core.take_obstacle()
            set_profile(previous)
            _steps.thread.log = None
            for optimizer, setting in self.steps.read_settings:
                read = partial(getattr, optimizer, setting)
                self.state.snapshot.add(Variable(f"optimizer.{setting}", read))
            self.op_objected = bool(obstacle)
            if _core.take_use_of_indices():
                self._may_raise.add(IndexError)
            self.state.obstacle = obstacle or self.state.obstacle

    def obstacle(self, arguments: Arguments) -> str | None:
        """After the call, returns the reason why no graph can replace it, or None."""
        if self.state.obstacle:
            return self.state.obstacle
        if not self._saw_the_end:
            return "a debugger or a profiler keeps it from being watched"
        for variable, _ in self.state.snapshot.changes():
            return f"it changes {variable}"
        if self.steps.is_out_of_order:
            return "it steps a scheduler before its optimizer"
        if self.steps.actions and self.steps.read_settings:
            return "it steps a scheduler, and reads an optimizer's setting"
        for kind, catcher in self.state.catchers.items():
            if kind in self._may_raise:
                return f"`{catcher}` may catch an op's {kind.__name__}, which a graph cannot do"
        if arguments.overlap(self.state.objects):
            return OVERLAP
        if self.touches_gradients and any(map(_core.requires_grad, arguments.tensors)):
            return "it uses gradients, and an argument requires one (let it refer to that)"
        return None

    def guard(self) -> Guard:
        has_gradient = self.has_gradient if self.touches_gradients else Snapshot()
        return Guard(self.state.snapshot, has_gradient, self.state.objects)


def named(objects: list[object]) -> list[tuple[str, object]]:
    """An argument's name is not known, so errors call it by its class."""
    return [(f"<{type(value).__name__}>", value) for value in objects]
