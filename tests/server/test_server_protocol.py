# SPDX-License-Identifier: MIT
"""What Triton's own client, and plain HTTP, get from the server."""

import gzip
import json
import os
import shutil
import zlib

import pytest
from project import run
from serving import Answer, Server, encode, inference, inputs_of, message, np, triton

X = np.arange(6, dtype="f4").reshape(2, 3)
IDS = np.array([[1, 7, 49], [0, 2, 2]])


@pytest.fixture(scope="module")
def server():
    with Server("double encoder echo pair offset", "--batch=4") as running:
        yield running


def tensor(data, shape=(2, 3), datatype="FP32", name="x", **more):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data, **more}


def post(server, name, *inputs, **more):
    return server.send(message(f"/v2/models/{name}/infer", {"inputs": inputs, **more}))


def test_health_and_metadata(server):
    client = server.client
    assert server.said.startswith("listening on http://127.0.0.1:")
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("encoder") and client.is_model_ready("encoder", "1")
    assert not client.is_model_ready("encoder", "2") and not client.is_model_ready("absent")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_metadata("encoder", "1") == {
        "name": "encoder",
        "versions": ["1"],
        "platform": "onnx_onnxv1",
        "inputs": [{"name": "ids", "datatype": "INT64", "shape": [-1, -1]}],
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [-1, -1, 24]}],
    }
    config = client.get_model_config("encoder")
    assert config["max_batch_size"] == 4 and "dynamic_batching" in config
    assert config["output"] == [{"name": "y", "data_type": "TYPE_FP32", "dims": [-1, 24]}]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_inference(server, binary, compression):
    result = server.client.infer(
        "encoder",
        inputs_of(binary, ids=IDS),
        outputs=[triton.InferRequestedOutput("y", binary)],
        request_id='a "name"\n',
        request_compression_algorithm=compression,
        response_compression_algorithm=compression,
    )
    np.testing.assert_allclose(result.as_numpy("y"), encode(IDS), atol=1e-5)
    assert result.get_response()["id"] == 'a "name"\n'


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("dtype", list("?bhilBHILefd"))
def test_every_dtype_comes_back_exactly(server, dtype, binary):
    bits = np.random.default_rng(2).bytes(8 * 3000)
    x = np.frombuffer(bits, dtype) if dtype != "?" else np.array([True, False])
    if x.dtype.kind in "iu":
        x = np.append(x, np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype))
    elif x.dtype.kind == "f":
        limits = np.finfo(dtype)
        edges = [np.nan, np.inf, -np.inf, -0.0, limits.max, limits.smallest_subnormal]
        tens = 10.0 ** np.arange(-4, 5)
        x = np.append(x[~np.isnan(x)], np.array([*edges, *tens], dtype))
    outputs = [triton.InferRequestedOutput("y", binary)]
    y = server.client.infer("echo", inputs_of(binary, x=x), outputs=outputs).as_numpy("y")
    assert y.dtype == x.dtype and y.tobytes() == x.tobytes()


def test_an_integer_past_2_to_the_53_is_exact(server):
    answer = post(server, "echo", tensor([9007199254740993], [1], "INT64"))
    assert answer.json()["outputs"][0]["data"] == [9007199254740993]


@pytest.mark.parametrize("data", [IDS.tolist(), IDS.ravel().tolist()])
def test_data_is_flat_or_nested_and_an_output_is_flat(server, data):
    (y,) = post(server, "encoder", tensor(data, datatype="INT64", name="ids")).json()["outputs"]
    assert y["shape"] == [2, 3, 24]
    np.testing.assert_allclose(y["data"], encode(IDS).ravel(), atol=1e-5)


@pytest.mark.parametrize("shape", [(), (0, 3), (700, 1000)])
def test_scalars_empty_tensors_and_large_ones(server, shape):
    x = np.asarray(np.random.default_rng(3).random(shape), "f4")
    assert np.array_equal(server.infer("echo", x=x), x)
    options = {"request_compression_algorithm": "gzip", "response_compression_algorithm": "gzip"}
    assert np.array_equal(server.client.infer("echo", inputs_of(x=x), **options).as_numpy("y"), x)


def test_binary_tensors_that_are_not_aligned_and_outputs_in_the_order_asked(server):
    a = np.array([1, 2, 3], "u1")
    outputs = [triton.InferRequestedOutput("d"), triton.InferRequestedOutput("c", False)]
    result = server.client.infer("pair", inputs_of(a=a, b=X), outputs=outputs)
    assert [y["name"] for y in result.get_response()["outputs"]] == ["d", "c"]
    assert np.array_equal(result.as_numpy("c"), a) and np.array_equal(result.as_numpy("d"), X)


def test_an_input_with_a_default_is_optional(server):
    assert np.array_equal(server.infer("offset", x=X), X + 1)
    assert np.array_equal(server.infer("offset", x=X, k=np.array(5, "f4")), X + 5)


@pytest.mark.parametrize("binary", [False, True])
def test_classification(server, binary):
    x = np.array([[1, 5, 10, 4], [3.25, 0, -1, 2]], "f4")
    outputs = [triton.InferRequestedOutput("y", binary, class_count=2)]
    y = server.client.infer("double", inputs_of(x=x), outputs=outputs).as_numpy("y")
    assert y.astype(str).tolist() == [["20:2", "10:1"], ["6.5:0", "4:3"]]


def test_a_body_without_json(server):
    raw = message("/v2/models/double/infer", X.tobytes(), Inference_Header_Content_Length=0)
    assert np.array_equal(server.send(raw).array(), 2 * X.reshape(1, 6))


def test_asynchronous_requests(server):
    client = server.new_client(concurrency=8)
    calls = [client.async_infer("double", inputs_of(x=X + i)) for i in range(12)]
    for i, call in enumerate(calls):
        assert np.array_equal(call.get_result().as_numpy("y"), 2 * (X + i))


BAD_INPUTS = [
    ([tensor([1] * 5)], ["6 elements", "has 5"]),
    ([tensor([1] * 7)], ["6 elements", "has 7"]),
    ([tensor([1], [2**32, 2**32])], ["18446744073709551616 elements", "has 1"]),
    ([tensor([[1, 2], [3, 4], [5, 6]])], ["neither flat nor nested as [2,3]"]),
    ([tensor([1] * 6, [6])], ["[6]", "[-1,-1]"]),
    ([tensor([1] * 6, [-2, -3])], ["`shape`"]),
    ([tensor([1] * 6, datatype="FP64")], ['"x"', "FP64", "FP32"]),
    ([tensor([1] * 6, name="z")], ['"z"', '"x"']),
    ([tensor([1] * 6)] * 2, ["twice"]),
    ([tensor([1, 2, 3, 4, 5, 1e39])], ["element 5"]),
    ([tensor([1, 2, True, 4, 5, 6])], ["element 2"]),
    ([tensor(["1"] * 6)], ["`data`"]),
    ([tensor(None)], ["needs one of"]),
    ([tensor(None, parameters={"binary_data_size": 20})], ["24 bytes", "has 20"]),
    ([tensor(None, parameters={"binary_data_size": 24})], ["0 left"]),
    ([], ['lacks the input "x"']),
]


@pytest.mark.parametrize(("inputs", "words"), BAD_INPUTS)
def test_a_bad_input_is_explained(server, inputs, words):
    post(server, "double", *inputs).assert_refused(400, *words)
    assert words[0] in server.log().splitlines()[-1]


@pytest.mark.parametrize(
    ("datatype", "value"),
    [
        ("INT8", 128),
        ("INT8", -129),
        ("UINT8", -1),
        ("UINT64", 2**64),
        ("INT32", 1.5),
        ("FP16", 7e4),
    ],
)
def test_a_number_that_its_datatype_cannot_hold_is_refused(server, datatype, value):
    post(server, "echo", tensor([value], [1], datatype)).assert_refused(400, str(value))


GOOD = json.dumps({"inputs": [tensor([1] * 6)]}).encode()
URL = "/v2/models/double/infer"


@pytest.mark.parametrize(
    ("request_", "status", "word"),
    [
        (message(URL, b"{"), 400, "JSON"),
        (message(URL, b"[1]"), 400, "JSON"),
        (message(URL, GOOD + b"\0x"), 400, "JSON"),
        (message(URL, b'{"a":' + b"[" * 40 + b"]" * 40 + b"}"), 400, "32 deep"),
        (message(URL, {"id": "x" * 300_000}), 413, "262144"),
        (message(URL, GOOD + b"x", Inference_Header_Content_Length=len(GOOD)), 400, "has 1"),
        (message(URL, GOOD, Inference_Header_Content_Length=9999), 400, "9999"),
        (message(URL, GOOD, Inference_Header_Content_Length=-1), 400, "-1"),
        (message(URL, GOOD, Content_Encoding="br"), 415, "gzip"),
        (message(URL, GOOD, Content_Encoding="gzip"), 400, "damaged"),
        (message(URL, gzip.compress(GOOD)[:-4], Content_Encoding="gzip"), 400, "cut off"),
        (message(URL, GOOD, Padding="x" * 20_000), 431, "16384"),
        (message(URL, GOOD, Origin="https://example.org"), 403, "token"),
        (message(URL, method="GET"), 405, "POST"),
        (message("/v1/models"), 404, "URL"),
        (message("/v2/models/absent/infer", GOOD), 404, "absent"),
        (message("/v2/models/double/versions/2/infer", GOOD), 404, "version 1"),
        (message("/v2/models/double%00x/infer", GOOD), 400, "name"),
        (message("/v2/repository/models/double/unload"), 403, "--allow-model-control"),
        (message("/v2/repository/models/double/load"), 403, "--allow-model-control"),
        (message("/v2/systemsharedmemory/region/r/register"), 403, "--shared-memory"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_bad_request_gets_its_status_and_an_error_object(server, request_, status, word):
    server.send(request_).assert_refused(status, word)


def test_json_with_a_byte_order_mark_and_a_sequence_of_zero(server):
    body = json.dumps({"parameters": {"sequence_id": 0}, "inputs": [tensor([1] * 6)]}, indent=1)
    answer = server.send(message(URL, body.replace("\n", "\r\n").encode("utf-8-sig")))
    assert answer.json()["outputs"][0]["data"] == [2] * 6


def test_expect_100_continue(server):
    with server.connect() as connection:
        connection.sendall(message(URL, Content_Length=len(GOOD), Expect="100-continue"))
        assert connection.recv(100).startswith(b"HTTP/1.1 100 ")
        connection.sendall(GOOD)
        assert Answer(connection).json()["outputs"][0]["data"] == [2] * 6


def test_a_chunked_body(server):
    x = np.arange(100_000, dtype="f4").reshape(1, -1)
    body, length = triton.InferenceServerClient.generate_request_body(inputs_of(x=x))
    pieces = [body[i : i + 999] for i in range(0, len(body), 999)]
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*pieces, b""])
    headers = {"Transfer_Encoding": "chunked", "Inference_Header_Content_Length": length}
    answer = server.send(message(URL, chunks, Content_Length=None, **headers))
    assert np.array_equal(answer.array(), 2 * x)


def test_an_answer_is_compressed_only_as_allowed(server):
    answer = server.send(message(URL, GOOD, Accept_Encoding="br, gzip;q=0, deflate;q=0.5"))
    assert answer.headers["Content-Encoding"] == "deflate"
    assert zlib.decompress(answer.body) == server.send(message(URL, GOOD)).body


def test_statistics_and_metrics():
    with Server("double", "--batch=4") as server:
        answer, _ = server.send_together([inference("double", x=X)] * 2)
        milliseconds = float(answer.headers["Server-Timing"].removeprefix("model;dur="))
        post(server, "double")
        (counts,) = server.client.get_inference_statistics("double", "1")["model_stats"]
        assert server.client.get_inference_statistics()["model_stats"] == [counts]
        assert (counts["inference_count"], counts["execution_count"]) == (4, 1)
        assert [counts["inference_stats"][key]["count"] for key in ["success", "fail"]] == [2, 1]
        assert [batch["batch_size"] for batch in counts["batch_stats"]] == [4]
        assert server.metric("nv_inference_request_success", 'model="double",version="1"') == 2
        assert server.metric("nv_inference_request_failure", 'reason="OTHER"') == 1
        assert server.metric("nv_inference_compute_infer_duration_us") == pytest.approx(
            counts["inference_stats"]["compute_infer"]["ns"] / 1000
        )
        assert 2 * milliseconds == pytest.approx(
            counts["inference_stats"]["compute_infer"]["ns"] / 1e6, abs=0.002
        )
        assert server.metric("nv_pinned_memory_pool_total_bytes") > 0
        assert server.metric("tensor_server_held_bytes") == 0


@pytest.mark.parametrize("options", [[], ["-b2", "--async"], ["--shared-memory=system"]])
def test_perf_analyzer(options):
    program = os.environ.get("PERF_ANALYZER") or shutil.which("perf_analyzer")
    if not program:
        pytest.skip("perf_analyzer is not on the path (its wheel needs glibc 2.38)")
    with Server("encoder", "--batch=8", f"--shared-memory={os.getuid()}") as server:
        command = [program, "-m", "encoder", "-u", f"127.0.0.1:{server.port}", "--shape=ids:5"]
        command += ["--input-data=zero", "--concurrency-range=4", "--request-count=200"]
        assert "Throughput" in run(*command, *options, timeout=60)
        assert server.metric("nv_inference_request_success") >= 200
        assert server.metric("nv_inference_request_failure") == 0
