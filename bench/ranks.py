# SPDX-License-Identifier: MIT
"""
Two ranks that divide the cores, against one process with all of them, on the same global batch.

The two take their steps in turn. "difference" is the largest relative one between their losses.
Each rank's batch norms see only its half of the batch, so networks that have them differ more.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from training_models import CASES

WARM_UP_STEPS = 4
PAUSE = 0.02  # in seconds, for a contestant's threads to stop spinning
MPIRUN = "mpirun", "--allow-run-as-root", "-n", "2"


def serve(name: str, turns: str, compiles: bool) -> None:
    """Takes a step for each line of a FIFO, on which a rank can wait without using its core."""
    lt = importlib.import_module("libtensor")
    dist, case, random = lt.distributed, CASES[name], np.random.default_rng(0)
    rank, size = 0, 1
    if dist.is_launched():
        dist.init_process_group()
        rank, size = dist.get_rank(), dist.get_world_size()
    lt.manual_seed(0)
    model = case.model(lt)
    model = lt.nn.parallel.DistributedDataParallel(model) if size > 1 else model
    optimizer = getattr(lt.optim, case.optimizer)(model.parameters(), **case.settings)

    def step(inputs: Any, labels: Any) -> Any:
        with lt.autocast("cpu", enabled=case.is_mixed):
            loss = lt.nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss = loss.detach()
        if size > 1:
            dist.all_reduce(loss, dist.ReduceOp.AVG)
        return loss

    chosen: Any = lt.compile(step) if compiles else step
    with Path(f"{turns}.{rank}").open() as lines:
        for _ in lines:
            batch = [lt.asarray(np.split(x, size)[rank]) for x in case.batch(random)]
            if size > 1:
                dist.barrier()
            start = time.perf_counter()
            loss = chosen(*batch).item()
            if rank == 0:
                print(json.dumps([time.perf_counter() - start, loss]), flush=True)
    assert not compiles or chosen.cache_info().graph_runs, chosen.cache_info()


class Contestant:
    def __init__(self, ranks: int, turns: str, options: list[str]) -> None:
        paths = [f"{turns}.{rank}" for rank in range(ranks)]
        for path in paths:
            os.mkfifo(path)
        # Opened for reading too, a FIFO does not wait for a rank that has failed to start.
        self.fifos = [os.open(path, os.O_RDWR) for path in paths]
        command = [*MPIRUN * (ranks > 1), sys.executable, __file__, *options, "--serve", turns]
        self.process: Any = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        )
        self.answers: list[list[float]] = []

    def step(self) -> None:
        for fifo in self.fifos:
            os.write(fifo, b"\n")
        self.answers.append(json.loads(self.process.stdout.readline() or sys.exit("it failed")))
        time.sleep(PAUSE)

    def finish(self) -> tuple[float, np.ndarray]:
        """Returns the median step's milliseconds, and the losses."""
        for fifo in self.fifos:
            os.close(fifo)
        self.process.communicate()
        if self.process.returncode:
            sys.exit("it failed")
        seconds, losses = zip(*self.answers, strict=True)
        return 1e3 * statistics.median(seconds[WARM_UP_STEPS:]), np.array(losses)


def race(name: str, steps: int, is_eager: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = [name, *["--eager"] * is_eager]
        contestants = [Contestant(ranks, f"{folder}/{ranks}", options) for ranks in (1, 2)]
        for contestant in contestants * steps:
            contestant.step()
        (alone, losses), (together, shared) = (contestant.finish() for contestant in contestants)
    print(
        f"{name:13} {alone:10.1f} {together:10.1f} {alone / together:6.0%} "
        f"{losses[-1]:9.4f} {np.max(abs(shared / losses - 1)):10.1e}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--eager", action="store_true", help="do not compile the step")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        serve(arguments.cases[0], arguments.serve, not arguments.eager)
        return
    os.environ["PYTHONPATH"] = str(arguments.build.resolve() / "python")
    for name, value in ("plm", "isolated"), ("pml", "ob1"), ("btl", "self,vader"):
        os.environ.setdefault(f"OMPI_MCA_{name}", value)  # The ranks need no network.
    os.environ.setdefault("OMPI_MCA_oob_tcp_if_include", "lo")
    print(f"{'':13} {'1 (ms)':>10} {'2 (ms)':>10} {'speed':>6} {'last loss':>9} {'difference':>10}")
    for name in arguments.cases:
        race(name, arguments.steps, arguments.eager)


if __name__ == "__main__":
    main()
