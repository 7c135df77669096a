# SPDX-License-Identifier: MIT
"""
lt.Reader on a file that is not in the page cache, beside fio, NumPy's mmap and PyTorch's loader.

Every pass runs in a new process, after the file has been dropped from the page cache. The
contestants take turns, and each figure is the median of the rounds.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from contestant import call_in_new_process
from growth import peak_mib

WIDTH, BATCH = 256, 4096
BATCH_BYTES = BATCH * WIDTH * 4
HIDDEN_SIZES = 16, 64, 256  # These make a model that is faster than the disk, as fast, and slower.
RESIDENT_BATCHES = 64  # A model alone goes round these, which are more than the caches hold.
WORKERS = 2
ORDERS = {False: "in order", True: "shuffled"}


class Pass(NamedTuple):
    seconds: float
    sums: list[float]  # of each batch, or of the model's output for it
    peak_mib: float = 0
    opening_seconds: float = 0  # which `seconds` leaves out, as fio does


def write_file(path: Path, batches: int) -> None:
    """The values are whole numbers up to 15, so that any order of adding gives a batch's sum."""
    random = np.random.default_rng(0)
    pool = random.integers(16, size=(4 * BATCH, WIDTH)).astype(np.float32)
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (batches * BATCH, WIDTH)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in random.integers(3 * BATCH, size=batches):
            file.write(pool[start : start + BATCH].data)
        file.flush()
        os.fsync(file.fileno())


def drop_from_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def timed(open_batches: Callable[[], Iterable[Any]], consume: Callable[[Any], Any]) -> Pass:
    before = time.perf_counter()
    batches = open_batches()
    start = time.perf_counter()
    sums = [float(consume(batch)) for batch in batches]
    return Pass(time.perf_counter() - start, sums, peak_mib(), start - before)


def make_model(hidden: int) -> Callable[[Any], Any]:
    import libtensor as lt

    random = np.random.default_rng(1)
    weight = lt.asarray(random.standard_normal((hidden, WIDTH), np.float32), copy=True)
    lt.freeze(weight)
    model = lt.compile(lambda x: lt.sum(lt.relu(lt.linear(x, weight))))
    for _ in range(5):
        model(lt.zeros((BATCH, WIDTH)))
    return model


def with_reader(
    path: Path, shuffle: bool, hidden: int | None = None, rows: int | None = None
) -> Pass:
    """With no `hidden` it sums each batch, and with 0 it only reads."""
    import libtensor as lt

    consume = lt.sum if hidden is None else make_model(hidden) if hidden else len
    lt.sum(lt.zeros((BATCH, WIDTH)))
    return timed(lambda: lt.Reader(lt.Source(path, rows=rows), BATCH, shuffle=shuffle), consume)


def with_model_alone(path: Path, hidden: int) -> Pass:
    import libtensor as lt

    rows = np.load(path, mmap_mode="r")
    batches = [
        lt.asarray(rows[i * BATCH : (i + 1) * BATCH], copy=True) for i in range(RESIDENT_BATCHES)
    ]
    return timed(
        lambda: (batches[i % RESIDENT_BATCHES] for i in range(len(rows) // BATCH)),
        make_model(hidden),
    )


class MappedBatches:
    """Whole batches are the peers' fastest unit, and sorted rows their fastest shuffle."""

    def __init__(self, path: Path, shuffle: bool) -> None:
        self.rows = np.load(path, mmap_mode="r")
        self.order = np.random.default_rng(0).permutation(len(self.rows)) if shuffle else None

    def __len__(self) -> int:
        return len(self.rows) // BATCH

    def __getitem__(self, index: int) -> Any:
        part = slice(index * BATCH, (index + 1) * BATCH)
        return np.asarray(self.rows[part if self.order is None else np.sort(self.order[part])])


def with_numpy(path: Path, shuffle: bool) -> Pass:
    batches = MappedBatches(path, shuffle)
    return timed(lambda: (batches[i] for i in range(len(batches))), np.sum)


def with_data_loader(path: Path, shuffle: bool) -> Pass:
    import multiprocessing
    import warnings

    import torch

    warnings.filterwarnings("ignore", "The given NumPy array is not writable")
    batches: Any = MappedBatches(path, shuffle)
    torch.set_num_threads(1)  # The workers need the cores.
    context = multiprocessing.get_context("fork")
    return timed(
        lambda: torch.utils.data.DataLoader(
            batches, batch_size=None, num_workers=WORKERS, multiprocessing_context=context
        ),
        torch.sum,
    )


def with_fio(path: Path, shuffle: bool) -> Pass:
    """It gets the reader's size and number of requests, registered buffers and huge pages."""
    import libtensor as lt

    info = lt.Reader(path, BATCH, shuffle=shuffle).info()
    options = {
        "name": "read",
        "filename": str(path).replace(":", r"\:"),
        "rw": "randread" if shuffle else "read",
        "bs": info.request_bytes,
        "iodepth": info.depth,
        "direct": int(info.direct),
        "output-format": "json",
    }
    engine = (
        ["--ioengine=io_uring", *["--fixedbufs"] * info.pinned]
        if info.method == "io_uring"
        else ["--ioengine=libaio"]
    )
    command = [
        "fio",
        "--readonly",
        *(f"--{name}={value}" for name, value in options.items()),
        *engine,
    ]
    report = subprocess.check_output(
        command, env=os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    )
    return Pass(path.stat().st_size / json.loads(report)["jobs"][0]["read"]["bw_bytes"], [])


def take_turns(path: Path, rounds: int, **contestants: tuple[Any, ...]) -> dict[str, Pass]:
    passes: dict[str, list[Pass]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, (function, *arguments) in contestants.items():
            drop_from_cache(path)
            passes[name].append(call_in_new_process(function, path, *arguments))
    return {
        name: own[0]._replace(seconds=statistics.median(one.seconds for one in own))
        for name, own in passes.items()
    }


def report(label: str, ours: float, theirs: float, target: float | None, gigabytes: float) -> None:
    ratio = theirs / ours
    speeds = f"{gigabytes / ours:5.2f} GB/s against {gigabytes / theirs:5.2f}: {ratio:5.2f}x"
    verdict = f" (target {target}: {'held' if ratio >= target else 'missed'})" if target else ""
    print(f"{label:48} {speeds}{verdict}", flush=True)


def require(holds: bool, what: str) -> None:
    if not holds:
        raise RuntimeError(f"the results differ: {what}")


def compare_loaders(path: Path, rounds: int, gigabytes: float) -> None:
    for shuffle, of_fio, target in (False, 0.95, 1.2), (True, None, 2):
        order = ORDERS[shuffle]
        fast = take_turns(path, rounds, ours=(with_reader, shuffle), fio=(with_fio, shuffle))
        slow = take_turns(
            path, 1, NumPy=(with_numpy, shuffle), DataLoader=(with_data_loader, shuffle)
        )
        ours = fast["ours"]
        report(f"sums, {order}, against fio", ours.seconds, fast["fio"].seconds, of_fio, gigabytes)
        for name, theirs in slow.items():
            require(
                sum(ours.sums) == sum(theirs.sums) if shuffle else ours.sums == theirs.sums, name
            )
            whole = ours.opening_seconds + ours.seconds
            report(f"sums, {order}, against {name}", whole, theirs.seconds, target, gigabytes)


def compare_models(path: Path, rounds: int, gigabytes: float) -> None:
    for hidden in HIDDEN_SIZES:
        passes = take_turns(
            path,
            rounds,
            both=(with_reader, False, hidden),
            reading=(with_reader, False, 0),
            computing=(with_model_alone, hidden),
        )
        both = passes.pop("both")
        require(
            both.sums[:RESIDENT_BATCHES] == passes["computing"].sums[:RESIDENT_BATCHES], "the model"
        )
        slower = max(passes, key=lambda name: passes[name].seconds)
        report(
            f"a layer of {hidden} outputs, against {slower} alone",
            both.seconds,
            passes[slower].seconds,
            0.95,
            gigabytes,
        )


def compare_memory(path: Path, rounds: int, gigabytes: float) -> None:
    tenth = path.stat().st_size // BATCH_BYTES * BATCH // 10
    for shuffle in False, True:
        passes = take_turns(
            path, 1, tenth=(with_reader, shuffle, None, tenth), whole=(with_reader, shuffle)
        )
        small, large = (f"{one.peak_mib:.1f} MiB" for one in passes.values())
        print(f"peak memory, {ORDERS[shuffle]}: {small} for a tenth of the rows, {large} for all")


PARTS = {"loaders": compare_loaders, "models": compare_models, "memory": compare_memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--folder", type=Path, help="on the disk to measure; by default, BUILD")
    parser.add_argument("--gib", type=int, default=3, help="the file's size")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}")
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.build.resolve() / "python"))
    with tempfile.TemporaryDirectory(dir=arguments.folder or arguments.build) as folder:
        path = Path(folder, "rows.npy")
        write_file(path, (arguments.gib << 30) // BATCH_BYTES)
        for part in arguments.parts or PARTS:
            PARTS[part](path, arguments.rounds, path.stat().st_size / 1e9)


if __name__ == "__main__":
    main()
