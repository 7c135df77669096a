# SPDX-License-Identifier: MIT
"""The names that a piece of Python code can read or set."""

from __future__ import annotations

import collections
import dis
import functools
import itertools
import types
from typing import NamedTuple

KIND_OF_OPCODE = {
    **dict.fromkeys(("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"), "global"),
    **dict.fromkeys(("LOAD_ATTR", "STORE_ATTR", "DELETE_ATTR"), "attribute"),
    **dict.fromkeys(("LOAD_SUPER_ATTR", "IMPORT_FROM"), "attribute"),
    "LOAD_METHOD": "method",
}

OPERANDS = {"LOAD_CONST", "LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_DEREF", "LOAD_GLOBAL"}
OPERANDS |= {"LOAD_FAST_BORROW", "LOAD_SMALL_INT"}  # from Python 3.14 on

# Through these, code reaches attributes that it does not name.
REFLECTIVE_ATTRIBUTES = {"__dict__", "__getattribute__", "__setattr__", "__delattr__"}

# The errors that an op may raise because of a tensor's values, with the names that catch each.
CATCHING_NAMES: dict[type, set[str]] = {
    IndexError: {"IndexError", "LookupError", "Exception", "BaseException"},
    ValueError: {"ValueError", "LinAlgError", "Exception", "BaseException"},
}


class Names(NamedTuple):
    globals: set[str]
    attributes: set[str]
    methods: set[str]  # attributes that are called at once
    modules: set[str]  # as an import statement has them, with the leading dots
    is_reflective: bool
    may_catch: set[type]
    passes_key: bool  # as in sorted(items, key=function)


def past_operand(steps: list[dis.Instruction], position: int) -> int:
    """Passes over a constant or a variable with its attributes, if one is there."""
    if steps[position].opname in OPERANDS:
        position += 1
        while steps[position].opname == "LOAD_ATTR":
            position += 1
    return position


def spelled_attribute(steps: list[dis.Instruction], position: int) -> str | None:
    """If a call like hasattr(a, "name") or getattr(a.b, "name", c) begins there, returns "name"."""
    first = steps[position]
    if first.argval not in ("getattr", "hasattr") or "NULL" not in first.argrepr:
        return None
    name = past_operand(steps, position + 1)
    if name == position + 1 or steps[name].opname != "LOAD_CONST":
        return None
    end = past_operand(steps, name + 1)
    is_call = steps[end].opname in ("PRECALL", "CALL") and steps[end].arg == 2 + (end > name + 1)
    return steps[name].argval if is_call and type(steps[name].argval) is str else None


def may_catch(steps: list[dis.Instruction], names: set[str]) -> set[type]:
    opnames = [step.opname for step in steps]
    has_bare_except = ("PUSH_EXC_INFO", "POP_TOP") in itertools.pairwise(opnames)
    has_handler = "CHECK_EXC_MATCH" in opnames or "suppress" in names
    return {
        kind
        for kind, catching in CATCHING_NAMES.items()
        if has_bare_except or (has_handler and names & catching)
    }


@functools.lru_cache(4096)
def names_in(code: types.CodeType) -> Names:
    """Finds the names that the code uses, but not those of the functions that it defines."""
    found: dict[str, set[str]] = collections.defaultdict(set)
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for position, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level = steps[position - 2].argval
            found["module"].add("." * level + step.argval)
        elif step.opname == "LOAD_GLOBAL" and (name := spelled_attribute(steps, position)):
            found["attribute"].add(name)
        elif kind := KIND_OF_OPCODE.get(step.opname):
            # From Python 3.12 on, only an instruction's text shows that it loads a method.
            found["method" if "NULL|self" in step.argrepr else kind].add(step.argval)
    is_reflective = any(step.opname == "MATCH_CLASS" for step in steps) or bool(
        REFLECTIVE_ATTRIBUTES & (found["attribute"] | found["method"])
    )
    return Names(
        found["global"],
        found["attribute"],
        found["method"],
        found["module"],
        is_reflective,
        may_catch(steps, set(code.co_names)),
        any(type(keywords) is tuple and "key" in keywords for keywords in code.co_consts),
    )
