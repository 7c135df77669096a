# SPDX-License-Identifier: MIT
"""Against ONNX Runtime: its own operators, and what the standard's cases leave out."""

import numpy as np
import onnxruntime
import pytest
from onnx_files import model, node, port, tensor

import libtensor as lt

DRAW = np.random.default_rng(0)


def floats(*shape):
    return DRAW.standard_normal(shape).astype(np.float32)


def codes(*shape, dtype=np.uint8):
    return DRAW.integers(np.iinfo(dtype).min // 2, np.iinfo(dtype).max // 2, shape, dtype)


def compare(operator, operands, outputs="y", constants=(), version=19, atol=2e-5, **attributes):
    """An operand is an array or None. Those whose positions are in `constants` are weights."""
    names = ["_" if x is None else f"x{i}" for i, x in enumerate(operands)]
    arrays = {name: np.asarray(x) for name, x in zip(names, operands, strict=True) if x is not None}
    weights = [
        tensor(name, arrays.pop(name)) for name in [f"x{i}" for i in constants] if name in arrays
    ]
    ports = [port(name, x.dtype.name, x.shape) for name, x in arrays.items()]
    only = node(f"{outputs} = {operator} {' '.join(names)}", **attributes)
    data = model(ports, [only], outputs.replace("_", ""), weights, opset=version)
    # With more threads, its quantized LSTM would choose a scale for each thread's rows.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    expected = onnxruntime.InferenceSession(data, options).run(None, arrays)
    loaded = lt.Model(data)
    for _ in range(2):
        for ours, theirs in zip(loaded.run(arrays).values(), expected, strict=True):
            np.testing.assert_allclose(
                np.array(ours.tolist(), theirs.dtype).reshape(ours.shape),
                theirs,
                1e-4,
                atol,
                strict=True,
            )


PADDING = [None, np.int32([5, 3]), np.int32([[1, 1, 0, 1, 1], [0, 1, 1, 1, 0]])]


@pytest.mark.parametrize(
    "mask", [*PADDING, np.int32([5, 4, 0, 2]), (floats(2, 5, 5) > -1).astype(np.int32)]
)
@pytest.mark.parametrize("attributes", [{}, {"scale": 0.3, "qkv_hidden_sizes": [6, 6, 12]}])
def test_attention(mask, attributes):
    operands = [floats(2, 5, 8), floats(8, 24) / 3, floats(24), mask, None, floats(1, 2, 5, 5)]
    compare("com.microsoft.Attention", operands, constants=[1, 2], num_heads=2, **attributes)


def test_attention_with_a_past():
    operands = [floats(2, 3, 8), floats(8, 24) / 3, floats(24), None, floats(2, 2, 2, 4, 4)]
    compare("com.microsoft.Attention", operands, "y present", num_heads=2, unidirectional=1)


@pytest.mark.parametrize("mask", PADDING)
@pytest.mark.parametrize("causal", [0, 1])
def test_multi_head_attention(mask, causal):
    operands = [
        floats(2, 3, 8),
        floats(2, 3, 8),
        floats(2, 3, 8),
        floats(24),
        mask,
        None,
        *floats(2, 2, 2, 2, 4),
    ]
    compare(
        "com.microsoft.MultiHeadAttention", operands, "y k v", num_heads=2, unidirectional=causal
    )


def test_cross_attention():
    operands = [
        floats(2, 3, 8),
        floats(2, 5, 8),
        floats(2, 5, 12),
        floats(28),
        None,
        floats(2, 1, 3, 5),
    ]
    compare("com.microsoft.MultiHeadAttention", operands, num_heads=2)
    compare(
        "com.microsoft.MultiHeadAttention", [floats(2, 3, 8), *floats(2, 2, 2, 5, 4)], num_heads=2
    )


@pytest.mark.parametrize(("batch", "past", "count"), [(2, 0, 5), (2, 6, 1), (1, 4, 3)])
@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"do_rotary": 1, "softcap": 2.0},
        {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 3},
    ],
)
def test_group_query_attention(batch, past, count, is_packed, attributes):
    parts = [floats(batch, count, width) for width in (64, 32, 32)]
    parts = [np.concatenate(parts, -1), None, None] if is_packed else parts
    lengths = [np.full(batch, past + count - 1, np.int32), np.int32(past + count)]
    tables = floats(2, 12, 8) if "do_rotary" in attributes else []
    operands = [*parts, *floats(2, batch, 2, past, 16), *lengths, *tables]
    compare(
        "com.microsoft.GroupQueryAttention",
        operands,
        "y k v",
        num_heads=4,
        kv_num_heads=2,
        **attributes,
    )


def test_group_query_attention_in_a_cache_with_room_and_sequences_of_two_lengths():
    lengths = np.int32([3, 6])
    past = floats(2, 2, 2, 9, 16) * (np.arange(9)[:, None] < lengths[:, None, None, None])
    operands = [floats(2, 1, 64), *floats(2, 2, 1, 32), *past, lengths, np.int32(7)]
    compare("com.microsoft.GroupQueryAttention", operands, "y k v", num_heads=4, kv_num_heads=2)


@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
@pytest.mark.parametrize("positions", [np.int64([2]), np.int64([[0, 5, 1], [3, 3, 2]])])
def test_rotary_embedding(shape, positions):
    compare("com.microsoft.RotaryEmbedding", [floats(*shape), positions, *floats(2, 6, 4)])
    partly = {"rotary_embedding_dim": 4, "num_heads": 2, "interleaved": 1}
    compare(
        "com.microsoft.RotaryEmbedding", [floats(*shape), positions, *floats(2, 6, 2)], **partly
    )


def test_norms():
    x, skip, vectors = floats(2, 3, 8), floats(2, 3, 8), floats(3, 8)
    compare("com.microsoft.SkipLayerNormalization", [x, skip, *vectors], "y _ _ sum", epsilon=0.1)
    compare("com.microsoft.SkipLayerNormalization", [x, skip[0], vectors[0]], epsilon=0.1)
    compare(
        "com.microsoft.SkipSimplifiedLayerNormalization",
        [x, skip, *vectors[:2]],
        "y _ _ sum",
        epsilon=0.1,
    )
    compare("SimplifiedLayerNormalization", [x, vectors[0]], axis=-1, epsilon=0.1)
    tokens, mask = np.int32([[1, 4, 2], [0, 3, 3]]), np.int32([[1, 1, 0], [1, 1, 1]])
    operands = [tokens, tokens % 2, floats(5, 8), floats(4, 8), floats(2, 8), *vectors[:2], mask]
    compare("com.microsoft.EmbedLayerNormalization", operands, "y lengths sum", epsilon=0.1)


def test_activations():
    x = floats(3, 8) * 3
    for name, operands in [
        ("Gelu", []),
        ("QuickGelu", []),
        ("FastGelu", []),
        ("FastGelu", [x[0]]),
        ("BiasGelu", [x[0]]),
    ]:
        compare(f"com.microsoft.{name}", [x, *operands])


@pytest.mark.parametrize("constants", [[], [1]])
def test_fused_matmul(constants):
    operands = [floats(2, 5, 3), floats(4, 5)]
    compare(
        "com.microsoft.FusedMatMul", operands, constants=constants, transA=1, transB=1, alpha=0.5
    )


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(("depth", "block"), [(96, 32), (70, 16), (100, 128)])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_matmul_of_blocks_with_scales_of_any_sign(bits, depth, block, has_zero_points):
    blocks = -(-depth // block)
    scales = floats(40, blocks) * (floats(40, blocks) < 1) / 2**bits
    zero_points = codes(40, -(-blocks * bits // 8)) * 2 if has_zero_points else None
    operands = [
        floats(3, depth),
        codes(40, blocks, block * bits // 8) * 2 + 1,
        scales,
        zero_points,
        None,
        floats(40),
    ]
    sizes = {"K": depth, "N": 40, "bits": bits, "block_size": block}
    compare("com.microsoft.MatMulNBits", operands, constants=[1, 2, 3, 5], **sizes)


@pytest.mark.parametrize("constants", [[], [1, 2, 3]])
def test_quantized_products(constants):
    b, scales, zero_points = (
        codes(20, 7, dtype=np.int8),
        abs(floats(7)) / 50,
        codes(7, dtype=np.int8),
    )
    compare(
        "com.microsoft.DynamicQuantizeMatMul",
        [floats(2, 3, 20), b, scales, zero_points, floats(7)],
        constants=constants,
    )
    operands = [codes(3, 20), b, np.float32(0.01), scales, np.uint8(9), zero_points, floats(7)]
    compare("com.microsoft.MatMulIntegerToFloat", operands, constants=[*constants, 5])


def test_quantized_elementwise_operators():
    a, b, y = [
        (np.float32(scale), np.uint8(zero)) for scale, zero in [(0.113, 3), (0.217, 40), (0.41, 11)]
    ]
    for name in "Add", "Mul":
        compare(f"com.microsoft.QLinear{name}", [codes(4, 5), *a, codes(5), *b, *y])
    compare("com.microsoft.QLinearGlobalAveragePool", [codes(2, 3, 4, 5), *a, *y], channels_last=0)


@pytest.mark.parametrize(("name", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_recurrent_layers_with_lengths(name, gates, direction):
    count = 2 if direction == "bidirectional" else 1
    operands = [
        floats(5, 3, 4),
        floats(count, gates * 6, 4),
        floats(count, gates * 6, 6),
        floats(count, gates * 12),
    ]
    operands += [np.int32([5, 2, 4]), floats(count, 3, 6)]
    operands += [floats(count, 3, 6), floats(count, 18)] if name == "LSTM" else []
    outputs = "y h c" if name == "LSTM" else "y h"
    compare(name, operands, outputs, [1, 2, 3], direction=direction, hidden_size=6, clip=2.0)


def test_recurrent_layers_with_other_activations():
    lists = {
        "activations": ["HardSigmoid", "Tanh", "LeakyRelu"],
        "activation_alpha": [0.3, 0.1],
        "activation_beta": [0.4],
    }
    compare(
        "LSTM",
        [floats(4, 2, 3), floats(1, 20, 3), floats(1, 20, 5)],
        hidden_size=5,
        input_forget=1,
        **lists,
    )
    compare(
        "GRU",
        [floats(4, 2, 3), floats(1, 15, 3), floats(1, 15, 5), floats(1, 30)],
        hidden_size=5,
        linear_before_reset=1,
    )


@pytest.mark.parametrize(("dtype", "shape"), [(np.int8, [2]), (np.uint8, [2]), (np.int8, [2, 20])])
def test_quantized_lstm(dtype, shape):
    weights = [codes(2, 4, 20, dtype=dtype), codes(2, 5, 20, dtype=dtype), floats(2, 40)]
    scales = np.linspace(0.01, 0.02, np.prod(shape), dtype="f").reshape(shape)
    parameters = [scales, np.full(shape, 60 * (dtype is np.uint8), dtype)] * 2
    operands = [floats(3, 2, 4), *weights, None, None, None, None, *parameters]
    compare(
        "com.microsoft.DynamicQuantizeLSTM",
        operands,
        "y h c",
        range(1, 12),
        direction="bidirectional",
        hidden_size=5,
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scales", [[1, 1, 0.7, 3], [1, 1, 1.1, 1 / 3]])
@pytest.mark.parametrize("opset", [9, 10, 11])
def test_resize_in_older_opsets(mode, scales, opset):
    scales = np.maximum(np.float32(scales), 1 if opset == 9 else 0)
    operands = [floats(1, 2, 10, 9), *[np.float32([])] * (opset == 11), scales]
    compare("Upsample" if opset == 9 else "Resize", operands, version=opset, mode=mode)


def test_attributes_that_later_became_inputs():
    x = floats(3, 4, 1)
    for name, attributes in [
        ("Slice", {"starts": [1, -3], "ends": [9, -1]}),
        ("Pad", {"pads": [0, 1, 0, 2, -1, 0], "value": 1.5}),
        ("Clip", {"min": -0.5}),
        ("Squeeze", {}),
        ("Unsqueeze", {"axes": [0, 4]}),
        ("ReduceSum", {"axes": [1], "keepdims": 0}),
        ("LogSoftmax", {"axis": 0}),
        ("Hardmax", {"axis": 0}),
    ]:
        compare(name, [x], version=9, **attributes)
    compare("TopK", [x], "y places", version=9, k=2, axis=1)
    compare("Split", [x], "a b", version=9, split=[1, 2])


def test_long_fourier_transforms():
    compare("STFT", [floats(2, 900, 1), np.int64(160), floats(400), np.int64(400)], atol=2e-3)
    compare("DFT", [floats(2, 256, 2)], inverse=1)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_automatic_padding(auto_pad):
    window = {"auto_pad": auto_pad, "strides": [2, 3]}
    compare("Conv", [floats(1, 4, 7, 8), floats(6, 2, 4, 3)], group=2, **window)
    compare("ConvTranspose", [floats(1, 4, 3, 2), floats(4, 3, 3, 4)], group=2, **window)
    compare("AveragePool", [floats(1, 4, 7, 8)], kernel_shape=[4, 3], **window)


def test_a_window_that_hangs_over_the_padding():
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1}
    compare("AveragePool", [floats(2, 2, 6, 8)], count_include_pad=1, **window)
    compare("MaxPool", [floats(2, 2, 6, 8)], "y places", storage_order=1, **window)


def test_other_quantized_operators():
    a, b, y = [
        (np.float32(scale), np.uint8(zero))
        for scale, zero in [(0.0713, 60), (0.217, 40), (0.0917, 11)]
    ]
    x, unit = codes(1, 3, 5, 6), (np.float32(1 / 256), np.uint8(0))
    compare("com.microsoft.QLinearSigmoid", [x, *a, *unit], constants=range(1, 5))
    compare("com.microsoft.QLinearLeakyRelu", [x, *a, *y], constants=range(1, 5), alpha=0.2)
    compare("com.microsoft.QLinearSoftmax", [x, *a, *unit], constants=range(1, 5), axis=1, opset=13)
    compare("com.microsoft.QLinearAveragePool", [x, *a, *y], kernel_shape=[3, 2], strides=[2, 2])
    compare("com.microsoft.QLinearConcat", [*y, x, *a, codes(1, 2, 5, 6), *b], axis=1)
    compare("com.microsoft.QuantizeLinear", [floats(4), *a])
    compare("com.microsoft.DequantizeLinear", [x, *a])
    weight = [
        codes(7, 20, dtype=np.int8),
        abs(floats(7)) / 99,
        np.zeros(7, np.int8),
        np.arange(7, dtype=np.int32),
    ]
    for result in (), y:
        compare(
            "com.microsoft.QGemm",
            [codes(3, 20), *a, *weight, *result],
            constants=[3, 4, 5],
            transB=1,
            alpha=0.5,
        )


@pytest.mark.parametrize("bits", [4, 8])
def test_a_lookup_in_a_table_of_blocks(bits):
    operands = [codes(5, 64 * bits // 8) * 2, np.int64([[4, -2], [0, 0]]), floats(5, 2)]
    compare(
        "com.microsoft.GatherBlockQuantized", operands, constants=[0, 2], bits=bits, block_size=32
    )


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Relu", []),
        ("Sigmoid", []),
        ("Tanh", []),
        ("LeakyRelu", [0.3]),
        ("HardSigmoid", [0.3, 0.4]),
        ("Clip", [-1.0, 2.0]),
    ],
)
def test_fused_activations(name, parameters):
    listed = {"activation_params": parameters} if parameters else {}
    operands = [floats(1, 2, 5, 5), floats(3, 2, 3, 3), floats(3), floats(1, 3, 3, 3)]
    compare("com.microsoft.FusedConv", operands, activation=name, **listed)
    if name != "Clip":
        named = dict(zip(["activation_alpha", "activation_beta"], parameters, strict=False))
        operands = [floats(2, 5), floats(4, 5), floats(4)]
        compare(
            "com.microsoft.FusedGemm", operands, constants=[1], transB=1, activation=name, **named
        )
