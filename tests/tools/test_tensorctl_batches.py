# SPDX-License-Identifier: MIT
"""tensorctl's commands for data of any size: run in batches, and bench-read."""

import fcntl
import json
import os
import re
import struct
from pathlib import Path

import pytest
from onnx_files import external_tensor, model, node, port, raw_tensor
from project import BUILD, attempt

np = pytest.importorskip("numpy")

TABLE = np.arange(10, dtype="f") * 3
IDS = np.arange(1000) % 7
LOOK_UP = "run look_up.onnx ids=ids.npy --batch 64 -o out"


def load(path):
    data = path.read_bytes()
    start = 8 + struct.unpack("<Q", data[:8])[0]
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    assert start + max(entry["data_offsets"][1] for entry in header.values()) == len(data)
    dtypes = {"F32": "f", "I64": "q"}
    return {
        name: np.frombuffer(
            data[start:][slice(*entry["data_offsets"])], dtypes[entry["dtype"]]
        ).reshape(entry["shape"])
        for name, entry in header.items()
    }


@pytest.fixture
def tensorctl(tmp_path, monkeypatch):
    """The model looks each id up in a table, which lies in a file of its own."""
    monkeypatch.chdir(tmp_path)
    weights = [external_tensor("table", "float32", [10], location="table")]
    nodes = ["y = Gather table ids", "twice = Add ids ids"]
    (tmp_path / "look_up.onnx").write_bytes(
        model([port("ids", "int64", ["rows"])], nodes, "y twice", weights)
    )
    TABLE.tofile("table")
    np.save("ids.npy", IDS)
    return lambda line: attempt(BUILD / "bin/tensorctl", *line.split(), cwd=tmp_path)


def save_unnoticed(ids):
    """Changes the input, and puts its time back."""
    before = Path("ids.npy").stat()
    np.save("ids.npy", ids)
    os.utime("ids.npy", ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def stopped(tensorctl):
    """A run has stopped at an id that is out of range, which has been mended since."""
    save_unnoticed(np.where(np.arange(1000) == 700, 99, IDS))
    result = tensorctl(LOOK_UP)
    assert (result.returncode, Path("out").exists()) == (1, False)
    assert "goes on from here" in result.stderr
    save_unnoticed(IDS)


def test_a_run_in_batches_writes_every_output(tensorctl, tmp_path):
    result = tensorctl(LOOK_UP)
    assert (result.returncode, result.stdout) == (0, "out: 1000 rows\n")
    assert "100% 1000/1000 rows" in result.stderr
    outputs = load(tmp_path / "out")
    assert np.array_equal(outputs["y"], TABLE[IDS])
    assert np.array_equal(outputs["twice"], 2 * IDS)
    assert not Path("out.partial").exists()


def test_a_stopped_run_resumes(tensorctl, stopped, tmp_path):
    assert "resuming at row 640\n" in tensorctl(LOOK_UP).stderr
    assert np.array_equal(load(tmp_path / "out")["y"], TABLE[IDS])


@pytest.mark.parametrize("change", ["input", "weights", "model", "batch"])
def test_a_run_does_not_resume_another_job(tensorctl, stopped, tmp_path, change):
    ids, table = IDS.copy(), TABLE + (change == "weights")
    table.tofile("table")
    if change == "input":
        ids[100] = 9
        np.save("ids.npy", ids)
    if change in ("input", "model"):
        os.utime("ids.npy" if change == "input" else "look_up.onnx", ns=(0, 0))
    line = LOOK_UP + " --batch 50" * (change == "batch")
    partial = (tmp_path / "out.partial").read_bytes()
    assert "is from another model, other inputs" in tensorctl(line).stderr
    assert (tmp_path / "out.partial").read_bytes() == partial
    assert "resuming" not in tensorctl(line + " --force").stderr
    assert np.array_equal(load(tmp_path / "out")["y"], table[ids])


def test_a_finished_output_is_kept_until_another_is_whole(tensorctl, tmp_path):
    tensorctl(LOOK_UP)
    finished = (tmp_path / "out").read_bytes()
    assert tensorctl(LOOK_UP).stdout == "out: 1000 rows, finished before\n"
    np.save("ids.npy", np.append(IDS, 99))
    assert "out exists, and is not this job's" in tensorctl(LOOK_UP).stderr
    assert tensorctl(LOOK_UP + " --force").returncode == 1
    assert (tmp_path / "out").read_bytes() == finished


def test_two_runs_do_not_share_an_output(tensorctl):
    with Path("out.partial").open("wb") as partial:
        fcntl.flock(partial, fcntl.LOCK_EX)
        assert "another run is writing" in tensorctl(LOOK_UP).stderr


@pytest.mark.parametrize("options", ["", "--batch 64 --force"])
@pytest.mark.parametrize("output", ["./ids.partial", "ids", "look_up.onnx"])
def test_an_output_never_replaces_what_the_run_reads(tensorctl, tmp_path, options, output):
    Path("ids.npy").rename("ids.partial")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = tensorctl(f"run look_up.onnx ids=ids.partial -o {output} {options}")
    assert result.returncode == 1 and "would overwrite" in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_force_replaces_only_a_regular_file(tensorctl):
    os.mkfifo("pipe")
    Path("link").symlink_to("pipe")
    for name in ("pipe", "link"):
        assert "is left alone" in tensorctl(f"{LOOK_UP} -o {name} --force").stderr
        assert Path(name).is_fifo()


@pytest.mark.parametrize("options", ["", "--batch 64"])
def test_a_safetensors_file_is_an_input_at_any_size(tensorctl, tmp_path, options):
    Path("double.onnx").write_bytes(model("twice", [node("y = Add twice twice")], "y"))
    tensorctl(f"{LOOK_UP} -o two.safetensors")
    tensorctl(f"run double.onnx twice=two.safetensors -o one.safetensors {options}")
    tensorctl(f"run double.onnx twice=one.safetensors -o out {options}")
    assert np.array_equal(load(tmp_path / "out")["y"], 8 * IDS)


@pytest.mark.parametrize("blocks", [1, 16], ids=["header", "rows"])
def test_a_run_without_room_leaves_nothing_behind(tensorctl, tmp_path, blocks):
    script = f'trap "" XFSZ; ulimit -f {blocks}; exec "$0" {LOOK_UP}'
    result = attempt("sh", "-c", script, BUILD / "bin/tensorctl", cwd=tmp_path)
    assert result.returncode == 1 and "write out.partial" in result.stderr
    assert not Path("out.partial").exists()
    assert tensorctl(LOOK_UP).returncode == 0


def test_large_inputs_that_have_no_common_rows_are_loaded_whole(tensorctl, tmp_path):
    Path("take.onnx").write_bytes(model("table ids", [node("y = Gather table ids")], "y"))
    table = np.lib.format.open_memmap("table.npy", "w+", "f", (64 << 20,))
    table[:10] = TABLE
    table.flush()
    assert tensorctl("run take.onnx table=table.npy ids=ids.npy -o out").returncode == 0
    assert np.array_equal(load(tmp_path / "out")["y"], TABLE[IDS])


def test_a_model_with_a_fixed_batch_gets_a_full_last_one(tensorctl, tmp_path):
    ports = [port("ids", "int64", [64])]
    one = raw_tensor("one", "int64", [], (7, 1))
    (tmp_path / "look_up.onnx").write_bytes(model(ports, ["y = Add ids one"], "y", [one]))
    assert tensorctl(LOOK_UP).returncode == 0
    assert np.array_equal(load(tmp_path / "out")["y"], IDS + 1)


def test_a_model_that_sums_its_rows_is_refused(tensorctl, tmp_path):
    (tmp_path / "look_up.onnx").write_bytes(model("ids", [node("y = ReduceSum ids")], "y"))
    assert "cannot run in batches" in tensorctl(LOOK_UP).stderr
    assert not Path("out.partial").exists()


@pytest.mark.parametrize("options", ["", "--shuffle --batch 7"])
def test_bench_read_reads_the_whole_file(tensorctl, tmp_path, options):
    (tmp_path / "data").write_bytes(bytes((3 << 20) + 5))
    assert re.search(
        r"^method: .*\nread: 3.0 MiB in ", tensorctl(f"bench-read data {options}").stdout, re.DOTALL
    )
