# SPDX-License-Identifier: MIT
"""The server's answers are PyTorch's. $LT_DEVICE says where it runs."""

import json
import os
import subprocess
import sys

import pytest
import vulkan_checks
from project import BUILD, ROOT, TEST_PACKAGES, stand_in_variables
from serving import (
    RUN,
    VOCABULARY,
    Server,
    assert_close,
    frame,
    np,
    tiny,
    tokens,
    torch,
    torch_models,
)

MINILM, RESNET = "sentence-transformers/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k"
SENTENCES = [
    "",
    "Rain.",
    "The cat sleeps on the warm stove.",
    "A kitten is napping by the fire.",
    "Interest rates rose again in March.",
    "Où est la gare, s'il vous plaît ? 東京へ行きます。",
    "When the bridge was closed for repairs, the ferry that had been laid up for eleven years "
    "was painted, refitted and put back to work, carrying commuters across the estuary.",
    "The committee met again, and again it decided nothing. " * 13,
]
PYTHON = os.environ | {"PYTHONPATH": TEST_PACKAGES}


def download(model, *names):
    pytest.importorskip("huggingface_hub")
    program = (
        "import sys; from huggingface_hub import hf_hub_download\n"
        "for name in sys.argv[2:]: print(hf_hub_download(sys.argv[1], name))"
    )
    command = [sys.executable, "-B", "-c", program, model, *names]
    result = subprocess.run(command, env=PYTHON, capture_output=True, text=True)
    if result.returncode:
        pytest.skip(f"{model} cannot be downloaded: {result.stderr.splitlines()[-1][:200]}")
    return result.stdout.splitlines()


def published(name, path):
    tensors = pytest.importorskip("safetensors.numpy").load_file(path)
    model = torch_models.MODELS[name]().eval().requires_grad_(False)
    model.load_state_dict({key: torch.from_numpy(tensors[key]) for key in model.state_dict()})
    return model


def ask_together(server, inputs):
    connections = [server.connect(local=i % 2) for i in range(len(inputs))]
    for connection, data in zip(connections, inputs, strict=True):
        connection.sendall(frame(RUN, data))
    return [connection.result() for connection in connections]


def python_client(*arguments):
    command = [sys.executable, "-B", ROOT / "examples/server/client.py", *map(str, arguments)]
    output = subprocess.check_output(command, env=PYTHON, text=True)
    return [json.loads(line) for line in output.splitlines()]


def random_images(count):
    return np.random.default_rng(0).integers(0, 256, (count, 224, 224, 3), np.uint8)


def test_published_minilm_embeds_real_sentences():
    tokenizers = pytest.importorskip("tokenizers", "1.0")
    weights, vocabulary = download(MINILM, "model.safetensors", "tokenizer.json")
    tokenizer = tokenizers.Tokenizer.from_file(vocabulary).compile()
    ids = [tokenizer.encode(x, padding=None, truncation=None).ids for x in SENTENCES]
    model = published("minilm", weights)
    expected = [model(sentence).numpy() for sentence in ids]
    with Server("minilm", weights) as server:
        for body, want in zip(ask_together(server, list(map(tokens, ids))), expected, strict=True):
            assert_close(body, want)
        lines = python_client("--socket", server.path, "--tokenizer", vocabulary, *SENTENCES[2:5])
    cat, kitten, rates = embeddings = np.array([line["embedding"] for line in lines], "<f4")
    assert_close(embeddings.tobytes(), np.concatenate(expected[2:5]))
    assert cat @ kitten > cat @ rates + 0.2


def test_published_resnet_classifies_pixels_and_files(tmp_path):
    images = pytest.importorskip("PIL.Image")
    (weights,) = download(RESNET, "model.safetensors")
    model = published("resnet18", weights)
    rows, columns = np.mgrid[:235, :300]
    picture = np.stack([rows, columns // 2, (rows // 9 + columns // 9) % 2 * 255], -1).astype("u1")
    images.fromarray(picture).save(tmp_path / "picture.png")
    noise = random_images(1)[0]
    with Server("resnet18", weights) as server:
        assert_close(server.connect().run(noise.tobytes()), model(noise), 1e-3)
        (line,) = python_client("--port", server.port, "--top=1000", tmp_path / "picture.png")
    expected = model(picture[6:230, 38:262])  # the short side needs no scaling
    logits = [entry["logit"] for entry in sorted(line["classes"], key=lambda x: x["class"])]
    assert_close(np.array(logits, "<f4").tobytes(), expected, 1e-3)
    assert line["classes"][0]["class"] == expected.argmax()
    assert line["classes"][0]["probability"] == pytest.approx(expected.softmax(0).max(), rel=1e-2)


def test_batches_of_every_length_class():
    model, weights = tiny("minilm")
    edges = [8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384]
    lengths = [512, *(edge + 1 for edge in edges), *list(range(1, 17)) * 3]
    random = np.random.default_rng(0)
    sentences = [random.integers(0, VOCABULARY, length) for length in lengths]
    with Server("minilm", weights) as server:
        bodies = ask_together(server, list(map(tokens, sentences)))
        assert server.connect().info()["requests"] == len(lengths)
    for body, sentence in zip(bodies, sentences, strict=True):
        assert_close(body, model(sentence))


def test_batches_of_images():
    (model, weights), images = tiny("resnet18"), random_images(7)
    with Server("resnet18", weights) as server:
        bodies = ask_together(server, [image.tobytes() for image in images])
    for body, image in zip(bodies, images, strict=True):
        assert_close(body, model(image), 1e-5)


@pytest.mark.parametrize(("name", "local"), [("minilm", 0), ("minilm", 1), ("resnet18", 1)])
def test_load_client_finds_nothing_wrong(name, local):
    count = 200 if name == "minilm" else 16
    with Server(name, tiny(name)[1]) as server:
        result = server.load(f"--requests={count}", "--connections=16", local=local)
    assert result.returncode == 0, result.stderr
    assert f"requests: {count}\nwrong: 0\n" in result.stdout


def test_load_client_notices_wrong_answers(tmp_path):
    model, weights = tiny("minilm")
    tensors = model.state_dict()
    name = "encoder.layer.5.output.LayerNorm.bias"
    other = torch_models.save(tensors | {name: tensors[name] + 0.01}, tmp_path / "other")
    with Server("minilm", weights) as server:
        result = server.load("--requests=10", weights=other)
    assert result.returncode == 1
    assert "wrong: 10\n" in result.stdout


def test_half_precision_weights_are_widened(tmp_path):
    halves = {name: x.half() for name, x in tiny("minilm")[0].state_dict().items()}
    model = torch_models.random_model("minilm", vocabulary=VOCABULARY, width=24)
    model.load_state_dict(halves)
    with Server("minilm", torch_models.save(halves, tmp_path / "halves")) as server:
        assert_close(server.connect().run(tokens([1, 2, 3])), model([1, 2, 3]))


def test_weights_file_may_be_rewritten_while_serving(tmp_path):
    model, path = tiny("minilm")[0], tmp_path / "weights"
    with Server("minilm", torch_models.save(model.state_dict(), path)) as server:
        path.write_bytes(b"")
        assert_close(server.connect().run(tokens([1, 2, 3])), model([1, 2, 3]))


def test_request_on_the_stand_in(tmp_path):
    model, weights = tiny("minilm")
    variables = stand_in_variables(tmp_path)
    with Server("minilm", weights, "--device=cuda:0", "--batch=1", **variables) as server:
        assert "minilm on cuda:0" in server.said
        connection = server.connect()
        for ids in [1, 2, 3], [9, 8, 7, 6, 5], [4]:  # the later ones replay a device's sequence
            assert_close(connection.run(tokens(ids)), model(ids))


@pytest.mark.parametrize("name", ["minilm", "resnet18"])
def test_vulkan_gives_the_answers_of_the_cpu(name):
    if reason := vulkan_checks.missing(BUILD):
        pytest.skip(reason)
    weights = tiny(name)[1]
    image = np.random.default_rng(1).integers(0, 256, 224 * 224 * 3, np.uint8).tobytes()
    requests = [tokens([1, 2, 3]), tokens([9, 8, 7, 6, 5]), tokens([4])]
    variables = vulkan_checks.on_lavapipe()
    with (
        Server(name, weights, "--device=cpu", "--batch=1") as cpu,
        Server(name, weights, "--device=vulkan:0", "--batch=1", **variables) as vulkan,
    ):
        assert f"{name} on vulkan:0" in vulkan.said
        for request in requests if name == "minilm" else [image]:
            expected = np.frombuffer(cpu.connect().run(request), "<f4")
            assert_close(vulkan.connect().run(request), expected)
    assert not vulkan_checks.complaints(vulkan.said)


@pytest.mark.parametrize(
    ("model", "name", "tensor", "complaint"),
    [
        ("minilm", "encoder.layer.5.output.dense.bias", None, "is missing"),
        ("minilm", "encoder.layer.2.attention.self.key.weight", torch.ones(24, 25), "25 long"),
        ("minilm", "embeddings.word_embeddings.weight", torch.ones(9, 25), "12 heads"),
        ("minilm", "embeddings.word_embeddings.weight", torch.ones(0, 24), "none of them empty"),
        ("minilm", "encoder.layer.6.output.dense.bias", torch.ones(24), "no part of minilm"),
        ("resnet18", "layer3.0.downsample.1.running_var", None, "is missing"),
        ("resnet18", "fc.bias", torch.ones(5, 1), "must have 1 axes"),
        ("resnet18", "fc.bias", torch.arange(5), "is i64"),
    ],
)
def test_wrong_weights_are_named(tmp_path, model, name, tensor, complaint):
    tensors = tiny(model)[0].state_dict() | {name: tensor}
    path = torch_models.save({k: x for k, x in tensors.items() if x is not None}, tmp_path / "w")
    command = [BUILD / "bin/tensor_server", model, path, "--port=0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert f'"{name}"' in result.stderr
    assert complaint in result.stderr
