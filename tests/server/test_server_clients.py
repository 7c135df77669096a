# SPDX-License-Identifier: MIT
"""Clients that misbehave harm no other; and the server's limits, and its end."""

import contextlib
import fcntl
import mmap
import os
import random
import resource
import signal
import socket
import struct
import subprocess
import threading
from pathlib import Path

import pytest
from project import BUILD
from serving import (
    ATTACH,
    BAD_BUFFER,
    BAD_FRAME,
    BAD_INPUT,
    BUSY,
    DEVICE,
    FAILED,
    INFO,
    OK,
    RUN,
    RUN_SHARED,
    UNSUPPORTED,
    VOCABULARY,
    WIDTH,
    Server,
    assert_close,
    eventually,
    frame,
    memfd,
    tiny,
    tokens,
)

IDS = [5, 6, 7]
OUTPUT_BYTES = 4 * WIDTH
USUAL_MEMLOCK = ["prlimit", f"--memlock={8 << 20}"]
GOOD = frame(RUN, tokens(IDS))


def start(*options, **settings):
    return Server("minilm", tiny("minilm")[1], *options, **settings)


def assert_right(body):
    assert_close(body, tiny("minilm")[0](IDS))


def assert_served(connection):
    assert_right(connection.run(tokens(IDS)))


def attached(server, size=4096):
    connection, file = server.connect(local=True), server.clients.enter_context(memfd(size))
    assert connection.ask(frame(ATTACH), file) == (OK, b"")
    return connection, file


def assert_served_in(connection, file):
    os.pwrite(file.fileno(), tokens(IDS), 1)
    assert connection.ask(frame(RUN_SHARED, input=1, input_bytes=12, output=99)) == (OK, b"")
    assert_right(os.pread(file.fileno(), OUTPUT_BYTES, 99))


def open_files(server):
    return len(list(Path(f"/proc/{server.process.pid}/fd").iterdir()))


@contextlib.contextmanager
def paused(server):
    """The server then finds all that was sent meanwhile at once."""
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def known_connections(server, count):
    connections = [server.connect(local=True) for _ in range(count)]
    for connection in connections:
        assert_served(connection)
    return connections


@pytest.fixture(scope="module")
def shared_server():
    with start() as server:
        yield server


@pytest.fixture
def server(shared_server):
    """A bystander is served before and after each test, and the test's clients leave no trace."""
    with shared_server.connect() as bystander:
        shared_server.clients.pop_all()
        assert_served(bystander)
        eventually(lambda: bystander.info()["connections"] == 1)
        files = open_files(shared_server)
        with shared_server.clients:
            yield shared_server
            assert_served(bystander)
        eventually(lambda: bystander.info()["connections"] == 1)
        assert open_files(shared_server) == files


def test_listens_on_loopback_by_default(server):
    assert f"listening on 127.0.0.1 port {server.port}\n" in server.said


@pytest.mark.parametrize(
    ("message", "status"),
    [
        (b"GET / HTTP/1.1\r\n".ljust(64), BAD_FRAME),
        (frame(RUN, body_bytes=2049), BAD_FRAME),
        (frame(RUN, body_bytes=2**32 - 1), BAD_FRAME),
        (frame(INFO, body_bytes=4), BAD_FRAME),
        (frame(RUN, input_bytes=4), BAD_FRAME),
        (frame(INFO, status=1), BAD_FRAME),
        (frame(INFO, version=2), UNSUPPORTED),
        (frame(0), UNSUPPORTED),
        (frame(5), UNSUPPORTED),
        (frame(INFO, reserved=bytes(19) + b"x"), UNSUPPORTED),
    ],
    ids=range(10),
)
def test_bad_frame_is_explained_and_ends_the_connection(server, message, status):
    connection = server.connect()
    answer, text = connection.ask(message)
    assert (answer, bool(text)) == (status, True)
    connection.assert_hung_up()


@pytest.mark.parametrize(
    "body", [b"", b"12345", tokens([VOCABULARY]), tokens([1, -1]), tokens([2**31 - 1])], ids=repr
)
def test_bad_input_spoils_nothing_else_in_its_batch(server, body):
    liar, *others = known_connections(server, 4)
    with paused(server):
        liar.sendall(frame(RUN, body))
        for other in others:
            other.sendall(GOOD)
    assert liar.answer()[0] == BAD_INPUT
    for other in others:
        assert_right(other.result())
    assert_served(liar)


def test_waiting_requests_are_batched(server):
    connections = known_connections(server, 32)
    before = connections[0].info()["batches"]
    with paused(server):
        for connection in connections:
            connection.sendall(GOOD)
    for connection in connections:
        assert_right(connection.result())
    assert connections[0].info()["batches"] - before <= 2


def test_requests_in_a_row_and_in_pieces(server):
    connection = server.connect(local=True)
    for byte in b"".join(frame(RUN, tokens(IDS), id=2**63 + i) for i in range(3)):
        connection.sendall(bytes([byte]))
    for i in range(3):
        assert_right(connection.result())
        assert connection.last_id == 2**63 + i


@pytest.mark.parametrize(
    ("place", "status"),
    [
        ({"input": 4093}, BAD_BUFFER),
        ({"input": 2**64 - 2}, BAD_BUFFER),
        ({"input_bytes": 2**32 - 4}, BAD_BUFFER),
        ({"output": 4097 - OUTPUT_BYTES}, BAD_BUFFER),
        ({"output": 2**64 - 4}, BAD_BUFFER),
        ({"input_bytes": 2052}, BAD_INPUT),
        ({"input_bytes": 0}, BAD_INPUT),
        ({"input": 4092, "output": 4096 - OUTPUT_BYTES}, OK),
    ],
)
def test_offsets_are_checked(server, place, status):
    connection, file = attached(server)
    assert connection.ask(frame(RUN_SHARED, **{"input_bytes": 4} | place))[0] == status
    assert_served_in(connection, file)


def test_unfit_buffers_are_refused(server, tmp_path):
    connection = server.connect(local=True)
    (tmp_path / "plain").write_bytes(bytes(4096))
    unfit = [memfd(4096, 0), memfd(0), memfd(4096, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_WRITE)]
    for file in [*unfit, (tmp_path / "plain").open("r+b"), socket.socket(socket.AF_UNIX)]:
        with file:
            assert connection.ask(frame(ATTACH), file)[0] == BAD_BUFFER
    with memfd(1 << 40) as file:
        assert connection.ask(frame(ATTACH), file)[0] == BUSY
        assert connection.ask(frame(INFO), file, file, file)[0] == OK
    assert connection.ask(frame(ATTACH))[0] == BAD_BUFFER
    assert connection.ask(frame(RUN_SHARED, input_bytes=4))[0] == BAD_BUFFER
    assert_served(connection)


def test_attached_buffer_cannot_shrink_and_may_be_emptied(server):
    connection, file = attached(server)
    with pytest.raises(PermissionError):
        file.truncate(0)
    with mmap.mmap(file.fileno(), 0) as memory:
        memory.madvise(mmap.MADV_REMOVE)
    assert_served_in(connection, file)
    file.truncate(8192)
    assert connection.ask(frame(RUN_SHARED, input=4096, input_bytes=4))[0] == BAD_BUFFER


def test_client_that_rewrites_its_buffer(server):
    (connection, file), other, done = attached(server), server.connect(), threading.Event()

    def rewrite():
        while not done.is_set():
            os.pwrite(file.fileno(), tokens([2**30] * 3), 0)
            os.pwrite(file.fileno(), tokens(IDS), 0)

    writer = threading.Thread(target=rewrite)
    writer.start()
    try:
        for _ in range(30):
            connection.sendall(frame(RUN_SHARED, input_bytes=12, output=64))
            assert_served(other)
            assert connection.answer()[0] in (OK, BAD_INPUT)
    finally:
        done.set()
        writer.join()


def fill_until_the_server_cannot_write(connection):
    connection.settimeout(0.2)
    with pytest.raises(TimeoutError):
        connection.sendall(frame(INFO) * 100_000)


def test_clients_that_stall(server):
    stalled = [(server.connect(), cut) for cut in [0, 10, 64, 70] * 20]
    for connection, cut in stalled:
        connection.sendall(GOOD[:cut])
    fill_until_the_server_cannot_write(server.connect(local=True))
    assert_served(server.connect())
    for connection, cut in stalled[:4]:
        connection.sendall(GOOD[cut:])
        assert_right(connection.result())


def lingering_socket(listener):
    """Its last close waits for an hour, for bytes that nobody reads."""
    sender = socket.create_connection(listener.getsockname())
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
    sender.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while True:
            sender.send(bytes(1 << 16))
    return sender


@pytest.mark.parametrize(
    ("before", "message", "count"),
    [(b"", GOOD, 1), (b"", GOOD, 3), (GOOD[:64], GOOD[64:], 1), (frame(0), GOOD, 1)],
    ids=["with a frame", "several", "with a body", "never read"],
)
def test_descriptors_that_are_slow_to_close(server, before, message, count):
    connection, other = known_connections(server, 2)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with paused(server), contextlib.ExitStack() as ours:
            sockets = [ours.enter_context(lingering_socket(listener)) for _ in range(count)]
            connection.sendall(before)
            socket.send_fds(connection, [message], [each.fileno() for each in sockets])
        connection.answer()
        assert_served(other)


def test_clients_that_die_at_any_point(server):
    for cut in [0, 10, 64, 70, len(GOOD)]:
        connection = server.connect()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.sendall(GOOD[:cut])
        connection.close()
    (sharer, file), (other,) = attached(server), known_connections(server, 1)
    with paused(server):
        sharer.sendall(frame(RUN_SHARED, input_bytes=12))
        sharer.close()
        file.close()
        other.sendall(GOOD)
    assert_right(other.result())


def test_frames_with_a_random_byte_changed(server):
    choices = random.Random(0)
    for _ in range(200):
        message = bytearray(choices.choice([GOOD, frame(RUN_SHARED, input_bytes=12)]))
        message[choices.randrange(len(message))] = choices.randrange(256)
        with server.connect(local=True) as connection, contextlib.suppress(ConnectionError):
            connection.sendall(message)
            connection.shutdown(socket.SHUT_WR)
            assert connection.answer()[0] <= BAD_BUFFER


def test_full_server_says_so():
    with start("--connections=2", "--patience=1000") as server:
        first, second = known_connections(server, 2)
        assert server.connect().answer()[0] == BUSY
        first.close()
        eventually(lambda: second.info()["connections"] == 1)
        assert_served(server.connect())


def test_one_peer_cannot_take_every_connection():
    with start("--connections=5", "--per-peer=2", "--patience=1000") as server:
        for local in True, False:
            for _ in range(2):
                assert_served(server.connect(local))
            assert server.connect(local).answer()[0] == BUSY
        assert_served(server.connect(source="127.0.0.2"))


def test_peer_at_its_limit_replaces_only_its_own():
    with start("--per-peer=1", "--patience=0") as server:
        other = server.connect()
        assert_served(other)
        (first,) = known_connections(server, 1)
        assert_served(server.connect(local=True))
        first.assert_hung_up()
        assert_served(other)


def test_stalled_client_gives_way_to_a_new_one():
    with start("--connections=2", "--patience=0") as server:
        stalled, active = known_connections(server, 2)
        stalled.sendall(GOOD[:70])
        assert_served(active)
        assert_served(server.connect())
        stalled.assert_hung_up()
        assert_served(active)


@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU's batches take some of the limit")
def test_large_buffer_leaves_the_others_their_share_of_the_memlock_limit():
    with start("--connections=8", launcher=["prlimit", "--memlock=1048576"]) as server:
        page = mmap.PAGESIZE
        greedy, _ = attached(server, (1 << 20) - 7 * page)
        others = [attached(server, page) for _ in range(6)]
        late = server.connect(local=True)
        with memfd(2 * page) as file:
            status, text = late.ask(frame(ATTACH), file)
            assert (status, b"memlock" in text) == (BUSY, True)
            assert_served(late)
            assert_served_in(*others[0])
            greedy.close()
            eventually(lambda: late.ask(frame(ATTACH), file)[0] == OK)


def test_image_connections_fit_the_usual_memlock_limit():
    model, weights = "resnet18", tiny("resnet18")[1]
    with Server(model, weights, launcher=USUAL_MEMLOCK) as server:
        first = server.connect()
        count = first.info()["max_connections"]
        assert count >= 32
        for connection in [first, *(server.connect() for _ in range(count - 1))]:
            assert connection.ask(frame(RUN, b"short"))[0] == BAD_INPUT
    command = [*USUAL_MEMLOCK, BUILD / "bin/tensor_server", model, weights, "--connections=64"]
    result = subprocess.run([*command, "--port=0"], capture_output=True, text=True, timeout=60)
    assert (result.returncode, "ulimit -l" in result.stderr) == (1, True)


@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU's driver has a heap of its own")
def test_requests_allocate_nothing(tmp_path):
    counter, library = tmp_path / "count", BUILD / "tests/count_allocations.so"
    counter.write_bytes(bytes(8))
    with start(LD_PRELOAD=str(library), ALLOCATIONS=str(counter)) as server:
        connection, sharer = server.connect(), attached(server)
        counts = []
        for _ in range(2):
            for _ in range(20):
                assert_served(connection)
                assert_served_in(*sharer)
            counts.append(int.from_bytes(counter.read_bytes(), "little"))
    assert counts[1] == counts[0] > 0


@pytest.mark.skipif(DEVICE != "cpu", reason="it limits the host's memory")
def test_server_outlives_running_out_of_memory():
    with start() as server:
        server.expected_complaints = "tensor_server: .*memory.*\n"
        connection, pid = server.connect(), server.process.pid
        assert_served(connection)
        soft, hard = resource.prlimit(pid, resource.RLIMIT_AS)
        resource.prlimit(pid, resource.RLIMIT_AS, (0, hard))
        assert connection.ask(frame(RUN, tokens([1] * 512)))[0] == FAILED
        resource.prlimit(pid, resource.RLIMIT_AS, (soft, hard))
        for _ in range(3):
            assert_served(connection)


@pytest.mark.skipif(DEVICE != "cpu", reason="it limits the host's memory")
def test_input_past_a_limit_is_refused_within_a_gibibyte():
    with start(MALLOC_ARENA_MAX="1", LT_NUM_THREADS="2") as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (1 << 30, 1 << 30))
        most = server.connect().info()["max_input_bytes"]
        assert server.connect().ask(frame(RUN, tokens([1] * (most // 4))))[0] == OK
        for announced in most + 1, 2**32 - 1:
            assert server.connect().ask(frame(RUN, body_bytes=announced))[0] == BAD_FRAME
        with memfd((1 << 30) + 1) as file:
            assert server.connect(local=True).ask(frame(ATTACH), file)[0] == BUSY
        assert_served(server.connect())


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_signal_finishes_accepted_requests(how):
    sentence = tokens(range(64)) * 3
    with start("--patience=0") as server:
        idle, *busy = known_connections(server, 5)
        expected = idle.run(sentence)
        fill_until_the_server_cannot_write(server.connect(local=True))
        for connection in busy:
            connection.sendall(frame(RUN, sentence))
        for _ in range(2):  # by the second answer, a whole round of the loop has passed
            idle.info()
        server.process.send_signal(how)
        for connection in busy:
            assert_close(connection.result(), memoryview(expected).cast("f"))
            connection.assert_hung_up()
        idle.assert_hung_up()


def test_socket_is_taken_from_a_dead_server_only(server, tmp_path):
    abandoned, plain = tmp_path / "s", tmp_path / "plain"
    plain.write_text("precious")
    for taken in server.path, plain:
        command = [BUILD / "bin/tensor_server", "minilm", server.weights, "--no-tcp", "--socket"]
        result = subprocess.run([*command, taken], capture_output=True, text=True, timeout=60)
        assert (result.returncode, "in use" in result.stderr) == (1, True)
    assert plain.read_text() == "precious"
    assert_served(server.connect(local=True))
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(abandoned))
    with start("--socket", abandoned) as second:
        second.path = str(abandoned)
        assert_served(second.connect(local=True))
