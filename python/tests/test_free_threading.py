# SPDX-License-Identifier: MIT
"""The package on a Python that can run without the GIL."""

import sysconfig

import pytest


@pytest.mark.skipif(
    not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a free-threaded Python"
)
def test_a_free_threaded_python_turns_the_gil_on_or_is_refused(run_python, monkeypatch):
    program = """
        import sys, warnings
        warnings.simplefilter("ignore", RuntimeWarning)
        before = sys._is_gil_enabled()
        try:
            import libtensor
            print(before, sys._is_gil_enabled())
        except ImportError as error:
            print(error)
    """
    monkeypatch.delenv("PYTHON_GIL")
    assert run_python(program) == "False True\n"
    monkeypatch.setenv("PYTHON_GIL", "0")
    assert "needs the GIL" in run_python(program)
