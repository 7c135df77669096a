# SPDX-License-Identifier: MIT
"""npz, sharded safetensors, parts of a file, and floats of 8 bits."""

import json
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

import libtensor as lt

ARRAYS = {
    "plain": np.arange(6, dtype="f4").reshape(2, 3),
    "columns": np.asfortranarray(np.arange(24, dtype="i2").reshape(2, 3, 4)),
    "swapped": np.arange(5, dtype=">u8"),
    "flags/é.x": np.array([True, False]),
    "scalar": np.array(2.5),
    "empty": np.zeros((0, 3), "f2"),
    "large": np.random.default_rng(0).integers(0, 256, 300_000, "u1"),
}


def contents(arrays):
    return {name: (x.dtype.name, x.shape, x.tolist()) for name, x in arrays.items()}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_numpys_archive_loads(tmp_path, save):
    save(tmp_path / "x.npz", **ARRAYS, labels=np.array(["cat"]), objects=np.array([None]))
    loaded = lt.load(tmp_path / "x.npz")
    for name in "labels", "objects":
        with pytest.raises(TypeError, match=f'"{name}" has the unsupported dtype'):
            loaded[name]
        del loaded[name]
    assert contents(loaded) == contents(ARRAYS)


@pytest.mark.parametrize(
    ("save", "method"),
    [(lt.savez, zipfile.ZIP_STORED), (lt.savez_compressed, zipfile.ZIP_DEFLATED)],
)
def test_numpy_loads_our_archive(tmp_path, save, method):
    save(tmp_path / "x", lt.ones(2, requires_grad=True), **ARRAYS)
    with np.load(tmp_path / "x.npz") as loaded:
        assert contents(loaded) == contents({"arr_0": np.ones(2, "f4"), **ARRAYS})
        assert {member.compress_type for member in loaded.zip.infolist()} == {method}


def test_an_archive_of_nothing_and_a_save_that_is_refused(tmp_path):
    path = tmp_path / "x.npz"
    lt.save(path, {})
    assert lt.load(path) == dict(np.load(path)) == {}
    with pytest.raises(TypeError, match=r'"half".*npy has no bf16'):
        lt.save(path, {"a": lt.ones(1), "half": lt.ones(1).bfloat16()})
    with pytest.raises(ValueError, match="no place for `metadata`"):
        lt.save(path, {"a": lt.ones(1)}, metadata={"k": "v"})
    assert lt.load(path) == {} and list(tmp_path.iterdir()) == [path]


def test_a_damaged_archive_is_an_error_and_never_wrong_values(tmp_path):
    path, x = tmp_path / "x.npz", np.arange(50, dtype="f4")
    for save in np.savez, np.savez_compressed:
        save(path, x=x)
        whole, refusals = path.read_bytes(), 0
        for at in range(4, len(whole), 3):
            path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
            try:
                assert [y.tolist() for y in lt.load(path).values()] == [x.tolist()]
            except (ValueError, TypeError, OSError):
                refusals += 1
        assert refusals > len(whole) // 6


def test_another_zip_archive_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("archive/data.pkl", "")
    with pytest.raises(ValueError, match=r"not npz.*data\.pkl.*torch\.save"):
        lt.load(tmp_path / "model.pt")


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.parametrize("name", ["x.npz", "x.safetensors"])
def test_a_part_is_loaded_without_reading_the_rest(tmp_path, name):
    lt.save(tmp_path / name, {"large": lt.ones(2**20), "a": lt.arange(3), "b": lt.ones(1)})
    before = bytes_read()
    part, shapes = lt.load(tmp_path / name, names=["a"]), lt.load(tmp_path / name, device="fake")
    assert bytes_read() - before < 2**20
    assert contents(part) == contents({"a": np.arange(3)})
    assert [x.shape for x in shapes.values()] == [(2**20,), (3,), (1,)]
    assert lt.load(tmp_path / name, names=[]) == {}
    with pytest.raises(ValueError, match='no tensor "c"'):
        lt.load(tmp_path / name, names="c")


def test_a_quantized_tensor_comes_with_its_scales_or_not_at_all(tmp_path):
    weights = {name: lt.encode(lt.randn(4, 32), "affine_i8") for name in ("w", "scale.w")}
    lt.save(tmp_path / "x.safetensors", weights)
    for name, weight in weights.items():
        part = lt.load(tmp_path / "x.safetensors", names=name)
        assert (list(part), part.metadata) == ([name], {})
        assert part[name].dequantize().tolist() == weight.dequantize().tolist()


@pytest.fixture
def index(tmp_path):
    """The shards are links into another folder, as in Hugging Face's cache."""
    (tmp_path / "model").mkdir()
    for number, names in enumerate(["ab", "c"]):
        lt.save(tmp_path / f"blob{number}", {name: lt.full(2, ord(name)) for name in names})
        (tmp_path / f"model/{number}.safetensors").symlink_to(f"../blob{number}")
    path = tmp_path / "model/model.safetensors.index.json"
    files = {"a": "0.safetensors", "b": "0.safetensors", "c": "1.safetensors"}
    path.write_text(json.dumps({"metadata": {}, "weight_map": files}, indent=2), "utf-8-sig")
    return path


def test_shards_load_by_their_index_or_their_folder(index):
    expected = {name: np.full(2, ord(name)) for name in "abc"}
    for path, mmap in (index, False), (index.parent, True):
        assert contents(lt.load(path, mmap=mmap)) == contents(expected)
    index.with_name("0.safetensors").unlink()
    assert list(lt.load(index, names=["c"])) == ["c"]
    with pytest.raises(FileNotFoundError, match=r"0\.safetensors"):
        lt.load(index)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"weight_map": {"c": "0.safetensors"}}', r'0\.safetensors.*no tensor "c"'),
        ('{"weight_map": {"a": "../blob0"}}', "not a file's name in the index's folder"),
        ('{"weight_map": {"a": 1}}', "not a file's name"),
        ('{"hidden_size": 8}', 'no "weight_map"'),
        ('{"weight_map": {', "index is not valid JSON"),
    ],
)
def test_an_index_that_does_not_fit_its_shards(index, text, words):
    index.write_text(text)
    with pytest.raises(ValueError, match=words):
        lt.load(index)


def test_a_folder_must_have_one_set_of_tensors(index):
    index.unlink()
    with pytest.raises(IsADirectoryError, match="several"):
        lt.load(index.parent)
    with pytest.raises(IsADirectoryError, match="no safetensors"):
        lt.load(index.parent.parent)


NAN, INF = float("nan"), float("inf")
# These come from the tables of the OCP's specifications of FP8 and of microscaling, and of ONNX.
FP8 = {
    "F8_E4M3": {0x01: 2**-9, 0x08: 2**-6, 0x3C: 1.5, 0x7E: 448, 0x7F: NAN, 0x80: -0.0, 0xFF: NAN},
    "F8_E5M2": {0x01: 2**-16, 0x3E: 1.5, 0x7B: 57344, 0x7C: INF, 0x7D: NAN, 0xFC: -INF},
    "F8_E4M3FNUZ": {0x01: 2**-10, 0x40: 1, 0x7F: 240, 0x80: NAN, 0xFF: -240},
    "F8_E5M2FNUZ": {0x01: 2**-17, 0x40: 1, 0x7F: 57344, 0x80: NAN},
    "F8_E8M0": {0x00: 2**-127, 0x7F: 1, 0xFE: 2.0**127, 0xFF: NAN},
}


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("dtype", FP8)
def test_floats_of_8_bits_are_widened(tmp_path, dtype, mmap):
    header = json.dumps({"x": {"dtype": dtype, "shape": [16, 16], "data_offsets": [0, 256]}})
    path = tmp_path / "x.safetensors"
    path.write_bytes(struct.pack("<Q", len(header)) + header.encode() + bytes(range(256)))
    x = lt.load(path, mmap=mmap, device="cpu")["x"]
    assert (x.dtype, x.shape) == (lt.bfloat16, (16, 16))
    values = x.ravel().tolist()
    assert [str(values[code]) for code in FP8[dtype]] == [
        str(float(v)) for v in FP8[dtype].values()
    ]
    finite = [value for value in values[:128] if np.isfinite(value)]
    assert finite == sorted(set(finite))


@pytest.mark.parametrize("save", [lt.savez, lt.savez_compressed])
def test_pythons_floats_are_saved_whole(tmp_path, save):
    save(tmp_path / "a", [[1, 1e300]], rate=0.1, steps=3, allow_pickle=False)
    with lt.load(tmp_path / "a.npz") as ours:
        assert ours.files == ["arr_0", "rate", "steps"]
    with np.load(tmp_path / "a.npz") as saved:
        assert {name: x.tolist() for name, x in saved.items()} == {
            "arr_0": [[1, 1e300]],
            "rate": 0.1,
            "steps": 3,
        }
