# SPDX-License-Identifier: MIT
"""Matrix products, convolution and pooling against NumPy and PyTorch."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from peers import FLOATS, NUMBERS, Call, against_peers
from torch.nn import functional

import libtensor as lt


@against_peers(NUMBERS)
def test_matmul(d):
    batch, depth = d.shape(0, 2), d.choice([d.extent(), 40])
    a = d.choice([(depth,), *[(*d.narrowed(batch), d.extent(), depth)] * 3])
    b = d.choice([(depth,), *[(*d.narrowed(batch), depth, d.extent())] * 3])
    return Call([d.array(a), d.array(b)], lt.matmul, by_products, torch.matmul, data=2, sums=True)


def by_products(a, b):
    """A BLAS may skip a factor of zero, and so lose a NaN."""
    rows, columns = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    product = np.sum(rows[..., None] * columns[..., None, :, :], -2, dtype=a.dtype)
    return product.squeeze((-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1))


@against_peers(NUMBERS)
def test_linear(d):
    x, outputs = d.array(d.shape(1, 3)), d.extent()
    operands = [x, d.array((outputs, x.shape[-1])), d.array((outputs,))][: 2 + d.flag()]

    def by_numpy(x, weight, *bias):
        return sum(bias, by_products(x, weight.T))

    return Call(operands, lt.nn.linear, by_numpy, functional.linear, len(operands), True)


@against_peers(NUMBERS)
def test_tensordot(d):
    a = d.array(d.shape(0, 3), special=False)
    summed = d.sample(range(a.ndim), d.randint(0, a.ndim))
    extents = [*(a.shape[axis] for axis in summed), *d.shape(0, 2)]
    order = d.sample(range(len(extents)), len(extents))
    b = d.array([extents[i] for i in order], special=False)
    axes = summed, [order.index(i) for i in range(len(summed))]
    calls = [lambda a, b, xp=xp: xp.tensordot(a, b, axes) for xp in (lt, np, torch)]
    return Call([a, b], *calls, data=2, sums=True)


@against_peers(NUMBERS)
def test_vecdot(d):
    before, depth, after = d.shape(0, 2), d.extent(), d.shape(0, 1)
    axis = -1 - len(after)
    shapes = [(*d.narrowed(before), depth, *(d.choice([1, n]) for n in after)) for _ in range(2)]
    return Call(
        [d.array(shape) for shape in shapes],
        lambda a, b: lt.vecdot(a, b, axis=axis),
        lambda a, b: np.sum(a * b, axis, dtype=a.dtype),
        lambda a, b: torch.sum(a * b, axis),
        data=2,
        sums=True,
    )


def pair(d, low, high):
    return d.randint(low, high), d.randint(low, high)


def draw_image(d, channels, kernel, dilation=(1, 1), special=True):
    size = [(k - 1) * step + d.randint(1, 7) for k, step in zip(kernel, dilation, strict=True)]
    return d.array((*d.shape(0, 1), channels, *size), small=True, special=special)


def windows_of(x, kernel, stride, padding, dilation, fill):
    """[..., channels, rows, columns, kernel rows, kernel columns]"""
    x = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(n, n) for n in padding], constant_values=fill)
    span = [(k - 1) * step + 1 for k, step in zip(kernel, dilation, strict=True)]
    steps = [slice(None, None, step) for step in (*stride, *dilation)]
    return sliding_window_view(x, span, (-2, -1))[(..., *steps)]


def draw_conv(d):
    kernel, groups = pair(d, 1, 3), d.randint(1, 3)
    window = pair(d, 1, 3), pair(d, 0, 2), pair(d, 1, 2), groups
    weight = d.array((groups * d.randint(1, 3), d.randint(1, 3), *kernel), special=False)
    return draw_image(d, groups * weight.shape[1], kernel, window[2]), weight, window


@against_peers(FLOATS)
def test_conv2d(d):
    x, weight, window = draw_conv(d)
    operands = [x, weight, d.array(weight.shape[:1])][: 2 + d.flag()]

    def by_numpy(x, weight, bias=0.0):
        windows = np.split(windows_of(x, weight.shape[2:], *window[:3], 0), window[3], -5)
        groups = zip(windows, np.split(weight, window[3]), strict=True)
        sums = [np.einsum("...chwij,ocij->...ohw", *group) for group in groups]
        return np.concatenate(sums, -3) + np.reshape(bias, (-1, 1, 1))

    def make(nn):
        return lambda x, weight, bias=None: nn.conv2d(x, weight, bias, *window)

    return Call(operands, make(lt.nn), by_numpy, make(functional), len(operands), True)


@against_peers(peers=["torch"])
def test_conv2d_gradients_as_functions(d):
    x, weight, window = draw_conv(d)
    x = d.array((2, *x.shape[-3:]))
    rows, columns = windows_of(x, weight.shape[2:], *window[:3], 0).shape[2:4]

    def make(input_grad, weight_grad):
        return lambda grad, x, weight: (
            input_grad(grad, weight, x.shape, *window),
            weight_grad(grad, x, weight.shape, *window),
        )

    return Call(
        [d.array((2, len(weight), rows, columns)), x, weight],
        make(lt.nn.conv2d_input_grad, lt.nn.conv2d_weight_grad),
        torch=make(
            lambda grad, w, shape, *rest: torch.nn.grad.conv2d_input(shape, w, grad, *rest),
            lambda grad, x, shape, *rest: torch.nn.grad.conv2d_weight(x, shape, grad, *rest),
        ),
        data=3,
        sums=True,
    )


def draw_pool(d):
    kernel = pair(d, 1, 4)
    return kernel, pair(d, 1, 3), tuple(d.randint(0, k // 2) for k in kernel)


@against_peers(NUMBERS)
def test_max_pool2d(d):
    window = *draw_pool(d), pair(d, 1, 2)
    ceil_mode = d.distinct and d.flag()

    def make(nn):
        def call(x):
            largest = nn.max_pool2d(x, *window, ceil_mode)
            with_indices = nn.max_pool2d_with_indices(x, *window, ceil_mode)
            return (largest, *with_indices) if d.distinct else (largest, with_indices[0])

        return call

    def by_numpy(x):
        return [windows_of(x, *window, -np.inf if d.dtype in FLOATS else 0).max((-2, -1))] * 2

    x = draw_image(d, d.extent(1), window[0], window[3])
    return Call([x], make(lt.nn), by_numpy, make(functional))


@against_peers(peers=["numpy"], dtypes=FLOATS)
def test_max_pool2d_grad_as_a_function(d):
    window = draw_pool(d)
    x = d.array((2, 3, *(k + d.randint(0, 6) for k in window[0])), special=False)

    def expected(grad, x):
        image = torch.tensor(x.copy(), requires_grad=True)
        functional.max_pool2d(image, *window).backward(torch.tensor(grad.copy()))
        return image.grad.numpy()

    return Call(
        [d.array(windows_of(x, *window, (1, 1), 0).shape[:4]), x],
        lambda grad, x: lt.nn.max_pool2d_grad(grad, x, *window),
        expected,
        data=2,
        sums=True,
    )


@against_peers()
def test_avg_pool2d(d):
    window = draw_pool(d)
    options = (d.flag(), d.flag(), d.choice([None, None, 3])) if d.distinct else ()
    return Call(
        [draw_image(d, d.extent(1), window[0])],
        lambda x: lt.nn.avg_pool2d(x, *window, *options),
        lambda x: windows_of(x, *window, (1, 1), 0).mean((-2, -1)),
        lambda x: functional.avg_pool2d(x, *window, *options),
        sums=True,
    )
