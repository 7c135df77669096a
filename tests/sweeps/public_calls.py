# SPDX-License-Identifier: MIT
"""Prints the table of public_calls.h, from the headers that it is given."""

import re
import sys
from pathlib import Path

KINDS = {
    "lt_tensor *": "TENSOR",
    "lt_tensor *const *": "TENSORS",
    "lt_shape": "SHAPE",
    "lt_axes": "AXES",
    "char *": "TEXT",
    "int": "INT",
    "int64_t": "INT64",
    "size_t": "SIZE",
    "double": "REAL",
    "bool": "ANY_NUMBER",
    "uint32_t": "ANY_NUMBER",
    "uint64_t": "ANY_NUMBER",
}
MEMBERS = {"SHAPE": "shape", "AXES": "axes", "REAL": "real"}
INTEGERS = {"INT", "INT64", "SIZE", "ENUM", "ANY_NUMBER"}


def declared(text):
    """The type, without a leading const, and the name."""
    type_, name = re.fullmatch(r"(?:const )?(.*?) ?(\w+)(?:\[\w+\])?", text.strip()).groups()
    return type_, name


def fields(body):
    for line in body.split(";"):
        if line.strip() and "(" not in line:
            first, *others = line.split(",")
            type_, name = declared(first)
            yield from ((type_, each) for each in [name, *(declared(x)[1] for x in others)])


class Headers:
    def __init__(self, paths):
        text = re.sub(r"/\*.*?\*/", "", "".join(Path(p).read_text() for p in paths), flags=re.S)
        text = re.sub(r"__attribute__\(\(.*?\)\)\)", "", text)
        text = " ".join(re.sub(r"^#(.*\\\n)*.*", "", text, flags=re.M).split())
        self.functions = re.findall(r"LT_API (?:LT_USE_RESULT )?([^;(]+)\(([^;]*)\);", text)
        assert len(self.functions) == text.count("LT_API")
        self.enums = re.findall(r"typedef enum (\w+)", text)
        self.handles = re.findall(r"typedef struct (\w+) \1;", text)
        self.sized = dict(re.findall(r"typedef struct (\w+) \{ size_t size;([^}]*)\}", text))
        self.callbacks = {
            declared(head)[1]: (declared(head)[0], parameters)
            for head, parameters in re.findall(r"typedef ([^;({]+)\(([^;]*)\);", text)
        }

    def kind(self, type_, is_const):
        target = type_.removesuffix(" *")
        if type_ in KINDS and (type_ != "char *" or is_const):
            return KINDS[type_]
        if type_ in self.enums:
            return "ENUM"
        if target in self.sized:
            return "OPTIONS" if is_const else "ANSWER"
        if target in self.handles or target.startswith("struct "):
            return "HANDLE"
        if target in self.callbacks:
            return "CALLBACK"
        return "ARRAY" if type_.endswith("*") else "OPAQUE"

    def parameter(self, text):
        type_, name = declared(text)
        return self.kind(type_, text.strip().startswith("const ")), type_, name


def argument(number, kind, type_):
    if kind == "OPAQUE":
        return f"({type_}){{ 0 }}"
    return f"values[{number}].{MEMBERS.get(kind, 'integer' if kind in INTEGERS else 'pointer')}"


def describe(kind, type_, name):
    target = type_.removesuffix(" *")
    more = {
        "OPTIONS": f".bytes = sizeof({target}), .fields = {target}_fields",
        "ANSWER": f".bytes = sizeof({target})",
        "CALLBACK": f".callback = (void *){target}_stub",
    }
    return f'{{ {kind}, "{type_}", "{name}", {more.get(kind, "")} }}'


def print_types(headers):
    for name, (returned, parameters) in headers.callbacks.items():
        body = "" if returned == "void" else "return 0;"
        print(f"static {returned} {name}_stub({parameters}) {{ {body} }}")
    for struct, body in headers.sized.items():
        print(f"__attribute__((unused)) static const struct parameter {struct}_fields[] = {{")
        for type_, name in fields(body):
            kind = headers.kind(type_, True)
            print(f'{{ {kind}, "{type_}", "{name}", .offset = offsetof({struct}, {name}) }},')
        print("{ 0 } };")


def print_functions(headers):
    rows = []
    for head, text in headers.functions:
        text = text.removesuffix(", ...")
        returned, name = declared(head)
        parameters = [headers.parameter(each) for each in text.split(",") if each != "void"]
        arguments = ", ".join(argument(i, *each[:2]) for i, each in enumerate(parameters))
        keep = "result->pointer = (void *)" if returned.endswith("*") else ""
        keep = "result->integer = " if returned == "lt_status" else keep
        print(f"static void call_{name}(const union value *values, union value *result)")
        print(f"{{ {keep}{name}({arguments}); }}")
        described = ", ".join(describe(*each) for each in parameters) or "{ 0 }"
        rows.append(f'{{ "{name[3:]}", "{returned}", call_{name}, {{ {described} }} }},')
    print("const struct function public_functions[] = {", *rows, "{ 0 } };", sep="\n")


if __name__ == "__main__":
    print('#include "public_calls.h"')
    print_types(Headers(sys.argv[1:]))
    print_functions(Headers(sys.argv[1:]))
