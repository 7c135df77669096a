# SPDX-License-Identifier: MIT
"""Loading, swapping and unloading models."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from onnx_files import external_tensor, model, port
from serving import FLOATS, MODELS, Server, inference, message, np, publish, scaling, wait_until
from tritonclient.utils import InferenceServerException

X = np.arange(4, dtype="f4").reshape(1, 4)


@pytest.fixture
def server():
    with Server("double", "--allow-model-control", "--batch=4") as running:
        yield running


def states(server):
    index = server.client.get_model_repository_index()
    return {entry["name"]: (entry.get("version"), entry["state"]) for entry in index}


def test_no_request_is_lost_or_wrong_while_versions_are_swapped(server):
    done = threading.Event()

    def ask():
        factors = []
        while not done.is_set():
            answer = server.send(inference("double", x=X))
            factors.append(answer.array()[0, 1])
            assert np.array_equal(answer.array(), factors[-1] * X)
            assert b'"model_version":"%d"' % (factors[-1] - 1) in answer.body
        return factors

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(ask) for _ in range(4)]
        try:
            for version in range(2, 13):
                publish(server.repository, "double", version, scaling(version + 1))
                server.client.load_model("double")
                wait_until(lambda: server.metric("nv_inference_request_success") >= 8)
        finally:
            done.set()
    seen = [client.result() for client in clients]
    assert all(factors == sorted(factors) for factors in seen)
    assert set().union(*seen) >= set(range(3, 14))


CANNOT_RUN = model([port("x", "float32", ["batch", 4])], ["y = MatMul x x"], "y")


@pytest.mark.parametrize("contents", [scaling(3)[:-9], CANNOT_RUN], ids=["cut off", "cannot run"])
def test_a_version_that_fails_to_load_leaves_the_old_one_serving(server, contents):
    publish(server.repository, "double", 2, contents)
    with pytest.raises(InferenceServerException):
        server.client.load_model("double")
    assert "double: version 2 is not loaded" in server.log()
    assert states(server) == {"double": ("1", "READY")} and server.client.is_server_ready()
    assert np.array_equal(server.infer("double", x=X), 2 * X)


def test_at_the_start_a_broken_version_gives_way_to_an_older_one():
    def prepare(repository):
        publish(repository, "double", 2, b"broken")
        publish(repository, "bad", 1, b"broken")

    with Server("double", prepare=prepare) as server:
        assert states(server) == {"bad": (None, "UNAVAILABLE"), "double": ("1", "READY")}
        assert server.client.is_server_live() and not server.client.is_server_ready()


@pytest.mark.parametrize("options", [[], ["--poll=1"]])
def test_sighup_or_polling_loads_what_has_changed(options):
    with Server("double encoder", *options) as server:
        publish(server.repository, "double", 10, scaling(5))
        publish(server.repository, "echo", 1, MODELS["echo"])
        if not options:
            server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: server.client.is_model_ready("echo"))
        wait_until(lambda: server.client.is_model_ready("double", "10"))
        assert np.array_equal(server.infer("double", x=X), 5 * X)
        assert server.log().count("encoder: version 1 is ready") == 1


def test_unload_and_load(server):
    publish(server.repository, "echo", 3, MODELS["echo"])
    server.client.unload_model("double")
    assert states(server) == dict.fromkeys(["double", "echo"], (None, "UNAVAILABLE"))
    server.send(inference("double", x=X)).assert_refused(404, "not loaded")
    server.client.load_model("double")
    server.client.load_model("echo")
    assert states(server) == {"double": ("1", "READY"), "echo": ("3", "READY")}


def test_max_batch_size_comes_from_the_configuration(server):
    config = server.repository / "double/config.pbtxt"
    config.write_text('# max_batch_size: 1\nname: "{"\nmax_batch_size : 7\na { max_batch_size: 2 }')
    for given, rows in [(None, 7), ('{"max_batch_size": 9}', 9)]:
        server.client.load_model("double", config=given)
        assert server.client.get_model_config("double")["max_batch_size"] == rows
    for text in "max_batch_size: many", "sequence_batching { }":
        config.write_text(text)
        with pytest.raises(InferenceServerException, match=text[:14]):
            server.client.load_model("double")
    with pytest.raises(InferenceServerException, match="file:1"):
        server.client.load_model("double", config="{}", files={"file:1/model.onnx": b""})


CONFIG = """max_batch_size: 65536
name: "double"  platform: "onnxruntime_onnx"
default_model_filename: "net.onnx"
version_policy: { specific: { versions: [1, 2] } }
input [ { name: "x" data_type: TYPE_FP32 dims: [ 4 ] } ]
dynamic_batching { preferred_batch_size: [ 4, 8 ] max_queue_delay_microseconds: 100 }
"""


def test_a_configuration_chooses_the_version_and_the_file(server):
    folder = server.repository / "double"
    for version in 2, 3:
        publish(server.repository, "double", version, scaling(-1))
        (folder / f"{version}/net.onnx").write_bytes(scaling(10 * version))
    (folder / "config.pbtxt").write_text(CONFIG, "utf-8-sig", newline="\r\n")
    server.client.load_model("double")
    assert np.array_equal(server.infer("double", x=X), 20 * X)
    assert server.client.get_model_config("double")["max_batch_size"] == 1024
    server.client.load_model("double", config='{"version_policy":{"specific":{"versions":["1"]}}}')
    assert np.array_equal(server.infer("double", x=X), 2 * X)
    for text, encoding, words in [
        (CONFIG, "utf-16", "UTF-8"),
        (CONFIG.replace("net.onnx", "../3/net.onnx"), "utf-8", "default_model_filename"),
        (CONFIG.replace("[1, 2]", "[]"), "utf-8", "no `versions`"),
        (CONFIG.replace("[1, 2]", "[4]"), "utf-8", "4/net.onnx"),
    ]:
        (folder / "config.pbtxt").write_text(text, encoding)
        with pytest.raises(InferenceServerException, match=words):
            server.client.load_model("double")
    assert states(server) == {"double": ("1", "READY")}


@pytest.mark.parametrize("place", ["2", "2/model.onnx"])
def test_weights_that_arrive_after_their_model_are_noticed(server, place):
    folder = server.repository / "double" / place
    weights = [external_tensor("k", "float32", [], location="weights")]
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(model(FLOATS, ["y = Mul x k"], "y", weights))
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "version 2 is not loaded" in server.log())
    (folder / "weights").write_bytes(np.float32(7).tobytes())
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: server.client.is_model_ready("double", "2"))
    assert np.array_equal(server.infer("double", x=X), 7 * X)


def test_a_refresh_that_is_under_way_does_not_undo_an_unload(server):
    """A pipe in place of config.pbtxt holds the loader up."""
    config = server.repository / "double/config.pbtxt"
    os.mkfifo(config)
    publish(server.repository, "echo", 1, MODELS["echo"])
    server.process.send_signal(signal.SIGHUP)
    with config.open("w"):
        server.client.unload_model("double")
    wait_until(lambda: server.client.is_model_ready("echo"))
    assert not server.client.is_model_ready("double")


@pytest.mark.parametrize("name", ["..", "%2e%2e", "..%2Foutside", "double%2F..", "a%0Ab", "%FF"])
def test_a_name_never_leaves_the_repository(server, name):
    publish(server.folder, "outside", 1, MODELS["echo"])
    publish(server.folder, ".", 1, MODELS["echo"])
    server.send(message(f"/v2/repository/models/{name}/load")).assert_refused(400, "a name is")
    assert list(states(server)) == ["double"]


def test_a_name_stays_text(server):
    name = 'é "a\\b" %s{}'
    publish(server.repository, name, 1, MODELS["double"])
    server.client.load_model(name)
    assert server.client.get_model_metadata(name)["name"] == name
    assert np.array_equal(server.infer(name, x=X), 2 * X)
    assert server.metric("nv_inference_count", r'model="é \"a\\b\" %s{}"') == 1
    forged = {"inputs": [{"name": "x\nforged line \x1b"}]}
    server.send(message("/v2/models/double/infer", forged)).assert_refused(400, "x?forged line ?")
