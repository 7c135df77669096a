# SPDX-License-Identifier: MIT
"""Clipping gradients, as in torch.nn.utils."""

from __future__ import annotations

from collections.abc import Iterable

from .. import _core
from .._core import Tensor
from .._errors import refusal

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def _listed(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [parameters] if isinstance(parameters, Tensor) else list(parameters)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scales the gradients so that their joint norm is at most `max_norm`. Returns the old norm."""
    parameters = _listed(parameters)
    if error_if_nonfinite:
        for parameter in parameters:
            if parameter.grad is not None and not _core.all(_core.isfinite(parameter.grad)):
                raise refusal(RuntimeError, "a gradient is not finite, and so cannot be clipped")
    return _core.clip_grad_norm(parameters, max_norm, float(norm_type))


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Clamps each element of the gradients to [-clip_value, clip_value]."""
    _core.clip_grad_value(_listed(parameters), clip_value)
