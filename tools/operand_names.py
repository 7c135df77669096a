# SPDX-License-Identifier: MIT
"""Prints what each elementwise op's prototype calls its operands, for the op's error messages."""

from prototypes import Headers, elementwise_ops


def main() -> None:
    functions = Headers().functions
    for op in elementwise_ops():
        if op.meaning is None:
            names = list("abc"[: op.arity])
        elif f"lt_{op.name}" in functions:
            names = [parameter.name for parameter in functions[f"lt_{op.name}"].parameters]
        else:
            raise SystemExit(
                f"ops.def has a row for {op.name}, but no header declares lt_{op.name}"
            )
        each = ", ".join(f'"{name}"' for name in names)
        print(f'[OP_{op.name.upper()}] = {{ {{ {each} }}, "out {" ".join(names)}" }},')


if __name__ == "__main__":
    main()
