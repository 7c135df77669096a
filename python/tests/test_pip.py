# SPDX-License-Identifier: MIT
"""The package as pip installs it. make finds the objects that it has built, so this is quick."""

import os
import shutil
import sys
import sysconfig
import tarfile
import tempfile
import time
import zipfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import project
import pytest
from onnx_files import model
from project import ROOT, need

import libtensor as lt

BUILD = Path(lt.__file__).parents[2]
PROGRAM = f"""
import libtensor as lt
model = lt.Model({model("x", ["y = Relu x"], "y")!r})
print(lt.__file__, model.run(dict(x=lt.asarray([-1, 2]) * 2))["y"].tolist())
"""


# The package must be found where pip has put it.
run = partial(project.run, PYTHONPATH="")


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """An sdist's files, with their times, and a copy of what has been built from them."""
    for module in "pip", "setuptools", "wheel", "venv":
        if not find_spec(module):
            pytest.skip(f"missing package python3-{module}")
    folder = tmp_path_factory.mktemp("sdist") / "a folder"
    checkout, objects = folder / "checkout", os.path.relpath(BUILD, ROOT)
    shutil.copytree(ROOT, checkout, ignore=shutil.ignore_patterns(".*", "build*", BUILD.name))
    hook = "from setuptools.build_meta import build_sdist; build_sdist('..')"
    run(sys.executable, "-c", hook, cwd=checkout, BUILD="build")
    with tarfile.open(folder / f"libtensor-{lt.__version__}.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    source = folder / f"libtensor-{lt.__version__}"
    shutil.copytree(BUILD / "obj", source / "build/obj", ignore=shutil.ignore_patterns("server"))
    # A dependency file names its object by the folder that it was built in.
    for path in (source / "build/obj").rglob("*.d"):
        rules = path.read_text().replace(f"{BUILD}/obj/", "build/obj/")
        path.write_text(rules.replace(f"{objects}/obj/", "build/obj/"))
    return source


def test_an_sdist_has_every_file_that_the_build_reads(unpacked):
    words = " ".join(path.read_text() for path in (unpacked / "build/obj").rglob("*.d")).split()
    sources = {word for word in words if not Path(word).is_absolute() and (ROOT / word).is_file()}
    assert len(sources) > 100
    assert not {source for source in sources if not (unpacked / source).exists()}


def assert_installs(requirement, folder, source, **variables):
    """pip installs it in a new environment, where it works without the folder `source`."""
    python = folder / "env/bin/python"
    # Its pip and setuptools are the system's, which need no download.
    run(sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", "env", cwd=folder)
    options = "--no-cache-dir", "--disable-pip-version-check", "--no-index", "--no-build-isolation"
    run(python, "-m", "pip", "install", *options, requirement, cwd=folder, **variables)
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=folder)
    hidden = source.rename(source.with_name("hidden"))
    try:
        place, values = run(python, "-c", PROGRAM, cwd=folder).rsplit(".py ", 1)
    finally:
        hidden.rename(source)
    assert (Path(place).is_relative_to(folder / "env"), values) == (True, "[0, 4]\n")


def test_make_wheel_gives_a_wheel_that_works_in_a_new_environment(unpacked, tmp_path):
    before = {*unpacked.glob("*"), *unpacked.glob("python/*")}
    run("make", "wheel", "BUILD=build", f"PYTHON={sys.executable}", cwd=unpacked)
    assert {*unpacked.glob("*"), *unpacked.glob("python/*")} == before
    assert (unpacked / f"build/dist/libtensor-{lt.__version__}.tar.gz").exists()
    own = f"cp{sysconfig.get_config_var('py_version_nodot')}"
    tag = f"{own}-{own}t" if sysconfig.get_config_var("Py_GIL_DISABLED") else "cp311-abi3"
    (wheel,) = unpacked.glob(f"build/dist/libtensor-{lt.__version__}-{tag}-linux_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {"libtensor/py.typed", "libtensor/_core.pyi"} <= set(archive.namelist())
        wanted = [Path(lt._core.__file__), *BUILD.glob("python/libtensor/lib*.so")]
        found = {name for name in archive.namelist() if name.endswith(".so")}
        assert found == {f"libtensor/{path.name}" for path in wanted}
    assert_installs(wheel, tmp_path, unpacked)


def test_pip_installs_from_a_git_url(unpacked, tmp_path):
    need("git", "git")
    repository = tmp_path / "repository"
    shutil.copytree(unpacked.with_name("checkout"), repository)
    identity = "-c", "user.name=test", "-c", "user.email=test@libtensor.invalid"
    for command in ["init"], ["add", ".", ":!build"], ["commit", "--message", "Add everything"]:
        run("git", *identity, *command, cwd=repository, GIT_CONFIG_GLOBAL=os.devnull)
    # Objects from the future are newer than pip's clone. make takes no BUILD with spaces, and
    # $TMPDIR may have some.
    with tempfile.TemporaryDirectory(dir="/tmp") as build:
        future = time.time() + 3600
        shutil.copytree(BUILD / "obj", f"{build}/obj", ignore=shutil.ignore_patterns("*.d"))
        for path in Path(build).rglob("*.o"):
            os.utime(path, (future, future))
        assert_installs(f"git+{repository.as_uri()}", tmp_path, repository, BUILD=build)
