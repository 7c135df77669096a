# SPDX-License-Identifier: MIT
"""A batch that check_batch() accepts gives each row the bits that it gets alone."""

import pytest
from onnx_files import model, node, tensor

import libtensor as lt

np = pytest.importorskip("numpy", reason="missing package python3-numpy")

noise = np.random.default_rng(1)
INTEGERS = {"zero": 0, "one": 1, "i0": [0], "i1": [1], "i2": [2], "last": [-1], "end": [2**62]}
INTEGERS |= {"start": [-(2**62)], "heads": [0, 0, 2, 4], "flat": [-1, 8], "across": [4, -1]}
INTEGERS |= {"shift": [1, 0, 0, -1, 0, 0], "margin": [0, 1, 0, 0, 2, 0], "twice": [2, 1, 1]}
INTEGERS |= {"wider": [1, 1, 2]}
FLOATS = {"w": (8, 8), "b": (8,), "v": (4,), "filters": (16, 4, 3), "scale": ()}
WEIGHTS = [tensor(name, np.array(value, "i8")) for name, value in INTEGERS.items()]
WEIGHTS += [tensor(name, np.asarray(noise.random(size), "f4")) for name, size in FLOATS.items()]
ROWS = ["s = Shape x", "n = Gather s zero", "r = Range zero n one"]


def attention(axis):
    return [
        "h = Reshape x heads",
        node("q = Transpose h", perm=[0, 2, 1, 3]),
        node("k = Transpose h", perm=[0, 2, 3, 1]),
        "p = MatMul q k",
        "d = Div p scale",
        node("a = Softmax d", axis=axis),
        "y = MatMul a q",
    ]


APART = {
    "a layer": ["p = MatMul x w", "q = Add p b", node("z = LayerNormalization q b"), "y = Gelu z"],
    "attention": attention(-1),
    "products of rows": [node("t = Transpose x", perm=[0, 2, 1]), "y = MatMul x t"],
    "rows folded into a matrix": ["f = Reshape x flat", "g = Gemm f w b", *ROWS, "y = Reshape g s"],
    "rows second": [
        node("t = Transpose x", perm=[1, 0, 2]),
        "p = MatMul t w",
        node("y = Transpose p", perm=[1, 0, 2]),
    ],
    "an image": ["c = Conv x filters", node("m = MaxPool c", kernel_shape=[2]), "y = Flatten m"],
    "a mean": ["y = ReduceMean x i1"],
    "the first token": [node("y = Gather x zero", axis=1)],
    "ones of its shape": ["s = Shape x", "c = ConstantOfShape s", node("y = Concat c x", axis=1)],
    "rows by their numbers": [*ROWS, "y = Gather x r"],
    "rows by tuples": [*ROWS, "u = Unsqueeze r i1", "y = GatherND x u"],
    "a slice and a margin": ["c = Slice x i1 end i2", "y = Pad c margin"],
    "the standard's attention": [node("y = Attention x x x", q_num_heads=2, kv_num_heads=2)],
    "Microsoft's attention": [node("y = com.microsoft.MultiHeadAttention x x x", num_heads=2)],
    "a norm of a sum": ["y = com.microsoft.SkipLayerNormalization x x b b"],
    "norms of images": [
        "n = BatchNormalization x v v v v",
        "i = InstanceNormalization n v v",
        node("y = GroupNormalization i v v", num_groups=2),
    ],
    "an image made larger": [
        "c = Conv x filters",
        "t = ConvTranspose c filters",
        "s = Shape t",
        "z = Mul s wider",
        node("y = Resize t _ _ z", mode="linear"),
    ],
    "the largest of a half": [node("a c = Split x", axis=2, num_outputs=2), "y i = TopK c i2"],
    "static quantization": ["q = QuantizeLinear x scale", "y = DequantizeLinear q scale"],
    "a running sum": ["y = CumSum x one"],
}
MIXED = {
    "DynamicQuantizeLinear": ["y s z = DynamicQuantizeLinear x"],
    "ReduceMax": ["m = ReduceMax x i0", "y = Sub x m"],
    "Softmax": [node("y = Softmax x", axis=0)],
    "LayerNormalization": [node("y = LayerNormalization x b", axis=0)],
    "FusedAttention|Softmax": attention(0),
    "CumSum": ["y = CumSum x zero"],
    "Slice": ["y = Slice x last start i0 last"],
    "Pad": ["y = Pad x shift"],
    "Tile": ["y = Tile x twice"],
    "Concat": [node("y = Concat x x", axis=0)],
    "Reshape": ["f = Reshape x across", "s = Shape x", "y = Reshape f s"],
    "Mul": [*ROWS, node("f = Cast n", to=1), "y = Mul x f"],
    "Add": [
        *ROWS,
        node("f = Cast r", to=1),
        "u = Unsqueeze f i1",
        "g = Unsqueeze u i1",
        "y = Add x g",
    ],
    "Gather": [*ROWS, "z = Mul r zero", "y = Gather x z"],
    "MatMul": ["f = Flatten x", "t = Transpose f", "p = MatMul f t", "y = MatMul p f"],
    "MaxPool": [node("m y = MaxPool x", kernel_shape=[2])],
    "NonZero": ["y = NonZero x"],
    "RandomUniformLike": ["r = RandomUniformLike x", "y = Add x r"],
}


def load(nodes):
    return lt.Model(model("x", nodes, "y", WEIGHTS, opset=23), device="cpu")


def assert_same_bits_alone(network, x):
    network.check_batch({"x": x})
    alone = [np.asarray(network.run({"x": row[None]})["y"]) for row in x]
    assert np.asarray(network.run({"x": x})["y"]).tobytes() == np.concatenate(alone).tobytes()


@pytest.mark.parametrize("name", APART)
def test_rows_get_the_bits_that_they_get_alone(name):
    network = load(APART[name])
    for rows in 2, 4, 37:
        assert_same_bits_alone(network, noise.standard_normal((rows, 4, 8), "f4"))


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (3, 5), (17, 33), (70, 600), (2, 3, 300)])
def test_products_of_rows_of_any_shape(shape):
    axes = [*range(len(shape) - 1), len(shape), len(shape) - 1]
    for product in "y = MatMul x t", "y = MatMul t x":
        network = load([node("t = Transpose x", perm=axes), product])
        assert_same_bits_alone(network, noise.standard_normal((9, *shape), "f4"))


@pytest.mark.parametrize("operator", MIXED)
def test_the_node_that_mixes_rows_is_named(operator):
    with pytest.raises(RuntimeError, match=f'the ({operator}) node "[a-z]'):
        load(MIXED[operator]).check_batch({"x": np.ones((4, 4, 8), "f4")})


@pytest.mark.parametrize("nodes", [["y = Shape x"], ["y = Transpose x"], ["y = Reshape x flat"]])
def test_an_output_needs_a_row_for_each_row(nodes):
    with pytest.raises(RuntimeError, match='the output "y"'):
        load(nodes).check_batch({"x": np.ones((4, 4, 8), "f4")})


@pytest.mark.parametrize("axes", [[0, 1, 2], [2, 1, -3]])
def test_a_resize_can_blend_rows_and_keep_their_number(axes):
    def resizing(of_rows):
        scales = np.array([of_rows if axis % 3 == 0 else 1.5 for axis in axes], "f4")
        nodes = [node("y = Resize x _ scales", mode="linear", axes=axes)]
        return lt.Model(model("x", nodes, "y", [tensor("scales", scales)]))

    x = noise.standard_normal((4, 4, 8), "f4")
    assert_same_bits_alone(resizing(1), x)
    with pytest.raises(RuntimeError, match="Resize"):
        resizing(1.2).check_batch({"x": x})


def test_the_inputs_need_one_first_extent():
    network = lt.Model(model("x z", ["y = Add x z"], "y"))
    with pytest.raises(ValueError, match=r'"z" in `inputs` is \[1, 2\]'):
        network.check_batch({"x": np.ones((3, 2), "f4"), "z": np.ones((1, 2), "f4")})
