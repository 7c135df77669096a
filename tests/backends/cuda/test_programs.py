# SPDX-License-Identifier: MIT
"""Whole programs on the stand-in: the kernel cache, and what is said when CUDA is missing."""

import json
import sys

from project import BUILD, run

PROGRAM = "tests/test_promotion"
OPENING = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
library.lt_error_message.restype = ctypes.c_char_p
controls = (ctypes.c_int * 3).in_dll(ctypes.CDLL("libcuda.so.1"), "stand_in")
for setting in sys.argv[2:]:
    controls[0], controls[1] = map(int, setting.split())
    failed = library.lt_use_device(b"cuda:0")
    print(controls[2], library.lt_error_message().decode() if failed else "open")
"""


def entries(folder):
    return {entry: (entry.stat().st_ino, entry.read_bytes()) for entry in folder.glob("gpu/*")}


def test_a_second_run_compiles_nothing(on_stand_in, tmp_path):
    on_stand_in(PROGRAM)
    first = entries(tmp_path / "cache")
    on_stand_in(PROGRAM)
    assert first and entries(tmp_path / "cache") == first


def test_damaged_kernels_are_made_again(on_stand_in, tmp_path):
    on_stand_in(PROGRAM)
    whole = {entry: data for entry, (_, data) in entries(tmp_path / "cache").items()}
    damages = [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:-9] + b"#" + data[-8:],
        lambda data: data[:99] + b"#" + data[100:],
        lambda data: data[:8] + b"\xff" * 8 + data[16:],
        lambda data: next(other for other in whole.values() if other != data),
    ]
    assert len(whole) >= len(damages)
    for i, (entry, data) in enumerate(whole.items()):
        entry.write_bytes(damages[i % len(damages)](data))
    on_stand_in(PROGRAM)
    assert {entry: data for entry, (_, data) in entries(tmp_path / "cache").items()} == whole


def test_a_cache_that_cannot_be_written_is_no_error(on_stand_in, tmp_path):
    (tmp_path / "cache").write_text("a file")
    on_stand_in(PROGRAM)
    assert (tmp_path / "cache").read_text() == "a file"


def test_the_cache_is_in_the_users_folder_by_default(on_stand_in, tmp_path):
    home = tmp_path / "maison d'été"
    on_stand_in(PROGRAM, LT_CACHE_DIR="", XDG_CACHE_HOME="", HOME=str(home))
    assert entries(home / ".cache/libtensor")


def openings(on_stand_in, settings):
    """For each capability and failing call: how many objects the driver has, and the error."""
    arguments = [f"{capability} {call}" for capability, call in settings]
    output = on_stand_in(sys.executable, "-c", OPENING, BUILD / "lib/libtensor.so", *arguments)
    return output.splitlines()


def test_a_failed_open_leaves_nothing_with_the_driver(on_stand_in):
    *failures, last = openings(on_stand_in, [(80, call) for call in range(1, 11)])
    assert set(failures) == {"0 use_device: cuda:0 failed: an unknown error (CUDA error 2)"}
    assert last == "9 open"


def test_a_gpu_that_nvrtc_does_not_know_does_not_open(on_stand_in):
    old, new, known = openings(on_stand_in, [(70, 0), (120, 0), (90, 0)])
    assert "cannot compile for this GPU's sm_70" in old and "an older CUDA" in old
    assert "cannot compile for this GPU's sm_120" in new and "a newer CUDA" in new
    assert known == "9 open"


def test_tensorctl_lists_the_gpus(on_stand_in):
    report = json.loads(on_stand_in("bin/tensorctl", "info", "--json"))
    assert {"cuda:0", "cuda:1"} <= set(report["devices"])
    assert report["cuda"][0] == {"device": "cuda:0", "description": "stand-in, sm_80, 3 GiB"}


def test_without_a_driver_tensorctl_says_what_is_missing(tmp_path):
    (tmp_path / "libcuda.so.1").write_text("not a library")
    report = json.loads(run(BUILD / "bin/tensorctl", "info", "--json", LD_LIBRARY_PATH=tmp_path))
    problems = [item["problem"] for item in report["shortfalls"] if item["topic"] == "cuda"]
    assert report["cuda"] == [] and "cpu" in report["devices"]
    assert len(problems) == 1 and "the NVIDIA driver" in problems[0]
