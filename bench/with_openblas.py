# SPDX-License-Identifier: MIT
"""The contestant OpenBLAS, through NumPy."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from cases import Array, Case, Prepared
from threadpoolctl import threadpool_info


def linear(x: Array, weight: Array, bias: Array) -> Array:
    y = x @ weight.T
    y += bias
    return y


OPS: dict[str, Callable[..., Array]] = {"matmul": np.matmul, "linear": linear}


def describe() -> str:
    libraries = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    names = [library["internal_api"] for library in libraries]
    if names != ["openblas"]:
        raise RuntimeError(f"this NumPy runs on {names}, not on OpenBLAS (install it with pip)")
    blas = libraries[0]
    return (
        f"OpenBLAS {blas['version']} ({blas['architecture']}) in NumPy {np.__version__}, "
        f"{blas['num_threads']} threads"
    )


def prepare(case: Case) -> Prepared:
    run = partial(OPS[case.op], *case.inputs())
    return Prepared(run, run)
