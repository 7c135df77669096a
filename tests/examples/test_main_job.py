# SPDX-License-Identifier: MIT
"""The Fashion-MNIST example, run as a user runs it."""

import gzip
import json
import os
import pty
import re
import subprocess
from functools import partial

import pytest
from project import BUILD, FASHION_MNIST, ROOT, attempt, idx, need_file, write_data

PROGRAM = BUILD / "bin/fashion_mnist"
EPOCH = re.compile(
    r"^epoch (\d+)/\d+  loss (\d+\.\d{4})  test accuracy (\d+\.\d)%  \d+\.\d s  \d+ images/s$", re.M
)
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
run = partial(attempt, PROGRAM)


def output_of(*arguments, **variables):
    result = run(*arguments, **variables)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def assert_refused(result, *words):
    assert result.returncode > 0
    assert all(str(word) in result.stderr for word in words), result.stderr


@pytest.fixture
def data(tmp_path):
    return write_data(tmp_path / "données d'été", 200)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    need_file(FASHION_MNIST, "dataset-fashion-mnist")
    weights = tmp_path_factory.mktemp("trained") / "weights.safetensors"
    return weights, EPOCH.findall(output_of("--save", weights))


def test_three_epochs_reach_88_percent(trained):
    _, epochs = trained
    assert [number for number, _, _ in epochs] == ["1", "2", "3"]
    assert float(epochs[-1][2]) >= 88


def test_loaded_weights_give_the_same_accuracy(trained):
    weights, epochs = trained
    assert f"test accuracy {epochs[-1][2]}%" in output_of("--load", weights, "--epochs", 0)


def test_pytorch_gets_the_same_accuracy_from_the_weights(trained, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.syspath_prepend(ROOT / "bench")
    import fashion_torch

    path, epochs = trained
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    weights = {}
    for name, entry in json.loads(raw[8:start]).items():
        data = bytearray(raw[start:][slice(*entry["data_offsets"])])
        weights[name] = torch.frombuffer(data, dtype=torch.float32).reshape(entry["shape"])
    # Half a printed digit, and two images on a knife's edge.
    assert fashion_torch.accuracy(weights) == pytest.approx(float(epochs[-1][2]), abs=0.07)


def saved(tmp_path, *arguments, **variables):
    output_of("--save", tmp_path / "weights", *arguments, **variables)
    return (tmp_path / "weights").read_bytes()


def test_the_seed_decides_the_weights_and_the_thread_count_does_not(data, tmp_path):
    files = {saved(tmp_path, "--data", data, "--seed", 1, LT_NUM_THREADS=n) for n in "123"}
    assert len(files) == 1
    assert saved(tmp_path, "--data", data, "--seed", 2) not in files


def test_a_resumed_run_has_the_bits_of_an_unbroken_one(data, tmp_path):
    unbroken, resumed = tmp_path / "unbroken", tmp_path / "resumed"
    output_of("--data", data, "--checkpoint", unbroken, "--epochs", 3)
    output_of("--data", data, "--checkpoint", resumed, "--epochs", 1)
    output = output_of("--data", data, "--checkpoint", resumed, "--epochs", 3, "--seed", 9)
    assert [number for number, _, _ in EPOCH.findall(output)] == ["2", "3"]
    assert resumed.read_bytes() == unbroken.read_bytes()
    loaded = saved(tmp_path, "--data", data, "--load", resumed, "--epochs", 0)
    assert loaded == saved(tmp_path, "--data", data)


def test_a_checkpoint_under_another_name_is_not_replaced_by_plain_weights(data, tmp_path):
    (tmp_path / "link").symlink_to("job")
    output_of("--data", data, "--checkpoint", tmp_path / "job", "--save", tmp_path / "link")
    assert "resuming after epoch 3" in output_of("--data", data, "--checkpoint", tmp_path / "job")


def test_a_file_that_is_no_checkpoint_is_left_alone(data, tmp_path):
    before, path = saved(tmp_path, "--data", data, "--epochs", 0), tmp_path / "weights"
    assert_refused(run("--data", data, "--checkpoint", path), path, "not a checkpoint")
    assert path.read_bytes() == before


def test_gzipped_data_gives_the_same_weights(data, tmp_path):
    plain = saved(tmp_path, "--data", data)
    for path in list(data.iterdir()):
        path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert saved(tmp_path, "--data", f"{data}/") == plain


def test_the_reference_device_gets_the_same_losses(tmp_path):
    data = write_data(tmp_path / "data", 2)
    losses = {}
    for device in "cpu", "reference":
        output = output_of("--data", data, "--epochs", 2, "--device", device)
        assert f" on {device}: " in output
        losses[device] = [float(loss) for _, loss, _ in EPOCH.findall(output)]
    assert losses["cpu"] == pytest.approx(losses["reference"], abs=2e-4)
    assert losses["cpu"][1] < losses["cpu"][0]


def test_progress_shows_on_a_terminal(data):
    screen, terminal = pty.openpty()
    subprocess.run([PROGRAM, "--data", data], stdout=terminal, stderr=terminal, check=True)
    assert b"\r  0%  loss" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)


def damaged_gzip(data):
    packed = bytearray(gzip.compress(data))
    packed[len(packed) // 2] ^= 1
    return packed


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        (IMAGES, lambda data: b"", "empty"),
        (IMAGES, lambda data: data[:10], "cut off in its header"),
        (IMAGES, lambda data: data[:-1], "cut off after"),
        (IMAGES, lambda data: data + b"\n", "longer than its header says"),
        (IMAGES, lambda data: gzip.compress(data)[:-100], "cut off"),
        (IMAGES, lambda data: gzip.compress(data)[:-4], "cut off"),
        (IMAGES, damaged_gzip, "damaged"),
        (IMAGES, lambda data: b"<!DOCTYPE html><html>", "not an IDX file of images"),
        (IMAGES, lambda data: idx(200, 14, 56, data=data[16:]), "not 28 x 28"),
        (IMAGES, lambda data: idx(2**32 - 1, 28, 28, data=b""), "4294967295 images"),
        (LABELS, lambda data: idx(1, 28, 28, data=bytes(784)), "not an IDX file of labels"),
        (LABELS, lambda data: idx(199, data=data[9:]), "199 labels for the 200 images"),
        (LABELS, lambda data: data[:-1] + b"\x0a", "label 199 is 10"),
    ],
)
def test_a_bad_data_file_is_named_with_the_cause(data, name, spoil, cause):
    (data / name).write_bytes(spoil((data / name).read_bytes()))
    assert_refused(run("--data", data), data / name, cause)


def test_a_missing_data_file_is_named(data):
    (data / LABELS).unlink()
    assert_refused(run("--data", data), data / LABELS, "install dataset-fashion-mnist")
    (data / LABELS).mkdir()
    assert_refused(run("--data", data), data / LABELS, "Is a directory")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-1], "cut off"),
        (lambda data: data.replace(b"fc2.bias", b"fc3.bias"), "no tensor named fc2.bias"),
        (lambda data: data.replace(b"[10,128]", b"[128,10]"), "fc2.weight does not have"),
    ],
)
def test_bad_weights_are_named_with_the_cause(data, tmp_path, spoil, cause):
    path = tmp_path / "spoilt"
    path.write_bytes(spoil(saved(tmp_path, "--data", data, "--epochs", 0)))
    assert_refused(run("--data", data, "--load", path), path, cause)


@pytest.mark.parametrize(
    "option",
    [
        ("--epochs", "-1"),
        ("--epochs", "3x"),
        ("--seed", 2**64),
        ("--device", "abacus"),
        ("--load", "no/such/file"),
        ("--save", "no/such/folder/file"),
    ],
)
def test_a_bad_option_is_quoted(data, option):
    assert_refused(run("--data", data, *option), option[1])


@pytest.mark.parametrize("option", ["--save", "--checkpoint"])
@pytest.mark.parametrize("name", ["no/such/folder/file", "."])
def test_a_path_that_cannot_be_saved_to_is_found_before_training(data, option, name):
    result = run("--data", data, option, data / name)
    assert_refused(result, data / name)
    assert not result.stdout


def test_the_version_and_the_status_of_a_bad_option_are_as_tensorctls():
    assert re.fullmatch(r"fashion_mnist \d+\.\d+\.\d+\n", output_of("--version"))
    assert run("--no-such-option").returncode == run("--epochs", "x").returncode == 2


def test_help_lists_every_option():
    text = output_of("--help")
    names = "epochs", "seed", "data", "device", "save", "load", "checkpoint"
    assert all(f"--{name}=" in text for name in names)
