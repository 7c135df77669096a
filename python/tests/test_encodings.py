# SPDX-License-Identifier: MIT
"""Encoded weights. The gguf package is the oracle for GGUF's encodings."""

import copy
import pickle

import numpy as np
import pytest

import libtensor as lt

GGUF = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "IQ4_NL", "Q4_K", "Q5_K", "Q6_K"]
AFFINE = ["affine_i8", "affine_u8", "affine_i4", "affine_u4"]
FORMS = [(name, {}) for name in GGUF] + [
    (name, options)
    for name in AFFINE
    for options in ({}, {"axis": 1}, {"by_tensor": True}, {"block": 48})
]


@pytest.fixture
def gguf():
    return pytest.importorskip("gguf")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def numbers(x):
    return np.asarray(lt.to_device(lt.dequantize(x) if lt.is_quantized(x) else x, "cpu"))


@pytest.mark.parametrize("name", GGUF)
def test_any_bytes_decode_as_the_oracle_says(gguf, name):
    kind = gguf.GGMLQuantizationType[name]
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(size).integers(0, 256, (300, 3 * size), np.uint8)
    encoded = lt.encoded_from(lt.asarray(blocks), (300, 3 * elements), name)
    with np.errstate(invalid="ignore"):
        expected = gguf.quants.dequantize(blocks, kind)
    np.testing.assert_array_equal(numbers(encoded), expected)
    np.testing.assert_array_equal(numbers(lt.pack(encoded)), expected)


@pytest.mark.parametrize("name", GGUF[:5])
def test_encoding_loses_no_more_than_the_oracle(gguf, name):
    kind, weight = gguf.GGMLQuantizationType[name], normal(64, 512)
    theirs = gguf.quants.dequantize(gguf.quants.quantize(weight, kind), kind)
    ours = numbers(lt.encode(lt.asarray(weight), name))
    assert np.square(ours - weight).sum() <= np.square(theirs - weight).sum()


@pytest.mark.parametrize("round_input", [False, True])
@pytest.mark.parametrize(("name", "options"), FORMS)
def test_linear_and_embedding(name, options, round_input):
    weight, x = lt.encode(lt.asarray(normal(37, 512)), name, **options), normal(5, 512)
    groups = x.reshape(5, -1, 32)
    step = np.abs(groups).max(-1, keepdims=True) / np.float32(127)
    seen = (np.round(groups / step) * step).reshape(x.shape) if round_input else x
    product = lt.nn.linear(lt.asarray(x), weight, round_input=round_input)
    np.testing.assert_allclose(numbers(product), seen @ numbers(weight).T, atol=1e-4)
    rows = lt.nn.embedding(lt.asarray([[36, 0]]), weight)
    np.testing.assert_array_equal(numbers(rows), numbers(weight)[np.array([[36, 0]])])


def test_integer_linear():
    x, weight = (
        lt.full((2,), 255, dtype=lt.uint8),
        lt.asarray([[127] * 2, [-128] * 2], dtype=lt.int8),
    )
    assert lt.integer_linear(x, lt.pack(weight)).tolist() == [64770, -65280]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(("name", "options"), FORMS)
def test_files_pickles_and_copies_keep_the_encoding(tmp_path, name, options, packed):
    weight = lt.encode(lt.asarray(normal(3, 256)), name, **options)
    given = lt.pack(weight) if packed else weight
    lt.save(tmp_path / "w.safetensors", {"w": given})
    loaded = lt.load(tmp_path / "w.safetensors")
    assert list(loaded) == ["w"]
    copies = [pickle.loads(pickle.dumps(given)), copy.deepcopy(given)]
    assert [lt.is_packed(x) for x in [loaded["w"], *copies]] == [False, packed, packed]
    for x in [loaded["w"], *copies]:
        assert (lt.encoding_of(x), lt.quantized_block(x)) == (name, options.get("block", 0))
        np.testing.assert_array_equal(numbers(x), numbers(weight))


def test_a_packed_plain_weight_survives_a_pickle():
    weight = lt.pack(lt.ones((3, 5), dtype=lt.bfloat16))
    assert "encoding='bf16', packed=True" in repr(pickle.loads(pickle.dumps(weight)))


@pytest.mark.parametrize(
    ("key", "description", "cause"),
    [
        ("w", "Q4_0 32 0", "does not describe an encoding"),
        ("w", "Q3_K 32 0 0", "not one of"),
        ("w", "Q4_0 64 0 0", "needs"),
        ("w", f"Q4_0 {2**70} 0 0", "elements|large"),
        ("w", "affine_u8 18 0 0", "scale"),
        ("other", "Q4_0 32 0 0", "other"),
    ],
)
def test_a_wrong_description_in_a_file_is_named(tmp_path, key, description, cause):
    writer = pytest.importorskip("safetensors.numpy")
    path, metadata = tmp_path / "w.safetensors", {f"__encoding__.{key}": description}
    writer.save_file({"w": np.zeros((1, 18), np.uint8)}, path, metadata)
    with pytest.raises(ValueError, match=cause):
        lt.load(path)


def test_reserved_names_and_npy_files_are_refused(tmp_path):
    with pytest.raises(ValueError, match="reserved"):
        lt.save(tmp_path / "w.safetensors", {"__encoding__.w": lt.ones(1)})
    with pytest.raises(TypeError, match="`x` is quantized"):
        lt.save(tmp_path / "w.npy", lt.encode(lt.ones(32), "Q8_0"))
    assert not list(tmp_path.iterdir())


def test_a_save_unpacks_one_weight_at_a_time(run_python, tmp_path):
    program = f"""
        import libtensor as lt
        lt.use_device("cpu")
        weights = {{str(i): lt.pack(lt.ones((512, 512))) for i in range(16)}}
        lt.save({str(tmp_path / "w.safetensors")!r}, weights)
        print(lt.memory_stats().peak_used_bytes)
    """
    assert int(run_python(program)) < 20 << 20
