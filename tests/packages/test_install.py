# SPDX-License-Identifier: MIT
"""The library as a user meets it: installed, found by pkg-config and CMake, and read about."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
from project import BUILD, CC, ROOT, files_under, need, need_file, run

CXX = shlex.split(os.environ.get("CXX", "c++"))
HEADERS = sorted(path.name for path in (ROOT / "libtensor/include/libtensor").glob("*.h"))
STRICT = ["-Wall", "-Wextra", "-Werror"]


def make(*arguments):
    # make cannot take a BUILD with spaces, and the path to the checkout may have some.
    build = BUILD.relative_to(ROOT) if BUILD.is_relative_to(ROOT) else BUILD
    run("make", f"BUILD={build}", *arguments)


def pkg_config(libdir, *options):
    command = ["pkg-config", *options, "libtensor"]
    return shlex.split(run(*command, PKG_CONFIG_PATH=str(libdir / "pkgconfig")))


def readme_example():
    """The README's program, and what it prints."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / "README.md").read_text(), re.S | re.M)
    first = ["int main(" in source for _, source in blocks].index(True)
    return blocks[first][1], blocks[first + 1][1]


def exported(libdir):
    symbols = run("nm", "-D", "--defined-only", *libdir.glob("libtensor*.so.0"))
    return set(re.findall(r" T (lt_\w+)", symbols))


def need_manual():
    for tool in ("doxygen", "doxygen2man", "help2man", "lowdown"):
        need(tool, tool)


def manual(libdir, page):
    need_manual()
    need("man", "man-db")
    return run(
        "man",
        "--no-hyphenation",
        "-M",
        libdir.parent / "share/man",
        page,
        MANWIDTH="300",
        LC_ALL="C.UTF-8",
    )


def words(text):
    return re.findall(r"[A-Za-z0-9_]+", text)


def find_package(libdir, folder, request):
    """What CMake says of the request; nothing if it is met."""
    need("cmake", "cmake")
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.19)\nproject(user NONE)\n"
        f"find_package(libtensor {request})\n"
    )
    command = ["cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={libdir.parent}"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr


@pytest.fixture(scope="module")
def libdir(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("install") / "a prefix"
    make("install", f"PREFIX={prefix}")
    return prefix / "lib"


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_readme_example_prints_what_the_readme_shows(libdir, tmp_path, linking):
    text, output = readme_example()
    source, program = tmp_path / "example.c", tmp_path / "example"
    source.write_text(text)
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
    assert run(program, cwd=tmp_path, **variables) == output


@pytest.mark.parametrize(("language", "standard"), [("c", "c11"), ("c++", "c++11")])
def test_each_header_compiles_alone(libdir, tmp_path, language, standard):
    compiler = CC if language == "c" else CXX
    need(compiler[0], "g++")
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


def test_cmake_builds_c_and_cxx_against_a_prefix_that_has_moved(libdir, tmp_path):
    need("cmake", "cmake")
    need(CXX[0], "g++")
    prefix, project = tmp_path / "moved here", tmp_path / "project"
    shutil.copytree(libdir.parent, prefix, symlinks=True, ignore=shutil.ignore_patterns("*.a"))
    shutil.copytree(ROOT / "tests/packages", project)
    text, output = readme_example()
    (project / "fit.c").write_text(text)
    ranks = (libdir / "libtensor-mpi.so").exists()
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", f"-DRANKS={ranks}", cwd=project)
    run("cmake", "--build", "build", cwd=project)
    assert run(project / "build/fit") == output
    assert run(project / "build/sum") == "6\n"
    assert f"{prefix}/lib/libtensor.so.0" in run("ldd", project / "build/sum")
    if ranks:
        assert f"{prefix}/lib/libtensor-mpi.so.0" in run("ldd", project / "build/ranks")


@pytest.mark.parametrize(
    ("request_", "complaint"),
    [
        ("0.0.1", None),
        ("{version} EXACT", None),
        ("0...{version}", None),
        ("0...<{version}", "compatible"),
        ("99", "compatible"),
        ("OPTIONAL_COMPONENTS other", None),
        ("COMPONENTS other", "component other"),
    ],
)
def test_cmake_weighs_versions_and_components(libdir, tmp_path, request_, complaint):
    (version,) = pkg_config(libdir, "--modversion")
    said = find_package(libdir, tmp_path, request_.format(version=version))
    assert complaint in " ".join(said.split()) if complaint else not said


@pytest.mark.parametrize("name", ["tensorctl", "libtensor-fashion-mnist", "tensor-server"])
def test_a_program_runs_where_it_is_installed_and_its_page_has_all_of_its_help(libdir, name):
    need_file(BUILD / "programs" / name, "libmicrohttpd-dev")
    program = libdir.parent / "bin" / name
    assert f"{libdir.parent}/bin/../lib/libtensor.so.0" in run("ldd", program)
    help_ = re.sub(r"Usage:|  or:|Mandatory or[^.]*", "", run(program, "--help", LC_ALL="C"))
    assert set(words(help_)) <= set(words(manual(libdir, name)))


def test_each_function_has_a_page_with_its_declaration_and_all_of_its_comment(libdir):
    need_manual()
    folder = libdir.parent / "share/man/man3"
    assert {page.stem for page in folder.glob("lt_*.3")} == exported(libdir)
    for header in (libdir.parent / "include/libtensor").glob("*.h"):
        # A comment describes the declarations below it, up to the next comment or empty line.
        for group in re.split(r"\n\n|\n(?=/\*)", header.read_text()):
            comment = re.match(r"(/\*.*?\*/)?", group, re.S)[0]
            for declaration, name in re.findall(r"^LT_API ([^;]*?\b(lt_\w+)\([^;]*)", group, re.M):
                declaration = re.sub(r"LT_USE_RESULT|__attribute__\(\(.*\)\)", "", declaration)
                page = re.sub(r"\\f.", " ", (folder / f"{name}.3").read_text())
                assert set(words(comment + declaration)) <= set(words(page)), name
    page = " ".join(manual(libdir, "lt_matmul").split())
    assert "lt_matmul( const lt_tensor *a, const lt_tensor *b );" in page
    assert "NumPy's matmul" in page
    assert "libtensor-linalg(3)" in page


@pytest.mark.parametrize(
    ("page", "source"),
    [
        ("libtensor", "docs/guide.md"),
        ("libtensor", "docs/limits.md"),
        ("tensormem", "docs/ioctls.md"),
        ("libtensor-scope", "libtensor/include/libtensor/scope.h"),
    ],
)
def test_a_page_loses_no_word_of_its_source(libdir, page, source):
    # Left out: links' targets, listings' languages, and a header's licence line.
    left_out = r"\]\([^)]*\)|^```.*|^/\* SPDX.*"
    text = re.sub(left_out, " ", (ROOT / source).read_text(), flags=re.M)
    assert set(words(text)) <= set(words(manual(libdir, page)))


@pytest.mark.parametrize(
    ("name", "symbol"), [("lib/libtensor.so", "team_run"), ("bin/tensorctl", "main")]
)
def test_a_binary_is_stripped_and_names_the_file_that_has_its_symbols(libdir, name, symbol):
    binary = (libdir.parent / name).resolve()
    symbols = binary.parent / ".debug" / f"{binary.name}.debug"
    assert not re.search(r" \.(symtab|debug_info) ", run("readelf", "--wide", "--sections", binary))
    assert symbols.name in run("strings", "--all", binary).split()
    assert symbol in run("nm", symbols).split()


def test_the_debian_changelog_has_the_librarys_version(libdir):
    (version,) = pkg_config(libdir, "--modversion")
    assert (ROOT / "debian/changelog").read_text().startswith(f"libtensor ({version}) ")


def test_staged_install_names_the_final_paths_and_uninstall_removes_it(libdir, tmp_path):
    need_manual()
    need_file(BUILD / "bin/tensor-server", "libmicrohttpd-dev")
    variables = [f"DESTDIR={tmp_path}", "PREFIX=/opt/lt", "LIBDIR=/opt/lt/lib64"]
    make("install", *variables)
    (version,) = pkg_config(libdir, "--modversion")
    libraries = ["libtensor.a", "libtensor.so", "libtensor.so.0", f"libtensor.so.{version}"]
    libraries += [path.name for path in BUILD.glob("lib/libtensor-shaderc.so")]
    installed = {name for name in files_under(tmp_path / "opt/lt") if "mpi" not in name}
    assert {name for name in installed if not name.startswith("share/man/man3/")} == {
        "bin/.debug/libtensor-fashion-mnist.debug",
        "bin/.debug/tensor-server.debug",
        "bin/.debug/tensorctl.debug",
        f"lib64/.debug/libtensor.so.{version}.debug",
        "bin/libtensor-fashion-mnist",
        "bin/tensor-server",
        "bin/tensorctl",
        "include/tensormem.h",
        "lib64/cmake/libtensor/libtensor-config.cmake",
        "lib64/cmake/libtensor/libtensor-config-version.cmake",
        "lib64/pkgconfig/libtensor.pc",
        "share/man/man1/libtensor-fashion-mnist.1",
        "share/man/man1/tensor-server.1",
        "share/man/man1/tensorctl.1",
        "share/man/man4/tensormem.4",
        "share/man/man7/libtensor.7",
        *(f"lib64/{name}" for name in libraries),
        *(f"include/libtensor/{name}" for name in HEADERS),
    }
    flags = pkg_config(tmp_path / "opt/lt/lib64", "--cflags", "--libs")
    assert flags == ["-I/opt/lt/include", "-L/opt/lt/lib64", "-ltensor"]
    anothers = "opt/lt/share/man/man3/lt_dlopen.3"
    (tmp_path / anothers).write_text(".so man3/libltdl.3\n")
    make("uninstall", *variables)
    assert files_under(tmp_path) == {anothers}
    assert not [*tmp_path.rglob(".debug")]
