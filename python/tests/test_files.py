# SPDX-License-Identifier: MIT
"""Files, against NumPy and the safetensors package. The C tests have more on damaged ones."""

import itertools
import json
import os
from pathlib import Path

import numpy as np
import pytest

import libtensor as lt

DTYPES = [dtype.name for dtype in lt.DType if dtype is not lt.bfloat16]
SHAPES = [(), (0,), (3, 0, 2), (7,), (2, 3, 4)]
MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def any_bits(dtype, shape):
    """NaNs with payloads and subnormal numbers among them."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    octets = np.random.default_rng(size).integers(0, 2 if dtype == "bool" else 256, size, np.uint8)
    return octets.view(dtype).reshape(shape)


def assert_same_bits(x, array):
    assert (x.dtype.name, x.shape) == (array.dtype.name, array.shape)
    assert x.tobytes() == array.tobytes()


def mapped_ranges(path):
    lines = Path("/proc/self/maps").read_text().splitlines()
    spans = [line.split()[0] for line in lines if line.endswith(str(path.resolve()))]
    return [range(*(int(end, 16) for end in span.split("-"))) for span in spans]


@pytest.fixture
def safetensors():
    pytest.importorskip("safetensors.numpy")
    return pytest.importorskip("safetensors")


@pytest.mark.parametrize("dtype", DTYPES)
def test_numpys_files_load_bit_for_bit(tmp_path, dtype):
    cases = itertools.product(SHAPES, "CF", "<>", [1, 2, 3])
    for number, (shape, order, endian, version) in enumerate(cases):
        array, path = any_bits(dtype, shape), tmp_path / f"{number}.npy"
        with path.open("wb") as file:
            stored = array.astype(array.dtype.newbyteorder(endian), order=order)
            np.lib.format.write_array(file, stored, (version, 0))
        assert_same_bits(lt.load(path), array)
        assert_same_bits(lt.load(path, mmap=True), array)


@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_reads_our_files_bit_for_bit(tmp_path, dtype):
    path = tmp_path / "é à.npy"
    for shape in SHAPES:
        for array in any_bits(dtype, shape), any_bits(dtype, shape).T:
            lt.save(path, lt.asarray(array))
            assert_same_bits(lt.asarray(np.load(path)), array)


def sample_dict():
    cases = itertools.product(DTYPES, SHAPES)
    return {f'{dtype} "层" {shape}': any_bits(dtype, shape) for dtype, shape in cases}


def test_the_safetensors_packages_files_load_bit_for_bit(tmp_path, safetensors):
    path, arrays = tmp_path / "é à.safetensors", sample_dict()
    safetensors.numpy.save_file(arrays, path, metadata={"clé": "a\nb"})
    loaded = lt.load(path)
    assert (loaded.keys(), loaded.metadata) == (arrays.keys(), {"clé": "a\nb"})
    for name, array in arrays.items():
        assert_same_bits(loaded[name], array)


def test_the_safetensors_package_reads_our_files_bit_for_bit(tmp_path, safetensors):
    path, arrays = tmp_path / "w.safetensors", sample_dict()
    halves = lt.asarray([1, -2.5], dtype=lt.bfloat16)
    lt.save(path, {"halves": halves, **arrays}, metadata={"clé": "✓"})
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == {"clé": "✓"}
        for name, array in arrays.items():
            assert_same_bits(lt.asarray(file.get_tensor(name)), array)
    record = dict(safetensors.deserialize(path.read_bytes()))["halves"]
    assert (record["dtype"], bytes(record["data"])) == ("BF16", b"\x80\x3f\x20\xc0")


def test_a_real_model_is_mapped_without_a_copy(run_python, safetensors):
    answer = run_python(f"""
        import json, os, sys
        sys.stderr = open(os.devnull, "w")
        from huggingface_hub import hf_hub_download
        try:
            print(json.dumps({{"path": hf_hub_download("{MODEL}", "model.safetensors")}}))
        except Exception as error:
            print(json.dumps({{"error": repr(error)[:200]}}))
    """)
    download = json.loads(answer)
    if "error" in download:
        pytest.skip(f"{MODEL} cannot be downloaded: {download['error']}")
    path, before = Path(download["path"]), lt.memory_stats().used_bytes
    model = lt.load(path, device="cpu", mmap=True)
    assert lt.memory_stats().used_bytes <= before
    (mapping,) = mapped_ranges(path)
    assert all(lt.data_ptr(x) in mapping for x in model.values())
    assert model["embeddings.word_embeddings.weight"].shape == (30522, 384)
    with safetensors.safe_open(path, "numpy") as file:
        assert sorted(model) == sorted(file.keys())
        for name, x in model.items():
            assert_same_bits(x, file.get_tensor(name))


@pytest.mark.parametrize("padding", range(4))
def test_misaligned_data_loads_on_every_device(tmp_path, padding):
    path, array = tmp_path / "w.safetensors", any_bits("float32", (7,))
    header = b'{"x":{"dtype":"F32","shape":[7],"data_offsets":[0,28]}}' + b" " * padding
    path.write_bytes(len(header).to_bytes(8, "little") + header + array.tobytes())
    for device, mmap in itertools.product(lt.__array_namespace_info__().devices(), [False, True]):
        x = lt.load(path, device=device, mmap=mmap)["x"]
        assert x.device == device
        assert_same_bits(x, array)


@pytest.mark.parametrize("dtype", ["<i4", ">i4", "bool"])
def test_a_file_of_many_reads_loads_on_every_device(tmp_path, dtype):
    path, array = tmp_path / "x.npy", any_bits(np.dtype(dtype).name, (5, 1_000_003))
    np.save(path, array.astype(dtype))
    for device in *lt.__array_namespace_info__().devices(), lt.PinnedFor("cpu"):
        if not isinstance(device, lt.PinnedFor) or dtype == "bool":  # within the memlock limit
            assert_same_bits(lt.load(path, device=device), array)


def test_numpy_may_save_a_tensor_over_the_file_that_it_came_from(tmp_path, run_python):
    path, array = tmp_path / "x.npy", np.arange(100_000)
    np.save(path, array)
    run_python(f"""
        import numpy as np, libtensor as lt
        np.save({str(path)!r}, np.asarray(lt.load({str(path)!r}, device="cpu")))
    """)
    assert np.array_equal(np.load(path), array)


@pytest.mark.parametrize("suffix", [".npy", ".safetensors"])
def test_a_tensor_keeps_its_values_when_its_file_is_rewritten_or_cut(tmp_path, run_python, suffix):
    path, ones = tmp_path / f"x{suffix}", lt.ones(100_000)
    lt.save(path, ones if suffix == ".npy" else {"x": ones})
    output = run_python(f"""
        import libtensor as lt
        x = lt.load({str(path)!r})
        x = x["x"] if isinstance(x, dict) else x
        with open({str(path)!r}, "r+b", buffering=0) as file:
            file.write(bytes(300_000))
            print(x.sum().item())
            file.truncate(0)
            print(x.sum().item())
    """)
    assert output.split() == ["100000.0"] * 2


@pytest.mark.parametrize(
    "change", ["truncate(1000)", "write(bytes(100_000))", "write(bytes(10**6))"]
)
def test_a_file_that_changes_during_the_load_is_an_error(tmp_path, run_python, change):
    path = tmp_path / "w.safetensors"
    lt.save(path, {"x": lt.ones(100_000)})
    os.utime(path, (0, 0))
    output = run_python(f"""
        import ctypes, glob, os, libtensor as lt
        libc, jansson = ctypes.CDLL(None), ctypes.CDLL("libjansson.so.4")
        libc.malloc.restype = ctypes.c_void_p

        # The parser allocates after the file has been opened, and before its data is read.
        @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)
        def allocate(size):
            if {str(path.resolve())!r} in map(os.path.realpath, glob.glob("/proc/self/fd/*")):
                with open({str(path)!r}, "r+b") as file:
                    file.seek(1000)
                    file.{change}
            return libc.malloc(size)

        lt.ones(1)
        jansson.json_set_alloc_funcs(allocate, libc.free)
        try:
            lt.load({str(path)!r})
        except RuntimeError as error:
            print(error)
    """)
    assert "changed while it was being read" in output


def test_a_load_takes_no_more_memory_than_its_tensors(tmp_path, run_python):
    path = tmp_path / "w.safetensors"
    lt.save(path, {f"{i}": lt.ones(1).expand(4096, 1025) for i in range(8)})
    output = run_python(f"""
        import re, libtensor as lt

        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024

        before = peak()
        weights = lt.load({str(path)!r}, device="cpu")
        print(peak() - before)
    """)
    assert 0.95 < int(output) / path.stat().st_size < 1.05


def write_by_hand(path, header, data):
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def test_metadata_may_hold_null_characters(tmp_path):
    path, metadata = tmp_path / "w.safetensors", {"a": "x\0y", "b": "\0"}
    write_by_hand(path, {"__metadata__": metadata}, b"")
    assert lt.load(path).metadata == metadata
    lt.save(path, lt.load(path))
    assert json.loads(path.read_bytes()[8:]) == {"__metadata__": metadata}


@pytest.mark.parametrize(("dtype", "count"), [("C64", 1), ("F4", 16)])
def test_a_tensor_of_an_unsupported_dtype_fails_alone_and_by_name(tmp_path, dtype, count):
    path = tmp_path / "w.safetensors"
    header = {
        "a": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]},
        "odd": {"dtype": dtype, "shape": [count], "data_offsets": [4, 12]},
        "b": {"dtype": "F32", "shape": [1], "data_offsets": [12, 16]},
    }
    write_by_hand(path, header, np.arange(4, dtype="f4").tobytes())
    loaded = lt.load(path)
    assert list(loaded) == ["a", "odd", "b"]
    assert (loaded["a"].tolist(), loaded["b"].tolist()) == ([0], [3])
    for use in (
        lambda: loaded["odd"],
        lambda: loaded.get("odd"),
        lambda: [x.shape for x in loaded.values()],
        lambda: lt.save(path, loaded),
        lambda: lt.save(path, {**loaded}),
    ):
        with pytest.raises(TypeError, match=f'"odd" has the unsupported dtype "{dtype}"'):
            use()
    lt.Generator(1).load_state_dict({**loaded, **lt.Generator(2).state_dict()})
    del loaded["odd"]
    lt.save(path, loaded)
    assert list(lt.load(path)) == ["a", "b"]


def test_a_mapping_lasts_as_long_as_its_last_borrower(tmp_path):
    path = tmp_path / "x.npy"
    lt.save_npy(path, [1, 2, 3])
    array = np.asarray(lt.load_npy(path, device="cpu", mmap=True)[1:])
    assert array.ctypes.data in mapped_ranges(path)[0]
    array[0] = 7
    assert (array.tolist(), np.load(path).tolist()) == ([7, 3], [1, 2, 3])
    del array
    assert not mapped_ranges(path)


def test_order_and_metadata_survive_a_load_and_a_save_over_the_file(tmp_path):
    path = tmp_path / "w.safetensors"
    lt.save_safetensors(path, lt.TensorDict({"z": lt.arange(3), "a": lt.ones(2)}, {"epoch": "3"}))
    first = lt.load_safetensors(path)
    first["z"] += 1
    lt.save(path, first)
    second = lt.load(os.fsencode(path), device="reference")
    assert (list(second), second.metadata) == (["z", "a"], {"epoch": "3"})
    assert first["z"].tolist() == second["z"].tolist() == [1, 2, 3]
    assert second["a"].device == "reference"


def test_the_contents_decide_the_format(tmp_path):
    lt.save_npy(tmp_path / "a.safetensors", lt.ones(2))
    lt.save_safetensors(tmp_path / "b.npy", {"x": lt.ones(2)})
    assert lt.load(tmp_path / "a.safetensors").tolist() == [1, 1]
    assert lt.load(tmp_path / "b.npy")["x"].tolist() == [1, 1]


def test_a_file_that_cannot_be_loaded_says_why(tmp_path):
    (tmp_path / "x.npz").write_bytes(b"PK\3\4 and no more")
    np.save(tmp_path / "objects.npy", np.array([None]))
    (tmp_path / "lfs.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "cut.npy").write_bytes(b"\x93NU")
    for name, error, cause in [
        ("x.npz", ValueError, r"x\.npz.*damaged"),
        ("objects.npy", TypeError, "pickled"),
        ("lfs.safetensors", ValueError, "Git LFS"),
        ("cut.npy", ValueError, "cut off"),
        ("none.npy", FileNotFoundError, "none.npy"),
        (os.fsdecode(b"\xff.npy"), FileNotFoundError, "xff"),
        (".", ValueError, "lfs.safetensors.*Git LFS"),
    ]:
        with pytest.raises(error, match=cause):
            lt.load(tmp_path / name)


def test_a_refused_save_writes_nothing(tmp_path):
    x = lt.ones(2)
    for name, value, metadata, error in [
        ("x.npy", {"x": x}, None, ValueError),
        ("x.safetensors", x, None, ValueError),
        ("x.npy", x, {"k": "v"}, ValueError),
        ("x.npy", x.to(lt.bfloat16), None, TypeError),
        ("x.safetensors", {1: x}, None, TypeError),
        ("x.safetensors", {"a\0b": x}, None, ValueError),
        ("x.safetensors", {"x": {"y": x}}, None, TypeError),
        ("x.safetensors", {"x": x}, {"epoch": 3}, TypeError),
        ("no/x.npy", x, None, FileNotFoundError),
    ]:
        with pytest.raises(error):
            lt.save(tmp_path / name, value, metadata=metadata)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("descr", [*"?bBhHiIqQefd", ">d", "<H", *DTYPES])
def test_an_npy_dtype_may_be_spelled_as_a_letter_or_a_name(tmp_path, descr):
    path = tmp_path / "x.npy"
    with path.open("wb") as file:
        header = {"descr": descr, "fortran_order": False, "shape": (3,)}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(np.array([1, 0, 100], descr).tobytes())
    x, array = lt.load_npy(path), np.load(path)
    assert (x.dtype.name, x.tolist()) == (array.dtype.name, array.tolist())
