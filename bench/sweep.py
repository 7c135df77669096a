# SPDX-License-Identifier: MIT
"""Times a seeded sample of ordinary ops, shapes, layouts and dtypes beside NumPy and PyTorch."""

from __future__ import annotations

import argparse
import math
import os
import random
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import contestant
import numpy as np
from array_ops import ACTIVATIONS, FUNCTIONS, Operand, array_case
from cases import Case, Shape
from run import OURS, check_agreement, process_of

GOAL = 0.6
TURNS = 2
TURN_SECONDS = 0.02

FLOATS = ("float32", "float32", "float32", "float64", "float16")
WIDE_FLOATS = FLOATS[:4]
INTEGERS = ("int64", "int32", "uint8")
COMMON_EXTENTS = (2, 3, 4, 8, 10, 16, 32, 64, 100, 128, 256, 384, 512, 768, 1000, 1024)


class Draw(random.Random):
    """Each of the methods in KINDS draws one case."""

    def size(self, most: float = 3e6) -> int:
        return round(math.exp(self.uniform(math.log(1e3), math.log(most))))

    def shape(self, least_rank: int = 1, most: float = 3e6) -> Shape:
        """All the extents but one are common ones, and that one makes up the size."""
        left, extents = self.size(most), []
        for _ in range(self.randint(least_rank, 4) - 1):
            extents.append(self.choice([n for n in COMMON_EXTENTS if n <= max(left // 2, 2)]))
            left //= extents[-1]
        extents.append(max(left, 2))
        self.shuffle(extents)
        return tuple(extents)

    def operand(self, shape: Shape, dtype: str, values: str | float = "normal") -> Operand:
        layouts = ["dense"] * 6 + ["transposed", "sliced", "stepped"]
        layouts += ["channels last"] * (len(shape) == 4)
        if dtype in INTEGERS and values in ("normal", "positive"):
            values = 100
        return Operand(shape, dtype, values, self.choice(layouts))

    def case(self, op: str, *operands: Operand, smooth: bool = True, **options: Any) -> Case:
        """A third of the cases that have a gradient time the backward pass."""
        backward = smooth and operands[0].dtype in WIDE_FLOATS and self.random() < 1 / 3
        note = " and ".join(map(str, operands[1:]))
        return array_case("sweep", op, *operands, note=note, backward=backward, **options)

    def function(self) -> Case:
        op = self.choice([*FUNCTIONS, *ACTIVATIONS, "scale"])
        values = "positive" if op in ("log", "sqrt", "log1p") else "normal"
        x = self.operand(self.shape(), self.choice(FLOATS), values)
        return self.case(op, x, smooth=op not in ("isnan", "floor"))

    def pair(self) -> Case:
        shape, dtype = self.shape(), self.choice(FLOATS + INTEGERS)
        other = tuple(self.choice((1, n)) for n in shape) if self.random() < 0.5 else shape
        ops = ["add", "subtract", "multiply", "maximum", "less"]
        op = self.choice(ops + (["bitwise_and"] if dtype in INTEGERS else ["divide", "pow"]))
        operands = (self.operand(extents, dtype, "positive") for extents in (shape, other))
        return self.case(op, *operands, smooth=op != "less")

    def selection(self) -> Case:
        x = self.operand(self.shape(), self.choice(FLOATS + INTEGERS))
        mask = Operand(x.shape, "bool", self.choice((0.05, 0.5, 0.95)))
        op = self.choice(["masked_fill", "index", "where", "nonzero", "count_nonzero", "any"])
        if op in ("masked_fill", "index"):
            return self.case(op, x, mask)
        return self.case(op, mask, x, x) if op == "where" else self.case(op, mask)

    def conversion(self) -> Case:
        source, target = self.sample(["float32", "float64", "float16", *INTEGERS], 2)
        x = self.operand(self.shape(), source, 100)
        if source in INTEGERS and self.random() < 0.4:
            return self.case("divide_by", x, divisor=self.randint(2, 60))
        return self.case("cast", x, dtype=target, smooth=False)

    def fold(self) -> Case:
        op = self.choice(
            ["sum", "sum", "mean", "max", "min", "argmax", "var", "logsumexp", "cumsum"]
        )
        dtypes = WIDE_FLOATS + INTEGERS * (op in ("sum", "max", "min", "argmax", "cumsum"))
        x = self.operand(self.shape(), self.choice(dtypes), "positive")
        options = {"correction": 1} if op == "var" else {}
        axis = self.randrange(len(x.shape))
        return self.case(op, x, smooth=op != "argmax", axis=axis, **options)

    def ordering(self) -> Case:
        dtype = self.choice(WIDE_FLOATS + INTEGERS[:2])
        x = self.operand(self.shape(most=1e6), dtype, "distinct")
        op = self.choice(["sort", "argsort", "topk", "unique"])
        if op == "topk":
            return self.case(op, x, smooth=False, k=self.randint(1, min(x.shape[-1], 50)))
        options = {} if op == "unique" else {"axis": self.randrange(len(x.shape))}
        return self.case(op, x, smooth=op == "sort", **options)

    def indexing(self) -> Case:
        x = self.operand(self.shape(most=1e6), self.choice(WIDE_FLOATS + INTEGERS))
        op = self.choice(["index", "index_last", "gather", "scatter_add"])
        extent = x.shape[0 if op == "index" else -1]
        if op in ("index", "index_last"):
            return self.case(op, x, Operand((self.randint(1, 2 * extent),), "int64", extent))
        return self.case(op, x, Operand(x.shape, "int64", extent), *[x] * (op == "scatter_add"))

    def movement(self) -> Case:
        x = self.operand(self.shape(2), self.choice(FLOATS + INTEGERS))
        op = self.choice(["concat", "stack", "roll", "transposed_copy", "tril"])
        if op == "transposed_copy":
            return self.case(op, Operand(x.shape, x.dtype, x.values))
        if op == "tril":
            return self.case(op, x)
        return self.case(op, *[x] * (1 if op == "roll" else 2), axis=self.randrange(len(x.shape)))

    def normalization(self) -> Case:
        x = self.operand(self.shape(2), self.choice(WIDE_FLOATS))
        op = self.choice(["softmax", "log_softmax", "layer_norm", "rms_norm", "batch_norm"])
        if "softmax" in op:
            return self.case(op, x, dim=self.choice((-1, -1, self.randrange(len(x.shape)))))
        weight = Operand((x.shape[1 if op == "batch_norm" else -1],), x.dtype)
        return self.case(op, x, *[weight] * (1 if op == "rms_norm" else 2))

    def loss_or_lookup(self) -> Case:
        width = self.choice(COMMON_EXTENTS)
        x = Operand((self.size() // width + 1, width))
        op = self.choice(["cross_entropy", "mse_loss", "embedding"])
        if op == "mse_loss":
            return self.case(op, x, x)
        return self.case(op, x, Operand(x.shape[:1], "int64", x.shape[op == "cross_entropy"]))

    def product(self) -> Case:
        m, k, n = (self.choice(COMMON_EXTENTS) for _ in range(3))
        dtype = self.choice(WIDE_FLOATS)
        if self.random() < 0.5:
            return self.case("linear", *(Operand(s, dtype) for s in ((m, k), (n, k), (n,))))
        batch = (self.randint(2, 64),) * (m * k * n < 1 << 21 and self.random() < 0.5)
        return self.case("matmul", *(self.operand((*batch, *s), dtype) for s in ((m, k), (k, n))))

    def window(self) -> Case:
        side, channels = self.choice((7, 14, 28, 32, 56)), self.choice((3, 16, 32, 64))
        layout = self.choice(("dense", "channels last"))
        x = Operand((self.choice((1, 4, 16)), channels, side, side), layout=layout)
        op = self.choice(["conv2d", "conv2d", "max_pool2d", "avg_pool2d"])
        if op != "conv2d":
            return self.case(op, x, kernel_size=self.choice((2, 3)), stride=2)
        kernel = self.choice((1, 3, 3, 5))
        weight = Operand((self.choice((16, 32, 64)), channels, kernel, kernel), layout=layout)
        return self.case(op, x, weight, stride=self.choice((1, 1, 2)), padding=kernel // 2)


KINDS: dict[Callable[[Draw], Case], int] = {
    Draw.function: 3,
    Draw.pair: 3,
    Draw.selection: 2,
    Draw.conversion: 1,
    Draw.fold: 4,
    Draw.ordering: 1,
    Draw.indexing: 2,
    Draw.movement: 2,
    Draw.normalization: 2,
    Draw.loss_or_lookup: 1,
    Draw.product: 1,
    Draw.window: 1,
}


def draw_cases(seed: int, count: int) -> list[Case]:
    draw = Draw(seed)
    return [kind(draw) for kind in draw.choices(list(KINDS), list(KINDS.values()), k=count)]


def measure(case: Case) -> tuple[float, float, str]:
    """Returns our speed over the fastest peer's, our seconds, and that peer."""
    names = [OURS, *case.peers]
    ours, *theirs = (process_of(name).call(contestant.prepare, name, case) for name in names)
    for peer, result in zip(case.peers, theirs, strict=True):
        assert ours is not None and result is not None
        if not np.array_equal(ours, result):  # the error of equal zeros would be 0 / 0
            check_agreement(case, peer, ours, result)
    seconds = dict.fromkeys(names, math.inf)
    for name in names * TURNS:
        turn = process_of(name).call(contestant.take_turn, name, TURN_SECONDS)
        seconds[name] = min(seconds[name], turn)
    fastest = min(case.peers, key=seconds.__getitem__)
    return seconds[fastest] / seconds[OURS], seconds[OURS], fastest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("words", nargs="*", help="run only the cases whose names hold one of these")
    arguments = parser.parse_args()
    os.environ["LT_BENCH_BUILD"] = str(arguments.build.resolve())
    sys.path.insert(0, str(arguments.build.resolve() / "python"))
    cases = draw_cases(arguments.seed, arguments.count)
    cases = [case for case in cases if any(word in case.name for word in arguments.words or [""])]
    if not cases:
        parser.error("no case is left to run")

    print("| Case under 1x | ms | x peer | Fastest peer |\n|---|--:|--:|---|")
    ratios = []
    for case in cases:
        ratio, seconds, peer = measure(case)
        ratios.append(ratio)
        if ratio < 1:
            print(f"| {case.name} | {seconds * 1e3:.3f} | {ratio:.2f} | {peer} |", flush=True)
    print(
        f"\n{len(cases)} cases: geometric mean {statistics.geometric_mean(ratios):.2f}, "
        f"worst {min(ratios):.2f}, {sum(ratio < GOAL for ratio in ratios)} under {GOAL}"
    )


if __name__ == "__main__":
    try:
        main()
    except RuntimeError as error:
        sys.exit(f"sweep: {error}")
