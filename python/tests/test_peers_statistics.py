# SPDX-License-Identifier: MIT
"""Quantiles, counts, distances and the NaN-ignoring folds, against NumPy and PyTorch."""

import numpy as np
import pytest
import torch
from peers import FLOATS, INTEGERS, NUMBERS, Call, against_peers, rounded

import libtensor as lt

pytestmark = pytest.mark.usefixtures("on_cpu")


def with_holes(d, shape):
    """The other values are finite, since NumPy blends an infinity into NaN."""
    x = d.array(shape, small=True, special=False)
    return np.where(d.mask(shape, 0.3), x.dtype.type(np.nan), x) if d.dtype in FLOATS else x


def nan_folds(d, names, **options):
    x = with_holes(d, d.shape(1, least=1))
    axis, keep = d.choice([None, d.axis(x.ndim), d.axes(x.ndim, 1)]), d.flag()

    def results(module, x):
        return [getattr(module, name)(x, axis, keepdims=keep, **options) for name in names.split()]

    return Call([x], lambda x: results(lt, x), lambda x: results(np, x), sums=True)


@against_peers(NUMBERS, ["numpy"])
def test_folds_ignore_nan(d):
    return nan_folds(d, "nansum nanmean nanmin nanmax nanmedian median")


@against_peers(NUMBERS, ["numpy"])
def test_spreads_ignore_nan(d):
    return nan_folds(d, "nanvar nanstd", ddof=d.choice([0, 1]))


def test_products_and_positions_ignore_nan():
    x = lt.asarray([[np.nan, -np.inf, -np.inf], [2, np.nan, 3], [np.nan] * 3])
    assert lt.nanprod(x, 1).tolist() == [np.inf, 6, 1]
    assert lt.nanargmax(x, 1).tolist() == [1, 2, 0]
    assert lt.nanargmin(x, 1).tolist() == [1, 0, 0]


def test_no_gradient_reaches_a_nan():
    x = lt.tensor([1, np.nan, 4], requires_grad=True)
    (lt.nanmean(x) + lt.nanvar(x) + lt.nanmedian(x)).backward()
    assert x.grad.tolist() == pytest.approx([-0.5, 0, 2.5])


@against_peers(NUMBERS)
def test_quantiles(d):
    shape = d.shape(1, least=1)
    x = d.array(shape) if d.distinct else with_holes(d, shape)
    q = d.choice([0.0, 1.0, d.random(), [d.random(), 0.25, 0.5]])
    axis, keep = d.axis(x.ndim), d.flag()
    method = d.choice(["linear", "lower", "higher", "nearest", "midpoint"])

    def results(module, x):
        functions = module.quantile, module.nanquantile
        return [f(x, q, axis, method=method, keepdims=keep) for f in functions]

    return Call(
        [x],
        lambda x: results(lt, x),
        lambda x: results(np, x.astype("f8")),
        lambda x: 2 * [x.quantile(x.new_tensor(q), axis, keep, interpolation=method)],
        sums=True,
    )


def test_a_median_beside_an_infinity():
    x = lt.asarray([[1, np.inf, np.inf, np.inf], [1, 1, np.inf, np.inf], [-np.inf, 1, 3, np.inf]])
    assert lt.median(x, 1).tolist() == [np.inf, np.inf, 2]


@against_peers(INTEGERS, ["numpy"])
def test_bincount(d):
    x, least = d.array((d.extent(),), small=True), d.randint(1, 7)
    return Call(
        [x],
        lambda x: lt.bincount(x, minlength=least),
        lambda x: np.bincount(x.astype("i8"), minlength=least),
    )


def test_a_full_bin_keeps_growing():
    weights = lt.asarray([2.0**24] + [1.0] * 100)
    assert lt.bincount(lt.zeros(101, dtype=lt.int8), weights).tolist() == [2**24 + 100]


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4", "f8"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bins": 4, "range": (2, 10)},
        {"bins": [0, 1, 2.5, 2.5, 16], "weights": np.arange(200.0).reshape(8, 25)},
        {"bins": [1, 3, 9], "density": True},
    ],
)
def test_histogram(dtype, options):
    x = np.random.default_rng(0).integers(0, 21, (8, 25)).astype(dtype)
    actual, expected = lt.histogram(lt.asarray(x), **options), np.histogram(x, **options)
    for pair in zip(actual, expected, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-7)


def test_a_histogram_keeps_the_extremes_and_leaves_out_nan():
    x = lt.randn(1000, generator=lt.Generator(0))
    assert lt.histogram(x, 7).hist.sum().item() == 1000
    assert lt.histogram(lt.asarray([np.nan, 1, np.inf]), 2, (0, 1)).hist.tolist() == [0, 1]


@against_peers(peers=["numpy"])
def test_isin(d):
    x, values = d.array(d.shape(), small=True), d.array(d.shape(0, 2), small=True)
    return Call([x, values], lt.isin, np.isin, data=2)


@against_peers(FLOATS)
def test_cdist(d):
    stack, width, p = d.shape(0, 2, least=1), d.extent(1), d.choice([2, 2, 1, 3, 0.5, np.inf])
    a, b = (d.array((*d.narrowed(stack), d.extent(1), width), special=False) for _ in range(2))
    return Call(
        [a, b],
        lambda a, b: lt.cdist(a, b, p),
        lambda a, b: np.linalg.norm(a[..., None, :] - b[..., None, :, :], p, -1),
        lambda a, b: torch.cdist(a, b, p),
        data=2,
        sums=True,
    )


def test_near_points_far_from_the_origin_keep_their_distance():
    points = rounded(1000 + np.random.default_rng(0).normal(size=(700, 8)), "float32")
    x = lt.tensor(points, requires_grad=True)
    distances = lt.cdist(x, x)
    expected = np.linalg.norm(points.astype("f8")[:, None] - points, axis=-1)
    np.testing.assert_allclose(distances.detach(), expected, rtol=1e-6)
    distances.sum().backward()
    assert x.grad.isfinite().all()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lt.quantile(lt.ones(3), [0.5, 50]), "`q` must be from 0 to 1"),
        (lambda: lt.percentile(lt.ones(3), 101), "`q` must be from 0 to 100"),
        (lambda: lt.median(lt.ones(0)), "no elements"),
        (lambda: lt.bincount(lt.asarray([1, -2])), "holds -2"),
        (lambda: lt.histogram(lt.ones(3), [0, 2, 1]), "do not ascend"),
        (lambda: lt.histogram(lt.asarray([np.nan])), "no finite range"),
        (lambda: lt.cdist(lt.ones(2, 3), lt.ones(2, 4)), "differ in length"),
    ],
)
def test_errors_name_their_cause(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_a_list_loses_no_digits_beside_a_wide_tensor():
    x, large = lt.tensor([0.1, 0.2], lt.float64), lt.tensor([2**24 + 1])
    assert lt.array_equal(x, [0.1, 0.2]) and lt.array_equal(x.float(), [0.1, 0.2])
    assert lt.allclose([0.1, 0.2], x, rtol=1e-15, atol=0)
    assert lt.hstack([x, 0.3, [0.4]]).tolist() == [0.1, 0.2, 0.3, 0.4]
    assert lt.vstack([[0.3, 0.4], x.to("reference")]).tolist() == [[0.3, 0.4], [0.1, 0.2]]
    assert lt.average(x, weights=[0.3, 0.7]).item() == pytest.approx(0.17, rel=1e-15)
    assert lt.histogram(x, 2, weights=[0.3, 0.7]).hist.tolist() == [0.3, 0.7]
    assert not lt.isin(large, {2.0**24, 0.5}) and not lt.array_equal(large, [2.0**24])


def test_sums_on_the_way_to_a_mean_do_not_overflow():
    x = lt.tensor([200, 100], lt.uint8)
    assert lt.average(x, weights=x).item() == pytest.approx(500 / 3)
    halves = lt.tile(lt.tensor([100, -100], lt.float16), 50)
    assert lt.cov(halves, ddof=0).item() == 10000 and lt.cov(halves).dtype is lt.float16
    assert lt.average(abs(halves), weights=abs(halves)).item() == 100


def test_bins_that_the_dtype_cannot_tell_apart_are_refused():
    with pytest.raises(ValueError, match="float32 is too coarse for 5 bins"):
        lt.histogram(lt.tensor([1e8, 1e8 + 8]), 5)
