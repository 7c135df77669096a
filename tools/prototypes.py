# SPDX-License-Identifier: MIT
"""Reads the public headers and the table of elementwise ops, for the scripts that generate code."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
HEADERS = sorted(ROOT.glob("libtensor/include/libtensor/*.h"))
OP_TABLE = ROOT / "libtensor/command/ops.def"


class Declaration(NamedTuple):
    type: str  # without a leading const
    name: str
    is_const: bool


class Prototype(NamedTuple):
    returned: str
    parameters: list[Declaration]  # without a final "..."


class ElementwiseOp(NamedTuple):
    name: str
    arity: int
    meaning: str | None  # None for an internal op, which has no public functions


def declaration(text: str) -> Declaration:
    match = re.fullmatch(r"(const )?(.*?) ?(\w+)(?:\[\w+\])?", text.strip())
    if not match:
        raise ValueError(f"cannot read the declaration {text!r}")
    return Declaration(match[2], match[3], bool(match[1]))


def fields(body: str) -> Iterator[Declaration]:
    """Yields the fields of a struct, apart from those that are written as function pointers."""
    for line in body.split(";"):
        if line.strip() and "(" not in line:
            first, *others = map(declaration, line.split(","))
            yield from (first._replace(name=each.name) for each in (first, *others))


class Headers:
    """The functions and types that some headers declare, by name."""

    def __init__(self, paths: Iterable[Path] = HEADERS) -> None:
        text = "".join(path.read_text(encoding="utf-8") for path in paths)
        text = re.sub(r"/\*.*?\*/|__attribute__\(\(format.*?\)\)\)", "", text, flags=re.S)
        text = " ".join(re.sub(r"^#(.*\\\n)*.*", "", text, flags=re.M).split())
        self.functions = {
            declaration(head).name: Prototype(
                declaration(head).type,
                [declaration(each) for each in rest.split(", ") if each not in ("void", "...")],
            )
            for head, rest in re.findall(r"LT_API (?:LT_USE_RESULT )?([^;(]+)\(([^;]*)\) ?;", text)
        }
        if len(self.functions) != text.count("LT_API"):
            raise ValueError("a prototype that is marked LT_API is unreadable, or occurs twice")
        self.enums: list[str] = re.findall(r"typedef enum (\w+)", text)
        self.handles: list[str] = re.findall(r"typedef struct (\w+) \1;", text)
        self.sized_structs = {
            name: list(fields(body))
            for name, body in re.findall(r"typedef struct (\w+) \{ size_t size;([^}]*)\}", text)
        }
        # Each has its result's type, and its parameters as they are written.
        self.callbacks = {
            declaration(head).name: (declaration(head).type, parameters)
            for head, parameters in re.findall(r"typedef ([^;({]+)\(([^;]*)\);", text)
        }


def elementwise_ops() -> list[ElementwiseOp]:
    row = r'^(?:OP\((\w+), +\w+, +(\d),.*?"(.*?)"\)$|INTERNAL_OP\((\w+), +\w+, +(\d),)'
    return [
        ElementwiseOp(name or internal, int(arity or internal_arity), meaning or None)
        for name, arity, meaning, internal, internal_arity in re.findall(
            row, OP_TABLE.read_text(encoding="utf-8"), re.M | re.S
        )
    ]
