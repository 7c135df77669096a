# SPDX-License-Identifier: MIT
"""A client's shared memory, and what the client can do to it meanwhile."""

import fcntl
import os
import threading
from pathlib import Path

import pytest
from serving import Server, encode, np, triton
from tritonclient.utils import InferenceServerException, shared_memory

KEY = f"/tensor-server-test-{os.getpid()}"
FILE = Path("/dev/shm" + KEY)
X = np.arange(2048, dtype="f4").reshape(2, -1)
TWICE = 2 * X.tobytes()


@pytest.fixture(scope="module")
def shared_server():
    with Server("double encoder", f"--shared-memory={os.getuid()}", "--batch=4") as running:
        yield running


@pytest.fixture
def server(shared_server):
    yield shared_server
    shared_server.client.unregister_system_shared_memory()
    FILE.unlink(missing_ok=True)
    assert not any(name in maps(shared_server) for name in [KEY, "memfd:tensor-server"])


def maps(server):
    return Path(f"/proc/{server.process.pid}/maps").read_text()


def infer(server, offset=0, room=X.nbytes):
    """The input lies at `offset`, and the output in the second half of the region."""
    x, y = triton.InferInput("x", X.shape, "FP32"), triton.InferRequestedOutput("y")
    x.set_shared_memory("r", X.nbytes, offset)
    y.set_shared_memory("r", room, X.nbytes)
    return server.client.infer("double", [x], outputs=[y])


def register(server, contents=TWICE):
    FILE.write_bytes(contents)
    server.client.register_system_shared_memory("r", KEY, len(contents))


def test_tritons_own_regions(server):
    size = 2 * X.nbytes
    handle = shared_memory.create_shared_memory_region("r", KEY, 64 + size)
    shared_memory.set_shared_memory_region(handle, [X], 64)
    server.client.register_system_shared_memory("r", KEY, size, offset=64)
    status = [{"name": "r", "key": KEY, "offset": 64, "byte_size": size}]
    assert server.client.get_system_shared_memory_status("r") == status
    assert infer(server).get_output("y")["shape"] == list(X.shape)
    y = shared_memory.get_contents_as_numpy(handle, "f4", X.shape, 64 + X.nbytes).copy()
    assert np.array_equal(y, 2 * X) and KEY not in maps(server)
    server.client.unregister_system_shared_memory("r")
    assert server.client.get_system_shared_memory_status() == []
    shared_memory.destroy_shared_memory_region(handle)
    with pytest.raises(InferenceServerException, match="no region"):
        infer(server)


@pytest.mark.parametrize("seals", [0, fcntl.F_SEAL_SHRINK])
def test_a_memfd_is_mapped_only_if_it_cannot_shrink(server, seals):
    with os.fdopen(os.memfd_create("tensor-server", os.MFD_ALLOW_SEALING), "r+b", 0) as file:
        file.write(2 * X.tobytes())
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, seals)
        key = f"/proc/{os.getpid()}/fd/{file.fileno()}"
        server.client.register_system_shared_memory("r", key, 2 * X.nbytes)
        assert ("memfd:tensor-server" in maps(server)) == bool(seals)
        infer(server)
        assert os.pread(file.fileno(), X.nbytes, X.nbytes) == (2 * X).tobytes()


@pytest.mark.parametrize("size", [0, X.nbytes + 8])
def test_a_region_that_has_shrunk(server, size):
    register(server)
    os.truncate(FILE, size)
    with pytest.raises(InferenceServerException, match="has shrunk"):
        infer(server)
    assert FILE.stat().st_size == size


def test_a_region_that_was_emptied_and_written_again_gives_its_new_values(server):
    register(server)
    infer(server)
    FILE.write_bytes(2 * (X + 1).tobytes())
    infer(server)
    assert FILE.read_bytes()[X.nbytes :] == (2 * (X + 1)).tobytes()


def test_a_region_that_was_deleted_is_not_confused_with_its_successor(server):
    register(server)
    FILE.unlink()
    FILE.write_bytes(bytes(2 * X.nbytes))
    infer(server)
    assert not any(FILE.read_bytes())


@pytest.mark.parametrize(
    ("place", "words"),
    [
        ({"offset": X.nbytes + 1}, "too few"),
        ({"offset": 2**63 - 1}, "too few"),
        ({"room": X.nbytes + 1}, "too few"),
        ({"room": 8}, "its room"),
    ],
)
def test_no_byte_outside_a_window_is_touched(server, place, words):
    register(server)
    with pytest.raises(InferenceServerException, match=words):
        infer(server, **place)
    assert FILE.read_bytes() == 2 * X.tobytes()


def test_a_client_that_rewrites_its_indices_harms_only_its_own_answer(server):
    good, done = np.full((1, 8), 3), threading.Event()
    register(server, good.tobytes())

    def rewrite():
        with FILE.open("r+b") as file:
            while not done.wait(0.0001):
                for ids in good << 40, good:
                    os.pwrite(file.fileno(), ids.tobytes(), 0)

    writer = threading.Thread(target=rewrite)
    writer.start()
    ids = triton.InferInput("ids", good.shape, "INT64").set_shared_memory("r", good.nbytes)
    try:
        for _ in range(100):
            try:
                server.client.infer("encoder", [ids])
            except InferenceServerException as error:
                assert error.status() == "400"
            np.testing.assert_allclose(server.infer("encoder", ids=good), encode(good), atol=1e-5)
    finally:
        done.set()
        writer.join()


def test_only_shared_memory_can_be_registered(server, tmp_path):
    other = tmp_path / "file"
    other.write_bytes(bytes(64))
    FILE.symlink_to(other)
    with other.open("r+b") as file, os.fdopen(os.memfd_create("other"), "r+b", 0) as memfd:
        memfd.truncate(64)
        opened = [f"/proc/{os.getpid()}/fd/{each.fileno()}" for each in (file, memfd)]
        for key in KEY, str(other), f"/../..{other}", *opened:
            with pytest.raises(InferenceServerException, match="is no shared memory"):
                server.client.register_system_shared_memory("r", key, 64)


def test_a_region_must_fit_its_file_and_have_a_name_of_its_own(server):
    register(server)
    with pytest.raises(InferenceServerException, match="already"):
        register(server)
    with pytest.raises(InferenceServerException, match="too few"):
        server.client.register_system_shared_memory("s", KEY, 2 * X.nbytes, offset=1)


def test_only_the_configured_users_regions_can_be_registered(server):
    other = os.getuid() + 1
    refused = pytest.raises(InferenceServerException, match=f"of the user {other}")
    with Server("double", f"--shared-memory={other}") as strict, refused:
        register(strict)
