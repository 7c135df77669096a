# SPDX-License-Identifier: MIT
"""Streams, their callbacks, and the GIL."""

import os
import queue
import select
import sys
import threading
import weakref

import numpy as np
import pytest

import libtensor as lt

PATIENCE = 120


def slow_ones(stream, effort=1):
    """[1, 1], at the end of some milliseconds of work."""
    with stream:
        return lt.argsort(lt.rand(effort << 16))[:2].astype(lt.float32) * 0 + 1


def is_seen_while_pending(observe):
    """Nothing in Python can hold a stream still, so the work grows until the test is in time."""
    return any(observe(1 << n) for n in range(9))


def failing(stream):
    with stream:
        return lt.take(lt.ones(3), lt.asarray([7]))


def test_with_queues_work_and_restores_the_stream():
    stream, other = lt.Stream(), lt.Stream("reference")
    before = lt.current_device()
    with stream as entered:
        x = lt.arange(4) * 2
        with pytest.raises(KeyError), other:
            assert lt.current_device() == other.device == "reference"
            raise KeyError
        x += 1
        lt.synchronize()
        assert lt.progress_of(x) is lt.Progress.READY
    assert entered is stream
    assert lt.current_device() == before
    assert x.tolist() == [1, 3, 5, 7]


@pytest.mark.parametrize("waited", ["tensor", "stream", "event"])
def test_a_time_out_ends_a_wait_and_not_the_work(waited):
    stream = lt.Stream()

    def times_out(effort):
        x = slow_ones(stream, effort)
        event = stream.record_event()
        wait = {"tensor": lambda s: lt.synchronize(x, timeout=s), "stream": stream.synchronize}.get(
            waited, event.wait
        )
        try:
            wait(0)
        except TimeoutError:
            was_pending = lt.progress_of(x) is lt.Progress.PENDING and not event.is_done()
            wait(PATIENCE)
            return was_pending and lt.progress_of(x) is lt.Progress.READY and x.tolist() == [1, 1]
        return False

    assert is_seen_while_pending(times_out)


def test_a_stream_waits_for_anothers_event():
    first, second = lt.Stream(), lt.Stream()
    x = slow_ones(first)
    second.wait_event(first.record_event())
    lt.synchronize(second)
    assert lt.progress_of(x) is lt.Progress.READY
    assert lt.Event().is_done()


def test_a_failure_reaches_dependants_callbacks_and_the_stream_once():
    stream, errors = lt.Stream(), queue.Queue()
    total = lt.ones(1)
    with stream:
        total += failing(stream)
    lt.on_complete(total, errors.put)
    assert isinstance(errors.get(timeout=PATIENCE), IndexError)
    assert lt.progress_of(total) is lt.Progress.FAILED
    with pytest.raises(IndexError, match="queued work failed"):
        total.tolist()
    with pytest.raises(IndexError):
        stream.synchronize()
    stream.synchronize()
    lt.clear_failure(total)
    assert total.tolist() == [1]


def test_callbacks_come_in_order_and_may_use_their_stream(monkeypatch):
    stream, seen = lt.Stream(capacity=2), queue.Queue()
    monkeypatch.setattr(sys, "excepthook", lambda kind, *_: seen.put(kind))
    stream.on_complete(lambda _: 1 / 0)
    for n in range(50):
        stream.on_complete(lambda error, n=n: seen.put((n, error)))
    stream.on_complete(lambda _: seen.put(slow_ones(stream).tolist()))
    expected = [ZeroDivisionError, *((n, None) for n in range(50)), [1, 1]]
    assert [seen.get(timeout=PATIENCE) for _ in expected] == expected


def test_the_descriptor_serves_select():
    stream = lt.Stream()
    assert select.select([stream], [], [], 0)[0] == []
    x = slow_ones(stream)
    while lt.progress_of(x) is lt.Progress.PENDING:
        assert select.select([stream], [], [], PATIENCE)[0] == [stream]
        assert os.eventfd_read(stream.fileno()) > 0
    assert x.tolist() == [1, 1]


def test_borrowed_memory_lasts_until_the_stream_is_done_with_it():
    stream, array = lt.Stream("cpu"), np.full(2, 3, np.float32)
    alive = weakref.ref(array)
    with stream:
        x = slow_ones(stream) + array
    del array
    stream.close()
    assert x.tolist() == [4, 4]
    assert alive() is None


def fill_queue(stream, _):
    with stream:
        for _ in range(20):
            lt.add(1, 2)


READY = lt.ones(2, device="cpu")
WAITS = {
    "operand": lambda _, x: x + x,
    "target": lambda _, x: lt.add(READY, 2.0, out=x),
    "item": lambda _, x: x[0].item(),
    "buffer": lambda _, x: memoryview(x),
    "full queue": fill_queue,
    "close": lambda stream, _: stream.close(),
}


@pytest.mark.parametrize("name", WAITS)
def test_no_wait_for_a_stream_holds_the_gil(name, keep_gil):
    def lets_another_thread_run(effort):
        stream, go, ran = lt.Stream("cpu", capacity=16), threading.Event(), []
        thread = threading.Thread(target=lambda: ran.append(go.wait()))
        thread.start()
        x = slow_ones(stream, effort)
        go.set()
        WAITS[name](stream, x)
        answer = bool(ran)
        thread.join()
        return answer

    assert is_seen_while_pending(lets_another_thread_run)


def test_bad_arguments_and_a_closed_stream_are_errors():
    for options in {"capacity": 0}, {"capacity": 1 << 20}, {"cores": []}, {"cores": [1 << 40]}:
        with pytest.raises(ValueError, match=r"^Stream: "):
            lt.Stream(**options)
    stream = lt.Stream(cores=os.sched_getaffinity(0))
    with pytest.raises(ValueError, match="timeout"):
        stream.synchronize(-1)
    with pytest.raises(TypeError, match="a function"):
        stream.on_complete(None)
    with stream:
        stream.close()
        assert lt.ones(2).tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="closed"), stream:
        pass


def test_an_exit_waits_for_callbacks_and_a_forked_child_has_none(run_python):
    program = """
        import os, warnings, libtensor as lt
        warnings.simplefilter("ignore")
        with lt.Stream("cpu"):
            x = lt.argsort(lt.rand(1 << 18))
            if not os.fork():
                lt.on_complete(lt.ones(1), lambda error: print("child", error))
                raise SystemExit
            os.wait()
            lt.on_complete(lt.argsort(x), lambda error: print("parent", error))
    """
    assert run_python(program) == "child None\nparent None\n"


def test_numa_copies_and_moves_keep_the_values():
    x = lt.arange(1 << 14, device="cpu")
    assert lt.all(lt.numa_interleave(x) == x)
    assert lt.all(lt.numa_replicate(x) == x)
    for constant in lt.numa_replicate(x), lt.freeze(x.clone()):
        with pytest.raises(RuntimeError, match="read-only"):
            constant += 1
    try:
        node = lt.numa_devices()[-1]
        resident = lt.numa_bytes_on(x, "cpu")
    except RuntimeError as error:
        pytest.skip(str(error))
    lt.numa_migrate(x, node)
    assert (x.device, lt.numa_bytes_on(x, node), resident) == (node, x.nbytes, x.nbytes)
