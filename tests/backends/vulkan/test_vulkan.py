# SPDX-License-Identifier: MIT
"""Whole programs on lavapipe, and what is said when a part of Vulkan is missing."""

import gzip
import json
import os
import re
import shlex
import sys

import pytest
import vulkan_checks
from project import BUILD, FASHION_MNIST, ROOT, attempt, idx, need_file

MISSING = vulkan_checks.missing(BUILD)
needs_lavapipe = pytest.mark.skipif(bool(MISSING), reason=str(MISSING))


def run(*command, **variables):
    result = attempt(*command, **vulkan_checks.on_lavapipe() | variables)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    assert not vulkan_checks.complaints(result.stdout)
    return result.stdout


def info(**variables):
    return json.loads(run(BUILD / "bin/tensorctl", "info", "--json", LT_DEVICE="", **variables))


def problem_in(report):
    assert report["vulkan"] == [] and "cpu" in report["devices"]
    (problem,) = [item["problem"] for item in report["shortfalls"] if item["topic"] == "vulkan"]
    return problem


@needs_lavapipe
def test_tensorctl_lists_the_devices():
    report = info()
    assert {"vulkan:0", "vulkan:1"} <= set(report["devices"])
    assert report["vulkan"][0]["description"].startswith("llvmpipe")


@needs_lavapipe
def test_without_the_loader_tensorctl_says_so(tmp_path):
    (tmp_path / "libvulkan.so.1").write_text("not a library")
    assert "needs its loader" in problem_in(info(LD_LIBRARY_PATH=str(tmp_path)))


@needs_lavapipe
def test_without_shaderc_tensorctl_says_so(tmp_path):
    for name in "libshaderc.so.1", "libshaderc_shared.so.1":
        (tmp_path / name).write_text("not a library")
    assert "needs shaderc" in problem_in(info(LD_LIBRARY_PATH=str(tmp_path)))


@needs_lavapipe
def test_without_a_driver_tensorctl_says_so(tmp_path):
    assert "no driver" in problem_in(info(VK_ICD_FILENAMES=str(tmp_path / "none.json")))


def test_built_without_the_headers_tensorctl_says_so(tmp_path):
    (tmp_path / "vulkan").mkdir()
    (tmp_path / "vulkan/vulkan_core.h").write_text("#error not installed\n")
    (tmp_path / "obj").mkdir()
    for part in "libtensor", "backends/cpu", "backends/cuda", "backends/gpu", "backends/reference":
        (tmp_path / "obj" / part).parent.mkdir(exist_ok=True)
        run("cp", "--archive", BUILD / "obj" / part, tmp_path / "obj" / part)
    isas = " ".join(
        path.name.split(".")[1] for path in BUILD.glob("obj/*/cpu/ukernels/gemm/gemm.*.o")
    )
    options = [f"BUILD={tmp_path}", f"CPPFLAGS=-I{shlex.quote(str(tmp_path))}", f"ISAS={isas}"]
    run("make", "--silent", *options, tmp_path / "lib/libtensor.so")
    library = str(tmp_path / "lib/libtensor.so")
    assert "made without" in problem_in(info(LD_PRELOAD=library))
    # One of these tests compares the devices that an error lists with those that are built.
    tests = attempt(BUILD / "tests/test_error", LD_PRELOAD=library)
    assert tests.returncode == 0, tests.stderr


@needs_lavapipe
def test_a_message_from_the_layer_fails_the_run():
    command = [sys.executable, "-B", ROOT / "tools/run_tests.py", "--build", BUILD, "--on-shim"]
    result = attempt(*command, BUILD / "tests/vulkan_driver", TEST_HAZARD="1")
    assert "SYNC-HAZARD-WRITE-AFTER-WRITE" in result.stdout
    assert result.returncode == 1 and result.stdout.endswith("1 passed, 1 failed, 0 skipped\n")


def write_first_images(folder, part, count):
    for kind, extents in ("images-idx3", (count, 28, 28)), ("labels-idx1", (count,)):
        header = idx(*extents, data=b"")
        with gzip.open(FASHION_MNIST / f"{part}-{kind}-ubyte.gz") as whole:
            whole.seek(len(header))
            data = whole.read(count * 784 if extents[1:] else count)
        (folder / f"{part}-{kind}-ubyte").write_bytes(header + data)


@needs_lavapipe
@pytest.mark.skipif(not FASHION_MNIST.is_dir(), reason="missing package dataset-fashion-mnist")
def test_the_main_jobs_first_20_losses_are_the_cpus(tmp_path):
    """With one batch of images, each epoch is one step. Lavapipe needs seconds for a full one."""
    write_first_images(tmp_path, "train", 4)
    write_first_images(tmp_path, "t10k", 1)
    losses = {}
    for device in "cpu", "vulkan:0":
        options = "--data", tmp_path, "--epochs", 20, "--device", device
        output = run(BUILD / "bin/fashion_mnist", *options)
        assert f" on {device}: " in output
        losses[device] = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert len(losses["cpu"]) == 20 and losses["cpu"][-1] < losses["cpu"][0] / 2
    assert losses["vulkan:0"] == pytest.approx(losses["cpu"], abs=1e-3)


@needs_lavapipe
def test_the_callers_rounding_mode_does_not_reach_the_kernel_cache(tmp_path):
    need_file(BUILD / "python/libtensor/_core.abi3.so", "python3-dev")
    program = """if True:
        import ctypes, sys
        import libtensor as lt
        x = lt.asarray([1.0], device="vulkan:0")
        libm, mode = ctypes.CDLL("libm.so.6"), int(sys.argv[1])
        assert libm.fesetround(mode) == 0
        lt.exp(x)
        assert libm.fegetround() == mode"""
    downward = 0x400 if os.uname().machine == "x86_64" else 0x800000
    kernels = []
    for mode in 0, downward:
        cache = tmp_path / str(mode)
        variables = {"PYTHONPATH": str(BUILD / "python"), "LT_CACHE_DIR": str(cache)}
        run(sys.executable, "-B", "-c", program, mode, **variables)
        kernels.append({path.read_bytes() for path in cache.glob("gpu/*")})
    assert kernels[0] and kernels[0] == kernels[1]


@needs_lavapipe
def test_python_takes_the_device_by_name():
    need_file(BUILD / "python/libtensor/_core.abi3.so", "python3-dev")
    program = """if True:
        import libtensor as lt
        x = lt.asarray([1.0, 2.0], device="vulkan:0") * 3
        on_host = lt.from_dlpack(x.__dlpack__(dl_device=(1, 0)))
        print(x.device, x.tolist(), on_host.device, on_host.tolist())
        print("vulkan:1" in lt.__array_namespace_info__().devices())
        try:
            x.__dlpack__()
        except BufferError as error:
            print(error)"""
    output = run(sys.executable, "-B", "-c", program, PYTHONPATH=str(BUILD / "python"))
    assert output.splitlines() == [
        "vulkan:0 [3.0, 6.0] cpu [3.0, 6.0]",
        "True",
        "__dlpack__: DLPack cannot reach a tensor on vulkan",
    ]
