# SPDX-License-Identifier: MIT
"""The tests import the package from $BUILD/python, as do the programs that they start."""

import contextlib
import cProfile
import os
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest
from project import BUILD, TEST_PACKAGES

PACKAGE_FOLDER = str(BUILD / "python")

# A free-threaded Python would otherwise warn, in every program, that the package turns the GIL on.
os.environ["PYTHON_GIL"] = "1"

sys.path.insert(0, PACKAGE_FOLDER)
sys.path.append(TEST_PACKAGES)


class Unavailable(pytest.Module):
    def collect(self):
        pytest.skip(self.reason)


def pytest_pycollect_makemodule(module_path, parent):
    """Without the package or NumPy, no file here could even be imported."""
    if not any(Path(PACKAGE_FOLDER).glob("libtensor/_core.*.so")):
        reason = "missing package python3-dev, without which the Python package is not built"
    elif not find_spec("numpy"):
        reason = "missing package python3-numpy"
    elif not find_spec("torch") and "\nimport torch\n" in module_path.read_text():
        reason = "missing package python3-torch"
    else:
        return None
    module = Unavailable.from_parent(parent, path=module_path)
    module.reason = reason
    return module


# It records which functions the tests call, for the check in test_names.py that each has a test.
PROFILE = cProfile.Profile(subcalls=False)


def pytest_configure(config):
    config.addinivalue_line("markers", "unprofiled: the test needs the profile hook to be free")


@pytest.hookimpl(hookwrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    with contextlib.nullcontext() if pyfuncitem.get_closest_marker("unprofiled") else PROFILE:
        yield


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: "called_functions" in item.fixturenames)


@pytest.fixture
def called_functions(pytestconfig):
    """What all the other tests have called: code objects, and descriptions of functions in C."""
    folder = Path(__file__).resolve().parent
    chosen = {Path(argument).resolve() for argument in pytestconfig.args}
    if pytestconfig.option.keyword or chosen.isdisjoint([folder, *folder.parents]):
        pytest.skip("only a part of python/tests was run")
    return {entry.code for entry in PROFILE.getstats()}


@pytest.fixture
def on_cpu():
    """For tests of host memory, whatever $LT_DEVICE says."""
    import libtensor as lt

    before = lt.current_device()
    lt.use_device("cpu")
    yield
    lt.use_device(before)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def python_result(program, timeout=300, **variables):
    """Runs a program in a new interpreter that finds the package, and returns how it ended."""
    path = os.pathsep.join([PACKAGE_FOLDER, TEST_PACKAGES, os.environ.get("PYTHONPATH", "")])
    variables |= {"PYTHONPATH": path.rstrip(os.pathsep), "PYTHONMALLOC": "debug"}
    command = [sys.executable, "-B", "-c", program]
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=timeout
    )


@pytest.fixture
def keep_gil():
    """The test's thread then never loses the GIL unless it lets go of it."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture
def run_python():
    """Runs a program in a new interpreter. It must end well and quietly; its output comes back."""

    def run(program):
        result = python_result(textwrap.dedent(program))
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run
