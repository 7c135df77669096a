# SPDX-License-Identifier: MIT
"""How each place that holds a value is read, and put back."""

from __future__ import annotations

import collections
import contextlib
import gc
import types
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from .snapshot import MISSING, Variable


def cell_variable(name: str, cell: types.CellType) -> Variable:
    def read() -> object:
        try:
            return cell.cell_contents
        except ValueError:
            return MISSING

    def write(value: object) -> None:
        if value is MISSING:
            del cell.cell_contents
        else:
            cell.cell_contents = value

    return Variable(name, read, write)


def field_variable(name: str, owner: object, field: str) -> Variable:
    """A field that the interpreter keeps, such as `__dict__`. None of the owner's code runs."""
    read = partial(object.__getattribute__, owner, field)
    return Variable(name, read, partial(object.__setattr__, owner, field))


def mapping_variable(name: str, mapping: Any, base: Any) -> Variable:
    """A mapping, as its keys and then its values. It uses the methods of `base`, not overrides."""

    def write(parts: tuple[object, ...]) -> None:
        if base is not types.MappingProxyType:
            base.clear(mapping)
            for key, value in zip(parts, parts[len(parts) // 2 :], strict=False):
                base.__setitem__(mapping, key, value)

    keys, values = base.keys(mapping), base.values(mapping)
    return Variable(name, lambda: (*keys, *values), write)


def collection_variable(name: str, collection: Any, base: Any) -> Variable:
    def write(items: tuple[object, ...]) -> None:
        base.clear(collection)
        (base.update if base is set else base.extend)(collection, items)

    iterate = base.__iter__
    is_mutable = base in (list, set, collections.deque)
    return Variable(name, lambda: tuple(iterate(collection)), write if is_mutable else None)


def cache_variable(name: str, cache: Any) -> Variable:
    """The entries of a functools.lru_cache(), which only the garbage collector can list."""
    return Variable(name, lambda: tuple(gc.get_referents(cache)), lambda _: cache.cache_clear())


class Namespace:
    """Names with values, of which only those that some code has used are watched."""

    def __init__(self, prefix: str, entries: Mapping[str, Any], hidden: str = "__") -> None:
        self.prefix = prefix
        self.entries = entries
        self.hidden = hidden  # names that begin like this are watched only where code spells them
        self.watched: set[str] = set()
        self.absent: set[str] = set()

    def variable(self, name: str) -> Variable:
        read = partial(self.entries.get, name, MISSING)
        return Variable(self.prefix + name, read, partial(self.write, name))

    def write(self, name: str, value: object) -> None:
        entries: Any = self.entries
        if value is MISSING:
            del entries[name]
        else:
            entries[name] = value

    def remove(self, names: Iterable[str]) -> None:
        for name in list(names):
            self.write(name, MISSING)

    def variables_for(self, names: Iterable[str]) -> list[Variable]:
        """Returns the further variables that are needed to watch these names."""
        new = set(names) - self.watched
        self.watched |= new
        present = self.entries.keys() & new
        variables = [self.variable(name) for name in sorted(present)]
        if new - present and not self.absent:
            variables.append(self.absence())
        self.absent |= new - present
        return variables

    def absence(self) -> Variable:
        """Returns one variable that stands for all the names that are not set, as most are not."""
        keys = self.entries.keys()
        return Variable(
            lambda: self.prefix + min(keys & self.absent, default="__dict__"),
            partial(keys.isdisjoint, self.absent),
            lambda _: self.remove(keys & self.absent),
        )

    def all_variables(self) -> list[Variable]:
        """Like variables_for(), but for code that may use any name."""
        if not self.hidden:
            return []
        keys = self.entries.keys()
        old = set(keys)
        new_names = Variable(
            lambda: self.prefix + str(next(iter(keys - old), "__dict__")),
            partial(old.issuperset, keys),
            lambda _: self.remove(keys - old),
        )
        names = [name for name in keys if type(name) is str and not name.startswith(self.hidden)]
        return [*self.variables_for(names), new_names]

    def is_no_method(self, name: str) -> bool:
        """Whether the name holds plain data. A call of step() cannot be a read of that `step`."""
        if name not in self.entries:
            return False
        value = self.entries[name]
        return not callable(value) and not hasattr(type(value), "__get__")


class ClassNamespace(Namespace):
    def __init__(self, kind: type, hidden: str) -> None:
        super().__init__(f"{kind.__name__}.", vars(kind), hidden)
        self.kind = kind

    def write(self, name: str, value: object) -> None:
        if value is MISSING:
            type.__delattr__(self.kind, name)
        else:
            type.__setattr__(self.kind, name, value)


class DescriptorNamespace(Namespace):
    """The entries are descriptors of the owner's class: its slots, and trusted properties."""

    def __init__(
        self, prefix: str, descriptors: Mapping[str, Any], owner: object, hidden: str
    ) -> None:
        super().__init__(prefix, descriptors, hidden)
        self.owner = owner

    def variable(self, name: str) -> Variable:
        get, owner = self.entries[name].__get__, self.owner

        def read() -> object:
            try:
                return get(owner)
            except (AttributeError, RuntimeError):  # an empty slot, or a closed stream's property
                return MISSING

        return Variable(self.prefix + name, read, partial(self.write, name))

    def write(self, name: str, value: object) -> None:
        with contextlib.suppress(AttributeError):  # a property without a setter
            if value is MISSING:
                self.entries[name].__delete__(self.owner)
            else:
                self.entries[name].__set__(self.owner, value)

    def variables_for(self, names: Iterable[str]) -> list[Variable]:
        return super().variables_for(self.entries.keys() & names)

    def is_no_method(self, name: str) -> bool:
        return name in self.entries and not callable(self.variable(name).read())
