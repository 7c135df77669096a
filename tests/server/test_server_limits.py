# SPDX-License-Identifier: MIT
"""The defaults, the token, TLS, and the limits on what a client can take."""

import gzip
import select
import ssl

import pytest
from onnx_files import model
from project import attempt, need, need_file, run
from serving import (
    MODELS,
    PROGRAM,
    Answer,
    Server,
    inference,
    inputs_of,
    message,
    np,
    publish,
    wait_until,
)

X = np.ones((1, 2), "f4")
URL = "/v2/models/double/infer"


def assert_served(server, source="127.0.0.1"):
    assert np.array_equal(server.send(inference("double", x=X), source).array(), 2 * X)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        # This is refused before the address is bound.
        (["--host=0.0.0.0"], "--allow-unauthenticated"),
        (["--token-file=/dev/null"], "is empty"),
        (["--tls-key=key"], "go together"),
        (["--batch=-1"], "from 0 to 1024"),
        (["--device=abacus"], "abacus"),
        (["--model=a/b=x"], "NAME=FILE"),
        (["--model=m=x"], "NAME=FILE"),
        (["--model=other=absent.onnx"], "absent.onnx"),
    ],
)
def test_it_does_not_start(options, words, tmp_path):
    need_file(PROGRAM, "libmicrohttpd-dev")
    (tmp_path / "m").write_bytes(MODELS["double"])
    result = attempt(PROGRAM, "--port=0", f"--model=m={tmp_path}/m", *options, timeout=60)
    assert result.returncode in (1, 2) and not result.stdout
    assert words in result.stderr and "Sanitizer" not in result.stderr


@pytest.mark.parametrize("contents", [b" \r\n", b"one\ntwo\n", "sesame".encode("utf-16")])
def test_a_token_that_no_client_could_send_is_an_error(contents, tmp_path):
    need_file(PROGRAM, "libmicrohttpd-dev")
    (tmp_path / "token").write_bytes(contents)
    result = attempt(PROGRAM, "--port=0", "--model=m=x", f"--token-file={tmp_path}/token")
    assert result.returncode == 1 and "one line, in UTF-8" in result.stderr


def test_a_model_by_name_with_a_token_and_tls(tmp_path):
    need("openssl", "openssl")
    token, key, certificate, file = (tmp_path / name for name in ["token", "key", "cert", "m"])
    token.write_text("sesame\n", "utf-8-sig", newline="\r\n")
    file.write_bytes(MODELS["double"])
    run(
        *("openssl", "req", "-x509", "-nodes"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"),
        *("-keyout", key, "-out", certificate),
    )
    options = [f"--token-file={token}", f"--tls-key={key}", f"--tls-certificate={certificate}"]
    with Server("", f"--model=m={file}", *options) as server:
        from gevent.ssl import create_default_context

        client = server.new_client(
            ssl=True, ssl_context_factory=lambda **_: create_default_context(cafile=certificate)
        )
        x = np.arange(100_000, dtype="f4").reshape(1, -1)
        result = client.infer("m", inputs_of(x=x), headers={"Authorization": "Bearer sesame"})
        assert np.array_equal(result.as_numpy("y"), 2 * x) and client.is_server_ready()
        context = ssl.create_default_context(cafile=certificate)
        with context.wrap_socket(server.connect(), server_hostname="127.0.0.1") as connection:
            for wrong in None, "Bearer", "Bearer sesam", "Bearer sesamesesame", "Basic sesame":
                connection.sendall(message("/metrics", method="GET", Authorization=wrong))
                Answer(connection).assert_refused(401, "token")
        assert "sesam" not in server.log()


def test_the_limit_on_a_body_holds_however_it_comes():
    big = b" " * 200_001
    chunks = b"%x\r\n%s\r\n0\r\n\r\n" % (len(big), big)
    with Server("double", "--max-body=200000") as server:
        for request in [
            message(URL, big),
            message(URL, Content_Length=2**40),
            message(URL, Content_Length=len(big), Expect="100-continue"),
            message(URL, gzip.compress(big * 100), Content_Encoding="gzip"),
            message(URL, chunks, Content_Length=None, Transfer_Encoding="chunked"),
        ]:
            server.send(request).assert_refused(413, "200000")
        assert_served(server)


def test_large_bodies_share_a_limit_that_spares_small_ones():
    request = inference("double", x=np.ones((1, 40_000), "f4"))
    with Server("double", "--max-body=200000", "--max-memory=200000") as server:
        with server.connect() as stalled:
            stalled.sendall(request[:-1])
            wait_until(lambda: server.metric("tensor_server_held_bytes") >= 160_000)
            server.send(request).assert_refused(503, "--max-memory")
            assert_served(server)
        wait_until(lambda: server.metric("tensor_server_held_bytes") == 0)
        assert server.send(request).status == 200


def test_large_answers_to_small_requests_share_that_limit():
    spread = model("x shape", ["y = Expand x shape"], "y")
    request = inference("m", x=np.ones(1, "f4"), shape=np.array([6 << 20]))
    options = [f"--max-body={1 << 20}", f"--max-memory={40 << 20}"]
    with Server("double", *options, prepare=lambda to: publish(to, "m", 1, spread)) as server:
        (unread,) = server.open_connections(1)
        unread.sendall(request)
        wait_until(lambda: server.metric("tensor_server_held_bytes") >= 24 << 20)
        server.send(request).assert_refused(503, "--max-memory")
        assert_served(server)
        assert Answer(unread).array().sum() == 6 << 20


def test_a_body_that_cannot_be_pinned_is_still_served():
    x = np.ones((1, 100_000), "f4")
    with Server("double", launcher=["prlimit", "--memlock=65536"]) as server:
        assert np.array_equal(server.infer("double", x=x), 2 * x)
        assert server.metric("tensor_server_unpinned_blocks_total") == 1


def test_clients_that_trickle_or_idle_time_out_and_no_one_else_waits():
    request = message(URL, b" " * 1000, Padding="x" * 1000)
    with Server("double", "--timeout=2") as server:
        idle, in_headers, in_body = server.open_connections(3)
        in_headers.sendall(request[:100])
        in_body.sendall(request[:-999])
        slow = [in_headers, in_body]
        for _ in range(900):
            assert_served(server)
            for connection in select.select(slow, [], [], 0.1)[0]:
                Answer(connection).assert_refused(408, "too slow")
                slow.remove(connection)
            for connection in slow:
                connection.sendall(b" ")
            if not slow:
                break
        assert not slow and idle.recv(1) == b""


def test_the_limit_on_connections():
    with Server("double", "--connections=4") as server:
        busy = [server.connect() for _ in range(4)]
        for connection in busy:
            connection.sendall(message(URL, bytes(4 << 20))[:-1])
        server.get("/v2").assert_refused(503, "4 connections")
        assert_served(server, "127.0.0.2")
        Answer(busy[0]).assert_refused(503, "give way")


def test_a_stalled_client_gives_way_when_the_connections_are_full():
    with Server("double", "--connections=1") as server:
        (stalled,) = server.open_connections(1)
        stalled.sendall(inference("double", x=X)[:-1])
        wait_until(lambda: server.get("/v2").status == 200)
        Answer(stalled).assert_refused(503, "give way")


def test_clients_that_leave_at_any_point_leave_nothing_behind():
    request = inference("double", x=X)
    with Server("double") as server:
        for cut in range(0, len(request) + 1, 3):
            with server.connect() as connection:
                connection.sendall(request[:cut])
        assert_served(server)
        wait_until(lambda: server.metric("tensor_server_connections") == 1)
        assert server.metric("tensor_server_held_bytes") == 0
