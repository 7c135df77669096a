# SPDX-License-Identifier: MIT
"""Beside PyTorch on a real GPU."""

import gc

import pytest

import libtensor as lt

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")


def test_dlpack_shares_memory_both_ways():
    theirs = torch.arange(6.0, device="cuda").reshape(2, 3).T
    ours = lt.from_dlpack(theirs)
    assert (ours.device, ours.shape) == ("cuda:0", (3, 2))
    ours += 1
    back = torch.from_dlpack(ours)
    assert back.data_ptr() == theirs.data_ptr() and back.stride() == theirs.stride()
    assert theirs.tolist() == [[1, 4], [2, 5], [3, 6]]


def test_an_import_waits_for_the_producers_work():
    theirs = torch.zeros(1 << 20, device="cuda")
    lt.sum(lt.from_dlpack(theirs))  # compiles
    torch.cuda._sleep(200_000_000)
    theirs += 1
    assert float(lt.sum(lt.from_dlpack(theirs))) == 1 << 20


def test_an_export_is_not_reused_while_the_consumer_still_reads_it():
    theirs = torch.from_dlpack(lt.ones(1 << 20, device="cuda:0"))
    lt.zeros(1 << 20, device="cuda:0")  # compiles
    lt.memory_trim("cuda:0")
    torch.cuda._sleep(200_000_000)
    total = theirs.sum()
    del theirs
    gc.collect()
    lt.zeros(1 << 20, device="cuda:0")
    assert total.item() == 1 << 20


def test_an_upload_does_not_wait_for_queued_work():
    host = lt.pin_memory(lt.ones(1 << 20), "cuda:0")
    target = lt.empty(1 << 20, device="cuda:0")
    stream = torch.cuda.ExternalStream(lt.stream_handle("cuda:0"))
    for _ in range(3):  # the first two make the places where uploads wait
        with torch.cuda.stream(stream):
            torch.cuda._sleep(1_000_000_000)
        target.copy_(host)
        was_busy = not stream.query()
        stream.synchronize()
    assert was_busy
    assert float(lt.sum(target)) == 1 << 20


def test_the_buffer_protocol_is_refused():
    with pytest.raises(BufferError):
        memoryview(lt.ones(2, device="cuda:0"))


def test_tf32_is_used_only_on_request():
    assert torch.cuda.get_device_name(0) in lt.device_description("cuda:0")
    a = lt.full((512, 512), 1 + 2**-12, device="cuda:0")
    identity = lt.eye(512, device="cuda:0")
    lt.allow_tf32("cuda:0")
    rounded = float(lt.max(a @ identity))
    lt.allow_tf32("cuda:0", False)
    assert (rounded, float(lt.max(a @ identity))) == (1, 1 + 2**-12)
