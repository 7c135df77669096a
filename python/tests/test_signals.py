# SPDX-License-Identifier: MIT
"""Ctrl-C and other signals, while the program waits for a stream."""

import signal
import textwrap

import pytest
from conftest import python_result

# The reference back end takes hours over this work, so it is pending whenever the test looks.
PRELUDE = """
import os, signal, sys, threading
import libtensor as lt

signal.signal(signal.SIGINT, signal.default_int_handler)
small, large = lt.ones(1), lt.ones((32, 50_000), device="reference")

def give_endless_work():
    for _ in range(60_000):
        product = large @ large.T
    return product.sum()

def press_ctrl_c_soon():
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()

def new_stream():
    return lt.Stream("reference", capacity=60_002)
"""


def run(program):
    return python_result(PRELUDE + textwrap.dedent(program), timeout=60)


def test_ctrl_c_ends_every_kind_of_wait(tmp_path):
    waits = [
        "stream.synchronize()",
        "stream.synchronize(timeout=1000)",
        "lt.synchronize(x)",
        "event.wait()",
        "x.item()",
        "print(x)",
        "memoryview(x)",
        "x.numpy()",
        "np.asarray(x)",
        "np.array([x, x])",
        "x.__dlpack__()",
        "x + 1",
        f"lt.save({str(tmp_path / 'x.npy')!r}, x)",
        "stream.close()",
        "with stream: [x + 1 for _ in range(100_000)]",
        "del stream",
    ]
    program = f"""
        import numpy as np

        stream = new_stream()
        with stream:
            x = give_endless_work()
        event = stream.record_event()
        for wait in {waits}:
            try:
                press_ctrl_c_soon()
                exec(wait)
                for _ in range(2): pass
            except KeyboardInterrupt:
                print(wait)
        print(lt.progress_of(x).name, (small + 1).item())
    """
    result = run(program)
    assert (result.stdout.splitlines(), result.stderr) == ([*waits, "PENDING 2.0"], "")


@pytest.mark.parametrize("stream", ["new_stream()", "(stream := new_stream())"])
def test_a_program_that_ctrl_c_ends_does_not_wait_again(stream):
    result = run(f"""
        with {stream}:
            x = give_endless_work()
            press_ctrl_c_soon()
            x.item()
    """)
    assert result.returncode == -signal.SIGINT
    assert result.stderr.endswith("KeyboardInterrupt\n")


def test_a_handler_runs_during_a_wait_and_may_use_the_library():
    result = run("""
        kept = []

        def handler(number, frame):
            kept.append(small + len(kept))
            if len(kept) == 3:
                raise LookupError

        signal.signal(signal.SIGALRM, handler)
        stream = new_stream()
        with stream:
            x = give_endless_work()
        signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
        try:
            lt.nn.layer_norm(lt.stack([x, x]), (2,))
        except LookupError:
            signal.setitimer(signal.ITIMER_REAL, 0)
            print([y.item() for y in kept[:3]], flush=True)
        os._exit(0)
    """)
    assert (result.stdout, result.stderr) == ("[1.0, 2.0, 3.0]\n", "")


def test_a_handler_may_save_the_state_of_an_optimizer_that_is_stepping():
    result = run("""
        weight = lt.zeros(1_000_000).requires_grad_()
        optimizer, weight.grad, states = lt.optim.Adam([weight]), lt.ones(1_000_000), []
        signal.signal(signal.SIGALRM, lambda *_: states.append(optimizer.state_dict()))
        for count in range(5):
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            while len(states) == count:
                optimizer.step()
        print(len(states))
    """)
    assert (result.stdout, result.stderr) == ("5\n", "")
