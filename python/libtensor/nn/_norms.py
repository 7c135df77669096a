# SPDX-License-Identifier: MIT
"""Normalization, as layers."""

from __future__ import annotations

from typing import ClassVar

from .. import _core
from .._core import Tensor
from .._types import DType, Ints
from .._views import as_ints
from . import functional as F, init
from ._module import Module, new_parameter

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "GroupNorm", "LayerNorm", "RMSNorm"]


class Norm(Module):
    """A weight that starts as ones and a bias that starts as zeros. Either may be left out."""

    def __init__(
        self,
        shape: tuple[int, ...],
        weight: bool,
        bias: bool,
        device: str | None,
        dtype: DType | None,
    ) -> None:
        super().__init__()
        self.register_parameter(
            "weight", new_parameter(shape, device, dtype, 1) if weight else None
        )
        self.register_parameter(
            "bias", new_parameter(shape, device, dtype) if weight and bias else None
        )

    def reset_parameters(self) -> None:
        """Gives the parameters and the statistics their first values again."""
        for name, tensor in (
            *self.named_parameters(recurse=False),
            *self.named_buffers(recurse=False),
        ):
            init.constant_(tensor, int(name in ("weight", "running_var")))


class LayerNorm(Norm):
    """functional.layer_norm()."""

    def __init__(
        self,
        normalized_shape: Ints,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: str | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(as_ints(normalized_shape), elementwise_affine, bias, device, dtype)
        self.normalized_shape, self.eps = as_ints(normalized_shape), eps
        self.elementwise_affine = elementwise_affine

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Norm):
    """functional.rms_norm()."""

    def __init__(
        self,
        normalized_shape: Ints,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: str | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(as_ints(normalized_shape), elementwise_affine, False, device, dtype)
        self.normalized_shape, self.eps = as_ints(normalized_shape), eps
        self.elementwise_affine = elementwise_affine

    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class GroupNorm(Norm):
    """functional.group_norm()."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: str | None = None,
        dtype: DType | None = None,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: {num_channels} channels do not split into {num_groups} groups"
            )
        super().__init__((num_channels,), affine, True, device, dtype)
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class BatchNorm(Norm):
    _ranks: ClassVar[tuple[int, ...]]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: str | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__((num_features,), affine, True, device, dtype)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        statistics = {
            "running_mean": _core.zeros(num_features, dtype=dtype, device=device),
            "running_var": _core.ones(num_features, dtype=dtype, device=device),
            "num_batches_tracked": _core.zeros((), dtype=DType.int64, device=device),
        }
        for name, tensor in statistics.items():
            self.register_buffer(name, tensor if track_running_stats else None)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self._ranks:
            raise ValueError(
                f"{type(self).__name__}: `input` {input.shape} has the wrong number of axes"
            )
        running, momentum = (self.running_mean, self.running_var), self.momentum
        if self.training and not self.track_running_stats:
            running = None, None
        elif self.training:
            self.num_batches_tracked.add_(1)
            if momentum is None:  # Every batch so far counts the same.
                momentum = 1 / int(self.num_batches_tracked)
        by_batch = self.training or running[0] is None
        return F.batch_norm(
            input, *running, self.weight, self.bias, by_batch, momentum or 0, self.eps
        )


class BatchNorm1d(BatchNorm):
    """functional.batch_norm() of [batch, channels] or [batch, channels, length]."""

    _ranks = 2, 3


class BatchNorm2d(BatchNorm):
    """functional.batch_norm() of [batch, channels, height, width]."""

    _ranks = (4,)


class BatchNorm3d(BatchNorm):
    """functional.batch_norm() of [batch, channels, depth, height, width]."""

    _ranks = (5,)
