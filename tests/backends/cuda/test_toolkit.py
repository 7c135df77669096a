# SPDX-License-Identifier: MIT
"""The back end against the real CUDA Toolkit, which needs no GPU."""

import ctypes
import os
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from project import BUILD, CC, ROOT

TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
HEADER = struct.Struct("<3Q")

pytestmark = pytest.mark.skipif(
    not (TOOLKIT / "include/cublasLt.h").exists(), reason="there is no CUDA Toolkit"
)

LAYOUT = """
#include <stdio.h>
#define SIZE(type) printf(#type " %zu\\n", sizeof(type));
#define AT(field) printf(#field " %zu\\n", offsetof(cublasLtMatmulHeuristicResult_t, field));
int main(void)
{
    SIZE(cublasLtMatmulHeuristicResult_t) SIZE(cublasLtMatmulAlgo_t) AT(workspaceSize) AT(state)
    SIZE(CUresult) SIZE(CUdevice) SIZE(CUdeviceptr) SIZE(CUdevice_attribute) SIZE(nvrtcResult)
    SIZE(CUpointer_attribute) SIZE(cublasStatus_t) SIZE(cublasComputeType_t) SIZE(cudaDataType_t)
}
"""

THEIRS = """
#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>
#include <stddef.h>
#define CALL(library, result, symbol, parameters) \\
    _Static_assert(__builtin_types_compatible_p(__typeof__(symbol), result parameters), #symbol);
#define CONSTANT(name, value) _Static_assert((name) == (value), #name);
#include "cuda/api.def"
"""


def output_of_c(source, folder):
    includes = [f"-I{ROOT}/backends", f"-I{TOOLKIT}/include"]
    command = [*CC, *includes, "-xc", "-", "-o", folder / "probe"]
    subprocess.run(command, input=source, text=True, check=True)
    return subprocess.check_output([folder / "probe"])


def test_our_declarations_are_those_of_the_headers(tmp_path):
    ours = output_of_c('#include "cuda/abi.h"' + LAYOUT, tmp_path)
    assert ours == output_of_c(THEIRS + LAYOUT, tmp_path)


def source_in(entry):
    data = entry.read_bytes()
    return data[HEADER.size :][: HEADER.unpack_from(data)[0]]


def compile_errors(nvrtc, source):
    errors = []
    for architecture in b"-arch=sm_80", b"-arch=sm_90":
        program, size = ctypes.c_void_p(), ctypes.c_size_t()
        options = (ctypes.c_char_p * 3)(architecture, b"--fmad=false", b"--disable-warnings")
        assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"k.cu", 0, None, None)
        if nvrtc.nvrtcCompileProgram(program, len(options), options):
            nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
            log = ctypes.create_string_buffer(size.value)
            nvrtc.nvrtcGetProgramLog(program, log)
            errors.append(log.value.decode())
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return errors


def test_the_generated_kernels_compile_for_sm_80_and_sm_90(on_stand_in, tmp_path):
    cache = BUILD / "stand-in/cache"
    if not os.environ.get("EVERY_KERNEL"):
        cache = tmp_path / "cache"
        on_stand_in("tests/test_gpu_kernels")
    sources = [source_in(entry) for entry in (cache / "gpu").iterdir()]
    nvrtc = ctypes.CDLL(str(next(TOOLKIT.glob("lib*/libnvrtc.so"))))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as executor:
        errors = list(filter(None, executor.map(partial(compile_errors, nvrtc), sources)))
    assert len(sources) >= 20
    assert errors[:3] == []
