# SPDX-License-Identifier: MIT
"""The variables and attributes that a function reads by name, and whether they have changed."""

from __future__ import annotations

import contextlib
import dis
import functools
import types
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

Use: TypeAlias = Literal["global", "attribute", "method", "key"]

MISSING = object()


class Watch(NamedTuple):
    read: Callable[[], object]
    value: object

    def holds(self) -> bool:
        now = self.read()
        if now is self.value:
            return True
        is_plain = type(now) is type(self.value) and type(now) in (int, float, str)
        return is_plain and repr(now) == repr(self.value)  # -0.0 is not 0.0


class Namespace(NamedTuple):
    entries: Mapping[Any, object]
    done: set[tuple[Use, str]]
    is_dict: bool = False
    shadowed: Container[str] = ()  # a class's names, which its instance may come to have too

    def answers(self, use: Use, name: str) -> bool:
        """optimizer.step() does not read a counter that is called `step`."""
        if self.is_dict != (use == "key"):
            return False
        if use == "method":
            return name in self.entries and not isinstance(self.entries[name], int | float | str)
        return name in self.entries or name in self.shadowed


def content(cell: types.CellType) -> object:
    with contextlib.suppress(ValueError):
        return cell.cell_contents
    return MISSING


def names_in(code: types.CodeType) -> Iterator[tuple[Use, str]]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, types.CodeType):
            yield from names_in(step.argval)
        elif step.opname == "LOAD_GLOBAL":
            yield "global", step.argval
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
            # From Python 3.12 on, only its description tells a method's load from another.
            is_called = step.opname == "LOAD_METHOD" or "NULL|self" in step.argrepr
            yield "method" if is_called else "attribute", step.argval
        elif step.opname == "LOAD_CONST" and isinstance(step.argval, str):
            yield "key", step.argval


def package_of(value: object) -> str:
    name = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
    return str(name).partition(".")[0]


class Search:
    """Follows every name in the code that it meets, through every namespace that it meets."""

    def __init__(self) -> None:
        self.watches: list[Watch] = []
        self.names: set[tuple[Use, str]] = {("method", "__call__")}
        self.seen: dict[int, object] = {}
        self.namespaces: list[Namespace] = []
        self.packages: set[str] = set()  # whose code is read: the function's and its arguments'

    def watch(self, read: Callable[[], object]) -> None:
        self.watches.append(Watch(read, read()))
        self.visit(read())

    def visit(self, value: object) -> None:
        if id(value) in self.seen:
            return
        self.seen[id(value)] = value
        if isinstance(value, dict):
            self.namespaces.append(Namespace(value, set(), is_dict=True))
        elif isinstance(value, list | tuple):
            self.visit_all(item for item in value if hasattr(item, "__dict__"))
        elif isinstance(value, types.MethodType):
            self.visit_all((value.__func__, value.__self__))
        elif isinstance(value, functools.partial):
            self.visit_all((value.func, *value.args, *value.keywords.values()))
        elif hasattr(value, "__dict__"):
            self.visit_object(value)

    def visit_all(self, values: Iterable[object]) -> None:
        for value in values:
            self.visit(value)

    def visit_object(self, value: object) -> None:
        self.visit(vars(value).get("__wrapped__"))
        if isinstance(value, types.FunctionType):
            self.visit_function(value)
        elif isinstance(value, type | types.ModuleType):
            if package_of(value) in self.packages:
                self.namespaces.append(Namespace(vars(value), set()))
        elif package_of(type(value)) != __package__:
            self.namespaces.append(Namespace(vars(value), set(), shadowed=dir(type(value))))
            self.visit_all(type(value).__mro__)

    def visit_function(self, function: types.FunctionType) -> None:
        if package_of(function) not in self.packages:
            return
        for use, name in set(names_in(function.__code__)):
            if use == "global":
                self.watch(functools.partial(function.__globals__.get, name, MISSING))
            else:
                self.names.add((use, name))
        for cell in function.__closure__ or ():
            self.watch(functools.partial(content, cell))

    def finish(self) -> None:
        while work := [space for space in self.namespaces if space.done != self.names]:
            for space in work:
                for use, name in self.names - space.done:
                    space.done.add((use, name))
                    if space.answers(use, name):
                        self.watch(functools.partial(space.entries.get, name, MISSING))


def watches_for(function: Callable[..., object], arguments: Iterable[object]) -> list[Watch]:
    while isinstance(function, functools.partial):
        arguments = (*arguments, *function.args, *function.keywords.values())
        function = function.func
    roots = [function, *(value for value in arguments if hasattr(value, "__dict__"))]
    search = Search()
    search.packages = {package_of(root) for root in roots if hasattr(root, "__module__")}
    search.packages.discard(__package__)
    search.visit_all(roots)
    search.finish()
    return search.watches
