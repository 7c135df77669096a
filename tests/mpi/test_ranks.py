# SPDX-License-Identifier: MIT
"""libtensor-mpi, and the main job on several ranks, under mpirun."""

import json
import os
import re
import shutil
import signal
from array import array

import pytest
from launching import TIMEOUT, assert_all_pass, finished, mpirun, output_of, started
from project import BUILD, ROOT, stand_in_variables, write_data
from prototypes import Headers

JOB = BUILD / "bin/fashion_mnist"
IMAGES = 129  # the last batch leaves rank 1 nothing
LOSS = re.compile(r"^epoch \d+/\d+  loss (\S+)", re.M)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return "--data", write_data(tmp_path_factory.mktemp("job") / "data", IMAGES)


@pytest.fixture(scope="module")
def two_ranks(data, tmp_path_factory):
    """The output of three epochs, and a folder with their checkpoint and traces."""
    folder = tmp_path_factory.mktemp("two_ranks")
    command = mpirun(2, JOB, *data, "--checkpoint", folder / "checkpoint")
    return output_of(*command, LT_TRACE=str(folder / "trace")), folder


def checksums(output):
    return re.findall(r"^rank \d of 2: the weights' CRC-32 is (\w+)", output, re.M)


def floats_of(path, name):
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    return array("f", raw[start:][slice(*json.loads(raw[8:start])[name]["data_offsets"])])


def test_the_ops():
    assert_all_pass(3, BUILD / "tests/mpi/ops")


def test_the_ops_on_a_gpus_tensors():
    assert_all_pass(3, BUILD / "tests/mpi/ops", **stand_in_variables(BUILD / "stand-in/cache"))


def test_graphs_and_the_reducer_on_the_cpu_and_a_gpu():
    for variables in {}, stand_in_variables(BUILD / "stand-in/cache"):
        assert_all_pass(3, BUILD / "tests/mpi/graphs", **variables)


def test_a_program_that_starts_mpi_itself():
    assert_all_pass(2, BUILD / "tests/mpi/threads")


def test_two_ranks_learn_what_one_process_does(two_ranks, data, tmp_path):
    output, folder = two_ranks
    alone = output_of(JOB, *data, "--checkpoint", tmp_path / "alone")
    losses = [float(loss) for loss in LOSS.findall(output)]
    assert len(losses) == 3
    assert losses == pytest.approx([float(loss) for loss in LOSS.findall(alone)], abs=2e-4)
    # Adam's steps do not show the scale of the gradients, but its averages do.
    means = [floats_of(file, "adam.7.mean") for file in (folder / "checkpoint", tmp_path / "alone")]
    assert list(means[0]) == pytest.approx(list(means[1]), abs=1e-5)


def test_the_ranks_end_with_identical_weights(two_ranks):
    first, second = checksums(two_ranks[0])
    assert first == second


def cores_of_ranks(output):
    shares = []
    for text in re.findall(r"on cores (\S+)", output):
        ends = [[int(end) for end in run.split("-")] for run in text.split(",")]
        shares.append({core for run in ends for core in range(run[0], run[-1] + 1)})
    return shares


def test_the_ranks_divide_the_cores(two_ranks):
    allowed = os.sched_getaffinity(0)
    first, second = cores_of_ranks(two_ranks[0])
    assert first | second == allowed
    assert len(allowed) == 1 or not first & second
    assert int(re.search(r"(\d+) thread", two_ranks[0])[1]) <= max(len(first), len(second))


def test_mpiruns_default_binding_is_widened_and_a_chosen_one_is_kept(data):
    job = f"{JOB}_mpi", *data, "--epochs", 0
    assert cores_of_ranks(output_of(*mpirun(1, *job))) == [os.sched_getaffinity(0)]
    (chosen,) = cores_of_ranks(output_of(*mpirun(1, "--bind-to", "hwthread", *job)))
    assert len(chosen) == 1


def test_the_default_binding_is_widened_under_wrappers_that_fork(data):
    wrappers = "sh", "-c", '"$@"; exit', "sh", "timeout", TIMEOUT
    output = output_of(*mpirun(1, *wrappers, f"{JOB}_mpi", *data, "--epochs", 0))
    assert cores_of_ranks(output) == [os.sched_getaffinity(0)]


def test_a_wrappers_binding_is_kept(data):
    last = max(os.sched_getaffinity(0))
    output = output_of(*mpirun(1, "taskset", "-c", last, f"{JOB}_mpi", *data, "--epochs", 0))
    assert cores_of_ranks(output) == [{last}]


def test_the_binding_is_known_through_pmix_alone_as_on_open_mpi_5(data):
    def cores(*options, wrapper=()):
        hidden = "env", "-u", "OMPI_MCA_orte_bound_at_launch"
        hidden += "-u", "OMPI_MCA_hwloc_base_binding_policy"
        hidden += "-u", "OMPI_MCA_rmaps_base_mapping_policy"
        job = *wrapper, f"{JOB}_mpi", *data, "--epochs", 0
        (found,) = cores_of_ranks(output_of(*mpirun(1, *options, *hidden, *job)))
        return found

    allowed = os.sched_getaffinity(0)
    assert cores() == allowed
    assert len(cores("--bind-to", "hwthread")) == 1
    assert cores("--map-by", "slot:PE=1") == cores("--bind-to", "core")
    assert cores(wrapper=("taskset", "-c", max(allowed))) == {max(allowed)}


def test_gradients_are_exchanged_while_backward_runs(data, tmp_path):
    """Some bucket, on a thread of its own, begins before its step's last convolution has ended."""
    as_if_apart = "env", "-u", "OMPI_COMM_WORLD_LOCAL_SIZE"
    output_of(
        *mpirun(2, *as_if_apart, JOB, *data, "--epochs", 10), LT_TRACE=str(tmp_path / "trace")
    )
    overlapping = 0
    for trace in tmp_path.glob("trace*"):
        spans = [event for event in json.loads(trace.read_text()) if event["ph"] == "X"]
        main_thread, backward_end, sums = spans[0]["tid"], 0, []
        for span in sorted(spans, key=lambda span: span["ts"]):
            if span["name"] == "mpi_reducer" and span["tid"] != main_thread:
                sums.append(span["ts"])
            elif span["name"].startswith("conv"):
                backward_end = span["ts"] + span["dur"]
            elif span["name"] == "optimizer_step":
                overlapping += any(start < backward_end for start in sums)
            elif span["name"] == "take":  # the next batch
                sums = []
    assert overlapping


def test_a_rank_that_dies_ends_the_job_and_leaves_a_checkpoint_to_resume(data, tmp_path):
    killed, unbroken = tmp_path / "killed", tmp_path / "unbroken"
    with started(*mpirun(2, JOB, *data, "--checkpoint", killed, "--epochs", 10**6)) as process:
        seen = ""
        while not ("epoch 2/" in seen and (victim := re.search(r"rank 1 of 2: \w+ (\d+),", seen))):
            line = process.stdout.readline()
            assert line, seen
            seen += line
        os.kill(int(victim[1]), signal.SIGKILL)
        rest, _ = process.communicate(timeout=TIMEOUT)
    assert process.returncode
    assert re.search(r"rank 1 .* exited on\s+signal 9", rest), rest

    epochs = len(LOSS.findall(seen + rest)) + 2
    resumed = output_of(*mpirun(2, JOB, *data, "--checkpoint", killed, "--epochs", epochs))
    assert "resuming after epoch" in resumed
    output_of(*mpirun(2, JOB, *data, "--checkpoint", unbroken, "--epochs", epochs))
    assert killed.read_bytes() == unbroken.read_bytes()


def test_a_damaged_checkpoint_is_refused_and_left_alone(two_ranks, data, tmp_path):
    damaged = bytearray((two_ranks[1] / "checkpoint").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    (tmp_path / "damaged").write_bytes(damaged)
    status, output = finished(JOB, *data, "--checkpoint", tmp_path / "damaged")
    assert status
    assert "damaged: is damaged" in output
    assert (tmp_path / "damaged").read_bytes() == damaged


def test_an_error_on_one_rank_ends_the_job(data):
    status, output = finished(*mpirun(2, JOB, *data, "--load", "no/such/file"))
    assert status
    assert "no/such/file" in output


def test_two_hosts_get_the_weights_of_two_ranks_on_one(two_ranks, data):
    status, output = finished(ROOT / "tools/two_hosts.sh", JOB, *data)
    if status == 77:
        pytest.skip(output.splitlines()[-1])
    assert status == 0, output
    assert checksums(output) == checksums(two_ranks[0])
    # The hosts differ in name, as containers do, but they have the same cores to divide.
    assert sorted(cores_of_ranks(output), key=min) == sorted(cores_of_ranks(two_ranks[0]), key=min)


def test_the_plain_job_needs_no_mpi_and_says_when_it_would(data, tmp_path):
    for file in JOB, BUILD / "lib/libtensor.so":
        assert "mpi" not in "".join(re.findall(r"NEEDED.*", output_of("readelf", "-d", file)))
    alone = shutil.copy(JOB, tmp_path)
    status, output = finished(*mpirun(2, alone, *data), LD_LIBRARY_PATH=str(BUILD / "lib"))
    assert status
    assert f"2 ranks need {alone}_mpi" in output


def test_the_exports_are_the_declared_names():
    declared = Headers([ROOT / "mpi/include/libtensor/mpi.h"]).functions
    table = output_of("nm", "-D", "--defined-only", BUILD / "lib/libtensor-mpi.so")
    exported = re.findall(r"^\w+ [^A] (\w+)@@LIBTENSOR_MPI_\S+$", table, re.M)
    assert sorted(exported) == sorted(declared)
    assert len(re.findall(r"^\w+ [^A] ", table, re.M)) == len(declared)
