# SPDX-License-Identifier: MIT
"""What `make deb` puts in the packages. `make test-packages` goes on to install them."""

import os
import re
from pathlib import Path

import pytest
from project import BUILD, ROOT, attempt, need, run

CORE = {"libtensor0", "libtensor-dev", "libtensor-tools", "tensormem-dkms"}


@pytest.fixture(scope="module")
def packages():
    """Built quickly: hardly optimized, without debugging information, and not compressed."""
    build = Path(os.path.relpath(BUILD, ROOT)) / "quick"
    made = attempt(
        *("make", "deb", f"BUILD={build}"),
        DEB_BUILD_OPTIONS="noopt nostrip terse",
        DEB_CFLAGS_APPEND="-g0",
        DPKG_DEB_COMPRESSOR_LEVEL="0",
    )
    if "make deb needs" in made.stderr:
        pytest.skip(f"missing package: {made.stderr.splitlines()[0]}")
    assert made.returncode == 0, made.stdout[-5000:] + made.stderr
    return {path.name.split("_")[0]: path for path in (ROOT / build).glob("deb/*.deb")}


@pytest.fixture(scope="module")
def unpacked(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    for name, package in packages.items():
        run("dpkg-deb", "--raw-extract", package, folder / name)
    return folder


@pytest.mark.parametrize(
    ("package", "pattern"),
    [
        ("libtensor0", "usr/lib/*/libtensor.so.0"),
        ("libtensor0", "usr/lib/*/libtensor-shaderc.so"),
        ("libtensor-dev", "usr/include/tensormem.h"),
        ("libtensor-dev", "usr/lib/*/cmake/libtensor/libtensor-config.cmake"),
        ("libtensor-dev", "usr/share/man/man3/lt_matmul.3.gz"),
        ("libtensor-tools", "usr/bin/libtensor-fashion-mnist"),
        ("libtensor-tools", "usr/share/man/man1/tensorctl.1.gz"),
        ("tensor-server", "**/systemd/system/tensor-server.service"),
        ("tensor-server", "usr/share/man/man1/tensor-server.1.gz"),
        ("tensormem-dkms", "lib/udev/rules.d/60-tensormem.rules"),
        ("tensormem-dkms", "usr/src/tensormem-*/dkms.conf"),
    ],
)
def test_a_file_is_in_its_package(unpacked, package, pattern):
    assert [path.exists() for path in (unpacked / package).glob(pattern)] == [True]


def test_the_group_is_made_and_the_module_built_on_installing(unpacked):
    script = (unpacked / "tensormem-dkms/DEBIAN/postinst").read_text()
    assert re.search(r"systemd-sysusers .*tensormem\.conf", script)
    assert "DKMS_NAME=tensormem\n" in script


@pytest.mark.parametrize("package", sorted(CORE))
def test_the_core_has_nothing_of_mpi(packages, unpacked, package):
    assert "mpi" not in run("dpkg-deb", "--field", packages[package], "Depends", "Recommends")
    assert not [*(unpacked / package).rglob("*mpi*.[h3]*")]


def test_the_packaged_tool_and_library_run_a_model(unpacked, tmp_path):
    node = b"\x0a\x01x\x12\x01y\x22\x03Neg"
    graph = b"\x0a\x0b" + node + b"\x5a\x03\x0a\x01x\x62\x03\x0a\x01y"
    (tmp_path / "neg.onnx").write_bytes(b"\x08\x08\x3a\x17" + graph + b"\x42\x02\x10\x0d")
    (library,) = unpacked.glob("libtensor0/usr/lib/*/libtensor.so.0")
    tool = unpacked / "libtensor-tools/usr/bin/tensorctl"
    shown = run(tool, "run", "neg.onnx", "x=2", cwd=tmp_path, LD_LIBRARY_PATH=str(library.parent))
    assert shown.count("-1") == 2


def test_nothing_has_a_search_path(unpacked):
    binaries = [*unpacked.glob("*/usr/bin/*"), *unpacked.glob("*/usr/lib/*/*.so.0")]
    assert len(binaries) >= 3
    assert not re.search("RPATH|RUNPATH", run("readelf", "--dynamic", *binaries))


def test_lintian_finds_no_error(packages):
    need("lintian", "lintian")
    # Stripping is left out above, and formatting each page under each name would take minutes.
    options = "--suppress-tags", "unstripped-binary-or-object", "-X", "documentation/manual"
    run("lintian", "--fail-on", "error", *options, *packages.values())
