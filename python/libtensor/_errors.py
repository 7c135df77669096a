# SPDX-License-Identifier: MIT
"""
The library's errors, in the names that a Python caller knows.

The extension gives an error's parts to make_exception(). As the exception leaves each of the
extension's functions, rename() puts that function's names in place of the inner one's. If the
package's own Python code made the call, the message names its outermost function instead.
"""

from __future__ import annotations

import inspect
import sys
import traceback
import types
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from ._table import FUNCTIONS

STATUS_ARGUMENT = 1  # LT_ERR_ARGUMENT

# The layers, and the code that calls a model's, count as part of the user's program. So an error
# names the op that they called, and lt.compile watches all that they read.
LIKE_THE_PROGRAM = "libtensor.nn._", "libtensor.autograd", "libtensor.utils."

# An error's advice may name a function of C's. Python's has the same name without "lt_", or this.
FUNCTION_NAMES = {
    "lt_backward_from()": "backward()",
    "lt_copy_in()": "copy_()",
    "lt_mmap_npy()": "load(mmap=True)",
    "lt_mmap_safetensors()": "load(mmap=True)",
    "lt_set_grad_enabled()": "no_grad()",
    "lt_set_requires_grad()": "requires_grad_()",
    "lt_stream_new()": "Stream()",
}

# These take their arguments' names from another row of functions.def. The operators run that row,
# and an optimizer's settings have the names that its constructor gives them.
BORROWED_ROWS = {
    "__getitem__": "index",
    "__setitem__": "index_put_",
    "optimizer_set_group_option": "adam",
}

# The frames of these stand for no function that the program has called.
NAMELESS = ("<genexpr>", "with_aliases")


class Parts(NamedTuple):
    """The fields of C's lt_error. An exception keeps them, and its message is made of them."""

    function: str
    pieces: tuple[str, ...]  # the text: plain text and names in turn, beginning with text
    arguments: str = ""
    status: int = 0  # 0 for an error of the extension's own
    error_number: int = 0
    reported_by: str = ""
    parameters: Collection[str] | None = None  # those of `function`, if they are known

    def has_cause_of(self, error: BaseException) -> bool:
        other = parts_of(error)
        return other is not None and (self.status, self.pieces) == (other.status, other.pieces)

    def called_as(
        self, function: str, parameters: Collection[str] | None, names: dict[str, str]
    ) -> Parts:
        """The same error as one of `function`, which calls the arguments by `names`."""
        if self.reported_by:
            return self._replace(reported_by=function)
        pieces = list(self.pieces)
        pieces[1::2] = [names.get(name, name) for name in pieces[1::2]]
        return self._replace(
            function=function,
            pieces=tuple(pieces),
            arguments=" ".join(names.get(name, name) for name in self.arguments.split()),
            parameters=parameters,
        )

    def message(self) -> str:
        pieces, named = list(self.pieces), self.pieces[1::2]
        pieces[1::2] = [FUNCTION_NAMES.get(name, name.removeprefix("lt_")) for name in named]
        heads = [self.reported_by, self.reported_by and "queued work failed", self.function]
        message = ": ".join(filter(None, [*heads, "".join(pieces)]))
        to_check = [
            f"`{name}`"
            for name in dict.fromkeys(self.arguments.split())
            if name not in named and (self.parameters is None or name in self.parameters)
        ]
        if not to_check:
            return message
        *others, last = to_check
        return f"{message}; check {', '.join(others)}{' and ' if others else ''}{last}"


def parts_of(error: BaseException) -> Parts | None:
    """Returns None for an exception that did not come from the extension."""
    return vars(error).get("_libtensor_parts")


def is_ours(frame: types.FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    return module.partition(".")[0] == __package__ and not module.startswith(LIKE_THE_PROGRAM)


def names_of(frame: types.FrameType) -> Iterator[str]:
    """Yields what the caller may have called the frame's function, the best guess first."""
    from ._core import Tensor  # The extension imports this module as it starts.

    code = frame.f_code
    if code.co_freevars and "function" in frame.f_locals:  # a wrapper, which has it or its name
        yield getattr(frame.f_locals["function"], "__name__", frame.f_locals["function"])
    if code.co_name == "__init__":
        yield type(frame.f_locals["self"]).__name__
    if code.co_name in vars(Tensor) or code.co_name in vars(sys.modules["libtensor"]):
        yield code.co_name
    for name, member in vars(Tensor).items():
        functions = (member.fget, member.fset) if isinstance(member, property) else (member,)
        if any(getattr(function, "__code__", None) is code for function in functions):
            yield name
    yield code.co_name


def as_called(parts: Parts) -> Parts:
    """Gives the error the names of the package's outermost Python function that is running."""
    frame, outermost = inspect.currentframe(), None
    while frame and is_ours(frame):
        if frame.f_globals is not globals() and frame.f_code.co_name not in NAMELESS:
            outermost = frame
        frame = frame.f_back
    if outermost is None:
        return parts
    positional, spread, _, _ = inspect.getargvalues(outermost)
    parameters = {*positional, spread or ""}
    # A private row has its Python function's names. An elementwise op's row is shared, and calls
    # its first operand `a` or `x`, which the function may call otherwise.
    first = [name for name in positional[:1] if name not in ("self", "path")]
    names = {name: own for name in ("a", "x") if name not in parameters for own in first}
    return parts.called_as(next(names_of(outermost)), parameters, names)


def make_exception(kind: type[Exception], *fields: Any) -> Exception:
    parts = Parts(*fields)
    message = as_called(parts).message()
    # Given a number, OSError makes the subclass for it, such as FileNotFoundError.
    error = OSError(parts.error_number, message) if kind is OSError else kind(message)
    vars(error)["_libtensor_parts"] = parts
    return error


def refusal(kind: type[Exception], text: str) -> Exception:
    """Makes an error of the package's Python code, which names the function that was called."""
    return make_exception(kind, "", (text,))


def rename(error: BaseException, trace: types.TracebackType | None, function: str) -> None:
    """Leaves alone an exception that has come through the program's own code, such as a hook."""
    parts = parts_of(error)
    if parts is None or not all(is_ours(frame) for frame, _ in traceback.walk_tb(trace)):
        return
    pairs, names, _ = FUNCTIONS.get(BORROWED_ROWS.get(function, function), ((), {}, {}))
    parts = parts.called_as(function, [pair[0] for pair in pairs], names)
    vars(error)["_libtensor_parts"] = parts
    message = as_called(parts).message()
    error.args = (*error.args[:-1], message)
    if isinstance(error, OSError) and error.strerror:
        error.strerror = message
