# SPDX-License-Identifier: MIT
"""Starting ranks that talk over shared memory and loopback alone, whoever and wherever we are."""

import contextlib
import os
import subprocess

from project import BUILD, need, need_file

TIMEOUT = 300
SETTINGS = {
    "plm": "isolated",
    "pml": "ob1",
    "btl": "self,vader",
    "btl_vader_single_copy_mechanism": "none",  # containers forbid reading another process
    "btl_tcp_if_include": "lo",
    "oob_tcp_if_include": "lo",
}
CONFINED = {f"OMPI_MCA_{name}": value for name, value in SETTINGS.items()}


def need_mpi():
    need_file(BUILD / "lib/libtensor-mpi.so", "libopenmpi-dev")
    need("mpirun", "openmpi-bin")


@contextlib.contextmanager
def started(*command, **variables):
    """When it is told to end, mpirun ends its ranks."""
    need_mpi()
    inherited = {k: v for k, v in os.environ.items() if k not in ("LT_NUM_THREADS", "LT_DEVICE")}
    with subprocess.Popen(
        list(map(str, command)),
        env=inherited | CONFINED | {"CMOCKA_TEST_ABORT": "1"} | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def mpirun(ranks, *arguments):
    # Allowing oversubscription can change how Open MPI 5 binds, and one rank does not need it.
    options = ["--oversubscribe"] if ranks > 1 else []
    return "mpirun", "--allow-run-as-root", *options, "-n", ranks, *arguments


def finished(*command, **variables):
    with started(*command, **variables) as process:
        output, _ = process.communicate(timeout=TIMEOUT)
    return process.returncode, output


def output_of(*command, **variables):
    status, output = finished(*command, **variables)
    assert status == 0, output
    return output


def assert_all_pass(ranks, program, **variables):
    assert output_of(*mpirun(ranks, program), **variables).count("[  PASSED  ]") == ranks
