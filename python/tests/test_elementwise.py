# SPDX-License-Identifier: MIT
"""Every elementwise op, and its gradient, against NumPy and PyTorch."""

import functools
import itertools
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from operands import (
    FLOATS,
    INTEGERS,
    SHAPES,
    array_of,
    assert_like_torch,
    assert_matches,
    draw,
    narrowed,
    seeded,
    tensor,
)
from project import ROOT

import libtensor as lt

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TABLE = (ROOT / "libtensor/command/ops.def").read_text()
ROWS = {
    name: (int(arity), rule)
    for name, arity, rule in re.findall(r"^OP\((\w+), +\w+, +(\d), +(\w+)", TABLE, re.M)
}
del ROWS["threefry"]  # no peer has it; the C tests have its published answers

DTYPES = {
    "NUMBER": INTEGERS + FLOATS,
    "BITS": ["bool", *INTEGERS],
    "INTEGER": INTEGERS,
    "ROUNDED": INTEGERS[:3],
}


def is_float(a):
    return a.dtype.kind == "f"


def floor_divide(a, b):
    """With an infinite operand, the array API standard differs from NumPy."""
    return np.where(np.isinf(a) | np.isinf(b), np.floor(a / b), a // b) if is_float(a) else a // b


def trunc_divide(a, b):
    return np.trunc(a / b) if is_float(a) else (a - np.fmod(a, b)) // b


def power(a, b):
    """NumPy refuses negative integer powers."""
    if a.dtype.kind != "i":
        return a**b
    return np.where(b < 0, np.where(np.abs(a) == 1, a ** (b & 1), 0), a ** np.maximum(b, 0)).astype(
        a.dtype
    )


def pow_rounded(a, b):
    info = np.iinfo(a.dtype)
    return np.clip(np.nan_to_num(np.rint(a ** b.astype(float))), info.min, info.max).astype(a.dtype)


def whole(function):
    return lambda a: function(a) if is_float(a) else a


# fmt: off
NUMPY = {
    "sub": np.subtract, "mul": np.multiply, "div": np.divide, "floor_divide": floor_divide,
    "trunc_divide": trunc_divide, "pow": power, "pow_rounded": pow_rounded,
    "neg": lambda a: ~a if a.dtype == bool else -a,
    "inverse": lambda a: -a if is_float(a) else ~a,
    "sign": lambda a: a if a.dtype == bool else np.sign(a), "square": lambda a: a * a,
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
    "eq": np.equal, "ne": np.not_equal,
    "masked_fill": lambda a, b, c: np.where(b, c, a), "clamp": np.clip, "hardtanh": np.clip,
    "clamp_min": np.maximum, "clamp_max": np.minimum,
    "trunc": whole(np.trunc), "floor": whole(np.floor), "ceil": whole(np.ceil),
    "round": whole(np.rint),
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "atan2": np.arctan2,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh,
    "relu": lambda a: np.maximum(a, a.dtype.type(0)),
    "relu6": lambda a: np.clip(a, a.dtype.type(0), a.dtype.type(6)),
}

# PyTorch's activations take numbers for parameters, so these spell out their definitions.
TORCH = {
    "floor_divide": lambda a, b: torch.div(a, b, rounding_mode="floor"),
    "trunc_divide": lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    "inverse": torch.neg,
    "nextafter": lambda a, b: a + (torch.nextafter(a, b) - a).detach(),
    "where": lambda a, b, c: torch.where(a != 0, b, c),
    "masked_fill": lambda a, b, c: torch.where(b != 0, c, a),
    "hardtanh": torch.clamp,
    "leaky_relu": lambda a, b: torch.where(a > 0, a, a * b),
    "prelu": lambda a, b: torch.where(a > 0, a, a * b),
    "hardsigmoid": lambda a, b, c: torch.clamp(a * b + c, 0, 1),
    "gelu_tanh": lambda a: F.gelu(a, approximate="tanh"),
    "quick_gelu": lambda a: a * torch.sigmoid(1.702 * a),
    "elu": lambda a, b: torch.where(a > 0, a, b * torch.expm1(a)),
    "celu": lambda a, b: torch.where(a > 0, a, b * torch.expm1(a / b)),
    "selu": lambda a, b, c: c * torch.where(a > 0, a, b * torch.expm1(a)),
    "softplus": lambda a, b: -F.logsigmoid(-a * b) / b,
}
# fmt: on

# PyTorch gives NaN at an infinity, where these give their limit.
HAVE_LIMITS = {"gelu", "gelu_tanh", "quick_gelu", "silu", "mish", "hardswish", "softsign"}
POSITIVE_PARAMETER = {"celu", "softplus"}


def torch_peer(name):
    return TORCH.get(name) or getattr(torch, name, None) or getattr(F, name)


def numpy_peer(name):
    return NUMPY.get(name) or getattr(np, name, None)


def expected_of(name, arrays):
    """Floats are worked out in float64, but for the ops that their precision defines."""
    dtype = arrays[0].dtype
    if ROWS[name][1] == "FLOAT" and dtype.kind != "f":
        dtype = np.dtype("float32")
    working = dtype
    if dtype.kind == "f" and name != "nextafter":
        working = np.promote_types(dtype, "float32" if name == "trunc_divide" else "float64")
    arrays = [a.astype(dtype).astype(working) for a in np.broadcast_arrays(*arrays)]
    if numpy_peer(name):
        result = np.asarray(numpy_peer(name)(*arrays))
    else:
        result = torch_peer(name)(*map(torch.tensor, arrays)).numpy()
    return result.astype(dtype) if is_float(result) else result


def assert_row(name, result, arrays):
    expected = expected_of(name, arrays)
    if not is_float(expected) or name == "nextafter":
        return assert_matches(result, expected)
    info = np.finfo(expected.dtype)
    cancels = not numpy_peer(name) or name == "logaddexp"
    floor = info.eps * (100 if name == "lerp" else 8) if cancels else info.smallest_subnormal * 2
    return assert_matches(result, expected, float(info.eps) * 5, float(floor))


def dtypes_of(name):
    return DTYPES.get(ROWS[name][1], ["bool", *INTEGERS, *FLOATS])


def draw_operands(rng, name, shape, dtype):
    arity, rule = ROWS[name]
    arrays = [draw(rng, narrowed(rng, shape) if n else shape, dtype) for n in range(arity)]
    if rule == "FLOAT" and dtype in INTEGERS:
        arrays = [np.asarray(np.fmod(a, a.dtype.type(10))) for a in arrays]
    if name in POSITIVE_PARAMETER:
        arrays[1] = np.asarray(np.abs(arrays[1]) + 1, dtype)
    return arrays


@pytest.mark.parametrize("name", ROWS)
def test_values_in_every_dtype_shape_and_form(name):
    rng = seeded(name)
    function = getattr(lt, name)
    for dtype, shape in zip(dtypes_of(name) * 2, itertools.cycle(SHAPES)):
        arrays = draw_operands(rng, name, shape, dtype)
        xs = [tensor(rng, array) for array in arrays]
        result = function(*xs)
        assert_row(name, result, arrays)
        out = tensor(rng, np.zeros_like(array_of(result)))
        assert_matches(function(*xs, out=out), array_of(result))
        if result.dtype == xs[0].dtype:
            getattr(lt, name + "_")(*xs)
            assert_matches(xs[0], array_of(result))


def special_values(dtype):
    if dtype in FLOATS:
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 2.5, 3, 100, info.max, np.inf]
        return np.array([*sizes, *np.negative(sizes), np.nan], dtype)
    info = np.iinfo(dtype)
    return np.array(
        [n for n in (0, 1, -1, 2, -2, 7, 8, 63, 64, info.min, info.max) if n >= info.min], dtype
    )


@pytest.mark.parametrize("name", ROWS)
def test_special_values(name):
    arity, rule = ROWS[name]
    rng = seeded(name)
    for dtype in dtypes_of(name):
        if dtype == "bool" or (rule == "FLOAT" and dtype in INTEGERS):
            continue
        values = special_values(dtype)
        if name in HAVE_LIMITS or name == "lerp":
            values = values[~(np.abs(values) > 100)]
        operands = [values] * arity
        if not numpy_peer(name):
            operands[1:] = [np.array([0.25, 1, 3], dtype)] * (arity - 1)
        if name == "softplus":  # a * b would overflow in the peer's formula
            operands[0] = values[np.abs(values) != np.finfo(dtype).max]
        arrays = np.meshgrid(*operands, sparse=True)
        assert_row(name, getattr(lt, name)(*(tensor(rng, array) for array in arrays)), arrays)


HAVE_GRADIENTS = [
    name
    for name, (_, rule) in ROWS.items()
    if rule in ("ANY", "NUMBER", "FLOAT", "SELECT", "MASKED")
]


@pytest.mark.parametrize("name", HAVE_GRADIENTS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gradients(name, dtype):
    rng = seeded(name, dtype)

    def theirs(*ts):
        """Its own float32 would be no nearer the truth than ours."""
        precision = ts[0].dtype if name in ("nextafter", "trunc_divide", "fmod") else torch.float64
        return torch_peer(name)(*(t.to(precision) for t in torch.broadcast_tensors(*ts))).to(
            ts[0].dtype
        )

    for shape in SHAPES:
        arrays = draw_operands(rng, name, shape, dtype)
        if name in ("where", "masked_fill"):
            arrays[name != "where"] *= rng.integers(0, 2, arrays[name != "where"].shape)
        if name in ("pow", "acosh", "log", "log2", "log10", "log1p", "sqrt", "rsqrt"):
            arrays[0] = np.asarray(np.abs(arrays[0]) / 8 + 1.1, dtype)
        if name in ("asin", "acos", "atanh"):
            arrays[0] = np.asarray(arrays[0] / 10, dtype)
        assert_like_torch(rng, getattr(lt, name), theirs, arrays)


@pytest.mark.parametrize(
    "name",
    [
        "abs",
        "maximum",
        "minimum",
        "pow",
        "copysign",
        "relu",
        "relu6",
        "leaky_relu",
        "elu",
    ],
)
def test_gradients_at_ties_and_corners(name):
    values = np.array([0.0, 1, 2, 6] if name == "pow" else [-1.0, 0, 1, 6])
    arrays = np.meshgrid(*[values] * ROWS[name][0])
    assert_like_torch(seeded(name), getattr(lt, name), torch_peer(name), arrays)


@pytest.mark.parametrize("name", [name for name in HAVE_GRADIENTS if ROWS[name][0] == 1])
def test_bfloat16_is_float32_rounded_once(name):
    t = torch.tensor(draw(seeded(name), (50,), "float32")).bfloat16().float()
    x = lt.asarray(t.numpy(), dtype=lt.bfloat16, device=lt.zeros(0).device)
    result = getattr(lt, name)(x)
    assert result.dtype == lt.bfloat16
    assert_matches(
        result.to(lt.float32), torch_peer(name)(t.double()).bfloat16().float(), 2**-7, 1e-12
    )


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("leaky_relu", [0.2]),
        ("hardtanh", [-2.0, 3.0]),
        ("hardsigmoid", []),
        ("elu", [1.5]),
        ("celu", [0.7]),
        ("selu", []),
        ("softplus", [2.0, 5.0]),
        ("gelu", []),
        *((name, []) for name in ("relu", "relu6", "hardswish", "silu", "mish")),
        *((name, []) for name in ("sigmoid", "logsigmoid", "tanh", "softsign")),
    ],
)
@pytest.mark.filterwarnings("ignore:nn.functional.* is deprecated")
def test_activations_take_pytorchs_arguments(name, arguments):
    rng = seeded(name)
    ours, theirs = getattr(lt.nn, name), getattr(F, name)
    # PyTorch keeps some of their constants as float32.
    assert_like_torch(
        rng,
        lambda x: ours(x, *arguments),
        lambda t: theirs(t, *arguments),
        [draw(rng, (7, 9), "float64")],
        1e-7,
    )


@pytest.mark.parametrize("beta", [1.0, 0.3, -2.0])
def test_softplus_is_its_input_beyond_the_threshold(beta):
    values = np.array([19.5, 20.001, 25.0, 1e300]) / beta
    x = lt.asarray(values).requires_grad_()
    y = lt.nn.softplus(x, beta)
    y.sum().backward()
    assert (y.detach().numpy() == values).tolist() == [False, True, True, True]
    assert (x.grad.numpy() == 1).tolist() == [False, True, True, True]


def test_gelu_by_way_of_tanh_is_pytorchs():
    rng = seeded("gelu_tanh")
    ours, theirs = (functools.partial(f, approximate="tanh") for f in (lt.nn.gelu, F.gelu))
    assert_like_torch(rng, ours, theirs, [draw(rng, (7, 9), "float64")])


@pytest.mark.parametrize(
    "name",
    ["relu", "relu6", "hardswish", "silu", "mish", "hardsigmoid", "selu", "leaky_relu", "elu"],
)
def test_an_activation_overwrites_its_input_only_if_asked(name):
    values = [-7.0, -1.0, 0.5, 7.0]
    x, expected = lt.asarray(values), getattr(F, name)(torch.tensor(values))
    getattr(lt.nn, name)(x)
    assert x.tolist() == values
    assert getattr(lt.nn, name)(x, inplace=True) is x
    assert_matches(x, expected, 1e-6)


def test_prelu_has_a_slope_for_each_channel():
    rng = seeded("prelu")
    assert_like_torch(
        rng, lt.nn.prelu, F.prelu, [draw(rng, (2, 3, 4), "float64"), draw(rng, (3,), "float64")]
    )


def test_mixed_dtypes_and_scalars_promote_as_in_pytorch():
    rng = seeded("promotion")
    dtypes = ["uint8", "int8", "int32", "int64", "float32", "float64"]
    for name, (first, second) in itertools.product(
        ["add", "div", "maximum", "lt", "remainder"], itertools.product(dtypes, repeat=2)
    ):
        a, b = (np.asarray(rng.integers(1, 50, 5), dtype) for dtype in (first, second))
        ours, theirs = getattr(lt, name), getattr(torch, name)
        assert_matches(
            ours(tensor(rng, a), tensor(rng, b)), theirs(torch.tensor(a), torch.tensor(b))
        )
        if name != "maximum":
            for scalar in (3, 2.5):
                assert_matches(ours(tensor(rng, a), scalar), theirs(torch.tensor(a), scalar), 2e-7)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
@pytest.mark.parametrize("equal_nan", [False, True])
def test_isclose(dtype, equal_nan):
    rng = seeded(dtype)
    a, b = np.meshgrid(special_values(dtype), special_values(dtype), sparse=True)
    for rtol, atol in [(1e-5, 1e-8), (0.21, 0), (0, 1)]:
        expected = np.isclose(a.astype(float), b.astype(float), rtol, atol, equal_nan)
        if dtype == "float32":
            expected = np.isclose(a, b, rtol, atol, equal_nan)
        assert_matches(lt.isclose(tensor(rng, a), tensor(rng, b), rtol, atol, equal_nan), expected)


@pytest.mark.parametrize(("ours", "theirs"), [(lt.add_n, torch.add), (lt.mul_n, torch.mul)])
@pytest.mark.parametrize("count", [1, 3, 11])
def test_lists(ours, theirs, count):
    rng = seeded(count)
    for shape in SHAPES:
        arrays = [draw(rng, narrowed(rng, shape) if n else shape, "float64") for n in range(count)]
        assert_like_torch(
            rng, lambda *xs: ours(xs), lambda *ts: functools.reduce(theirs, ts), arrays, 1e-10
        )
        expected = functools.reduce(theirs, map(torch.tensor, arrays))
        assert_matches(ours([tensor(rng, array) for array in arrays]), expected)
