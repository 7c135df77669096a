# SPDX-License-Identifier: MIT
"""Running ONNX models. `make test-onnx` has the operators' own cases."""

import math
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_files import Reference, function, graph, model, node, port, raw_tensor, tensor

import libtensor as lt

INT64_MAX = 2**63 - 1


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def weights(**arrays):
    arrays = {
        name: np.asarray(x, np.float32 if isinstance(x, float) else None)
        for name, x in arrays.items()
    }
    return [tensor(name, x) for name, x in arrays.items()]


def outputs_of(loaded, **inputs):
    """The first run on a shape walks the nodes, and the second may replay a graph."""
    first, second = ([np.array(x.tolist()) for x in loaded.run(inputs).values()] for _ in range(2))
    for a, b in zip(first, second, strict=True):
        assert_array_equal(a, b)
    return first[0] if len(first) == 1 else first


def result(nodes, x, opset=18, **constants):
    return outputs_of(lt.Model(model("x", nodes, "y", weights(**constants), opset=opset)), x=x)


@pytest.mark.parametrize(("opset", "expected"), [(11, 0.25), (13, 0.5)])
def test_an_operator_has_the_meaning_of_the_files_opset(opset, expected):
    assert_array_equal(
        result(["y = Softmax x"], np.zeros((1, 2, 2), "f"), opset), [[[expected] * 2] * 2]
    )


@pytest.mark.parametrize("absent", ["_", "empty"])
def test_an_optional_input_may_have_no_name_or_no_elements(absent):
    x, empty = np.float32([[[-1, 3]]]), np.float32([])
    assert_array_equal(result([f"y = Clip x {absent} top"], x, top=2.0, empty=empty), [[[-1, 2]]])
    doubled = result([f"y = Resize x {absent} {absent} sizes"], x, sizes=[1, 1, 4], empty=empty)
    assert_array_equal(doubled, [[[-1, -1, 3, 3]]])


def test_special_extents_and_positions():
    x = floats(2, 3, 4)
    assert_array_equal(result(["y = Reshape x to"], x, to=[0, -1]), x.reshape(2, 12))
    assert_array_equal(result(["y = Slice x a b"], x, a=[1], b=[INT64_MAX]), x[1:])
    backwards = result(["y = Slice x a b axes a"], x, a=[-1], b=[-INT64_MAX - 1], axes=[2])
    assert_array_equal(backwards, x[..., ::-1])
    assert_array_equal(result(["y = Gather x last"], x, last=-1), x[-1])


def test_an_initializer_that_is_an_input_is_a_default():
    parts = "to x", ["y = Reshape x to"], "y", weights(to=[3, 2])
    loaded, x = lt.Model(model(*parts)), floats(6)
    assert [each.has_default for each in loaded.inputs.values()] == [True, False]
    for given, shape in [
        ({}, (3, 2)),
        ({"to": [2, 3]}, (2, 3)),
        ({"to": [1, 6]}, (1, 6)),
        ({}, (3, 2)),
    ]:
        assert_array_equal(outputs_of(loaded, x=x, **given), x.reshape(shape))
    assert list(lt.Model(model(*parts, ir_version=3)).inputs) == ["x"]


def test_the_caller_may_write_to_every_output():
    nodes = ["a = Neg x", "b = Identity a", "c = Identity a"]
    loaded = lt.Model(model("x", nodes, "x w a b c", weights(w=np.float32([5, 6]))))
    x = np.float32([1, 2])
    for _ in range(3):
        for y, expected in zip(
            loaded.run({"x": x}).values(), [[1, 2], [5, 6], *[[-1, -2]] * 3], strict=True
        ):
            assert y.tolist() == expected
            y += 100


def test_nodes_may_be_out_of_order_and_a_branch_reads_outer_values():
    yes = graph("", ["inner = Add late x"], "inner")
    nested = node("deep = If is_large", then_branch=yes, else_branch=graph("", [], "late"))
    nodes = [
        node(
            "y = If is_positive",
            then_branch=graph("", [nested], "deep"),
            else_branch=graph("", [], "x"),
        ),
        "late = Mul early early",
        "early = Neg x",
        "is_positive = Greater x zero",
        "is_large = Greater x ten",
    ]
    loaded = lt.Model(model("x", nodes, "y", weights(zero=0.0, ten=10.0)))
    assert [outputs_of(loaded, x=np.float32(x)) for x in (-3, 3, 20, -4)] == [-3, 9, 420, -4]


def test_a_branch_on_a_shape_is_part_of_the_graph():
    branches = {
        "then_branch": graph("", ["a = Neg x"], "a"),
        "else_branch": graph("", ["b = Abs x"], "b"),
    }
    nodes = ["n = Size x", "is_one = Equal n one", node("y = If is_one", **branches)]
    loaded = lt.Model(model("x", nodes, "y", weights(one=1)))
    assert_array_equal(outputs_of(loaded, x=np.float32([2])), [-2])
    assert_array_equal(outputs_of(loaded, x=np.float32([2, -3])), [2, 3])
    assert loaded.graph_count == 2


def test_a_loop_ends_by_count_or_by_condition_and_swaps_what_it_carries():
    steps = ["sum = Add a b", "goes_on = Less sum limit"]
    body = graph(
        "i c a b", steps, [port("goes_on"), port("b"), port("sum"), port("a", "int64", [])]
    )
    nodes = [node("last next all = Loop count _ one one", body=body)]
    loaded = lt.Model(model("count limit", nodes, "next all", weights(one=1)))
    for count, limit, last, sequence in [
        (3, 99, 5, [1, 1, 2]),
        (99, 8, 8, [1, 1, 2, 3]),
        (0, 9, 1, []),
    ]:
        outputs = loaded.run({"count": np.int64(count), "limit": np.int64(limit)})
        assert [x.tolist() for x in outputs.values()] == [last, sequence]
        assert outputs["all"].dtype == lt.int64


def test_a_scan_goes_along_any_axis_in_either_direction():
    body = graph("total row", ["next = Add total row"], "next next")
    ways = {"scan_input_axes": [1], "scan_input_directions": [1], "scan_output_axes": [-1]}
    scan = node("total y = Scan zero x", body=body, num_scan_inputs=1, **ways)
    x = floats(2, 5)
    assert_allclose(result([scan], x, zero=np.zeros(2, "f")), x[:, ::-1].cumsum(1), 1e-6)


def test_functions_pass_attributes_on_and_have_defaults():
    inner = function(
        "Leak", "a unused", [node("b = LeakyRelu a", alpha=Reference("slope"))], "b", slope=0.5
    )
    outer = function(
        "Twice",
        "a",
        [node("b = local.Leak a", slope=Reference("k")), node("c = local.Leak b")],
        "c",
    )
    nodes = [node("y = local.Twice x", k=0.25), "z = local.Twice x"]
    y, z = outputs_of(
        lt.Model(model("x", nodes, "y z", functions=[inner, outer])), x=np.float32([-8, 1])
    )
    assert (y.tolist(), z.tolist()) == ([-1, 1], [-2, 1])


def test_weights_in_lists_of_numbers_and_of_four_bits():
    listed = [
        raw_tensor("a", "float32", [2], (4, 1.5, -2.0)),
        raw_tensor("b", "float16", [2], (5, 0x3C00, 0xC000)),
        raw_tensor("c", "int8", [2], (5, -128, 127)),
        raw_tensor("d", "bfloat16", [], (9, b"\x40\x40")),
        raw_tensor("codes", "int4", [3], (9, b"\x78\x0f")),
    ]
    loaded = lt.Model(
        model("", ["e = DequantizeLinear codes two"], "a b c d e", listed + weights(two=2.0))
    )
    assert [x.tolist() for x in outputs_of(loaded)] == [
        [1.5, -2],
        [1, -2],
        [-128, 127],
        3,
        [-16, 14, -2],
    ]


def encoder(shared=""):
    """A layer of a transformer as exporters write it. A value in `shared` is also an output."""
    nodes = [
        node("mean = ReduceMean x", axes=[-1]),
        *["d = Sub x mean", "square = Pow d two"],
        node("variance = ReduceMean square", axes=[-1]),
        *["more = Add variance epsilon", "deviation = Sqrt more", "plain = Div d deviation"],
        *[
            "scaled = Mul gain plain",
            "n = Add scaled bias",
            "product = MatMul n w",
            "q = Add bias product",
        ],
        node("k = Transpose n", perm=[0, 2, 1]),
        *["scores = MatMul q k", "cooled = Div scores two", "masked = Add mask cooled"],
        node("p = Softmax masked", axis=2),
        *[
            "a = MatMul p x",
            "r = Div a root",
            "e = Erf r",
            "f = Add e one",
            "g = Mul a f",
            "h = Mul g half",
        ],
        "y = Reshape h rows",
    ]
    numbers = {
        "two": 2.0,
        "epsilon": 1e-3,
        "root": math.sqrt(2),
        "one": 1.0,
        "half": 0.5,
        "rows": [0, -1],
    }
    arrays = weights(
        gain=floats(8, seed=1), bias=floats(8, seed=2), w=floats(8, 8, seed=3), **numbers
    )
    return model("x mask", nodes, f"y {shared}", arrays, opset=11)


def encoder_by_numpy(x, mask):
    gain, bias, w = floats(8, seed=1), floats(8, seed=2), floats(8, 8, seed=3)
    x = x.astype(np.float64)
    n = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-3) * gain + bias
    p = np.exp((n @ w + bias) @ n.swapaxes(1, 2) / 2 + mask)
    a = p / p.sum(-1, keepdims=True) @ x
    return (a * (1 + np.vectorize(math.erf)(a / math.sqrt(2))) / 2).reshape(len(a), -1)


@pytest.mark.parametrize("shared", ["", "d variance plain product", "scores p e", "cooled scaled"])
@pytest.mark.parametrize(("batch", "mask_shape"), [(3, (3, 1, 5)), (3, (5,)), (1, (4, 5, 5))])
def test_fused_patterns_keep_their_values(shared, batch, mask_shape):
    x, mask = floats(batch, 5, 8), floats(*mask_shape, seed=4)
    y = lt.Model(encoder(shared)).run({"x": x, "mask": mask})["y"]
    assert_allclose(y.tolist(), encoder_by_numpy(x, mask), 1e-4, 1e-5)


def test_a_pattern_with_another_axis_or_number_is_left_alone():
    x = floats(4, 4)
    square, mean = "square = Mul x x", node("mean = ReduceMean square", axes=[0])
    nodes = [square, mean, "more = Add mean one", "root = Sqrt more", "y = Div x root"]
    assert_allclose(result(nodes, x, 13, one=1.0), x / np.sqrt((x * x).mean(0) + 1), 1e-5)
    nodes = ["r = Div x near", "e = Erf r", "f = Add e one", "g = Mul x f", "y = Mul g half"]
    expected = x * (1 + np.vectorize(math.erf)(x / 1.41)) / 2
    assert_allclose(result(nodes, x, near=1.41, one=1.0, half=0.5), expected, 1e-5, 1e-6)


def test_a_batch_norm_is_folded_into_its_convolution():
    x, w, (b, scale, shift, mean) = floats(2, 3, 4), floats(5, 3, 1, seed=1), floats(4, 5, seed=2)
    arrays = {"w": w, "b": b, "scale": scale, "shift": shift, "mean": mean, "variance": scale**2}
    y = result(
        ["c = Conv x w b", "y = BatchNormalization c scale shift mean variance"], x, **arrays
    )
    c = np.einsum("nci,oc->nio", x, w[..., 0]) + b
    assert_allclose(
        y.swapaxes(1, 2), (c - mean) / np.sqrt(scale**2 + 1e-5) * scale + shift, 1e-4, 1e-5
    )


@pytest.mark.parametrize("a_zero", [np.uint8(200), np.uint8([1, 2, 250])])
@pytest.mark.parametrize("b_zero", [np.int8(0), np.int8(-7), np.arange(-20, 20, dtype=np.int8)])
def test_a_packed_integer_product_is_exact(a_zero, b_zero):
    draw = np.random.default_rng(0).integers
    a, b = draw(0, 256, (3, 70), np.uint8), draw(-128, 128, (70, 40), np.int8)
    expected = (a.astype(int) - a_zero.reshape(-1, 1)) @ (b.astype(int) - b_zero)
    assert_array_equal(
        result(["y = MatMulInteger x b az bz"], a, b=b, az=a_zero, bz=b_zero), expected
    )


def test_a_batch_of_no_rows_gives_empty_outputs():
    y = lt.Model(encoder()).run({"x": floats(0, 5, 8), "mask": floats(0, 1, 5)})["y"]
    assert y.shape == (0, 40)


def test_bf16_is_asked_for_and_rounds_the_weights(on_cpu):
    x, w = floats(3, 64), floats(64, 40, seed=1)
    data = model("x", ["y = MatMul x w"], "y", weights(w=w))
    rounded = np.array(lt.asarray(w, dtype=lt.bfloat16).tolist())
    assert_allclose(outputs_of(lt.Model(data), x=x), x.astype(float) @ w, atol=1e-5)
    assert_allclose(outputs_of(lt.Model(data, precision="bf16"), x=x), x @ rounded, atol=1e-5)
    with pytest.raises(ValueError, match="bf16"):
        lt.Model(data, precision="int8")


def test_random_numbers_are_new_at_each_run_and_follow_a_seed():
    data = model("x", [node("y = RandomNormalLike x", seed=3.0, mean=10.0)], "y")
    first, second = lt.Model(data), lt.Model(data)
    draws = [
        loaded.run({"x": floats(4000)})["y"].tolist() for loaded in (first, first, first, second)
    ]
    assert draws[0] == draws[3] != draws[1] != draws[2]
    assert np.mean(draws[2]) == pytest.approx(10, abs=0.1)


def test_more_inputs_and_outputs_than_a_graph_has_room_for():
    names = [f"x{i}" for i in range(300)]
    nodes = [f"minus_{name} = Neg {name}" for name in names]
    loaded = lt.Model(model(" ".join(names), nodes, " ".join(f"minus_{name}" for name in names)))
    assert outputs_of(loaded, **{name: np.int32(i) for i, name in enumerate(names)}) == list(
        range(0, -300, -1)
    )


def test_ports_and_the_errors_that_name_them():
    ports = [port("ids", "int64", ["batch", 3]), port("x", "float32")]
    loaded = lt.Model(model(ports, ["y = Gather x ids"], [port("y", "float32", ["batch", -1])]))
    assert loaded.inputs == {"ids": (lt.int64, ("batch", 3), False), "x": (lt.float32, None, False)}
    assert loaded.outputs["y"].shape == ("batch", None)
    ids, x = np.zeros((2, 3), np.int64), floats(4)
    for inputs, error, text in [
        (
            {"ids": ids.astype(np.int32), "x": x},
            TypeError,
            '"ids" .* is i32, and the model\'s is i64',
        ),
        ({"ids": ids, "x": x.astype(float)}, TypeError, '"x" .* is f64, and the model\'s is f32'),
        (
            {"ids": ids.T, "x": x},
            ValueError,
            r'"ids" .* is \[3, 2\], and the model\'s is \[\?, 3\]',
        ),
        ({"ids": ids}, ValueError, 'lacks "x"'),
        ({"ids": ids, "z": x}, ValueError, r"no input 'z' \(it has \['ids', 'x'\]\)"),
        ({"ids": ids + 4, "x": x}, IndexError, "index 4"),
    ]:
        with pytest.raises(error, match=text):
            loaded.run(inputs)["y"].tolist()
    assert_array_equal(outputs_of(loaded, ids=ids + 3, x=x), x[ids + 3])


def test_a_run_writes_into_the_callers_arrays(on_cpu):
    loaded, x = lt.Model(model("x", ["y = Neg x"], "y")), floats(2, 3)
    for out in np.zeros((2, 3), "f"), np.zeros((3, 2), "f").T:
        loaded.run({"x": x}, out={"y": out})
        assert_array_equal(out, -x)
    with pytest.raises(ValueError, match="`out` lacks 'y'"):
        loaded.run({"x": x}, out={})


def test_threads_share_a_model():
    loaded = lt.Model(encoder())

    def run(seed):
        x, mask = floats(1 + seed % 5, 5, 8, seed=seed), floats(5)
        assert_allclose(outputs_of(loaded, x=x, mask=mask), encoder_by_numpy(x, mask), 1e-4, 1e-5)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(40)))


def dequantized(codes, scale, zero_point):
    return (codes.astype(float) - zero_point) * scale


@pytest.mark.parametrize("bias_scale", [1, 3])
def test_a_convolution_in_the_qdq_form(bias_scale):
    """A bias that is not in the units of the sums leaves the convolution in floats."""
    draw = np.random.default_rng(0).integers
    x, w, b = (
        draw(0, 256, (2, 3, 9), np.uint8),
        draw(-128, 128, (4, 3, 1), np.int8),
        draw(-999, 999, 4, np.int32),
    )
    scales, zero = np.float32([0.5, 0.25, 2, 1]), np.uint8(100)
    nodes = [
        "a = DequantizeLinear x half zero",
        node("filters = DequantizeLinear w scales", axis=0),
        node("bias = DequantizeLinear b units", axis=0),
        node("c = Conv a filters bias", pads=[1, 0]),
        "y = QuantizeLinear c step zero",
    ]
    y = result(
        nodes,
        x,
        w=w,
        b=b,
        scales=scales,
        units=scales / 2 * bias_scale,
        half=0.5,
        step=128.0,
        zero=zero,
    )
    sums = (
        np.einsum("nci,oc->nio", np.pad(x - 100.0, [(0, 0), (0, 0), (1, 0)]), w[..., 0])
        + b * bias_scale
    )
    assert_array_equal(y.swapaxes(1, 2), np.clip(np.round(sums * scales / 256) + 100, 0, 255))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("transposed", [0, 1])
def test_a_product_in_the_qdq_form(axis, transposed):
    draw = np.random.default_rng(0).integers
    x, w, zeros = (
        draw(0, 256, (3, 20), np.uint8),
        draw(-128, 128, (20, 20), np.int8),
        draw(-9, 9, 20, np.int8),
    )
    nodes = [
        "a = DequantizeLinear x half zero",
        node("b = DequantizeLinear w scales zeros", axis=axis),
        node("y = Gemm a b scales", transB=transposed),
    ]
    y = result(nodes, x, w=w, scales=floats(20), zeros=zeros, half=0.5, zero=np.uint8(7))
    b = dequantized(w, *(np.expand_dims(vector, 1 - axis) for vector in (floats(20), zeros)))
    assert_allclose(y, dequantized(x, 0.5, 7) @ (b.T if transposed else b) + floats(20), 1e-5, 0.02)


@pytest.mark.parametrize("dtype", ["int4", "int8"])
@pytest.mark.parametrize(
    ("axis", "block", "shape"), [(1, 0, (6,)), (0, 0, (40,)), (0, 16, (3, 6)), (0, 8, (5, 6))]
)
def test_a_product_whose_weight_alone_is_quantized(dtype, axis, block, shape):
    codes, x, scales = (
        np.random.default_rng(0).integers(-8, 8, (40, 6), np.int8),
        floats(3, 40),
        floats(*shape),
    )
    pairs = (codes.ravel()[::2] & 15) | codes.ravel()[1::2] << 4
    weight = raw_tensor("w", dtype, (40, 6), (9, (pairs if dtype == "int4" else codes).tobytes()))
    nodes = [node("b = DequantizeLinear w scales", axis=axis, block_size=block), "y = MatMul x b"]
    loaded = lt.Model(model("x", nodes, "y", [weight, *weights(scales=scales)], opset=21))
    spread = scales.repeat(block, 0)[:40] if block else np.expand_dims(scales, 1 - axis)
    assert_allclose(outputs_of(loaded, x=x), x @ dequantized(codes, spread, 0), 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("pads", "value", "own"),
    [
        ([0, 0, 2, 0, 0, 1], 0.0, 0),
        ([0, 0, 2, 0, 0, 1], 1.0, 0),
        ([0, 0, 2, 0, 0, 1], 0.0, 1),
        ([1, 0, 0, 0, 0, 0], 0.0, 0),
    ],
)
def test_padding_before_a_convolution(pads, value, own):
    x, w = floats(2, 3, 4), floats(5, 3, 1, seed=1)
    y = result(
        ["p = Pad x pads value", node("y = Conv p w", pads=[own, 0])],
        x,
        w=w,
        pads=pads,
        value=value,
    )
    padded = np.pad(
        np.pad(x, np.reshape(pads, (2, 3)).T, constant_values=value), [(0, 0), (0, 0), (own, 0)]
    )
    assert_allclose(y, np.einsum("nci,oc->noi", padded, w[..., 0]), 1e-5, 1e-5)


def test_a_signal_ends_an_endless_loop():
    def ring(*_):
        raise TimeoutError

    body = graph("i c a", ["b = Neg a"], "c b")
    loaded = lt.Model(model("x", [node("y = Loop _ _ x", body=body)], "y"))
    before = signal.signal(signal.SIGVTALRM, ring)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    with pytest.raises(TimeoutError):
        loaded.run({"x": floats(2)})
    signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("precision", [None, "bf16"])
def test_tied_embeddings_are_in_memory_once(on_cpu, precision):
    """The rows that are looked up keep the file's precision, so with bf16 there are two tables."""
    table, ids = floats(3000, 96), np.int64([[2999, -3, 0]])
    nodes = ["rows = Gather table ids", "columns = Transpose table", "y = MatMul rows columns"]
    before = lt.memory_stats("cpu").used_bytes
    loaded = lt.Model(model("ids", nodes, "rows y", weights(table=table)), precision=precision)
    assert lt.memory_stats("cpu").used_bytes - before < table.nbytes * (1.7 if precision else 1.2)
    rows, y = outputs_of(loaded, ids=ids)
    assert_array_equal(rows, table[ids])
    assert_allclose(y, table[ids] @ table.T, atol=0.3 if precision else 1e-4)


@pytest.mark.parametrize("device", ["cpu", "cpu:0"])
def test_each_weight_lies_once_on_the_models_device(on_cpu, device):
    """There is a weight that is packed in each way, and one that stays as it is."""
    try:
        pools = {name: lt.memory_stats(name).used_bytes for name in ("cpu", "cpu:0")}
    except RuntimeError as error:
        pytest.skip(str(error))
    arrays = {"table": floats(700, 96), "filters": floats(192, 96, 3), "matrix": floats(192, 256)}
    arrays |= {"w": floats(1, 256, 256), "r": floats(1, 256, 256)}
    nodes = ["rows = Gather table ids", node("image = Transpose rows", perm=[0, 2, 1])]
    nodes += ["maps = Conv image filters", node("steps = Transpose maps", perm=[2, 0, 1])]
    nodes += ["mixed = MatMul steps matrix", "y = RNN mixed w r"]
    loaded = lt.Model(model("ids", nodes, "y", weights(**arrays)), device=device)
    assert str(loaded.run({"ids": np.arange(9)[None]})["y"].device) == device
    total = sum(x.nbytes for x in arrays.values())
    shares = {name: (lt.memory_stats(name).used_bytes - pools[name]) / total for name in pools}
    assert 1 <= shares.pop(device) < 1.14  # A size class may add an eighth.
    assert max(shares.values()) < 0.01


@pytest.mark.parametrize(("opset", "expected"), [(23, 2), (24, 1)])
def test_a_mask_of_one_key_broadcasts_or_hides_the_others(opset, expected):
    x, values = np.zeros((1, 1, 2, 1), "f"), np.float32([[[[1], [3]]]])
    y = result(
        ["y = Attention x x values mask"], x, opset, values=values, mask=np.ones((2, 1), bool)
    )
    assert_array_equal(y, x + expected)


def test_a_lookup_in_a_table_of_four_bits():
    table = raw_tensor("table", "int4", (2, 18), (9, bytes(range(0x79, 0x8B))))
    lookup = node("y = com.microsoft.GatherBlockQuantized table x scales", block_size=16)
    loaded = lt.Model(
        model("x", [lookup], "y", [table, *weights(scales=np.float32([[1, 2], [-3, 4]]))])
    )
    codes = [2, -8, 3, -8, 4, -8, 5, -8, 6, -8, 7, -8, -8, -8, -7, -8, -6, -8]
    assert_array_equal(outputs_of(loaded, x=np.int64([-1])), [codes * np.repeat([-3, 4], [16, 2])])


def test_an_unsigned_weight_may_have_a_zero_point():
    x, w = np.uint8([[255, 1, 7]]), np.uint8([[250, 0], [3, 255], [128, 9]])
    y = result(["y = MatMulInteger x w a b"], x, w=w, a=np.uint8(5), b=np.uint8(131))
    assert_array_equal(y, (x.astype(int) - 5) @ (w.astype(int) - 131))


def test_halves_do_not_overflow_on_the_way_to_a_result_that_fits():
    x, w = np.full((1, 64), 100, np.float16), np.full((64, 1), 100, np.float16)
    for operator in "Gemm", "com.microsoft.FusedMatMul":
        assert_array_equal(result([node(f"y = {operator} x w", alpha=1 / 64)], x, w=w), [[10000]])
    assert_array_equal(result(["y = Mean x x x"], np.float16([30000])), [30000])


def test_a_branch_may_pass_on_more_values_than_a_graph_has_room_for():
    names = [" ".join(f"{letter}{i}" for i in range(140)) for letter in "ab"]
    passing = graph("", [], names[0])
    nodes = [f"{name} = Add x x" for name in names[0].split()]
    nodes += [node(f"{names[1]} = If yes", then_branch=passing, else_branch=passing)]
    nodes += ["found = NonZero b0", "picked = Gather x found", f"y = Sum picked {' '.join(names)}"]
    assert_array_equal(result(nodes, np.float32([1, 2]), yes=True), [[561, 1122]])


def test_a_loop_of_no_steps_does_not_guess_a_dtype():
    body = graph("i go", ["on = Identity go", "each = Identity x"], "on each")
    with pytest.raises(TypeError, match='no dtype for "each"'):
        result([node("y = Loop steps _", body=body)], np.int64([1]), steps=0)


def test_an_output_that_is_listed_twice_has_one_target():
    loaded, y = lt.Model(model("x", ["y = Neg x"], "y y")), np.zeros(2, "f")
    loaded.run({"x": np.float32([1, 2])}, out={"y": y})
    assert_array_equal(y, [-1, -2])


@pytest.mark.parametrize(("steps", "graphs"), [(64, 1), (65, 0)])
def test_a_long_recurrence_is_not_kept_as_a_graph(steps, graphs):
    layer = node("y = RNN x w r", hidden_size=2)
    loaded = lt.Model(model("x", [layer], "y", weights(w=floats(1, 2, 3), r=floats(1, 2, 2))))
    outputs_of(loaded, x=floats(steps, 1, 3))
    assert loaded.graph_count == graphs


def test_graphs_of_many_shapes_reuse_a_few_arenas():
    """The softmax is the only temporary, and the powers of two below it add up to its size."""
    loaded = lt.Model(model("x", ["wide = Softmax x", "y = ReduceMax wide"], "y"))
    x = floats(2048, 1024)
    lt.memory_trim("cpu")
    for rows in range(64, len(x) + 1, 64):
        outputs_of(loaded, x=x[:rows])
    assert lt.memory_stats("cpu").cached_bytes < 2.5 * x.nbytes


@pytest.mark.parametrize(("last", "outputs"), [("Slice mask one two", "y"), ("Neg x", "y mask")])
def test_a_kept_graph_does_not_hold_a_large_mask(last, outputs):
    nodes = ["n = Shape x", node("square = Concat n n", axis=0), "zeros = ConstantOfShape square"]
    nodes += ["mask = Exp zeros", f"row = {last}", "y = Add x row"]
    loaded = lt.Model(model("x", nodes, outputs, weights(one=[1], two=[2])), device="cpu")
    before = lt.memory_stats("cpu").used_bytes
    loaded.run({"x": floats(2000)})
    assert lt.memory_stats("cpu").used_bytes - before < 1 << 20
