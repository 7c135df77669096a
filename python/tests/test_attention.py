# SPDX-License-Identifier: MIT
"""Attention, in which a masked key takes no part whatever it holds, and rotary embedding."""

import numpy as np
import pytest

import libtensor as lt

attention = lt.nn.scaled_dot_product_attention
JUNK = [np.nan, np.inf, -np.inf, 3e38]


def by_definition(query, key, value, visible, weighting):
    """The result and the three gradients in f64, a query at a time over the keys that it sees."""
    result, grads = np.zeros(weighting.shape), [np.zeros(x.shape) for x in (query, key, value)]
    scale = query.shape[-1] ** -0.5
    with np.errstate(all="ignore"):
        for place in np.ndindex(visible.shape[:-1]):
            seen = (*place[:-1], np.flatnonzero(visible[place]))
            if not seen[-1].size:
                continue
            q, k, v, g = (
                x.astype("d") for x in (query[place], key[seen], value[seen], weighting[place])
            )
            scores = k @ q * scale
            weights = np.exp(scores - scores.max())
            weights /= weights.sum()
            result[place] = (weights[:, None] * v).sum(axis=0)
            if g.any():
                slopes = weights * (v @ g - result[place] @ g) * scale
                grads[0][place] = slopes @ k
                grads[1][seen] += np.outer(slopes, q)
                grads[2][seen] += np.outer(weights, g)
    return result, *grads


def case(random, form, causal, queries, keys, precision="f"):
    """Gives query, key, value, the mask, and which keys each query sees."""
    operands = [random.normal(size=(2, n, 4)).astype(precision) for n in (queries, keys, keys)]
    shape = {"keys": (2, 1, keys), "pairs": (2, queries, keys), "queries": (queries, 1)}.get(form)
    mask = random.random(shape) < 0.6 if shape else None
    if form == "pairs":
        mask[..., 1] = mask[:, 2] = False
    visible = np.broadcast_to(True if mask is None else mask, (2, queries, keys))
    return *operands, mask, np.tril(visible) if causal else visible


def as_tensor(mask, dtype):
    if mask is None or dtype == "bool":
        return mask if mask is None else lt.asarray(mask)
    return lt.asarray(np.where(mask, 0, -np.inf).astype(dtype))


# The CPU runs float32 as a command, and float64 in the composed form.
each_precision = pytest.mark.parametrize("precision", ["f", "d"])


def with_gradients(query, key, value, mask, causal, weighting):
    leaves = [lt.asarray(x, copy=True).requires_grad_() for x in (query, key, value)]
    result = attention(*leaves, mask, is_causal=causal)
    result.backward(lt.asarray(weighting))
    return result.detach(), *(leaf.grad for leaf in leaves)


def assert_all_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.asarray(ours), theirs, rtol=1e-4, atol=1e-5)


FORMS = [(form, causal) for form in ("keys", "pairs", "queries") for causal in (False, True)]
each_form = pytest.mark.parametrize(("form", "causal"), [*FORMS, (None, True)])


@each_form
@pytest.mark.parametrize("junk", JUNK)
@pytest.mark.parametrize("dtype", ["bool", "float32"])
@each_precision
def test_what_no_query_sees_takes_no_part_forward_or_backward(form, causal, junk, dtype, precision):
    random = np.random.default_rng(1)
    query, key, value, mask, visible = case(random, form, causal, 5, 8, precision)
    key[~visible.any(axis=1)] = value[~visible.any(axis=1)] = query[~visible.any(axis=2)] = junk
    weighting = random.normal(size=query.shape).astype("f")
    expected = by_definition(query, key, value, visible, weighting)
    assert all(np.isfinite(x).all() for x in expected)
    mask = as_tensor(mask, dtype)
    assert_all_close(with_gradients(query, key, value, mask, causal, weighting), expected)
    plain = attention(*map(lt.asarray, (query, key, value)), mask, is_causal=causal)
    assert_all_close([plain], expected[:1])


@each_form
@pytest.mark.parametrize(("queries", "keys"), [(6, 9), (9, 6), (3, 2100), (1100, 1050)])
@pytest.mark.parametrize("queued", [False, True])
@each_precision
def test_a_value_that_is_not_finite_reaches_just_those_who_see_it(
    form, causal, queries, keys, queued, precision
):
    random = np.random.default_rng(2)
    query, key, value, mask, visible = case(random, form, causal, queries, keys, precision)
    for column, junk in [(0, np.nan), (1, np.inf), (2, np.inf), (2, -np.inf)]:
        value[[0, 1], random.integers(0, keys, 2), column] = junk
    value[0, :, 1] = np.inf
    value[1, -1, 3] = -np.inf
    key[1, -2, 0] = np.nan
    expected = by_definition(query, key, value, visible, np.zeros(query.shape))
    with lt.Stream() if queued else lt.no_grad():
        operands = map(lt.asarray, (query, key, value))
        found = attention(*operands, as_tensor(mask, "bool"), is_causal=causal)
    assert_all_close([found], expected[:1])


@pytest.mark.parametrize("junk", JUNK[:3])
@each_precision
def test_a_later_value_spoils_the_gradients_only_if_the_loss_depends_on_it(junk, precision):
    random = np.random.default_rng(3)
    query, key, value, _, visible = case(random, None, True, 6, 6, precision)
    value[:, 4:] = junk
    weighting = random.normal(size=query.shape).astype("f")
    assert not lt.isfinite(with_gradients(query, key, value, None, True, weighting)[1]).all()
    weighting[:, 4:] = 0
    expected = by_definition(query, key, value, visible, weighting)
    assert_all_close(with_gradients(query, key, value, None, True, weighting), expected)


@each_form
@pytest.mark.parametrize("dtype", [lt.bfloat16, lt.float32, lt.float64])
@pytest.mark.parametrize("junk", [1, np.nan])
def test_a_graph_has_the_eager_bits(form, causal, dtype, junk):
    *operands, mask, _ = case(np.random.default_rng(4), form, causal, 5, 8)
    operands[2][:, 3, 0] = junk
    operands = [lt.asarray(x).astype(dtype) for x in operands] + [as_tensor(mask, "bool")]
    compiled = lt.compile(lambda *given: attention(*given, is_causal=causal))
    results = [compiled(*operands) for _ in range(3)]
    assert compiled.cache_info().graph_runs
    expected = attention(*operands, is_causal=causal)
    np.testing.assert_array_equal(results[-1].tolist(), expected.tolist())


LAYOUTS = {
    "dense": lambda x: x,
    "cut from a cache": lambda x: lt.concat([x, x], axis=2)[:, :, : x.shape[2]],
    "cut from a projection": lambda x: lt.concat([x, x], axis=3)[..., 1 : 1 + x.shape[3]],
    "heads within keys": lambda x: x.transpose(1, 2).contiguous().transpose(1, 2),
    "by columns": lambda x: x.mT.contiguous().mT,
    "flipped": lambda x: x[:, :, ::-1],
    "one head": lambda x: x[:, :1],
    "expanded": lambda x: x[:, :1].expand(x.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("queries", "keys", "width"), [(1, 700, 40), (5, 300, 3), (40, 70, 1)])
def test_the_bits_do_not_depend_on_what_is_masked_or_on_the_stream(layout, queries, keys, width):
    random = lt.Generator(5)
    query, key, value = (lt.randn(2, 3, n, width, generator=random) for n in (queries, keys, keys))
    spoilt = value.clone()
    spoilt[:, :, [0, -1]] = np.nan
    value, spoilt = LAYOUTS[layout](value), LAYOUTS[layout](spoilt)
    for shape in (keys,), (2, 1, 1, keys), (2, 3, 1, keys), (queries, keys):
        mask = lt.rand(shape, generator=random) < 0.8
        mask[..., [0, -1]] = False
        with lt.Stream():
            expected = attention(query, key, value, mask).tobytes()
        assert attention(query, key, value, mask).tobytes() == expected
        assert attention(query, key, spoilt, mask).tobytes() == expected


@each_precision
def test_a_compiled_step_follows_its_offsets_lengths_and_pages(precision):
    random = np.random.default_rng(6)
    query, pages = (random.normal(size=s).astype(precision) for s in [(2, 4, 3, 8), (9, 2, 5, 8)])

    @lt.compile
    def step(query, pages, offsets, lengths, table):
        cache = {"offsets": offsets, "lengths": lengths, "page_table": table}
        return attention(query, pages, pages, is_causal=True, enable_gqa=True, **cache)

    for _ in range(5):
        offsets, lengths = random.integers(-3, 21, 2), random.integers(0, 21, 2)
        table = random.integers(0, 9, (2, 4))
        keys = pages[table].swapaxes(1, 2).reshape(2, 2, 20, 8).repeat(2, axis=1)
        ends = np.minimum(offsets[:, None] + np.arange(1, 4), lengths[:, None])
        visible = np.broadcast_to(np.arange(20) < ends[:, None, :, None], (2, 4, 3, 20))
        expected = by_definition(query, keys, keys, visible, np.zeros(query.shape))
        found = step(*map(lt.asarray, (query, pages, offsets, lengths, table)))
        assert_all_close([found], expected[:1])
    assert step.cache_info().graph_runs


def test_errors_about_the_cache_have_pythons_names():
    x = lt.ones((2, 3, 4))
    with pytest.raises(IndexError, match="scaled_dot_product_attention: `lengths` holds 4"):
        attention(x, x, x, lengths=4)
    with pytest.raises(ValueError, match="`offsets` needs `is_causal`"):
        attention(x, x, x, offsets=1)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("pairs", [3, 20])
def test_rotary_embedding_multiplies_complex_numbers(interleaved, pairs):
    random = np.random.default_rng(7)
    x = random.normal(size=(2, 3, 5, 40)).astype("f")
    angles = np.arange(50)[:, None] * 1e4 ** -(np.arange(pairs) / pairs)
    positions = random.integers(0, 50, (2, 1, 5))
    real = np.arange(pairs) * (1 + interleaved)
    imaginary = real + (1 if interleaved else pairs)
    turned = (x[..., real] + 1j * x[..., imaginary]) * np.exp(1j * angles[positions])
    expected = x.copy()
    expected[..., real], expected[..., imaginary] = turned.real, turned.imag
    cos, sin = (lt.asarray(f(angles).astype("f")) for f in (np.cos, np.sin))
    x, positions = lt.asarray(x), lt.asarray(positions)
    found = lt.nn.rotary_embedding(x, cos, sin, positions, interleaved=interleaved)
    picked = lt.nn.rotary_embedding(x, cos[positions], sin[positions], interleaved=interleaved)
    assert_all_close([found, picked], [expected] * 2)


def test_many_threads_do_not_store_all_the_scores(run_python, monkeypatch):
    monkeypatch.setenv("LT_NUM_THREADS", "16")
    program = """
        import libtensor as lt
        lt.use_device("cpu")
        query, key = lt.ones((1, 8, 256, 32)), lt.ones((1, 1, 8192, 32))
        lt.nn.scaled_dot_product_attention(query, key, key, enable_gqa=True)
        print(lt.memory_stats().peak_used_bytes)
    """
    assert int(run_python(program)) < 8 << 20
