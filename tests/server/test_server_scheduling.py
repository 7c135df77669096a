# SPDX-License-Identifier: MIT
"""Batches, turns, the queue's limit, clients that leave, and the server's end."""

import pytest
from onnx_files import model, node
from project import stand_in_variables
from serving import FOREVER, Answer, Server, encode, inference, np, publish, wait_until

noise = np.random.default_rng(4)
X = np.ones((1, 2), "f4")


def count_to(n):
    return inference("counter", n=np.array(n))


def executions(server):
    return server.metric("nv_inference_exec_count")


@pytest.mark.parametrize("devices", ["cpu", "cpu:0,cpu"])
def test_merged_requests_get_the_bits_that_they_get_alone(devices):
    shapes = [(1, 5)] * 6 + [(2, 5), (3, 9), (1, 9), (12, 5)]
    sentences = [noise.integers(0, 50, shape) for shape in shapes]
    with Server("encoder", "--batch=8", f"--device={devices}") as server:
        answers = server.send_together([inference("encoder", ids=ids) for ids in sentences])
        assert executions(server) == 3
        for ids, answer in zip(sentences, answers, strict=True):
            assert answer.array().tobytes() == server.infer("encoder", ids=ids).tobytes()
            np.testing.assert_allclose(answer.array(), encode(ids), atol=1e-5)


def test_nothing_is_merged_unless_asked():
    with Server("double") as server:
        server.send_together([inference("double", x=X)] * 4)
        assert executions(server) == 4


def test_a_dynamically_quantized_model_is_not_merged():
    rows = [noise.standard_normal((1, 16), "f4") * 3**i for i in range(8)]
    with Server("quantized", "--batch=8") as server:
        assert 'not merged: the DynamicQuantizeLinear node "q"' in server.log()
        answers = server.send_together([inference("quantized", x=x) for x in rows])
        alone = [server.infer("quantized", x=x) for x in rows]
        assert all(np.array_equal(a.array(), y) for a, y in zip(answers, alone, strict=True))
        assert not np.array_equal(server.infer("quantized", x=np.vstack(rows)), np.vstack(alone))


def test_a_model_that_mixes_rows_only_at_some_shapes():
    """The axis -3 is that of the rows at rank 3, and not at rank 4."""
    softmax = model("x", [node("y = Softmax x", axis=-3)], "y")
    with Server("", "--batch=8", prepare=lambda to: publish(to, "m", 1, softmax)) as server:
        for shape, runs in [((1, 1, 2, 2), 1), ((1, 2, 2), 4)]:
            before = executions(server)
            answers = server.send_together([inference("m", x=np.ones(shape, "f4"))] * 4)
            assert all((answer.array() == 1).all() for answer in answers)
            assert executions(server) - before == runs


@pytest.mark.parametrize("device", ["cpu", "cpu:0", "cuda:0"])
def test_an_index_out_of_range_fails_only_its_own_request(device, tmp_path):
    sentences = [noise.integers(0, 50, (1, 4)) for _ in range(8)]
    sentences[5][0, 2] = 50
    variables = stand_in_variables(tmp_path) if device == "cuda:0" else {}
    with Server("encoder", "--batch=8", f"--device={device}", **variables) as server:
        answers = server.send_together([inference("encoder", ids=ids) for ids in sentences])
        answers.pop(5).assert_refused(400, "index")
        del sentences[5]
        for ids, answer in zip(sentences, answers, strict=True):
            np.testing.assert_allclose(answer.array(), encode(ids), atol=1e-5)
        assert executions(server) < 7


def test_the_requests_of_clients_that_have_gone_are_dropped():
    with Server("counter") as server:
        *leavers, last = server.open_connections(101)
        with server.paused():
            for connection in leavers:
                connection.sendall(count_to(3000))
                connection.close()
            last.sendall(count_to(1))
        assert Answer(last).array() == 1
        wait_until(lambda: server.metric("tensor_server_connections") <= 2)
        assert executions(server) <= 2
        assert server.metric("nv_inference_request_failure", "CANCELED") >= 99


def test_a_full_queue_answers_503():
    with Server("double", "--queue=4") as server:
        answers = server.send_together([inference("double", x=X)] * 10)
        assert sorted(answer.status for answer in answers) == [200] * 4 + [503] * 6
        max(answers, key=lambda answer: answer.status).assert_refused(503, "queue is full")


def test_a_busy_client_neither_fills_the_queue_nor_goes_first():
    with Server("counter", "--queue=8", "--drain=0") as server:
        busy, (other,) = server.open_connections(12), server.open_connections(1, "127.0.0.2")
        with server.paused():
            busy[0].sendall(count_to(300))
            for connection in busy[1:]:
                connection.sendall(count_to(FOREVER))
            other.sendall(count_to(2))
        assert Answer(other).array() == 2
        assert server.metric("nv_inference_request_failure", "REJECTED") == 5


def test_a_newcomer_is_not_starved_by_busy_connections_from_its_own_address():
    with Server("counter", "--queue=8") as server:
        *busy, newcomer = server.open_connections(13)
        for connection in busy:
            connection.sendall(count_to(1))
            assert Answer(connection).array() == 1
        *others, answer = server.send_together([count_to(2)] * 13, [*busy, newcomer])
        assert answer.array() == 2
        assert sorted(other.status for other in others) == [200] * 7 + [503] * 5


def test_sigterm_finishes_the_queue():
    with Server("counter", "--drain=60") as server:
        connections = server.open_connections(6)
        with server.paused():
            for connection in connections:
                connection.sendall(count_to(2000))
        assert Answer(connections[0]).array() == 2000
        server.process.terminate()
        assert [Answer(connection).array() for connection in connections[1:]] == [2000] * 5
        assert server.process.wait(30) == 0


def test_sigterm_with_a_full_queue_that_cannot_finish():
    with Server("counter", "--queue=5", "--drain=1") as server:
        *connections, late = server.open_connections(7)
        connections[0].sendall(count_to(FOREVER))
        late.sendall(count_to(1)[:-1])
        server.get("/v2")
        wait_until(lambda: server.metric("nv_inference_pending_request_count") == 0)
        for connection in connections[1:]:
            connection.sendall(count_to(FOREVER))
        wait_until(lambda: server.metric("nv_inference_pending_request_count") == 5)
        server.process.terminate()
        wait_until(lambda: "stopping, within 2 seconds" in server.log())
        late.sendall(b"\0")
        for connection in [late, *connections]:
            Answer(connection).assert_refused(503, "stopping")
        assert server.process.wait(30) == 0
