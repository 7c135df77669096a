# SPDX-License-Identifier: MIT
"""Filling parameters in place, as in torch.nn.init. Each function returns its tensor."""

from __future__ import annotations

import math
import statistics
from typing import Literal

from .. import _core
from .._autograd import no_grad
from .._core import Tensor
from .._errors import refusal
from .._random import Generator, rand, randn
from .._types import DType

__all__ = [
    "calculate_gain",
    "constant_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_CONVOLUTIONS = [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)]
_GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}
_GAINS |= dict.fromkeys(("linear", "sigmoid", *_CONVOLUTIONS), 1.0)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps the variance through that function. `param` is a leaky ReLU's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise refusal(ValueError, f"there is no gain for the `nonlinearity` {nonlinearity!r}")
    return _GAINS[nonlinearity]


def _fill(tensor: Tensor, values: Tensor | float) -> Tensor:
    with no_grad():
        return _core.copy_(tensor, values)


def _drawn_dtype(tensor: Tensor) -> DType:
    return DType.float64 if tensor.dtype is DType.float64 else DType.float32


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Sets every element to `val`."""
    return _fill(tensor, val)


def zeros_(tensor: Tensor) -> Tensor:
    """Sets every element to 0."""
    return _fill(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Sets every element to 1."""
    return _fill(tensor, 1)


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draws uniformly from `a` to `b`."""
    draws = rand(
        tensor.shape, generator=generator, dtype=_drawn_dtype(tensor), device=tensor.device
    )
    return _fill(tensor, draws * (b - a) + a)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draws from a normal distribution."""
    draws = randn(
        tensor.shape, generator=generator, dtype=_drawn_dtype(tensor), device=tensor.device
    )
    return _fill(tensor, draws * std + mean)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draws from a normal distribution, and again wherever a value falls outside [a, b]."""
    distribution = statistics.NormalDist(mean, std)
    if distribution.cdf(b) - distribution.cdf(a) < 0.01:
        raise refusal(ValueError, f"[{a}, {b}] holds under 1% of the distribution")
    values = _core.full_like(tensor, math.nan, dtype=_drawn_dtype(tensor))
    while not _core.all(is_inside := (values >= a) & (values <= b)):
        values = _core.where(
            is_inside, values, normal_(_core.empty_like(values), mean, std, generator)
        )
    return _fill(tensor, values)


def _fans(tensor: Tensor) -> dict[str, int]:
    if tensor.ndim < 2:
        raise refusal(ValueError, f"`tensor` {tensor.shape} is not [outputs, inputs, ...]")
    window = math.prod(tensor.shape[2:])
    return {"fan_in": tensor.shape[1] * window, "fan_out": tensor.shape[0] * window}


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_fans(tensor).values()), 1))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise refusal(ValueError, f"`mode` is {mode!r}, not fan_in or fan_out")
    return calculate_gain(nonlinearity, a) / math.sqrt(max(_fans(tensor)[mode], 1))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Glorot's uniform distribution, whose variance is gain² * 2 / (fan in + fan out)."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """The normal distribution with the variance of xavier_uniform_()."""
    return normal_(tensor, 0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: Literal["fan_in", "fan_out"] = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """He's uniform distribution, whose variance is gain² / fan."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: Literal["fan_in", "fan_out"] = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """The normal distribution with the variance of kaiming_uniform_()."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity), generator)
