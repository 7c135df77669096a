# SPDX-License-Identifier: MIT
"""Prints docs/operators.md, from the rows in models/onnx/operators."""

import re
from collections.abc import Iterator

from prototypes import ROOT

HEAD = """\
# ONNX operators

`make docs` writes this page from the tables in [models/onnx/operators](../models/onnx/operators).

Each operator has the meaning of the file's opset, from the one listed here to {newest}. A model
with another operator, another attribute, or a value that is not among those in brackets, is refused
when it is loaded. [models.md](models.md#what-is-refused) has the other limits."""

FOLDER = ROOT / "models/onnx/operators"
SOURCE = "".join(path.read_text(encoding="utf-8") for path in sorted(FOLDER.glob("*.[ch]")))
SOURCE = SOURCE.replace("\\\n", "")
STRINGS = r'(?:\s*(?:"[^"]*"|[A-Z]+\b))+'
MACROS = dict(re.findall(r'#define (\w+)((?:[ \t]+"[^"]*")+)', SOURCE))


def attributes_in(expression: str) -> Iterator[str]:
    expression = re.sub(r'"[^"]*"|\w+', lambda word: MACROS.get(word[0], word[0]), expression)
    for word in sorted("".join(re.findall(r'"([^"]*)"', expression)).split()):
        choices = word.partition("=")[2].replace("|", ", ")
        yield word.partition(":")[0] + (f" ({choices})" if choices else "")


def main() -> None:
    domains: dict[str, list[str]] = {"ai.onnx": [], "com.microsoft": []}
    tables = re.findall(r"operator_row (\w+)\[\] = \{(.*?)\n\};", SOURCE, re.DOTALL)
    for family, rows in tables:
        lines = domains["com.microsoft" if family.startswith("microsoft") else "ai.onnx"]
        pattern = rf'\{{\s*"(\w+)",\s*(\d+),\s*\w+,\s*"[^"]*"(?:,({STRINGS}))?'
        for name, opset, attributes in (
            re.findall(pattern, rows) if family != "fused_operators" else ()
        ):
            lines.append(f"| {name} | {opset} | {', '.join(attributes_in(attributes))} |")
    print(HEAD.format(newest=re.findall(r"#define NEWEST_OPSET (\d+)", SOURCE)[0]))
    for domain, lines in domains.items():
        print(f"\n## {domain}: {len(lines)} operators\n\n| Operator | From opset | Attributes |")
        print("|---|---|---|", *sorted(lines), sep="\n")


if __name__ == "__main__":
    main()
