# SPDX-License-Identifier: MIT
"""$LT_TRACE, which is read once, so each test has a process of its own."""

import json
from itertools import pairwise

import pytest
from conftest import python_result


def run(trace, program):
    program = "import os, sys, subprocess, libtensor as lt\n" + program
    return python_result(program, LT_TRACE=str(trace), LT_DEVICE="cpu")


def tracks_of(trace):
    events = json.loads(trace.read_text())
    names = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    return {
        name: [event for event in events if event["tid"] == thread and event["ph"] == "X"]
        for thread, name in names.items()
    }


def test_each_stream_has_a_track_with_its_commands_in_order(tmp_path):
    trace = tmp_path / "ein träce.json"
    trace.write_text("older and longer " * 100_000)
    program = """
x = lt.ones((3, 4))
first, second = lt.Stream(), lt.Stream()
with first:
    for _ in range(1000):
        y = lt.exp(x)
with second:
    product = lt.compile(lambda a: a @ a.T)
    product.info(y)
    product(y)
"""
    assert run(trace, program).returncode == 0
    own, first, second = tracks_of(trace).items()
    assert (own[0], first[0], second[0]) == (
        "default streams",
        "stream 1 on cpu",
        "stream 2 on cpu",
    )
    commands = [event for _, events in (own, first, second) for event in events]
    assert commands[0]["args"] == {"device": "cpu", "dtype": "f32", "shape": "[3, 4]"}
    assert [event["name"] for event in first[1]] == ["exp"] * 1000
    assert [event["name"] for event in second[1]] == ["matmul"]
    for before, after in pairwise(commands):
        assert 0 <= before["ts"] <= before["ts"] + before["dur"] <= after["ts"] + 1e-3


def test_children_leave_the_file_alone(tmp_path):
    trace = tmp_path / "trace.json"
    program = """
x = lt.exp(lt.ones(3))
if not os.fork():
    lt.sin(x)
    sys.exit()
os.wait()
subprocess.run([sys.executable, "-c", "import libtensor as lt; lt.cos(lt.ones(3))"], check=True)
lt.tanh(x)
"""
    assert run(trace, program).returncode == 0
    (other,) = tmp_path.glob("trace.json.*")
    assert [event["name"] for event in tracks_of(trace)["default streams"]][1:] == ["exp", "tanh"]
    assert [event["name"] for event in tracks_of(other)["default streams"]][1:] == ["cos"]


def test_a_bad_path_is_an_error(tmp_path):
    errors = run(tmp_path / "no" / "trace.json", "lt.ones(3)").stderr
    assert "FileNotFoundError" in errors
    assert f"LT_TRACE={tmp_path}/no/trace.json: No such file" in errors


def test_a_file_that_takes_no_byte_is_an_error():
    assert (
        "OSError: [Errno 28] ones: LT_TRACE=/dev/full: write"
        in run("/dev/full", "lt.ones(3)").stderr
    )


@pytest.mark.parametrize("ops", [3, 1000])
def test_a_write_that_fails_later_is_reported_once_and_the_program_goes_on(tmp_path, ops):
    program = f"""
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
print(sum(lt.ones(3) for _ in range({ops})).tolist())
"""
    trace = tmp_path / "trace.json"
    result = run(trace, program)
    assert (result.returncode, result.stdout) == (0, f"{[float(ops)] * 3}\n")
    assert (
        result.stderr
        == f"libtensor: LT_TRACE: the trace in {trace} is incomplete: File too large\n"
    )


def test_what_the_programs_allocator_gave_jansson_goes_back_to_it(tmp_path):
    program = """
import ctypes
libc, jansson = ctypes.CDLL(None), ctypes.CDLL("libjansson.so.4")
libc.malloc.restype = ctypes.c_void_p
live, sizes = set(), []

@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)
def allocate(size):
    sizes.append(size)
    live.add(block := libc.malloc(size))
    return block

release = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(live.remove)
jansson.json_set_alloc_funcs(allocate, release)
lt.exp(lt.ones(3))
print(len(live), bool(sizes))
"""
    assert run(tmp_path / "trace.json", program).stdout == "0 True\n"
    assert tracks_of(tmp_path / "trace.json")["default streams"]
