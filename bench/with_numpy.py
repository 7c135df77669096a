# SPDX-License-Identifier: MIT
"""The contestant NumPy, for what does not reach its BLAS."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from array_ops import ArrayCase
from cases import Array, Case, Prepared, add_repeatedly, chain

OPS: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sum": np.sum,
    "cast_to_f16": lambda x: x.astype(np.float16),
    "exp": np.exp,
    "tanh": np.tanh,
    "transposing_copy": lambda x: np.ascontiguousarray(x.T),
    "sum_of_rows": lambda x: x.sum(0),
    "c_add": add_repeatedly,
    "python_add": add_repeatedly,
    "chain": partial(chain, np.tanh),
}


def describe() -> str:
    return f"NumPy {np.__version__}"


def prepare(case: Case) -> Prepared:
    if isinstance(case, ArrayCase):
        return case.prepare("numpy", np, np.asarray, np.asarray)
    run = partial(OPS[case.op], *case.inputs())
    return Prepared(run, run)
