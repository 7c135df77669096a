# SPDX-License-Identifier: MIT
"""Windows of every rank, uneven padding and transposed convolution, against PyTorch."""

import numpy as np
import pytest
import torch
from peers import Call, against_peers
from torch.nn import functional

import libtensor as lt


def numbers(d, rank, low, high):
    return tuple(d.randint(low, high) for _ in range(rank))


def draw_image(d, channels, kernel, dilation):
    size = [(k - 1) * step + d.randint(1, 6) for k, step in zip(kernel, dilation, strict=True)]
    return d.array((*d.shape(0, 1, least=1), channels, *size))


def flat(pairs):
    """Turns a pair for each axis into the list that pad() takes, which has the last axis first."""
    return [amount for pair in reversed(pairs) for amount in pair]


def in_both(name, *arguments, **keywords):
    """Returns our function and PyTorch's, each with these arguments after its tensors."""

    def make(nn):
        return lambda *tensors: getattr(nn, name)(*tensors, *arguments, **keywords)

    return {"ours": make(lt.nn), "torch": make(functional)}


@pytest.mark.filterwarnings("ignore:Using padding=.same.")
@against_peers(peers=["torch"])
def test_conv(d):
    rank, groups = d.randint(1, 3), d.randint(1, 3)
    kernel, dilation = numbers(d, rank, 1, 4), numbers(d, rank, 1, 2)
    padding = d.choice(["same", "valid", numbers(d, rank, 0, 3), d.randint(0, 2)])
    stride = 1 if padding == "same" else numbers(d, rank, 1, 3)
    weight = d.array((groups * d.randint(1, 3), d.randint(1, 3), *kernel))
    x = draw_image(d, groups * weight.shape[1], kernel, dilation)
    operands = [x, weight, d.array(weight.shape[:1])][: 2 + d.flag()]
    keywords = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return Call(operands, **in_both(f"conv{rank}d", **keywords), data=len(operands), sums=True)


@against_peers(peers=["torch"])
def test_conv_with_uneven_padding(d):
    rank = d.randint(1, 3)
    kernel, stride = numbers(d, rank, 1, 3), numbers(d, rank, 1, 3)
    pairs = [numbers(d, 2, 0, 4) for _ in kernel]
    name = f"conv{rank}d"
    return Call(
        [draw_image(d, 2, kernel, (1,) * rank), d.array((3, 2, *kernel))],
        lambda x, w: getattr(lt.nn, name)(x, w, None, stride, pairs),
        torch=lambda x, w: getattr(functional, name)(
            functional.pad(x, flat(pairs)), w, None, stride
        ),
        data=2,
        sums=True,
    )


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_integer_and_requantized_conv(rank):
    generator = np.random.default_rng(rank)
    x = generator.integers(0, 256, (2, 6, *[5] * rank), np.uint8)
    weight = generator.integers(-128, 128, (4, 3, *[3] * rank), np.int8)
    zeros, bias = np.array([0, 5, -128, 127], np.int8), np.arange(4, dtype=np.int32)
    centered = x - 9.0, weight - zeros.astype(float).reshape(4, 1, *[1] * rank), bias.astype(float)
    window = {"stride": 2, "padding": 1, "groups": 2}
    sums = getattr(functional, f"conv{rank}d")(*map(torch.from_numpy, centered), **window).numpy()
    operands = [lt.asarray(array) for array in (x, weight, bias)]
    options = {"input_zero_point": 9, "weight_zero_point": lt.asarray(zeros), **window}
    result = lt.nn.integer_conv(*operands, **options)
    np.testing.assert_array_equal(result.numpy(), sums.astype(np.int32), strict=True)
    result = lt.nn.requantized_conv(*operands, scale=2**-11, zero_point=100, **options)
    codes = np.clip(np.rint(sums / 2**11) + 100, 0, 255).astype(np.uint8)
    np.testing.assert_array_equal(result.numpy(), codes, strict=True)


@against_peers(peers=["torch"])
def test_conv_transpose(d):
    rank, groups = d.randint(1, 3), d.randint(1, 3)
    kernel, stride = numbers(d, rank, 1, 5 - rank // 2), numbers(d, rank, 1, 4)
    dilation = numbers(d, rank, 1, 2)
    keywords = {
        "stride": stride,
        "padding": tuple(d.randint(0, (k - 1) // 2) for k in kernel),
        "output_padding": tuple(d.randrange(step) for step in stride),
        "groups": groups,
        "dilation": dilation,
    }
    weight = d.array((groups * d.randint(1, 3), d.randint(1, 3), *kernel))
    x = draw_image(d, len(weight), (1,) * rank, dilation)
    operands = [x, weight, d.array((groups * weight.shape[1],))][: 2 + d.flag()]
    calls = in_both(f"conv_transpose{rank}d", **keywords)
    return Call(operands, **calls, data=len(operands), sums=True)


def draw_pool(d, rank):
    kernel = numbers(d, rank, 1, 4)
    return kernel, numbers(d, rank, 1, 3), tuple(d.randint(0, k // 2) for k in kernel)


@against_peers(peers=["torch"])
def test_max_pool(d):
    rank = d.choice([1, 3])
    window, dilation = draw_pool(d, rank), numbers(d, rank, 1, 2)
    name = f"max_pool{rank}d" + "_with_indices" * d.flag()
    x = draw_image(d, d.extent(1), window[0], dilation)
    return Call([x], **in_both(name, *window, dilation, d.flag()))


@against_peers(peers=["torch"])
def test_avg_pool(d):
    rank = d.choice([1, 3])
    window = draw_pool(d, rank)
    options = (d.flag(), d.flag(), d.choice([None, None, 3]))[: 2 + (rank > 1)]
    x = draw_image(d, d.extent(1), window[0], (1,) * rank)
    return Call([x], **in_both(f"avg_pool{rank}d", *window, *options), sums=True)


@against_peers(peers=["torch"])
def test_pools_with_uneven_padding(d):
    rank = d.randint(1, 3)
    kernel, stride, _ = draw_pool(d, rank)
    pairs = [numbers(d, 2, 0, k - 1) for k in kernel]
    kind, fill = d.choice([("max", -np.inf), ("avg", 0)])
    ours, theirs = (getattr(nn, f"{kind}_pool{rank}d") for nn in (lt.nn, functional))
    return Call(
        [draw_image(d, d.extent(1), kernel, (1,) * rank)],
        lambda x: ours(x, kernel, stride, pairs),
        torch=lambda x: theirs(functional.pad(x, flat(pairs), value=fill), kernel, stride),
        sums=True,
    )


# Most of these images are large enough for the CPU to take them in chunks.
LAYERS = [
    ("conv1d", (1, 33, 40001), (35, 33, 7), {"dilation": 3, "padding": 9}),
    ("conv1d", (2, 40, 30011), (1, 40, 7), {"padding": 3}),
    ("conv1d", (1, 50, 25013), (50, 1, 31), {"padding": 15, "groups": 50}),
    ("conv1d", (1, 1, 20000), (66, 1, 400), {"stride": 160, "padding": 200}),
    ("conv1d", (2, 70, 1001), (67, 70, 3), {"stride": 2}),
    ("conv2d", (1, 33, 190, 171), (31, 33, 3, 3), {"padding": 1}),
    ("conv2d", (3, 37, 57, 55), (37, 1, 3, 3), {"stride": 2, "padding": 1, "groups": 37}),
    ("conv3d", (1, 5, 61, 60, 59), (6, 5, 3, 3, 3), {"stride": 2, "padding": 1}),
    ("conv_transpose1d", (1, 70, 501), (70, 37, 16), {"stride": 8, "padding": 4}),
    ("conv_transpose1d", (2, 66, 90), (66, 1, 400), {"stride": 160}),
    ("conv_transpose2d", (3, 64, 17, 19), (64, 41, 4, 4), {"stride": 2, "padding": 1}),
]


@pytest.mark.parametrize(("name", "x_shape", "weight_shape", "keywords"), LAYERS)
def test_large_layers_of_small_integers_are_exact(name, x_shape, weight_shape, keywords):
    generator = np.random.default_rng(0)

    def draw(shape):
        return generator.integers(-3, 4, shape).astype("float32")

    arrays = draw(x_shape), draw(weight_shape)
    ours = [lt.asarray(array).requires_grad_() for array in arrays]
    theirs = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]
    actual = getattr(lt.nn, name)(*ours, **keywords)
    expected = getattr(functional, name)(*theirs, **keywords)
    grad = draw(actual.shape)
    actual.backward(lt.asarray(grad))
    expected.backward(torch.tensor(grad))
    np.testing.assert_array_equal(actual.detach(), expected.detach())
    for leaf, peer in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(leaf.grad, peer.grad)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: lt.nn.conv1d(x, x[None]), r"conv1d: `weight` \(1, 2, 2, 5\) must have 3 axes"),
        (lambda x: lt.nn.conv1d(x, x, stride=2, padding="same"), "needs a stride of 1"),
        (lambda x: lt.nn.conv1d(x, x, padding=[(1, 2, 3)]), "a number or a pair"),
        (lambda x: lt.nn.conv1d(x, x, padding=[(0, -1)]), "at least 0"),
        (lambda x: lt.nn.conv1d(x, x, dilation=2), "conv1d: a window of 9 does not fit"),
        (lambda x: lt.nn.conv_transpose1d(x, x, output_padding=1), "`output_padding`"),
        (lambda x: lt.nn.max_pool3d(x, 1), "max_pool3d: `input` .2, 2, 5. is not"),
        (lambda x: lt.nn.avg_pool1d(x, 2, padding=[(0, 2)]), "must be shorter than the window"),
    ],
)
def test_a_mistake_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(lt.ones((2, 2, 5)))
