# SPDX-License-Identifier: MIT
"""Work flows one way: op, command, stream, back end. So do the includes and the calls."""

import graphlib
import re
from pathlib import Path

import pytest
from project import ROOT
from prototypes import HEADERS, Headers

# Each of the library's folders may use those before it.
LIBRARY = [
    "core",
    "memory",
    "command",
    "device",
    "stream",
    "lower",
    "placement",
    "tape",
    "ops",
    "autograd",
    "formats",
    "graph",
]
BELOW_BACKENDS = LIBRARY[: LIBRARY.index("device") + 1]
MAY_USE = {f"libtensor/{name}": LIBRARY[: i + 1] for i, name in enumerate(LIBRARY)} | {
    "backends/reference": [*BELOW_BACKENDS, "reference"],
    "backends/cpu": [*BELOW_BACKENDS, "cpu"],
    "backends/gpu": [*BELOW_BACKENDS, "gpu"],
    "backends/cuda": [*BELOW_BACKENDS, "gpu", "cuda"],
    "backends/vulkan": [*BELOW_BACKENDS, "gpu", "vulkan"],
}
ON_THE_PUBLIC_API = [
    "bench",
    "disk",
    "examples",
    "models",
    "mpi",
    "python/src",
    "server",
    "tools/tensorctl",
]


def read_code(*folders):
    """Maps each C file's path to its text, less its comments and the contents of its strings."""
    skipped = re.compile(
        r'(#include "[^"]*")|/\*.*?\*/|\'(?:\\.|[^\\])\'|"(?:\\.|[^"\\])*"', re.DOTALL
    )
    return {
        path.relative_to(ROOT): skipped.sub(r"\1", path.read_text())
        for folder in folders
        for path in (ROOT / folder).rglob("*.[ch]")
    }


CODE = read_code(*MAY_USE)
PUBLIC = {path.name: code for path, code in read_code("libtensor/include").items()}
DEFINED_IN = {
    name: path.parts[1]
    for path, code in CODE.items()
    for name in re.findall(r"^(?:\w[^(\n]*\W)?(lt_\w+)\([^;{]*\{", code, re.MULTILINE)
}
DECLARED_IN = {path.name: set(Headers([path]).functions) for path in HEADERS}
DECLARED = set().union(*DECLARED_IN.values())


# These are linked into the library, but see only its public headers.
LINKED_IN = read_code("disk", "models")
DEFINED_IN |= dict.fromkeys(DECLARED_IN["disk.h"], "disk")
DEFINED_IN |= dict.fromkeys(DECLARED_IN["model.h"], "models")


def folder_of(function):
    """The functions that no text defines are the op table's, which macros write."""
    return DEFINED_IN.get(function, "ops")


def quoted_includes(code):
    return re.findall(r'^#include "(.*)"', code, re.MULTILINE)


def public_includes(code):
    return re.findall(r"^#include <libtensor/(.*)>", code, re.MULTILINE)


def is_public_header_allowed(header, code, allowed):
    """Code may include a header for a type that it uses, or for a function of an allowed folder."""
    types = re.findall(r"typedef (?:struct|enum) (lt_\w+)", PUBLIC[header])
    if set(types).intersection(re.findall(r"\w+", code)):
        return True
    if functions := DECLARED_IN[header]:
        return any(folder_of(function) in allowed for function in functions)
    inner = public_includes(PUBLIC[header])
    return all(is_public_header_allowed(one, code, allowed) for one in inner)


def upward_uses(code, allowed):
    called = DECLARED.intersection(re.findall(r"\blt_\w+", code))
    return [
        *(
            name
            for name in quoted_includes(code)
            if "/" in name and name.split("/")[0] not in allowed
        ),
        *(
            name
            for name in public_includes(code)
            if not is_public_header_allowed(name, code, allowed)
        ),
        *(name for name in sorted(called) if folder_of(name) not in allowed),
    ]


def test_every_folder_has_its_place():
    sources = [*ROOT.glob("libtensor/*/**/*.c"), *ROOT.glob("backends/*/**/*.c")]
    assert {"/".join(path.relative_to(ROOT).parts[:2]) for path in sources} == set(MAY_USE)


@pytest.mark.parametrize("layer", MAY_USE)
def test_a_layer_uses_only_what_lies_below_it(layer):
    strays = [
        f"{path}: {name}"
        for path, code in CODE.items()
        if path.is_relative_to(layer)
        for name in upward_uses(code, MAY_USE[layer])
    ]
    assert strays == []


@pytest.mark.parametrize(
    "line",
    [
        '#include "ops/shape/view.h"',
        "#include <libtensor/linalg.h>",
        "#include <libtensor/tensor.h>",
        "y = lt_add(a, b);",
        "return lt_backward(loss);",
    ],
)
def test_an_upward_use_is_seen(line):
    assert upward_uses(line, MAY_USE["libtensor/tape"])
    assert not upward_uses(line, [*LIBRARY, "disk", "models"])


def included_as(path):
    return path if path.parts[0] == "disk" else Path(*path.parts[1:])


def test_the_readers_and_models_include_only_their_own_headers_and_the_public_ones():
    assert LINKED_IN
    for path, code in LINKED_IN.items():
        own = f"{included_as(path).parts[0]}/"
        assert all(name.startswith(own) for name in quoted_includes(code)), path


def test_no_includes_form_a_circle():
    """A source file and its header count as one."""
    uses = {}
    for path, code in (CODE | LINKED_IN).items():
        name = included_as(path).with_suffix("")
        headers = {Path(header.removesuffix(".h")) for header in quoted_includes(code)}
        uses.setdefault(name, set()).update(headers - {name})
    graphlib.TopologicalSorter(uses).prepare()


@pytest.mark.parametrize("folder", ON_THE_PUBLIC_API)
def test_a_program_includes_none_of_the_librarys_own_headers(folder):
    assert read_code(folder)
    own = {name for allowed in MAY_USE.values() for name in allowed}
    strays = [
        f"{path}: {header}"
        for path, code in read_code(folder).items()
        for header in quoted_includes(code)
        if header.endswith(".h") and own.intersection(Path(header).parts[:-1])
    ]
    assert strays == []
