# SPDX-License-Identifier: MIT
"""Activations, layers and losses, with the names and arguments of torch.nn.functional."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias, get_args

from .. import _core
from .._core import Tensor, batch_norm, group_norm, layer_norm, linear, rotary_embedding
from .._dtypes import finfo
from .._errors import refusal
from .._join import pad, position_among
from .._pooling import (
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool1d_with_indices,
    max_pool2d,
    max_pool2d_grad,
    max_pool2d_with_indices,
    max_pool3d,
    max_pool3d_with_indices,
)
from .._random import Generator, handle_of
from .._resize import interpolate
from .._types import DType, Ints
from .._windows import (
    conv1d,
    conv2d,
    conv2d_input_grad,
    conv2d_weight_grad,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
    integer_conv,
    requantized_conv,
)

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "celu",
    "conv1d",
    "conv2d",
    "conv2d_input_grad",
    "conv2d_weight_grad",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "cross_entropy",
    "dropout",
    "dropout2d",
    "elu",
    "embedding",
    "gelu",
    "group_norm",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "huber_loss",
    "integer_conv",
    "interpolate",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_grad",
    "max_pool2d_with_indices",
    "max_pool3d",
    "max_pool3d_with_indices",
    "mish",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "prelu",
    "relu",
    "relu6",
    "requantized_conv",
    "rms_norm",
    "rotary_embedding",
    "scaled_dot_product_attention",
    "selu",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "softsign",
    "tanh",
]

Reduction: TypeAlias = Literal["mean", "sum", "none"]


def _target(input: Tensor, inplace: bool) -> Tensor | None:
    return input if inplace else None


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """maximum(input, 0)."""
    return _core.relu(input, out=_target(input, inplace))


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """clamp(input, 0, 6)."""
    return _core.relu6(input, out=_target(input, inplace))


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """input * relu6(input + 3) / 6."""
    return _core.hardswish(input, out=_target(input, inplace))


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """input * sigmoid(input)."""
    return _core.silu(input, out=_target(input, inplace))


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """input * tanh(softplus(input))."""
    return _core.mish(input, out=_target(input, inplace))


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """clamp(input / 6 + 1 / 2, 0, 1)."""
    return _core.hardsigmoid(input, out=_target(input, inplace))


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """elu(), scaled to keep a mean of 0 and a variance of 1."""
    return _core.selu(input, out=_target(input, inplace))


def sigmoid(input: Tensor) -> Tensor:
    """1 / (1 + exp(-input))."""
    return _core.sigmoid(input)


def logsigmoid(input: Tensor) -> Tensor:
    """log(sigmoid(input))."""
    return _core.logsigmoid(input)


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return _core.tanh(input)


def softsign(input: Tensor) -> Tensor:
    """input / (1 + abs(input))."""
    return _core.softsign(input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """input if it is positive, else input * negative_slope."""
    return _core.leaky_relu(input, negative_slope, out=_target(input, inplace))


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """leaky_relu() with one learned slope, or one for each channel of axis 1."""
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.size not in (1, channels):
        raise refusal(ValueError, f"`weight` {weight.shape} does not match the {channels} channels")
    shape = (weight.size, *[1] * (input.ndim - 2)) if weight.size != 1 else ()
    return _core.prelu(input, _core.reshape(weight, shape))


def hardtanh(
    input: Tensor, min_val: float = -1, max_val: float = 1, inplace: bool = False
) -> Tensor:
    """clamp(input, min_val, max_val)."""
    if min_val > max_val:
        raise refusal(ValueError, f"`min_val` is {min_val}, above `max_val` of {max_val}")
    return _core.hardtanh(input, min_val, max_val, out=_target(input, inplace))


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """input if it is positive, else alpha * expm1(input)."""
    return _core.elu(input, alpha, out=_target(input, inplace))


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """input if it is positive, else alpha * expm1(input / alpha)."""
    return _core.celu(input, alpha, out=_target(input, inplace))


def gelu(input: Tensor, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """input times the normal distribution function, which tanh may approximate."""
    by_tanh = position_among("approximate", approximate, ("none", "tanh"))
    return _core.gelu_tanh(input) if by_tanh else _core.gelu(input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta * input)) / beta; but input itself where beta * input > threshold."""
    if threshold < 20:
        is_linear = _core.gt(_core.mul(input, beta), threshold)
        return _core.where(is_linear, input, _core.softplus(input, beta))
    # Our softplus is stable without a threshold. A threshold of 20 or more changes nothing but the
    # last digits of a float64, and there a doubled beta gives the input itself. That leaves the
    # backward pass one op.
    if not isinstance(input, Tensor) or input.dtype is not DType.float64:
        return _core.softplus(input, beta)
    is_linear = _core.gt(_core.mul(input, beta), threshold)
    return _core.softplus(input, _core.where(is_linear, 2 * beta, _core.full_like(input, beta)))


def _along(
    op: Callable[..., Tensor], input: Tensor, dim: int | None, dtype: DType | None
) -> Tensor:
    if dim is None:
        dim = 0 if input.ndim in (0, 1, 3) else 1  # as PyTorch chooses
    if dtype is not None:
        input = _core.cast(input, dtype)
    return op(input, dim) if input.ndim else _core.view(op(_core.view(input, 1), dim), ())


def softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    """exp(input), divided by its sum along `dim`."""
    return _along(_core.nn_softmax, input, dim, dtype)


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    """log(softmax(input)), without underflow on the way."""
    return _along(_core.nn_log_softmax, input, dim, dtype)


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The row of `weight` for each index. Row `padding_idx` gets no gradient."""
    return _core.embedding(input, weight, padding_idx is not None, padding_idx or 0)


def rms_norm(
    input: Tensor, normalized_shape: Ints, weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """input / sqrt(mean(input ** 2) + eps) * weight. By default `eps` is that of the arithmetic."""
    if eps is None:
        eps = finfo(DType.float64 if input.dtype is DType.float64 else DType.float32).eps
    return _core.rms_norm(input, normalized_shape, weight, eps)


def dropout(
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """In training, each element is 0 with probability `p`, and else divided by 1 - p."""
    if not 0 <= p <= 1:
        raise refusal(ValueError, f"`p` is {p}, and must be from 0 to 1")
    if not training:
        return input
    return (_core.dropout_ if inplace else _core.dropout)(handle_of(generator), input, p)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """dropout() of whole channels of [batch, channels, ...]."""
    if input.ndim < 3:
        raise refusal(ValueError, f"`input` {input.shape} is not [batch, channels, ...]")
    shape = (*input.shape[:2], *[1] * (input.ndim - 2))
    scales = dropout(_core.ones(shape, dtype=input.dtype, device=input.device), p, training)
    return _core.mul(input, scales, out=_target(input, inplace)) if training else input


def _adaptive_avg_pool(
    rank: int, input: Tensor, sizes: int | Sequence[int | None] | None
) -> Tensor:
    sizes = sizes if isinstance(sizes, Sequence) else [sizes] * rank
    if (
        len(sizes) != rank
        or input.ndim - rank not in (1, 2)
        or any(s is not None and s < 1 for s in sizes)
    ):
        raise refusal(
            ValueError, f"`input` {input.shape} cannot be pooled to the `output_size` {sizes}"
        )
    if all(size == 1 for size in sizes):
        return _core.mean(input, tuple(range(-rank, 0)), keepdims=True)
    for axis, size in enumerate(sizes, input.ndim - rank):
        extent = input.shape[axis]
        if size in (None, extent):
            continue
        spans = [slice(i * extent // size, -((i + 1) * extent // -size)) for i in range(size)]
        windows = [input[(*[slice(None)] * axis, span)] for span in spans]
        input = _core.stack([_core.mean(window, axis) for window in windows], axis)
    return input


def adaptive_avg_pool1d(input: Tensor, output_size: int | Sequence[int | None] | None) -> Tensor:
    """The means of `output_size` windows, of about equal size, that cover the last axis."""
    return _adaptive_avg_pool(1, input, output_size)


def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None] | None) -> Tensor:
    """adaptive_avg_pool1d() over the last two axes. A size of None keeps that extent."""
    return _adaptive_avg_pool(2, input, output_size)


def normalize(input: Tensor, p: float = 2.0, dim: Ints = 1, eps: float = 1e-12) -> Tensor:
    """`input` divided by its p-norm along `dim`, or by `eps` if that is larger."""
    return _core.normalize(input, dim, p, eps)


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """int64 [..., num_classes] with a 1 at each label. By default the largest label is the last."""
    return _core.one_hot(tensor, int(_core.max(tensor)) + 1 if num_classes == -1 else num_classes)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    offsets: Tensor | int | None = None,
    lengths: Tensor | int | None = None,
    page_table: Tensor | None = None,
    generator: Generator | None = None,
) -> Tensor:
    """
    softmax(query @ key.mT * scale) @ value. A query that sees no key gives zeros.

    A sequence is a position on the first axis. With `is_causal`, its query i sees keys 0 to
    offsets[sequence] + i. Its keys from lengths[sequence] on are masked. With `page_table`, the
    first axis of `key` and `value` counts pages, and page_table[sequence] lists the sequence's.
    """
    if scale == 0:  # C would take a scale of 0 for the default
        query = _core.mul(query, 0)
    options = scale or 0, is_causal, enable_gqa, dropout_p, handle_of(generator)
    cache = offsets, lengths, page_table
    return _core.scaled_dot_product_attention(query, key, value, attn_mask, *cache, *options)


def _reduction(reduction: Reduction) -> int:
    return position_among("reduction", reduction, get_args(Reduction))


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss of logits [batch, classes, ...], against labels or each class's probability."""
    options = _reduction(reduction), label_smoothing, ignore_index
    return _core.cross_entropy(input, target, weight, *options)


def mse_loss(input: Tensor, target: Tensor, *, reduction: Reduction = "mean") -> Tensor:
    """The loss (input - target) ** 2, reduced as `reduction` says."""
    return _core.mse_loss(input, target, _reduction(reduction))


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
) -> Tensor:
    """cross_entropy() of an `input` that holds log probabilities already."""
    return _core.nll_loss(input, target, weight, _reduction(reduction), ignore_index)


def l1_loss(input: Tensor, target: Tensor, *, reduction: Reduction = "mean") -> Tensor:
    """The loss abs(input - target)."""
    return _core.l1_loss(input, target, _reduction(reduction))


def huber_loss(
    input: Tensor, target: Tensor, reduction: Reduction = "mean", delta: float = 1.0
) -> Tensor:
    """The loss (input - target) ** 2 / 2 up to a distance of `delta`, and a line beyond."""
    return _core.huber_loss(input, target, delta, _reduction(reduction))


def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: Reduction = "mean", beta: float = 1.0
) -> Tensor:
    """huber_loss() divided by its `delta`, which is `beta` here. With 0 it is l1_loss()."""
    if not beta >= 0:
        raise refusal(ValueError, f"`beta` is {beta}, not at least 0")
    if beta == 0:
        return l1_loss(input, target, reduction=reduction)
    return huber_loss(input, target, reduction, beta) / beta


def _check_same_shape(input: Tensor, target: Tensor) -> None:
    """Labels [n] against outputs [n, 1] would otherwise broadcast to a loss that means nothing."""
    if isinstance(input, Tensor) and isinstance(target, Tensor) and input.shape != target.shape:
        raise refusal(ValueError, f"`target` is {target.shape}, and `input` {input.shape}")


def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: Reduction = "mean"
) -> Tensor:
    """The loss of probabilities against targets from 0 to 1."""
    _check_same_shape(input, target)
    return _core.binary_cross_entropy(input, target, weight, _reduction(reduction))


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: Reduction = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """binary_cross_entropy() of sigmoid(input). `pos_weight` scales the loss of the positives."""
    _check_same_shape(input, target)
    return _core.binary_cross_entropy_with_logits(
        input, target, weight, pos_weight, _reduction(reduction)
    )


def kl_div(
    input: Tensor,
    target: Tensor,
    *,
    reduction: Reduction | Literal["batchmean"] = "mean",
    log_target: bool = False,
) -> Tensor:
    """target * (log(target) - input). "batchmean" gives the mean divergence of the batch's rows."""
    if reduction != "batchmean":
        return _core.kl_div(input, target, log_target, _reduction(reduction))
    total = _core.kl_div(input, target, log_target, _reduction("sum"))
    return total / input.shape[0] if input.ndim else total
