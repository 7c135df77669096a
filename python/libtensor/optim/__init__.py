# SPDX-License-Identifier: MIT
"""Optimizers and schedulers, with the arguments of torch.optim."""

from . import lr_scheduler as lr_scheduler
from ._optimizers import SGD, Adam, AdamW, Optimizer

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]
