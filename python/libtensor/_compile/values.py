# SPDX-License-Identifier: MIT
"""The kinds of Python values: which never change, which can be looked into, and which cannot."""

from __future__ import annotations

import collections
import functools
import operator
import struct
import types
from collections.abc import Callable
from typing import Any

from .._types import Device, DType, PinnedFor

POINTER_BYTES = struct.calcsize("P")
MANAGED_DICT, IMMUTABLE_TYPE = 1 << 4, 1 << 8  # bits of a class's __flags__

# Two equal values of one of these types are interchangeable.
PLAIN = {type(None), bool, int, str, bytes}

# Two values of one of these types are interchangeable if they print alike. Equality would take
# -0.0 for 0.0, and would not take NaN for NaN.
PRINTABLE = {float, complex, range, type(...), type(NotImplemented), Device, PinnedFor, DType}

# That also holds for these and their subclasses. They are named, so that nothing is imported.
PRINTABLE_BASES = {
    *("numpy.number", "numpy.bool", "numpy.bool_", "numpy.dtype"),
    *("datetime.date", "datetime.timedelta", "decimal.Decimal"),
}

# These never change, but only their identity tells two of them apart.
IMMUTABLE = {
    *("builtins.PyCapsule", "builtins.code", "builtins.wrapper_descriptor"),
    *("builtins.method_descriptor", "builtins.classmethod_descriptor"),
    *("builtins.getset_descriptor", "builtins.member_descriptor"),
    *("_collections._tuplegetter", "collections._tuplegetter", "functools._lru_list_elem"),
    *("types.GenericAlias", "types.UnionType", "re.Pattern", "_abc._abc_data"),
    *("numpy.ufunc", "numpy._ArrayFunctionDispatcher"),
}

# A subclass comes before its base.
MAPPINGS = (collections.OrderedDict, dict, types.MappingProxyType)
COLLECTIONS = (list, set, collections.deque, tuple, frozenset)

# These are written in C, and hold nothing but the objects that the garbage collector sees.
LRU_CACHE = type(functools.lru_cache(abs))
WRAPPERS = (
    *(types.MethodType, types.MethodWrapperType, functools.partial, LRU_CACHE),
    *(property, staticmethod, classmethod, slice, operator.itemgetter),
)

# We can see all the state of these classes. hides_state() compares any other with its base here.
TRANSPARENT_BASES = (
    *(collections.defaultdict, *MAPPINGS, *COLLECTIONS, *WRAPPERS),
    *(types.FunctionType, types.ModuleType, types.SimpleNamespace, type),
    *(int, float, str, bytes, object),
)


def cached_by_class(test: Callable[[type], bool]) -> Callable[[type], bool]:
    return functools.lru_cache(1024)(test)


def name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def is_immutable_class(kind: type) -> bool:
    return bool(kind.__flags__ & IMMUTABLE_TYPE)


@cached_by_class
def has_value_key(kind: type) -> bool:
    """Whether value_key() applies to its instances."""
    if kind in PLAIN or kind in PRINTABLE:
        return True
    is_in_c = is_immutable_class(kind)
    return is_in_c and any(name_of(base) in PRINTABLE_BASES for base in kind.__mro__)


def value_key(value: Any) -> object:
    """Returns a key that is equal for two values only if no code can tell them apart."""
    kind = type(value)
    return id(kind), value if kind in PLAIN else repr(value)


@cached_by_class
def is_atom(kind: type) -> bool:
    """Whether its instances hold nothing that can change."""
    return has_value_key(kind) or name_of(kind) in IMMUTABLE


def same(a: Any, b: Any) -> bool:
    """Whether code that was given `a` would do just the same with `b`."""
    kind = type(a)
    if a is b or kind is not type(b):
        return a is b
    if kind is tuple:
        return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(same, a, b)))
    return has_value_key(kind) and value_key(a) == value_key(b)


def slots_of(kind: type) -> dict[str, Any]:
    """The descriptors that the class and its bases have made of their __slots__."""
    return {
        name: member
        for base in reversed(kind.__mro__)
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if type(member) is types.MemberDescriptorType
    }


def pointers_to_dict_and_weak_references(kind: type) -> int:
    has_dict = bool(kind.__dictoffset__) and not kind.__flags__ & MANAGED_DICT
    return has_dict + (kind.__weakrefoffset__ > 0)


@cached_by_class
def hides_state(kind: type) -> bool:
    """Whether its instances have fields in C: they are larger than their attributes explain."""
    base = next(base for base in TRANSPARENT_BASES if issubclass(kind, base))
    added = pointers_to_dict_and_weak_references(kind) - pointers_to_dict_and_weak_references(base)
    explained = base.__basicsize__ + (len(slots_of(kind)) + max(added, 0)) * POINTER_BYTES
    return kind.__basicsize__ > explained or kind.__itemsize__ != base.__itemsize__
