# SPDX-License-Identifier: MIT
"""Reads the tables in python/src, and completes their rows from the public prototypes."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from prototypes import ROOT, Declaration, ElementwiseOp, Headers, elementwise_ops

TABLES = sorted(ROOT.glob("python/src/*.def"))
HEADERS = Headers()
OPS = {op.name: op for op in elementwise_ops() if op.meaning}
PURITIES = {"pure", "gradients", "impure"}
EMPTY = inspect.Parameter.empty


class Kind(NamedTuple):
    letter: str  # python/src/arguments.h says what each letter accepts
    value: str  # the C value, where {} stands for the struct argument
    hint: str  # the type in the stub
    c_types: tuple[str, ...] = ()  # a parameter of one of these types has this kind by default


KINDS = {
    "Tensor": Kind("T", "{}.tensor", "Tensor", ("const lt_tensor *",)),
    "Operand": Kind("X", "{}.tensor", "_Operand"),
    "Optional": Kind("O", "{}.tensor", "_Operand | None"),
    "Indices": Kind("I", "{}.tensor", "Tensor"),
    "Target": Kind("W", "{}.tensor", "Tensor", ("lt_tensor *",)),
    "Leaf": Kind("H", "{}.tensor", "Tensor"),
    "Tensors": Kind("L", "{}.list.items", "Sequence[Tensor]", ("lt_tensor *const *",)),
    "Integers": Kind("N", "{}.list.items", "Ints"),
    "Key": Kind("E", "{}.list.items", "object", ("lt_entry *",)),
    "Shape": Kind("S", "{}.shape", "Ints", ("lt_shape", "int64_t[]")),
    "Axes": Kind("A", "{}.axes", "Ints", ("lt_axes",)),
    "PlainAxes": Kind("a", "{}.axes", "Ints"),
    "int": Kind("i", "(int){}.integer", "int", ("int",)),
    "int64": Kind("l", "{}.integer", "int", ("int64_t",)),
    "Diagonal": Kind("k", "{}.integer", "int"),
    "uint64": Kind("u", "{}.bits", "int", ("uint64_t", "size_t")),
    "float": Kind("d", "{}.real", "float", ("double",)),
    "bool": Kind("b", "{}.flag", "bool", ("bool",)),
    "DType": Kind("D", "{}.dtype", "DType", ("lt_dtype",)),
    "Device": Kind("P", "&{}.place", "str", ("lt_placement *",)),
    "str": Kind("s", "{}.text", "str", ("char *",)),
    "Path": Kind("f", "{}.text", "str | bytes | PathLike[str]"),
    "Address": Kind("l", "{}.handle", "int"),
    "Generator": Kind("G", "{}.handle", "object", ("lt_generator *",)),
    "Optimizer": Kind("Z", "{}.handle", "object", ("lt_optimizer *",)),
    "Stream": Kind("Q", "{}.handle", "object", ("lt_stream *",)),
    "Graph": Kind("R", "{}.handle", "object", ("lt_graph *",)),
}
KIND_OF_C_TYPE = {c_type: kind for kind in KINDS.values() for c_type in kind.c_types}

# The stub's type for a C function's result, or for what a row has after `->`.
RESULTS = {
    **{"lt_tensor *": "Tensor", "lt_status": "None", "char *": "str", "double": "float"},
    **{"int64_t": "int", "Shape": "tuple[int, ...]"},
    **{"Tensors": "tuple[Tensor, ...]", "TwoTensors": "tuple[Tensor, Tensor]"},
    **{f"{handle} *": "object" for handle in HEADERS.handles if handle != "lt_tensor"},
}


@dataclass
class Row:
    name: str
    signature: inspect.Signature  # without annotations
    kinds: dict[str, Kind]
    result: str  # the type in the stub
    returned: str | None  # the parameter whose argument the function returns, if it does that
    traits: set[str]
    expression: str
    doc: str  # empty for a private row
    python_names: dict[str, str]  # for the C parameters and options that have other names here
    op: ElementwiseOp | None  # set if the expression is one form of an elementwise op
    method_doc: str = ""  # if set, the method has this docstring, `self` first, and no `out`


def read_signature(text: str) -> tuple[str, inspect.Signature]:
    """Returns the function's name, and a signature whose annotations are strings."""
    defined: dict[str, Any] = {}
    exec(f"def {text}: ...", {}, defined)  # This file's __future__ import holds there too.
    ((name, function),) = defined.items()
    return name, inspect.signature(function)


def arguments_from(text: str) -> list[str]:
    """Splits the arguments of the call whose opening parenthesis comes just before `text`."""
    arguments, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if depth < 0:
            break
        if character == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += character
    return [argument for argument in arguments if argument.strip()]


def passed_values(expression: str) -> Iterator[tuple[Declaration, str]]:
    """Yields each C parameter or option that the expression gives a value, with that value."""
    for call in re.finditer(r"\b(lt_\w+)\(", expression):
        if call[1] not in HEADERS.functions:
            raise ValueError(f"no public header declares {call[1]}")
        parameters = HEADERS.functions[call[1]].parameters
        values = arguments_from(expression[call.end() :])
        if len(values) != len(parameters):
            raise ValueError(f"{call[1]} takes {len(parameters)} arguments, not {len(values)}")
        for parameter, value in zip(parameters, values, strict=True):
            yield parameter, value
            for field in HEADERS.sized_structs.get(parameter.type.removesuffix(" *"), []):
                if option := re.search(rf"\.{field.name} = ([^,]*)", value):
                    is_list = option[1].startswith(("PAIR", "TRIPLE"))
                    yield field._replace(type=field.type + "[]" * is_list), option[1]


def kind_of(parameter: inspect.Parameter, declared: Declaration | None) -> Kind:
    if parameter.annotation in KINDS:
        return KINDS[parameter.annotation]
    if parameter.annotation is EMPTY and declared:
        if declared.type == "lt_tensor *" and parameter.default is None:
            return KINDS["Optional"]
        for c_type in "const " * declared.is_const + declared.type, declared.type:
            if c_type in KIND_OF_C_TYPE:
                return KIND_OF_C_TYPE[c_type]
    raise ValueError(f"annotate `{parameter.name}` with one of {', '.join(KINDS)}")


def make_row(head: str, traits: str, expression: str, doc: str = "") -> Row:
    name, signature = read_signature(head)
    words = set(traits.split())
    if len(words & PURITIES) != 1 or words - PURITIES - {"quick", "method"}:
        raise ValueError("the traits are one of pure, gradients and impure, then quick or method")
    if "method" in words and "pure" not in words:
        raise ValueError("lt.compile takes a method in C for pure: add this one in _methods.py")

    # Options and inner calls come later, so they decide a parameter's type.
    declared: dict[str, Declaration] = {}
    python_names: dict[str, str] = {}
    for c_parameter, value in passed_values(expression):
        names = re.findall(r"(?<![.\w])(\w+?)(_count)?\b", value)
        names = [(word, is_count) for word, is_count in names if word in signature.parameters]
        if names:
            word, is_count = names[0]
            python_names.setdefault(c_parameter.name, word)
            if not is_count:
                declared[word] = c_parameter

    called = re.search(r"\blt_(\w+)\(", expression)
    op = OPS.get(called[1].removesuffix("_")) if called else None
    kinds = {
        key: KINDS["Operand"] if op else kind_of(parameter, declared.get(key))
        for key, parameter in signature.parameters.items()
    }
    result = signature.return_annotation
    returned = result if result in kinds else None
    if op:  # `out`, or else the first operand, is written to
        kinds["out" if "out" in kinds else next(iter(kinds))] = KINDS["Target"]
    if returned or op:
        result = "Tensor"
    elif result is EMPTY and called:
        result = HEADERS.functions[f"lt_{called[1]}"].returned
    elif result is EMPTY:
        raise ValueError("give the result's type after `->`")

    bare = inspect.Signature([p.replace(annotation=EMPTY) for p in signature.parameters.values()])
    renamed = {c_name: word for c_name, word in python_names.items() if c_name != word}
    result = RESULTS.get(result, result)
    return Row(name, bare, kinds, result, returned, words, expression, doc, renamed, op)


def written_rows(table: Path) -> Iterator[Row]:
    text = re.sub(r"^#.*", "", table.read_text(encoding="utf-8"), flags=re.M)
    for lines in re.findall(r"^\S.*(?:\n +\S.*)*", text, re.M):
        try:
            yield make_row(*" ".join(lines.split()).split(" | ", 3))
        except (SyntaxError, TypeError, ValueError) as error:
            raise SystemExit(f"{table.name}: {error}, in this row:\n{lines}") from None


def elementwise_rows(op: ElementwiseOp) -> Iterator[Row]:
    name, operands = op.name, ", ".join("abc"[: op.arity])
    doc = f"Elementwise: {op.meaning}. Operands broadcast and promote, and may be numbers."
    row = make_row(f"{name}({operands}, /, *, out=None)", "pure method", f"lt_{name}({operands})")
    row.doc, row.method_doc = doc, f"With `a` as this tensor: {op.meaning}."
    yield row
    doc = f"In place of `a`, which it returns: {op.meaning}."
    row = make_row(f"{name}_({operands}, /)", "pure method", f"lt_{name}_({operands})")
    row.doc, row.method_doc = doc, f"In place of this tensor, `a`: {op.meaning}."
    yield row


def all_rows() -> list[Row]:
    """A written row replaces an elementwise op's usual one. If private, it replaces both forms."""
    written = [row for table in TABLES for row in written_rows(table)]
    rows = {row.name: row for row in written}
    if len(rows) != len(written):
        raise SystemExit("two rows of the tables in python/src have the same name")
    for op in OPS.values():
        if op.name not in rows or rows[op.name].doc:
            rows = {row.name: row for row in elementwise_rows(op)} | rows
    return sorted(rows.values(), key=lambda row: row.name)
