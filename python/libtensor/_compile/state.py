# SPDX-License-Identifier: MIT
"""
The state that a call can reach. Each value is noted before the code that could change it runs.

The search takes every name in the code that has run, and looks it up in every namespace that has
been found. It watches all of a container's items. So it may find more than the call reads, but
never less.
"""

from __future__ import annotations

import collections
import gc
import importlib.util
import re
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from .. import _core
from .._core import Tensor
from .._errors import LIKE_THE_PROGRAM
from .._hooks import hooks_of_leaves
from . import purity, values, variables
from .bytecode import names_in
from .snapshot import MISSING, Snapshot, Variable
from .variables import ClassNamespace, DescriptorNamespace, Namespace

MOST_VALUES = 20_000  # checking more at each call would cost more than a graph saves

# The code of these packages is not read. Of their objects, only the attributes given here can make
# a graph wrong, beside those that other code names.
TRUSTED = {
    "libtensor": ("_function", "_handle", "_params", "_revision", "optimizer"),
    "contextlib": ("func", "args", "kwds", "enter_result"),
    "enum": ("_value_",),
    "typing": (),
    "abc": (),
}


def package_of(module_name: object) -> str:
    return module_name.partition(".")[0] if isinstance(module_name, str) else ""


def is_trusted(module_name: object) -> bool:
    return package_of(module_name) in TRUSTED and not str(module_name).startswith(LIKE_THE_PROGRAM)


def is_library(value: object, entries: Mapping[str, object]) -> bool:
    """Whether it is a library's module. It holds no settings, so getattr() on it is harmless."""
    package = package_of(entries.get("__name__")) if isinstance(value, types.ModuleType) else ""
    return package in ("libtensor", "numpy") or package in sys.stdlib_module_names


class State:
    def __init__(self, on_leaf: Callable[[Tensor], None]) -> None:
        self.snapshot = Snapshot()
        self.obstacle: str | None = None  # the first reason why no graph can stand for the call
        self.objects: dict[int, object] = {}  # all that can be reached, by id
        self.tensors: list[Tensor] = []
        self.catchers: dict[type, str] = {}  # for each error, a function that ran and may catch it

        self._on_leaf = on_leaf
        self._pending: collections.deque[tuple[str, object]] = collections.deque()
        self._size = 0
        self._attributes: set[str] = set()
        self._methods: set[str] = set()
        self._is_reflective = False
        self._passes_functions_to_c = False
        self._impure_function: str | None = None  # the name of one that the call can reach
        self._namespaces: list[Namespace] = []
        self._globals: dict[int, Namespace] = {}
        self._entered: dict[int, types.CodeType] = {}
        self._nested: set[int] = set()  # the code that the entered code defines
        self._functions: dict[int, list[types.FunctionType]] = collections.defaultdict(list)

    def object_to(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason

    def is_abandoned(self) -> bool:
        """Whether to stop watching. A capture is watched to its end, so that it can be undone."""
        return self._size > MOST_VALUES or (bool(self.obstacle) and not _core.is_capturing())

    def add_roots(self, roots: Iterable[tuple[str, object]]) -> None:
        self._pending += roots
        self._search()

    def enter(self, frame: types.FrameType) -> None:
        """The profile hook calls this before the frame's code runs."""
        code = frame.f_code
        if id(code) in self._entered:
            return
        self._entered[id(code)] = code
        module = frame.f_globals.get("__name__")
        for function in self._functions.get(id(code), ()):
            self._watch_function(function)
        if not is_trusted(module):
            self._read_code(code, frame)
        self._search()

    def _read_code(self, code: types.CodeType, frame: types.FrameType) -> None:
        if code.co_freevars and id(code) not in self._functions and id(code) not in self._nested:
            self.object_to(f"it calls `{code.co_qualname}`, whose closure cannot be found")
        self._nested.update(id(part) for part in code.co_consts if type(part) is types.CodeType)
        names = names_in(code)
        self.catchers |= dict.fromkeys(names.may_catch, code.co_qualname)
        self._passes_functions_to_c |= names.passes_key
        self._watch_globals(frame.f_globals, names.globals)
        self._watch_globals(frame.f_builtins, names.globals - frame.f_globals.keys())
        for name in names.modules:
            module = importlib.util.resolve_name(name, frame.f_globals.get("__package__"))
            self._watch_globals(sys.modules, {module, package_of(module)})
        self._add_names(names.attributes, names.methods)
        if names.is_reflective:
            self._watch_all_names()

    def read_template(self, template: str) -> None:
        """str.format() reads the attributes in fields such as {0.name}."""
        self._add_names(set(re.findall(r"\.(\w+)(?=[^{]*[{}])", template)), set())
        self._search()

    def _add_names(self, attributes: set[str], methods: set[str]) -> None:
        attributes, methods = attributes - self._attributes, methods - self._methods
        self._attributes |= attributes
        self._methods |= methods
        if attributes or methods:
            for namespace in self._namespaces:
                self._watch_names(namespace, attributes, methods)

    def _watch(self, variable: Variable) -> None:
        self._size += 1
        value = self.snapshot.add(variable)
        if isinstance(variable.name, str) and value is not MISSING:
            self._pending.append((variable.name, value))

    def _watch_each(self, found: Iterable[Variable]) -> None:
        for variable in found:
            self._watch(variable)

    def _watch_globals(self, entries: Mapping[str, Any], names: set[str]) -> None:
        namespace = self._globals.setdefault(id(entries), Namespace("", entries))
        self._watch_each(namespace.variables_for(names))

    def _watch_names(self, namespace: Namespace, attributes: set[str], methods: set[str]) -> None:
        called = [name for name in methods if not namespace.is_no_method(name)]
        self._watch_each(namespace.variables_for((*attributes, *called)))

    def _watch_all_names(self) -> None:
        if not self._is_reflective:
            self._is_reflective = True
            for namespace in self._namespaces:
                self._watch_each(namespace.all_variables())

    def _add_namespace(
        self, namespace: Namespace, always: Iterable[str] = (), is_whole: bool = False
    ) -> None:
        self._namespaces.append(namespace)
        self._watch_each(namespace.variables_for(namespace.entries.keys() & always))
        self._watch_names(namespace, self._attributes, self._methods)
        if is_whole or self._is_reflective:
            self._watch_each(namespace.all_variables())

    def _watch_function(self, function: types.FunctionType) -> None:
        name, code = function.__qualname__, function.__code__
        for field in "__code__", "__defaults__", "__kwdefaults__":
            if getattr(function, field):
                self._watch(variables.field_variable(f"{name}.{field}", function, field))
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._watch(variables.cell_variable(variable, cell))

    def _search(self) -> None:
        while self._pending and not self.is_abandoned():
            name, value = self._pending.popleft()
            if id(value) not in self.objects:
                self.objects[id(value)] = value
                self._visit(name, value)
            if self._size > MOST_VALUES:
                self.object_to(f"with `{name}`, it can reach more than {MOST_VALUES:,} values")
        if self._passes_functions_to_c and self._impure_function:
            self.object_to(f"it may have C code call `{self._impure_function}`, unseen")

    def _visit(self, name: str, value: Any) -> None:
        kind = type(value)
        if any(value is function for function in purity.REFLECTIVE):
            self._watch_all_names()
        elif any(value is function for function in purity.HIGHER_ORDER):
            self._passes_functions_to_c = True
        elif kind is Tensor:
            self._visit_tensor(name, value)
        elif issubclass(kind, types.BuiltinFunctionType):
            if not purity.is_pure(value):
                self._impure_function = name
            if not isinstance(value.__self__, types.ModuleType):
                self._pending.append((name, value.__self__))
        elif issubclass(kind, type):
            self._visit_class(value)
        elif values.is_atom(kind):
            pass
        elif values.hides_state(kind):
            self.object_to(f"`{name}` is a {values.name_of(kind)}, whose state cannot be watched")
        elif kind is types.FunctionType:
            self._visit_function(name, value)
        else:
            self._visit_parts(name, value)
            self._visit_attributes(name, value)

    def _visit_tensor(self, name: str, tensor: Tensor) -> None:
        self.tensors.append(tensor)
        read, write = partial(_core.requires_grad, tensor), partial(_core.set_requires_grad, tensor)
        if not _core.is_leaf(tensor):
            self.object_to(f"`{name}` has a history, which a graph cannot extend (detach it)")
        elif read():
            self._on_leaf(tensor)
            self._watch(Variable(f"the hooks of {name}", partial(hooks_of_leaves.get, id(tensor))))
        # The flag is restored only on a leaf, since a history cannot be removed from a tensor.
        self._watch(
            Variable(
                f"{name}.requires_grad", read, lambda old: _core.is_leaf(tensor) and write(old)
            )
        )

    def _visit_class(self, kind: type) -> None:
        if values.is_immutable_class(kind) or kind is Tensor:
            return
        self._pending += [(base.__name__, base) for base in (*kind.__mro__, type(kind))]
        if is_trusted(kind.__module__):
            self._add_namespace(ClassNamespace(kind, hidden=""))
            return
        namespace = ClassNamespace(kind, hidden="__")
        # The interpreter calls these without their names appearing in any code.
        special = [name for name in vars(kind) if name.startswith("__") and name.endswith("__")]
        self._add_namespace(namespace, [n for n in special if not namespace.is_no_method(n)])

    def _visit_function(self, name: str, function: types.FunctionType) -> None:
        module = function.__globals__.get("__name__")
        if package_of(module) == "libtensor" and is_trusted(module):
            return
        self._functions[id(function.__code__)].append(function)
        if id(function.__code__) in self._entered:
            self._watch_function(function)
        self._add_namespace(Namespace(f"{name}.", function.__dict__))

    def _visit_parts(self, name: str, value: Any) -> None:
        kind = type(value)
        if issubclass(kind, values.WRAPPERS):
            if kind is values.LRU_CACHE:
                self.snapshot.add(variables.cache_variable(name, value))
            self._add_callees(name, gc.get_referents(value))
        elif issubclass(kind, collections.defaultdict):
            self._add_callees(name, [value.default_factory])
        base: Any = next(filter(partial(issubclass, kind), values.MAPPINGS + values.COLLECTIONS), 0)
        if not base:
            return
        self._size += base.__len__(value)
        if self._size > MOST_VALUES:
            return
        if base in values.MAPPINGS:
            parts = self.snapshot.add(variables.mapping_variable(name, value, base))
            keys = parts[: len(parts) // 2]
            labels = [repr(key) if type(key) in values.PLAIN else "..." for key in keys] * 2
        else:
            variable = variables.collection_variable(name, value, base)
            parts = self.snapshot.add(variable) if variable.write else variable.read()
            labels = list(map(str, range(len(parts))))
        for label, part in zip(labels, parts, strict=True):
            if not values.has_value_key(type(part)):
                self._pending.append((f"{name}[{label}]", part))

    def _add_callees(self, name: str, parts: list[Any]) -> None:
        """Checks functions that C code will call, since the profile hook cannot see those calls."""
        for part in parts:
            if isinstance(part, types.BuiltinFunctionType) and not purity.is_pure(part):
                self.object_to(f"`{name}` calls `{part.__qualname__}`, which a graph cannot do")
            self._pending.append((name, part))

    def _visit_attributes(self, name: str, value: object) -> None:
        kind = type(value)
        trusted = [base for base in kind.__mro__ if is_trusted(base.__module__)]
        always = [field for base in trusted for field in TRUSTED[package_of(base.__module__)]]
        descriptors = values.slots_of(kind)
        for base in trusted:
            descriptors |= {n: part for n, part in vars(base).items() if type(part) is property}
        if descriptors:
            # Of a trusted object, getattr() may pick a public property but nothing private.
            hidden = "_" if is_trusted(kind.__module__) else "__"
            self._add_namespace(DescriptorNamespace(f"{name}.", descriptors, value, hidden), always)
        if not values.is_immutable_class(kind):
            read, write = partial(type, value), partial(object.__setattr__, value, "__class__")
            self._watch(Variable(f"{name}.__class__", read, write))
        if not kind.__dictoffset__ or issubclass(kind, values.WRAPPERS):
            return
        dictionary = variables.field_variable(f"{name}.__dict__", value, "__dict__")
        entries = dictionary.read()
        if not values.is_immutable_class(kind):
            self.snapshot.add(dictionary)
        hidden = "" if is_trusted(kind.__module__) or is_library(value, entries) else "__"
        if kind.__module__ == "contextlib":
            # A context manager that is used as a decorator never runs the generator in its `gen`.
            # Models use that name too, so only the listed attributes are watched.
            self._watch_each(Namespace(f"{name}.", entries).variables_for(entries.keys() & always))
        else:
            # A SimpleNamespace is compared and printed in C, so it is taken whole, like a dict.
            is_whole = isinstance(value, types.SimpleNamespace)
            self._add_namespace(Namespace(f"{name}.", entries, hidden), always, is_whole)
