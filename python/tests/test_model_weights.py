# SPDX-License-Identifier: MIT
"""The weights of a model's convolutions and recurrent layers: their shapes, and their packing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx_files import model, node
from test_model import floats, outputs_of, result, weights

import libtensor as lt


@pytest.mark.parametrize(
    ("name", "shape"),
    [("W", (1, 1, 3)), ("W", (2, 8, 3)), ("R", (1, 1, 2)), ("R", (1, 10, 2)), ("B", (1, 20))],
)
def test_a_recurrent_weight_of_the_wrong_shape_is_refused(name, shape):
    arrays = {"W": floats(1, 8, 3), "R": floats(1, 8, 2), "B": floats(1, 16), name: floats(*shape)}
    with pytest.raises(ValueError, match=f"{name} is .*, and the layer needs"):
        result([node("y = LSTM x W R B", hidden_size=2)], floats(4, 1, 3), **arrays)


def test_a_kernel_shape_that_the_weight_lacks_is_refused():
    with pytest.raises(ValueError, match="kernel_shape has 2 where the weight has 3"):
        result([node("y = Conv x w", kernel_shape=[2])], floats(1, 1, 5), w=floats(1, 1, 3))


@pytest.mark.parametrize("image", [np.uint8, np.int8])
@pytest.mark.parametrize("filters", [np.uint8, np.int8])
def test_integer_convolutions_may_share_a_packed_weight(image, filters):
    draw = np.random.default_rng(0)
    x = draw.integers(0, 256, (1, 5, 4)).astype(image)
    w, zeros = (draw.integers(0, 256, shape).astype(filters) for shape in [(17, 5, 4), 17])
    nodes = ["a = ConvInteger x w seven zeros", "b = ConvInteger x w", "y = Sub a b"]
    centred = ((x.astype(int) - 7) * (w.astype(int) - zeros[:, None, None])).sum((1, 2))
    expected = centred - (x.astype(int) * w).sum((1, 2))
    assert_array_equal(result(nodes, x, w=w, zeros=zeros, seven=image(7)), expected[None, :, None])


def byte_weights(*shape):
    return np.ones(shape, np.uint8)


@pytest.mark.parametrize(
    ("layer", "x", "w"),
    [
        ("y = ConvInteger x w", byte_weights(1, 512, 4), byte_weights(512, 512, 2)),
        ("y = com.microsoft.FusedConv x w", floats(1, 256, 4), floats(512, 256, 1)),
        (
            "y = com.microsoft.DynamicQuantizeLSTM x w w _ _ _ _ _ scale zero scale zero",
            floats(1, 1, 256),
            byte_weights(1, 256, 1024),
        ),
    ],
    ids=["integer", "fused", "recurrent"],
)
def test_a_weight_is_neither_widened_nor_held_twice(layer, x, w):
    constants = weights(w=w, scale=np.float32([0.5]), zero=np.uint8([3]))
    before = lt.memory_stats("cpu").used_bytes
    loaded = lt.Model(model("x", [layer], "y", constants), device="cpu")
    outputs_of(loaded, x=x)
    assert lt.memory_stats("cpu").used_bytes - before < 1.5 * layer.count(" w") * w.nbytes
