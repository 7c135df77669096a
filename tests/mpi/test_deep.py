# SPDX-License-Identifier: MIT
"""libtensor-mpi's slow tests."""

import re
from pathlib import Path

import pytest
from launching import assert_all_pass
from project import BUILD


def test_the_ops_under_the_address_sanitizer():
    # Open MPI frees little of its own at the end.
    for name in "ops", "graphs":
        assert_all_pass(3, BUILD / "asan/tests/mpi" / name, ASAN_OPTIONS="detect_leaks=0")


def test_counts_past_2_to_the_31():
    available = re.search(r"MemAvailable: +(\d+) kB", Path("/proc/meminfo").read_text())
    if int(available[1]) < 8 << 20:
        pytest.skip("two ranks of 3 GiB each need 8 GiB of free memory")
    assert_all_pass(2, BUILD / "tests/mpi/large")
