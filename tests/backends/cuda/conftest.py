# SPDX-License-Identifier: MIT
"""Running the built programs on the stand-in, each test with a kernel cache of its own."""

import pytest
from project import BUILD, run, stand_in_variables


@pytest.fixture
def on_stand_in(tmp_path):
    stand_in = stand_in_variables(tmp_path / "cache")

    def run_built(program, *arguments, **variables):
        return run(BUILD / program, *arguments, **stand_in | variables)

    return run_built
