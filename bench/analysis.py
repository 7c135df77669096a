# SPDX-License-Identifier: MIT
"""
k-means, PCA and nearest neighbours beside NumPy. Both run the same code, but for each library's own
way to sum by label and to find the smallest. Each gets the size of chunk that is fastest for it.
"""

from __future__ import annotations

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import libtensor as lt

CLUSTERS, ITERATIONS, COMPONENTS, QUERIES, NEIGHBOURS = 64, 5, 8, 256, 10
CHUNKS = [2**12, 2**14, 2**17, 2**31]
Job = Callable[[Any, Any, int], Any]


def chunks_of(x: Any, rows: int) -> list[Any]:
    return [x[start : start + rows] for start in range(0, len(x), rows)]


def sums_by_label(xp: Any, x: Any, labels: Any) -> Any:
    if xp is lt:
        return lt.zeros(CLUSTERS, x.shape[1]).index_add_(0, labels, x)
    # This product is several times as fast as np.add.at(), or as a bincount() for each column.
    members = np.zeros((len(x), CLUSTERS), x.dtype)
    members[np.arange(len(x)), labels] = 1
    return members.T @ x


def smallest(xp: Any, x: Any) -> Any:
    if xp is lt:
        return lt.topk(x, NEIGHBOURS, largest=False).indices
    return np.argpartition(x, NEIGHBOURS - 1)[:, :NEIGHBOURS]


def scores(xp: Any, a: Any, b: Any) -> Any:
    """For each row of `a`, these rise with its distance to the rows of `b`."""
    result = a @ b.T
    return xp.subtract(xp.vecdot(b, b) / 2, result, out=result)


def k_means(xp: Any, x: Any, rows: int) -> Any:
    centres = x[:CLUSTERS]
    for _ in range(ITERATIONS):
        sums = counts = 0
        for chunk in chunks_of(x, rows):
            labels = xp.argmin(scores(xp, chunk, centres), axis=1)
            sums += sums_by_label(xp, chunk, labels)
            counts += xp.bincount(labels, minlength=CLUSTERS)
        centres = sums / xp.astype(counts, x.dtype)[:, None]
    return centres


def pca(xp: Any, x: Any, rows: int) -> Any:
    chunks = chunks_of(x, rows)
    # NumPy sums a long column fastest, and with the least error, as a product.
    mean = sum(xp.ones(len(chunk), dtype=x.dtype) @ chunk for chunk in chunks) / len(x)
    scatter = sum((centred := chunk - mean).T @ centred for chunk in chunks)
    axes = xp.linalg.eigh(scatter).eigenvectors[:, -COMPONENTS:]
    axes = axes * xp.sign(axes[:1])
    return xp.concat([chunk @ axes - mean @ axes for chunk in chunks])


def neighbours(xp: Any, x: Any, rows: int) -> Any:
    """Gives the scores of the nearest points, since points at the same distance may swap."""
    queries, found = x[:QUERIES] + 0.5, []
    for chunk in chunks_of(x, rows):
        block = scores(xp, queries, chunk)
        found.append(xp.take_along_axis(block, smallest(xp, block), axis=1))
    return xp.sort(xp.concat(found, axis=1), axis=1)[:, :NEIGHBOURS]


JOBS: dict[str, Job] = {"k-means": k_means, "PCA": pca, "nearest neighbours": neighbours}


def make_points(count: int, width: int) -> Any:
    """The first points lie in different clusters, and each axis has another spread."""
    noise = np.random.default_rng(1)
    centres = 3 * noise.standard_normal((CLUSTERS, width), np.float32)
    x = noise.standard_normal((count, width), np.float32) + centres[np.arange(count) % CLUSTERS]
    return x * np.linspace(0.5, 2, width, dtype=np.float32)


def seconds_of(run: Callable[[], object]) -> float:
    time.sleep(0.2)  # the other library's threads stop spinning meanwhile
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def fastest(job: Job, xp: Any, x: Any) -> functools.partial[Any]:
    runs = [functools.partial(job, xp, x, rows) for rows in CHUNKS]
    return min(runs, key=lambda run: min(seconds_of(run), seconds_of(run)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=10**6)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    arguments = parser.parse_args()
    x = make_points(arguments.points, arguments.width)
    for name in arguments.only:
        runs = fastest(JOBS[name], lt, lt.tensor(x)), fastest(JOBS[name], np, x)
        np.testing.assert_allclose(*(run() for run in runs), rtol=1e-3, atol=1e-2)
        rounds = [[seconds_of(run) for run in runs] for _ in range(arguments.rounds)]
        ours, theirs = np.median(rounds, axis=0) * 1e3
        rows = [min(run.args[-1], len(x)) for run in runs]
        ratio = statistics.median(peer / own for own, peer in rounds)
        print(
            f"{name}: {ours:.0f} ms in chunks of {rows[0]}, and NumPy {theirs:.0f} ms in chunks of "
            f"{rows[1]}: {ratio:.2f} times as fast (target 1.5)",
            flush=True,
        )


if __name__ == "__main__":
    main()
