# SPDX-License-Identifier: MIT
"""Prints the library's version script, which exports every function that a header marks LT_API."""

import re
import sys

from prototypes import ROOT, Headers


def main() -> None:
    # A symbol's version must never change, so a function that the ABI record has keeps its node.
    record = (ROOT / "abi/libtensor.abi").read_text(encoding="utf-8")
    symbols = re.findall(r"<elf-symbol name='(\w+)' version='LIBTENSOR_(\d+)\.(\d+)'", record)
    recorded = {name: (int(major), int(minor)) for name, major, minor in symbols}
    major, minor, _ = map(int, sys.argv[1].split("."))
    nodes = {name: recorded.get(name, (major, minor)) for name in Headers().functions}
    parent = ""
    for node in sorted(set(nodes.values())):
        label = f"LIBTENSOR_{node[0]}.{node[1]}"
        names = "".join(f"\t{name};\n" for name in sorted(nodes) if nodes[name] == node)
        ending = f"}} {parent};" if parent else "local:\n\t*;\n};"
        print(f"{label} {{\nglobal:\n{names}{ending}")
        parent = label


if __name__ == "__main__":
    main()
