# SPDX-License-Identifier: MIT
"""The machine's limit as a contestant: only the case's arithmetic, or only its traffic."""

from __future__ import annotations

from ctypes import c_size_t, c_void_p
from functools import partial

import numpy as np
from cases import Case, Prepared
from contestant import peer_threads
from native import library

READS_ONLY = ("sum", "sum_of_rows", "matmul", "linear")


def describe() -> str:
    return "The limit is a loop of f32 multiply-adds, or of loads and streaming stores."


def prepare(case: Case) -> Prepared:
    if case.flops:
        run = partial(library.multiply_and_add, peer_threads())
        return Prepared(run, None, runs=case.flops * (1 + (case.dtype == "float64")) / run())
    # The loop moves as many bytes as the case, so that the last cache helps both alike.
    count = 1 if case.op in READS_ONLY else 3
    floats = case.moved // (4 * count)
    arrays = [np.ones(floats + 16, np.float32) for _ in range(count)]
    operands = [c_void_p(array.ctypes.data + 63 & -64) for array in arrays] + [None] * (3 - count)
    return Prepared(
        partial(library.stream, peer_threads(), *operands, c_size_t(floats)), None, arrays
    )
