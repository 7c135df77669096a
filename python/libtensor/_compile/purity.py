# SPDX-License-Identifier: MIT
"""Which calls of C functions a graph can replace. Unlike Python code, C cannot be inspected."""

from __future__ import annotations

import builtins
import functools
import itertools
import operator
import types

from .. import _core, _table
from .._core import Tensor
from .values import COLLECTIONS, MAPPINGS, is_atom, name_of

# These modules compute from their arguments, and change nothing but containers, which are watched.
PURE_MODULES = {"builtins", "math", "cmath", "_operator", "itertools", "_functools", "_heapq"}
IMPURE_BUILTINS = {
    *("print", "input", "open", "breakpoint", "id"),
    *("exec", "eval", "globals", "__import__"),
}
PURE_CLASSES = (*MAPPINGS, *COLLECTIONS, int, float, str, bytes, slice, itertools.chain)
DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))

# Through these, code reaches attributes that it does not name.
REFLECTIVE = (
    *(builtins.getattr, builtins.hasattr, builtins.setattr, builtins.delattr),
    *(builtins.vars, builtins.dir, operator.attrgetter, operator.methodcaller),
)

# These call a function that they are given, and the interpreter does not report that call if the
# function is in C. The same goes for functions that take a `key=`.
HIGHER_ORDER = (
    *(map, filter, functools.reduce, operator.call, itertools.starmap, itertools.accumulate),
    *(itertools.filterfalse, itertools.takewhile, itertools.dropwhile, itertools.groupby),
)

# functions.def says which of its rows are pure. These are the extension's other pure functions.
PURE_IN_CORE = _table.PURE | {
    *("from_buffer", "from_data", "from_nested", "wrap"),
    *("cache_new", "take_obstacle", "take_use_of_indices"),
    *("add_grad_filter", "record_op", "checkpoint", "reducer_enable", "after_backward"),
    *("mpi_barrier", "mpi_broadcast", "mpi_all_reduce", "mpi_all_gather", "mpi_reduce_scatter"),
}

# These raise a ValueError for some matrices, such as one that is singular.
REFUSE_VALUES = {
    *("solve", "solve_triangular", "inv", "matrix_power", "cholesky", "eigh", "eigvalsh"),
    *("svd", "svdvals", "pinv", "matrix_rank", "matrix_norm"),
}


def may_refuse_values(function: types.BuiltinFunctionType) -> bool:
    return function.__self__ is _core and function.__name__ in REFUSE_VALUES


def is_pure(function: types.BuiltinFunctionType) -> bool:
    """Whether the function reads and changes nothing but its arguments, which can be watched."""
    owner, name = function.__self__, function.__name__
    if owner is _core:
        return name in PURE_IN_CORE
    if isinstance(owner, types.ModuleType):
        return owner.__name__ in PURE_MODULES and name not in IMPURE_BUILTINS
    if isinstance(owner, type):
        return owner is object or issubclass(owner, PURE_CLASSES)
    kind = type(owner)
    if owner is None or name_of(kind) == "builtins.PyCapsule":  # as in modules made with pybind11
        return False
    return issubclass(kind, (Tensor, *PURE_CLASSES, *DICT_VIEWS)) or is_atom(kind)


def touches_gradients(function: types.BuiltinFunctionType) -> bool:
    return function.__self__ is _core and function.__name__ in _table.USE_GRADIENTS
