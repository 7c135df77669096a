# SPDX-License-Identifier: MIT
"""Norms, attention, losses, dropout, optimizers and quantization, against PyTorch."""

import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from operands import SHAPES, array_of, assert_like_torch, assert_matches, draw, seeded, tensor

import libtensor as lt

BOTH_FLOATS = pytest.mark.parametrize("dtype", ["float32", "float64"])


def draw_all(rng, shapes, dtype):
    return [np.asarray(rng.normal(size=shape), dtype) for shape in shapes]


@BOTH_FLOATS
@pytest.mark.parametrize(
    ("shape", "last"), [((7,), (7,)), ((3, 4, 17), (17,)), ((2, 3, 5), (3, 5)), ((0, 4), (4,))]
)
@pytest.mark.parametrize("parameters", [0, 1, 2])
def test_layer_norm(dtype, shape, last, parameters):
    rng = seeded(dtype, shape)
    assert_like_torch(
        rng,
        lambda x, *rest: lt.nn.layer_norm(x, last, *rest, eps=0.01),
        lambda x, *rest: F.layer_norm(x, last, *rest, eps=0.01),
        draw_all(rng, [shape, *[last] * parameters], dtype),
    )


@BOTH_FLOATS
@pytest.mark.parametrize("shape", [(7,), (3, 4, 17), (0, 4)])
def test_rms_norm(dtype, shape):
    rng = seeded(dtype, shape)
    assert_like_torch(
        rng,
        lambda x, weight: lt.nn.rms_norm(x, shape[-1:], weight, 0.01),
        lambda x, weight: x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 0.01) * weight,
        draw_all(rng, [shape, shape[-1:]], dtype),
    )


@BOTH_FLOATS
@pytest.mark.parametrize("shape", [(9, 3), (4, 1, 5), (2, 3, 4, 5)])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("parameters", [0, 2])
def test_batch_norm(dtype, shape, training, parameters):
    rng = seeded(dtype, shape)
    statistics = [np.asarray(rng.uniform(0.5, 2, shape[1]), dtype) for _ in range(2)]
    ours, theirs = [tensor(rng, a) for a in statistics], [torch.tensor(a) for a in statistics]
    assert_like_torch(
        rng,
        lambda x, *rest: lt.nn.batch_norm(x, *ours, *rest, training=training, momentum=0.3),
        lambda x, *rest: F.batch_norm(x, *theirs, *rest, training=training, momentum=0.3),
        draw_all(rng, [shape, *[shape[1]] * parameters], dtype),
    )
    for x, t in zip(ours, theirs, strict=True):
        assert_matches(x, t, 8 * np.finfo(dtype).eps)


def attention(query, key, value, mask=None, causal=False, scale=None):
    """PyTorch's documented definition; the function itself is newer than Debian's PyTorch."""
    scores = query @ key.mT * (scale or 1 / math.sqrt(query.shape[-1]))
    if causal:
        scores = scores.masked_fill(torch.ones(scores.shape[-2:]).tril() == 0, -math.inf)
    if mask is not None:
        scores = scores.masked_fill(~mask, -math.inf) if mask.dtype == torch.bool else scores + mask
    return torch.softmax(scores, -1) @ value


@BOTH_FLOATS
@pytest.mark.parametrize("mask", [None, "bool", "float"])
@pytest.mark.parametrize(("causal", "scale"), [(False, None), (True, 0.3)])
def test_attention(dtype, mask, causal, scale):
    rng = seeded(dtype, mask)
    for leading, queries, keys in [((), 1, 1), ((3,), 4, 9), ((2, 3), 9, 4), ((0,), 2, 2)]:
        arrays = draw_all(
            rng, [(*leading, queries, 5), (*leading[1:], keys, 5), (*leading, keys, 2)], dtype
        )
        if mask:
            arrays.append(draw(rng, (queries, keys), "bool" if mask == "bool" else dtype))
            arrays[3][:, 0] = 1
        assert_like_torch(
            rng,
            lambda *xs: lt.nn.scaled_dot_product_attention(*xs, is_causal=causal, scale=scale),
            lambda *ts: attention(*ts, causal=causal, scale=scale),
            arrays,
        )


@BOTH_FLOATS
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("labels", ["classes", "probabilities"])
def test_cross_entropy(dtype, reduction, labels):
    rng = seeded(dtype, reduction)
    shapes = [(5,), (6, 5), (3, 5, 2, 2)]
    for shape, smoothing, weighted in itertools.product(shapes, [0, 0.2], [False, True]):
        options = {"reduction": reduction, "label_smoothing": smoothing}
        target = np.asarray(rng.uniform(size=shape), dtype)
        if labels == "classes":
            options["ignore_index"] = 2
            target = np.asarray(rng.integers(0, 5, shape[:1] + shape[2:] if shape[1:] else ()))
            target.flat[0] = 1
        weight = np.asarray(rng.uniform(0.5, 2, 5), dtype)
        ours, theirs = (tensor(rng, weight), torch.tensor(weight)) if weighted else (None, None)
        assert_like_torch(
            rng,
            lambda x, y, w=ours, options=options: lt.nn.cross_entropy(x, y, w, **options),
            lambda x, y, w=theirs, options=options: F.cross_entropy(x, y, w, **options),
            [draw(rng, shape, dtype), target],
        )


@BOTH_FLOATS
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_mse_loss(dtype, reduction):
    rng = seeded(dtype, reduction)
    for shape in SHAPES:
        assert_like_torch(
            rng,
            lambda x, y: lt.nn.mse_loss(x, y, reduction=reduction),
            lambda x, y: F.mse_loss(x, y, reduction=reduction),
            draw_all(rng, [shape, shape], dtype),
        )


@BOTH_FLOATS
def test_dropout_keeps_what_rand_would_put_above_p(dtype):
    rng = seeded(dtype)
    for shape in SHAPES:
        kept = array_of(lt.rand(shape, generator=lt.Generator(5), dtype=lt.float64)) >= 0.3
        assert_like_torch(
            rng,
            lambda x: lt.nn.dropout(x, 0.3, generator=lt.Generator(5)),
            lambda t, kept=kept: t * torch.tensor(np.asarray(kept)) / 0.7,
            draw_all(rng, [shape], dtype),
        )


def test_randn_and_randint_fit_their_distributions():
    """Kolmogorov and Smirnov's statistic passes 1.95 once in a thousand."""
    count, generator = 100_000, lt.Generator(1)
    normal = torch.tensor(array_of(lt.randn(count, generator=generator, dtype=lt.float64)))
    whole = array_of(lt.randint(0, 10**12, count, generator=generator))
    for uniform in (torch.special.ndtr(normal).numpy(), whole / 10**12):
        assert np.abs(np.sort(uniform) - np.arange(count) / count).max() * count**0.5 < 1.95


def test_filling_in_place_draws_the_same():
    making, filling, x = lt.Generator(1), lt.Generator(1), lt.zeros((2, 3))
    assert_matches(lt.rand_(x, generator=filling), array_of(lt.rand(2, 3, generator=making)))
    assert_matches(lt.randn_(x, generator=filling), array_of(lt.randn(2, 3, generator=making)))
    expected = lt.randint(3, 9, (2, 3), generator=making, dtype=lt.float32)
    assert_matches(lt.randint_(x, 3, 9, generator=filling), array_of(expected))


@BOTH_FLOATS
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.8, "nesterov": True}),
        ("Adam", {"betas": (0.8, 0.9), "weight_decay": 0.1}),
        ("AdamW", {}),
        ("AdamW", {"eps": 0.01, "weight_decay": 0.3}),
    ],
)
def test_optimizers(dtype, name, options):
    rng = seeded(dtype, name)
    arrays = draw_all(rng, SHAPES, dtype)
    xs = [tensor(rng, array).requires_grad_() for array in arrays]
    ts = [torch.tensor(array, requires_grad=True) for array in arrays]
    for module, parameters, optim in [(lt, xs, lt.optim), (torch, ts, torch.optim)]:
        optimizer = getattr(optim, name)(parameters, lr=0.05, **options)
        for step in range(8):
            optimizer.zero_grad()
            for parameter in parameters:
                module.sum(module.sin(parameter + step)).backward()
            optimizer.step()
    for x, t in zip(xs, ts, strict=True):
        assert_matches(x, t, 0, 100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_quantization(axis):
    rng = seeded(axis)
    weight, x, bias = draw_all(rng, [(6, 9), (2, 4, 9), (6,)], "float32")
    if axis is None:
        q = lt.quantize(tensor(rng, weight), 2**-6, -5)
        expected = torch.quantize_per_tensor(torch.tensor(weight), 2**-6, -5, torch.qint8)
    else:
        # PyTorch multiplies by the reciprocal, which only for a power of two is the same.
        scale = 2.0 ** rng.integers(-7, -3, weight.shape[axis])
        zero = rng.integers(-20, 20, weight.shape[axis])
        q = lt.quantize(tensor(rng, weight), tensor(rng, scale), tensor(rng, zero), axis)
        expected = torch.quantize_per_channel(
            *map(torch.tensor, (weight, scale, zero)), axis, torch.qint8
        )
    assert lt.is_quantized(q)
    assert lt.quantized_axis(q) == axis
    assert_matches(lt.quantized_values(q), expected.int_repr())
    parts = lt.quantized_values(q), lt.quantized_scale(q), lt.quantized_zero_point(q)
    assert_matches(lt.dequantize(lt.quantized_from(*parts, axis or 0)), expected.dequantize())
    assert_like_torch(
        rng,
        lambda x, bias: lt.nn.linear(x, q, bias),
        lambda x, bias: F.linear(x, expected.dequantize(), bias),
        [x, bias],
    )


@pytest.mark.parametrize("shape", [(0, 3), (2, 3, 0)])
def test_an_empty_batch_gives_the_weight_of_batch_norm_no_gradient(shape):
    weight, x = lt.ones(3).requires_grad_(), lt.zeros(shape).requires_grad_()
    lt.nn.batch_norm(x, None, None, weight, None, True).sum().backward()
    assert weight.grad.tolist() == [0, 0, 0]
