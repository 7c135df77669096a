# SPDX-License-Identifier: MIT
"""lt.distributed, under mpirun and without it."""

import json
import os
import sys
from pathlib import Path

import pytest
from launching import finished, mpirun, output_of
from project import BUILD, ROOT, need_file

PYTHON = sys.executable, "-B"
PACKAGE = {"PYTHONPATH": str(BUILD / "python")}
IMPORT = "import os, sys, libtensor as lt; from libtensor import distributed as dist; "
CORES = sorted(os.sched_getaffinity(0))


@pytest.fixture(autouse=True)
def package():
    need_file(BUILD / "python/libtensor", "python3-dev")


def test_collectives_and_training(tmp_path):
    command = mpirun(3, *PYTHON, Path(__file__).with_name("python_ranks.py"), tmp_path)
    assert output_of(*command, **PACKAGE).count("[  PASSED  ]") == 3


@pytest.mark.parametrize("death", ["1 / 0", "sys.exit(0)", "os.kill(os.getpid(), 9)"])
def test_a_rank_that_dies_ends_the_job(death):
    program = f"{IMPORT} dist.init_process_group(); dist.get_rank() and {death}; dist.barrier()"
    status, output = finished(
        *mpirun(2, *PYTHON, "-c", f"{program}; print('went on')"),
        **PACKAGE,
        OMPI_MCA_odls_base_sigkill_timeout="0",
    )
    assert status, output
    assert "went on\n" not in output


def test_a_rank_that_never_calls_makes_the_others_time_out():
    program = f"{IMPORT} import datetime, signal; "
    program += "dist.init_process_group(timeout=datetime.timedelta(seconds=0.05)); "
    status, output = finished(
        *mpirun(2, *PYTHON, "-c", f"{program} dist.get_rank() and signal.pause(); dist.barrier()"),
        **PACKAGE,
        OMPI_MCA_odls_base_sigkill_timeout="0",
    )
    assert status, output
    assert "TimeoutError: barrier: another rank has not made the call within 0.05 s" in output


def shares(*launcher, **variables):
    program = IMPORT + "os.write(1, b'%r\\n' % sorted(os.sched_getaffinity(0)))"
    output = output_of(*launcher, *PYTHON, "-c", program, **PACKAGE, **variables)
    return [json.loads(line) for line in output.splitlines()]


def assert_divided(first, second):
    assert len(CORES) == 1 or sorted(first + second) == CORES


def test_importing_takes_a_share_of_the_cores():
    assert shares() == shares(*mpirun(1)) == [CORES]
    assert_divided(*shares(*mpirun(2, "--bind-to", "none")))


def test_slurms_variables_give_a_share_too():
    def share(node, task):
        step = {"SLURM_STEP_NUM_TASKS": "5", "SLURM_STEP_TASKS_PER_NODE": "2(x2),1"}
        return shares(**step, SLURM_NODEID=str(node), SLURM_LOCALID=str(task))[0]

    assert share(2, 0) == CORES
    if share(1, 0) == CORES:
        pytest.skip("this process has one core, or is bound already")
    assert_divided(share(1, 0), share(1, 1))


def test_mpi_is_loaded_only_when_it_is_asked_for():
    program = IMPORT + "assert 'libmpi' not in open('/proc/self/maps').read(); "
    program += "dist.init_process_group(); print(dist.get_rank(), dist.get_world_size())"
    assert output_of(*PYTHON, "-c", program, **PACKAGE) == "0 1\n"
    assert "srun --mpi=pmix" in finished(*PYTHON, "-c", program, **PACKAGE, WORLD_SIZE="2")[1]


def test_without_mpi_the_error_says_what_to_install(tmp_path):
    (tmp_path / "libmpi.so.40").touch()
    program = IMPORT + "assert not dist.is_available(); dist.init_process_group()"
    _, output = finished(*PYTHON, "-c", program, **PACKAGE, LD_LIBRARY_PATH=str(tmp_path))
    assert "install openmpi-bin" in output


def test_the_gpt_resumes_on_two_ranks_with_the_same_bits(tmp_path):
    (tmp_path / "text").write_text("to be or not to be " * 50)
    tiny = "--steps=12", "--layers=1", "--width=32", "--context=8"
    job = mpirun(2, *PYTHON, ROOT / "examples/gpt.py", tmp_path / "text", *tiny)
    for name, until in ("whole", 12), ("resumed", 5), ("resumed", 12):
        output_of(*job, "--checkpoint", tmp_path / name, "--until", until, **PACKAGE)
    assert (tmp_path / "whole").read_bytes() == (tmp_path / "resumed").read_bytes()
