# SPDX-License-Identifier: MIT
"""Describe the public interfaces, and compare them with the record in abi/."""

import argparse
import enum
import importlib
import inspect
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from prototypes import ROOT

RECORD = ROOT / "abi"
HEADERS = sorted(ROOT.glob("*/include/libtensor/*.h"))
IOCTL_HEADER = ROOT / "uapi/tensormem.h"
CC = shlex.split(os.environ.get("CC", "cc"))
LEAVE_OUT = ["corpus-path", "comp-dir-path", "show-locs", "elf-needed", "architecture"]


def output_of(*command: str | Path, text: str = "") -> str:
    return subprocess.check_output(command, input=text, text=True)


def describe_source(source: str, *flags: str | Path) -> str:
    """libabigail's description of a library that is built from `source`."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "library.so")
        output_of(*CC, "-g", "-shared", "-fPIC", *flags, "-o", library, "-x", "c", "-", text=source)
        options = [f"--no-{part}" for part in LEAVE_OUT]
        return output_of("abidw", *options, "--type-id-style", "hash", library)


def describe_library(library: Path, script: Path) -> str:
    """Its exports, as the headers declare them. Its own debug data would show private structs."""
    soname = re.findall(r"SONAME +(\S+)", output_of("objdump", "-p", library))[0]
    exports = re.findall(r" T (\w+)@@", output_of("nm", "-D", library))
    source = ""
    for header in HEADERS:
        found = re.findall(r"^(LT_API [^;]*?(lt_\w+)\([^;]*);", header.read_text(), re.MULTILINE)
        if bodies := [f"{line} {{ for (;;); }}\n" for line, name in found if name in exports]:
            source += f'#include "{header}"\n' + "".join(bodies)
    flags = [f"-I{ROOT}/libtensor/include", f"-Wl,-soname,{soname},--version-script={script}"]
    if "mpi" in soname:
        flags += output_of("pkg-config", "--cflags", "ompi-c").split()
    return describe_source(source, *flags)


def describe_ioctls(header: Path) -> str:
    names = re.findall(r"^struct (\w+) \{", header.read_text(), re.MULTILINE)
    return describe_source(
        "".join(f"struct {name} {name};\n" for name in names), "-include", header
    )


def describe_macros(headers: list[Path]) -> str:
    """Constants, flags and request numbers are compiled into programs, unseen by libabigail."""
    text = "".join(header.read_text() for header in headers)
    without_includes = re.sub(r"^#include.*", "", text, flags=re.MULTILINE)
    macros = output_of(*CC, "-dM", "-E", "-x", "c", "-", text=without_includes)
    frozen = re.findall(r"^#define ((?:LT|TENSORMEM)_.*?) *$", macros, re.MULTILINE)
    return "".join(f"{line}\n" for line in sorted(frozen) if "_VERSION" not in line)


def python_names(prefix: str, owner: object) -> Iterator[str]:
    for name in sorted(getattr(owner, "__all__", vars(owner))):
        value = vars(owner)[name]
        is_special_method = inspect.isclass(owner) and name.endswith("__") and callable(value)
        if name.startswith("_") and not is_special_method:
            continue
        yield f"{prefix}.{name}{parameters_of(value)}\n"
        if inspect.isclass(value) and value.__module__.startswith("libtensor"):
            yield from python_names(f"{prefix}.{name}", value)


def parameters_of(value: object) -> str:
    # An enumeration's parameters are Python's own, and differ between its versions.
    if not callable(value) or isinstance(value, enum.EnumType):
        return ""
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:
        return ""
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    # A default that is a function prints with its address.
    return re.sub(r" at 0x\w+", "", str(inspect.Signature(bare)))


def describe_python(build: Path) -> str:
    sys.path.insert(0, str(build / "python"))
    modules = ["libtensor", "libtensor.nn", "libtensor.optim"]
    return "".join(
        line for name in modules for line in python_names(name, importlib.import_module(name))
    )


def describe(name: str, build: Path) -> str:
    if name == "ioctls.abi":
        return describe_ioctls(IOCTL_HEADER)
    if name == "macros.txt":
        return describe_macros([*HEADERS, IOCTL_HEADER])
    if name == "python.txt":
        return describe_python(build)
    scripts = ROOT / "mpi" if "mpi" in name else build / "obj/generated"
    stem = name.removesuffix(".abi")
    return describe_library(build / f"lib/{stem}.so", scripts / f"{stem}.map")


def changes(record: Path, present: str) -> str:
    """What has gone or changed, even in name alone. What is new does not count."""
    if record.suffix == ".txt":
        gone = set(record.read_text().splitlines()) - set(present.splitlines())
        return "".join(f"gone or changed: {line}\n" for line in sorted(gone))
    with tempfile.NamedTemporaryFile("w") as description:
        description.write(present)
        description.flush()
        command = ["abidiff", "--no-added-syms", "--harmless", str(record), description.name]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
    return run.stdout + run.stderr if run.returncode else ""


def main() -> None:
    parser = argparse.ArgumentParser(description="Rewrite the record, and print what changes.")
    parser.add_argument("build", type=Path)
    build = parser.parse_args().build
    for record in sorted(RECORD.iterdir()):
        present = describe(record.name, build)
        print(changes(record, present), end="")
        record.write_text(present)


if __name__ == "__main__":
    main()
