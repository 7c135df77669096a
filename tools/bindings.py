# SPDX-License-Identifier: MIT
"""Prints the generated file of the Python package that its argument names."""

from __future__ import annotations

import inspect
import json
import runpy
import sys
from collections.abc import Iterator

from function_table import EMPTY, OPS, Row, all_rows
from prototypes import ROOT

ROWS = all_rows()
# The package itself cannot be imported before this script has run.
aliases_of = runpy.run_path(str(ROOT / "python/libtensor/_keywords.py"))["aliases_of"]
BANNER = "tools/bindings.py writes this file from functions.def and ops.def. Do not edit it."
C_PARAMETERS = "PyObject *self, PyObject *const *given, Py_ssize_t count, PyObject *keywords"

# For each of Python's operators: the name of its special method, its slot, and the op.
OPERATORS = [
    *[("add", "add", "add"), ("sub", "subtract", "sub"), ("mul", "multiply", "mul")],
    *[("truediv", "true_divide", "div"), ("floordiv", "floor_divide", "floor_divide")],
    *[("mod", "remainder", "remainder"), ("and", "and", "bitwise_and")],
    *[("or", "or", "bitwise_or"), ("xor", "xor", "bitwise_xor")],
    *[("lshift", "lshift", "left_shift"), ("rshift", "rshift", "right_shift")],
    *[("neg", "negative", "neg"), ("pos", "positive", "positive"), ("abs", "absolute", "abs")],
    ("invert", "invert", "bitwise_not"),
]


def method_signature(row: Row) -> inspect.Signature:
    first, *others = row.signature.parameters.values()
    if not row.method_doc:
        return row.signature
    return inspect.Signature([first.replace(name="self"), *(p for p in others if p.name != "out")])


def c_definition(row: Row, signature: str, doc: str) -> str:
    """A PyMethodDef. Python reads the signature from the start of the docstring."""
    text = json.dumps(f"{row.name}{signature}\n--\n\n{doc}")
    return f'{{ "{row.name}", AS_METHOD(call_{row.name}), METH_FASTCALL | METH_KEYWORDS, {text} }}'


def c_function(row: Row, call: str) -> Iterator[str]:
    """The row's struct function, and the entry point that Python calls."""
    groups = [parameter.kind for parameter in row.signature.parameters.values()]
    count = len(groups)
    needed = [i for i, p in enumerate(row.signature.parameters.values()) if p.default is EMPTY]
    yield f"static struct function {row.name}_function;"
    yield f"static PyObject *call_{row.name}({C_PARAMETERS}) {{"
    yield f"\tPyObject *room[{count + 1}], *const *objects ="
    yield f"\t\tbind_arguments(&{row.name}_function, self, given, count, keywords, room, {count});"
    yield "\tif (!objects)"
    yield f'\t\treturn NULL;\n\treturn {call} ?: try_complex("{row.name}", objects, {count});\n}}'
    yield f"static struct function {row.name}_function = {{"
    yield f"\t.definition = {c_definition(row, str(row.signature), row.doc)},"
    if "method" in row.traits:
        signature = str(method_signature(row)).replace("(", "($", 1)
        yield f"\t.method = {c_definition(row, signature, row.method_doc or row.doc)},"
    yield f"\t.is_public = {bool(row.doc):d}, .count = {count},"
    yield f"\t.required = {max(needed, default=-1) + 1},"
    yield f"\t.positional_only = {groups.count(inspect.Parameter.POSITIONAL_ONLY)},"
    yield f"\t.positional = {count - groups.count(inspect.Parameter.KEYWORD_ONLY)},"
    yield f"\t.parameters = (struct parameter[{count + 1}]){{ {{ 0 }} }},\n}};"


def c_list(name: str, rows: list[Row]) -> Iterator[str]:
    yield f"struct function *const {name}[] = {{"
    yield from (f"\t&{row.name}_function," for row in rows)
    yield "\tNULL,\n};"


def function_rows() -> Iterator[str]:
    rows = [row for row in ROWS if not row.op]
    for row in rows:
        yield f"static void run_{row.name}(const struct argument *given, struct result *result) {{"
        for position, (name, kind) in enumerate(row.kinds.items()):
            argument = f"given[{position}]"
            yield f"\t__attribute__((unused)) __auto_type {name} = {kind.value.format(argument)};"
            if ".list." in kind.value:
                yield f"\t__attribute__((unused)) size_t {name}_count = {argument}.list.count;"
        yield f"\tKEEP(({row.expression}));\n}}"
        letters = "".join(kind.letter for kind in row.kinds.values())
        returned = list(row.kinds).index(row.returned) if row.returned else -1
        yield f'_Static_assert({len(letters)} <= MAX_ARGUMENTS, "too many parameters");'
        yield f'static const struct row {row.name}_row = {{ "{letters}", run_{row.name},'
        yield f"\t.is_quick = {'quick' in row.traits:d}, .returned = {returned} }};"
        yield from c_function(row, f"call(&{row.name}_function, &{row.name}_row, objects)")
    yield from c_list("table_functions", rows)


def elementwise_rows() -> Iterator[str]:
    for name, arity, _ in OPS.values():
        x, given = ", ".join(f"x[{i}]" for i in range(arity)), "lt_tensor *const *x"
        yield f"static lt_tensor *make_{name}({given}) {{ return lt_{name}({x}); }}"
        yield f"static lt_status update_{name}({given}) {{ return lt_{name}_({x}); }}"
        yield f"static lt_status write_{name}(lt_tensor *out, {given})"
        yield f"{{ return lt_{name}_into(out, {x}); }}"
        yield f"static struct function {name}_function;"
        yield f'static const struct op {name}_op = {{ "{name}", {arity}, &{name}_function,'
        yield f"\tmake_{name}, update_{name}, write_{name} }};"
    rows = [row for row in ROWS if row.op]
    for row in rows:
        assert row.op
        target = f"objects[{row.op.arity}], false" if "out" in row.kinds else "objects[0], true"
        yield from c_function(row, f"call(&{row.op.name}_op, objects, {target})")
    yield from c_list("elementwise_functions", rows)

    slots = []
    for _, slot, name in OPERATORS:
        is_binary = OPS[name].arity == 2
        parameters, b = ("PyObject *a, PyObject *b", "b") if is_binary else ("PyObject *a", "a")
        for form in [slot, f"inplace_{slot}"] if is_binary else [slot]:
            yield f"static PyObject *{form}_operator({parameters})"
            yield f"{{ return operate(&{name}_op, a, {b}, {form != slot:d}); }}"
            slots.append(f"{{ Py_nb_{form}, {form}_operator }}")
    yield f"#define OPERATOR_SLOTS {', '.join(slots)}"


def stub_of(row: Row, signature: inspect.Signature, is_method: bool) -> str:
    parameters = list(signature.parameters.values())
    for position in range(is_method, len(parameters)):
        parameter = parameters[position]
        hint = row.kinds[parameter.name].hint
        if parameter.default is None and not hint.endswith("None"):
            hint += " | None"
        parameters[position] = parameter.replace(annotation=hint)
    if is_method:
        parameters[0] = parameters[0].replace(name="self")
    return f"def {row.name}{inspect.Signature(parameters)} -> {row.result}: ..."


def stub() -> Iterator[str]:
    yield (ROOT / "python/src/core.pyi").read_text(encoding="utf-8")
    yield "class _RowMethods:"
    yield from (
        f"    {stub_of(row, method_signature(row), True)}" for row in ROWS if "method" in row.traits
    )
    for special, _, name in [*OPERATORS, ("pow", "power", "pow")]:
        for prefix in ["", "r", "i"] if OPS[name].arity == 2 else [""]:
            other = ", other: _Operand" if OPS[name].arity == 2 else ""
            yield f"    def __{prefix}{special}__(self{other}, /) -> Tensor: ..."
    for row in ROWS:
        private = f"{row.name}: Callable[..., {row.result}]"
        yield stub_of(row, row.signature, False) if row.doc else private


def exports() -> Iterator[str]:
    names = [row.name for row in ROWS if row.doc]
    yield f"from ._core import {', '.join(names)}"
    yield f"__all__ = {names}"


def table() -> Iterator[str]:
    """What the extension reads as it starts, and what lt.compile must know of its functions."""
    yield "from typing import Any"
    yield "FUNCTIONS: dict[str, tuple[Any, ...]] = {"
    for row in ROWS:
        parameters = row.signature.parameters.values()
        pairs = tuple((p.name,) if p.default is EMPTY else (p.name, p.default) for p in parameters)
        keywords = [p.name for p in parameters if row.doc and p.kind != p.POSITIONAL_ONLY]
        aliases = aliases_of(row.name, keywords)
        yield f"    {row.name!r}: ({pairs}, {row.python_names}, {aliases}),"
    yield "}"
    yield f"PURE = {{*{[row.name for row in ROWS if 'impure' not in row.traits]}}}"
    yield f"USE_GRADIENTS = {{*{[row.name for row in ROWS if 'gradients' in row.traits]}}}"


FILES = {
    "function_rows.inc": function_rows,
    "elementwise_rows.inc": elementwise_rows,
    "_core.pyi": stub,
    "_rows.py": exports,
    "_table.py": table,
}

if __name__ == "__main__":
    banner = f"/* {BANNER} */" if sys.argv[1].endswith(".inc") else f"# {BANNER}"
    print(banner, *FILES[sys.argv[1]](), sep="\n")
