# SPDX-License-Identifier: MIT
"""Files that each release saved, in tests/saved, open whole. Run this file to add a release's."""

import gzip
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import libtensor as lt

SAVED = Path(__file__).resolve().parents[2] / "tests/saved"
MAIN_JOB = Path(lt.__file__).parents[2] / "bin/fashion_mnist"
NUMPY_DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
METADATA = {"note": 'naïve "text"\n', "": ""}
OPTIMIZERS = {
    "adam": lambda leaves: lt.optim.Adam(leaves, lr=0.125),
    "sgd": lambda leaves: lt.optim.SGD(leaves, lr=0.125, momentum=0.5),
}

each_release = pytest.mark.parametrize(
    "folder", sorted(SAVED.glob("*")), ids=lambda path: path.name
)


def extremes(dtype):
    if dtype == "bool":
        return np.array([[True, False, True], [False, False, True]])
    if "int" in dtype:
        return np.array([[np.iinfo(dtype).min, 0, 1], [2, 100, np.iinfo(dtype).max]], dtype)
    info = np.finfo(dtype)
    return np.array([[info.min, -0.0, info.smallest_subnormal], [1 / 3, np.inf, np.nan]], dtype)


ARRAYS = {dtype: extremes(dtype) for dtype in NUMPY_DTYPES.split()}
ARRAYS |= {"scalar": np.array(2.5), "empty": np.zeros((0, 3), "int8")}
BFLOAT16 = [1.5, -(2.0**127), 2.0**-133]

# Each of these encodings holds the numbers exactly.
STEPS = np.tile(np.arange(-8, 8, dtype="float32"), (2, 2)) / 4
QUANTIZED = {
    "Q4_0": lambda x: lt.encode(x, "Q4_0"),
    "affine_u4": lambda x: lt.encode(x, "affine_u4", block=16),
    "affine_i8": lambda x: lt.quantize(x, lt.full((32,), 0.125), 3, axis=1),
}


def assert_holds(tensor, array):
    found = np.asarray(tensor)
    assert (found.dtype, found.shape, found.tobytes()) == (
        array.dtype,
        array.shape,
        array.tobytes(),
    )


def train(name, steps, checkpoint=None):
    """Noisy descent on a bowl; gives a checkpoint."""
    start = checkpoint["weights"].clone() if checkpoint else lt.asarray([1.0, -2.0, 3.0])
    weights, random = start.requires_grad_(), lt.Generator(7)
    parts = {"optimizer.": OPTIMIZERS[name]([weights]), "random.": random}
    for prefix, part in parts.items() if checkpoint else ():
        state = {k.removeprefix(prefix): v for k, v in checkpoint.items() if k.startswith(prefix)}
        part.load_state_dict(state)
    for _ in range(steps):
        lt.sum((weights - lt.rand((3,), generator=random)) ** 2).backward()
        parts["optimizer."].step()
        parts["optimizer."].zero_grad()
    states = {p + k: v for p, part in parts.items() for k, v in part.state_dict().items()}
    return {"weights": weights.detach()} | states


@each_release
def test_safetensors_keep_their_bits_order_and_text(folder):
    tensors = lt.load(folder / "tensors.safetensors")
    assert list(tensors) == [*ARRAYS, "bfloat16 ½"]
    assert tensors.metadata == METADATA
    for name, array in ARRAYS.items():
        assert_holds(tensors[name], array)
    assert (tensors["bfloat16 ½"].dtype, tensors["bfloat16 ½"].tolist()) == (lt.bfloat16, BFLOAT16)


@each_release
def test_npy_files_keep_their_bits(folder):
    for name, array in ARRAYS.items():
        assert_holds(lt.load(folder / f"{name}.npy"), array)


@each_release
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_job_goes_on_from_its_checkpoint(folder, name):
    resumed, unbroken = train(name, 2, lt.load(folder / f"{name}.safetensors")), train(name, 5)
    assert list(resumed) == list(unbroken)
    for key, tensor in unbroken.items():
        # The file may come from another instruction set, which rounds otherwise.
        np.testing.assert_allclose(np.asarray(resumed[key]), np.asarray(tensor), rtol=1e-5)


@pytest.mark.parametrize(("saved", "own"), [("adam", "SGD"), ("sgd", "Adam"), ("sgd", "AdamW")])
@each_release
def test_a_saved_state_is_not_taken_for_another_algorithms(folder, saved, own):
    optimizer = getattr(lt.optim, own)([lt.zeros(3).requires_grad_()])
    with pytest.raises(ValueError, match=f"(?i)that of {saved}.*, and this optimizer is {own}"):
        optimizer.load_state_dict(lt.load(folder / f"{saved}.safetensors"), prefix="optimizer.")


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("folder", sorted(SAVED.glob("*"))[1:], ids=lambda path: path.name)
def test_a_state_from_after_the_first_release_has_its_algorithm_and_settings(folder, name):
    saved, leaves = lt.load(folder / f"{name}.safetensors"), [lt.zeros(3).requires_grad_()]
    expected = OPTIMIZERS[name](leaves)
    optimizer = type(expected)(leaves, weight_decay=1)
    optimizer.load_state_dict(saved, prefix="optimizer.")
    assert (optimizer.lr, optimizer.weight_decay) == (expected.lr, 0)
    with pytest.raises(ValueError, match=f"that of {type(expected).__name__}, and .* is AdamW"):
        lt.optim.AdamW(leaves).load_state_dict(saved, prefix="optimizer.")


@pytest.mark.parametrize("folder", sorted(SAVED.glob("*"))[1:], ids=lambda path: path.name)
def test_quantized_tensors_from_after_the_first_release_keep_their_numbers(folder):
    tensors = lt.load(folder / "quantized.safetensors")
    assert [lt.encoding_of(x) for x in tensors.values()] == list(tensors) == list(QUANTIZED)
    for x in tensors.values():
        assert x.dequantize().tolist() == STEPS.tolist()


def main_job(*arguments):
    return subprocess.check_output([MAIN_JOB, "--epochs", "0", *arguments], text=True)


def stripes(shape):
    """Weights that compress well."""
    return (np.arange(np.prod(shape), dtype="float32").reshape(shape) % 7 - 3) / 64


@each_release
def test_the_main_job_resumes_from_its_checkpoint(folder, tmp_path):
    if not Path("/usr/share/datasets/fashion-mnist").is_dir():
        pytest.skip("missing package dataset-fashion-mnist")
    checkpoint, weights = tmp_path / "checkpoint", tmp_path / "weights"
    checkpoint.write_bytes(gzip.decompress((folder / "main_job.safetensors.gz").read_bytes()))
    assert "resuming" in main_job("--checkpoint", checkpoint, "--save", weights)
    for tensor in lt.load(weights).values():
        assert_holds(tensor, stripes(tensor.shape))


def test_this_release_has_left_its_files():
    assert (SAVED / lt.__version__).is_dir()


if __name__ == "__main__":
    folder = SAVED / lt.__version__
    folder.mkdir(parents=True)
    tensors = ARRAYS | {"bfloat16 ½": lt.asarray(BFLOAT16, dtype=lt.bfloat16)}
    lt.save(folder / "tensors.safetensors", tensors, metadata=METADATA)
    for name, array in ARRAYS.items():
        lt.save(folder / f"{name}.npy", array)
    quantized = {name: encode(lt.asarray(STEPS)) for name, encode in QUANTIZED.items()}
    lt.save(folder / "quantized.safetensors", quantized)
    for name in OPTIMIZERS:
        lt.save(folder / f"{name}.safetensors", train(name, 3))
    with tempfile.TemporaryDirectory() as scratch:
        weights, checkpoint = Path(scratch, "weights"), Path(scratch, "checkpoint")
        main_job("--save", weights)
        lt.save(weights, {name: stripes(x.shape) for name, x in lt.load(weights).items()})
        main_job("--load", weights, "--checkpoint", checkpoint)
        packed = gzip.compress(checkpoint.read_bytes(), mtime=0)
    (folder / "main_job.safetensors.gz").write_bytes(packed)
