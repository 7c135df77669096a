# SPDX-License-Identifier: MIT
"""The library as a user meets it: installed, found by pkg-config, and used as the README shows."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("BUILD", ROOT / "build"))
CC = shlex.split(os.environ.get("CC", "cc"))
CXX = shlex.split(os.environ.get("CXX", "c++"))
HEADERS = sorted(path.name for path in (ROOT / "libtensor/include/libtensor").glob("*.h"))
STRICT = ["-Wall", "-Wextra", "-Werror"]


def run(*command, cwd=None, **variables):
    result = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def make(*arguments):
    # make cannot take a BUILD with spaces, and the path to the checkout may have some.
    build = BUILD.relative_to(ROOT) if BUILD.is_relative_to(ROOT) else BUILD
    run("make", f"BUILD={build}", *arguments, cwd=ROOT)


def pkg_config(libdir, *options):
    command = ["pkg-config", *options, "libtensor"]
    return shlex.split(run(*command, PKG_CONFIG_PATH=str(libdir / "pkgconfig")))


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def libdir(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("install") / "a prefix"
    make("install", f"PREFIX={prefix}")
    return prefix / "lib"


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_readme_example_prints_what_the_readme_shows(libdir, tmp_path, linking):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / "README.md").read_text(), re.S | re.M)
    first = [language for language, _ in blocks].index("c")
    source, program = tmp_path / "example.c", tmp_path / "example"
    source.write_text(blocks[first][1])
    if linking == "shared":
        flags, variables = (
            pkg_config(libdir, "--cflags", "--libs"),
            {"LD_LIBRARY_PATH": str(libdir)},
        )
    else:
        flags, variables = pkg_config(libdir, "--cflags", "--libs", "--static"), {}
        flags[flags.index("-ltensor")] = "-l:libtensor.a"
    run(*CC, "-std=c11", *STRICT, source, "-o", program, *flags)
    assert ("libtensor.so.0" in run("readelf", "-d", program)) == (linking == "shared")
    assert run(program, cwd=tmp_path, **variables) == blocks[first + 1][1]


@pytest.mark.parametrize(("language", "standard"), [("c", "c11"), ("c++", "c++11")])
def test_each_header_compiles_alone(libdir, tmp_path, language, standard):
    compiler = CC if language == "c" else CXX
    if not shutil.which(compiler[0]):
        pytest.skip("missing package g++")
    for header in HEADERS:
        (tmp_path / f"{header}.c").write_text(f"#include <libtensor/{header}>\n" * 2)
    flags = [f"-std={standard}", "-pedantic", *STRICT, *pkg_config(libdir, "--cflags")]
    run(*compiler, *flags, "-fsyntax-only", "-x", language, *tmp_path.glob("*.c"))


@pytest.mark.parametrize(("library", "table"), [("libtensor.so", "-D"), ("libtensor.a", "-g")])
def test_the_exports_are_the_declared_lt_names(libdir, library, table):
    header = libdir.parent / "include/libtensor/tensor.h"
    source = run(*CC, "-E", "-P", *pkg_config(libdir, "--cflags"), header)
    declared = set(re.findall(r'visibility\("default"\)[^;]*?\b(lt_\w+)\(', source))
    symbols = re.findall(r"^\w+ [^A] (\w+)", run("nm", table, libdir / library), re.M)
    assert "lt_version" in declared
    assert set(symbols) == declared


def test_staged_install_names_the_final_paths_and_uninstall_removes_it(libdir, tmp_path):
    variables = [f"DESTDIR={tmp_path}", "PREFIX=/opt/lt", "LIBDIR=/opt/lt/lib64"]
    make("install", *variables)
    (version,) = pkg_config(libdir, "--modversion")
    libraries = ["libtensor.a", "libtensor.so", "libtensor.so.0", f"libtensor.so.{version}"]
    libraries += [path.name for path in BUILD.glob("lib/libtensor-shaderc.so")]
    assert files_under(tmp_path / "opt/lt") == {
        "bin/tensorctl",
        "include/tensormem.h",
        "lib64/pkgconfig/libtensor.pc",
        *(f"lib64/{name}" for name in libraries),
        *(f"include/libtensor/{name}" for name in HEADERS),
    }
    flags = pkg_config(tmp_path / "opt/lt/lib64", "--cflags", "--libs")
    assert flags == ["-I/opt/lt/include", "-L/opt/lt/lib64", "-ltensor"]
    make("uninstall", *variables)
    assert files_under(tmp_path) == set()
