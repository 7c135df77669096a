# SPDX-License-Identifier: MIT
"""Work flows one way: op, command, stream, back end. So do the includes."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

BELOW_OPS = ["core/", "memory/", "stream/"]
COMMANDS = [
    "core/",
    "memory/",
    "stream/backend.",
    "stream/command.",
    "stream/program.",
    "stream/ops.",
]
MAY_INCLUDE = {
    "libtensor/core": [],
    "libtensor/memory": ["core/"],
    "libtensor/stream": ["core/", "memory/"],
    "libtensor/ops": [*BELOW_OPS, "autograd/record."],
    "libtensor/autograd": [*BELOW_OPS, "ops/"],
    "libtensor/io": BELOW_OPS,
    "libtensor/graph": [*BELOW_OPS, "ops/", "autograd/record.", "io/atomic_file.", "io/file_op."],
    "backends/reference": COMMANDS,
    "backends/cpu": COMMANDS,
    "backends/gpu": [*COMMANDS, "stream/exit."],
    "backends/cuda": [*COMMANDS, "gpu/"],
    "backends/vulkan": [*COMMANDS, "gpu/"],
}
LAYERS = sorted(
    str(folder.relative_to(ROOT))
    for folder in [*ROOT.glob("libtensor/*/"), *ROOT.glob("backends/*/")]
    if any(folder.glob("*.c"))
)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_what_lies_below_it(layer):
    allowed = (Path(layer).name + "/", *MAY_INCLUDE[layer])
    strays = [
        f"{path.relative_to(ROOT)}: {header}"
        for path in (ROOT / layer).rglob("*.[ch]")
        for header in re.findall(r'^#include "(.*/.*)"', path.read_text(), re.MULTILINE)
        if not header.startswith(allowed)
    ]
    assert strays == []
