# SPDX-License-Identifier: MIT
"""Prints the table of public_calls.h, from the public headers."""

from prototypes import Headers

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


def kind_of(headers, type_, is_const):
    target = type_.removesuffix(" *")
    if type_ in KINDS and (type_ != "char *" or is_const):
        return KINDS[type_]
    if type_ in headers.enums:
        return "ENUM"
    if target in headers.sized_structs:
        return "OPTIONS" if is_const else "ANSWER"
    if target in headers.handles or target.startswith("struct "):
        return "HANDLE"
    if target in headers.callbacks:
        return "CALLBACK"
    return "ARRAY" if type_.endswith("*") else "OPAQUE"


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
        body = {"void": "", "lt_tensor *": "return LT_NONE;"}.get(returned, "return 0;")
        print(f"static inline {returned} {name}_stub({parameters}) {{ {body} }}")
    for struct, fields in headers.sized_structs.items():
        print(f"__attribute__((unused)) static const struct parameter {struct}_fields[] = {{")
        for type_, name, _ in fields:
            kind = kind_of(headers, type_, True)
            print(f'{{ {kind}, "{type_}", "{name}", .offset = offsetof({struct}, {name}) }},')
        print("{ 0 } };")


def print_functions(headers):
    rows = []
    for name, (returned, declared) in headers.functions.items():
        parameters = [(kind_of(headers, p.type, p.is_const), p.type, p.name) for p in declared]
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
    print_types(Headers())
    print_functions(Headers())
