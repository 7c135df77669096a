# SPDX-License-Identifier: MIT
"""The contestant torch.compile."""

from __future__ import annotations

import torch
import with_pytorch
from cases import Case, Prepared


def describe() -> str:
    return f"torch.compile in {with_pytorch.describe()}"


def prepare(case: Case) -> Prepared:
    return with_pytorch.prepare(case, lambda op: torch.compile(op, dynamic=False))
