# SPDX-License-Identifier: MIT
"""The package as pip installs it. make finds the objects that it has built, so this is quick."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

import libtensor as lt

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(lt.__file__).parents[2]
PROGRAM = """
import libtensor as lt
print(lt.__file__, lt.nn.relu(lt.asarray([-1, 2]) * 2).tolist())
"""


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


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
    shutil.copytree(BUILD / "obj", source / "build/obj")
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


def test_a_wheel_from_the_sdist_works_in_a_new_environment(unpacked, tmp_path):
    pip = sys.executable, "-m", "pip", "--no-cache-dir", "--disable-pip-version-check"
    options = "--no-build-isolation", "--no-index", "--wheel-dir", tmp_path
    run(*pip, "wheel", *options, ".", cwd=unpacked, BUILD="build")
    (wheel,) = tmp_path.glob(f"libtensor-{lt.__version__}-cp311-abi3-linux_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {"libtensor/py.typed", "libtensor/_core.pyi"} <= set(archive.namelist())
        beside = {f"libtensor/{path.name}" for path in BUILD.glob("python/libtensor/*.so")}
        assert beside <= set(archive.namelist())

    python = tmp_path / "env/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    run(*pip, "--python", python, "install", "--no-index", wheel, cwd=tmp_path)
    place, values = run(python, "-c", PROGRAM, cwd=tmp_path).rsplit(".py ", 1)
    assert (Path(place).is_relative_to(tmp_path / "env"), values) == (True, "[0, 4]\n")
