# SPDX-License-Identifier: MIT
"""The values that some variables had at one time, and whether they still have them."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .values import same

MISSING = object()  # the value of a variable that is not set


class Variable(NamedTuple):
    """Anything that can change: a name, a cell, a slot, or the items of a container."""

    name: str | Callable[[], str]
    read: Callable[[], Any]
    write: Callable[[Any], object] | None = None

    def __str__(self) -> str:
        return f"`{self.name if isinstance(self.name, str) else self.name()}`"


class Snapshot:
    """Variables and their values, in parallel lists, so that each call's check is a loop in C."""

    def __init__(self) -> None:
        self.variables: list[Variable] = []
        self.readers: list[Callable[[], Any]] = []
        self.values: list[Any] = []

    def add(self, variable: Variable) -> Any:
        """Returns the variable's value."""
        self.variables.append(variable)
        self.readers.append(variable.read)
        self.values.append(variable.read())
        return self.values[-1]

    def holds(self) -> bool:
        now = list(map(operator.call, self.readers))
        others = list(map(operator.is_not, now, self.values))
        return True not in others or all(
            map(same, itertools.compress(now, others), itertools.compress(self.values, others))
        )

    def changes(self) -> Iterator[tuple[Variable, Any]]:
        """Each variable that has changed, with the value that it had."""
        for variable, value in zip(self.variables, self.values, strict=True):
            if not same(variable.read(), value):
                yield variable, value

    def restore(self) -> None:
        for variable, value in self.changes():
            if variable.write:
                variable.write(value)
