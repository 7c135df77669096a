# SPDX-License-Identifier: MIT
"""The ops that data jobs lean on, and corners of indexing, folds and norms that are easily slow."""

from __future__ import annotations

from functools import partial

from array_ops import Operand, array_case
from cases import Case, Shape

data, corner = partial(array_case, "data"), partial(array_case, "corners")

N = 10**7
LONG: Shape = (N,)
SHORT_ROWS: list[Shape] = [(N // length, length) for length in (10, 100, 1000)]
ROWS = SHORT_ROWS[1]


def indices(shape: Shape, bound: int) -> Operand:
    return Operand(shape, "int64", bound)


def mask(shape: Shape, share: float) -> Operand:
    return Operand(shape, "bool", share)


def batch_norm_backward(layout: str) -> Case:
    x, channels = Operand((16, 96, 48, 48), layout=layout), Operand((96,))
    return corner("batch_norm", x, channels, channels, backward=True)


# The peers' sorts are not stable, so positions are compared on distinct values.
CASES = [
    *(data("sort", Operand(shape)) for shape in (LONG, *SHORT_ROWS)),
    *(data("sort", Operand(shape, "float64")) for shape in (LONG, ROWS)),
    data("sort", Operand(LONG, "int64", 1 << 62)),
    data("sort", Operand(LONG, "int32", 1000), note="1000 values"),
    *(data("argsort", Operand(shape, values="distinct")) for shape in (LONG, *SHORT_ROWS)),
    *(data("argsort", Operand(shape, "float64")) for shape in (LONG, ROWS)),
    *(data("topk", Operand(LONG, values="distinct"), k=k) for k in (100, N // 10)),
    *(data("topk", Operand(shape, values="distinct"), k=5) for shape in SHORT_ROWS),
    data("unique", Operand(LONG)),
    *(
        data(op, indices(LONG, values), note=f"{values} values")
        for op in ("unique", "unique_counts", "unique_inverse")
        for values in (1000, N // 10)
    ),
    *(data("cumsum", Operand(shape, "float64"), axis=-1) for shape in (LONG, SHORT_ROWS[0])),
    *(data("cumsum", Operand(shape), axis=-1) for shape in (LONG, ROWS)),
    data("cumsum", indices(LONG, 1000), axis=-1),
    data("cumsum", mask(LONG, 0.5), axis=-1),
    *(
        data("gather", Operand((size,)), indices(LONG, size), note="10^7 indices")
        for size in (1000, N)
    ),
    *(data("gather", Operand(shape), indices(shape, shape[1])) for shape in SHORT_ROWS[:2]),
    *(
        data("scatter_add", Operand((size,)), indices(LONG, size), Operand(LONG), note="10^7 terms")
        for size in (1000, N)
    ),
    *(
        data("scatter_add", Operand(shape), indices(shape, shape[1]), Operand(shape))
        for shape in SHORT_ROWS[:2]
    ),
    *(
        case
        for share in (0.01, 0.5, 0.99)
        for case in (
            data("index", Operand(LONG), mask(LONG, share), note=f"{share:.0%} true"),
            data("nonzero", mask(LONG, share), note=f"{share:.0%} true"),
        )
    ),
    data("index", Operand(SHORT_ROWS[0]), mask((N // 10,), 0.5), note="half the rows"),
    data("nonzero", mask(ROWS, 0.5)),
    *(data("masked_fill", Operand(shape), mask(shape, 0.5)) for shape in (LONG, SHORT_ROWS[0])),
    *map(batch_norm_backward, ("dense", "channels last")),
    corner("layer_norm", Operand((4096, 256)), Operand((256,)), Operand((256,)), backward=True),
    corner("rms_norm", Operand((512, 2048)), Operand((2048,)), backward=True),
    corner("softmax", Operand((4096, 256)), dim=-1, backward=True),
    corner("index_last", Operand((300000, 3)), indices((2,), 3)),
    corner("index_last", Operand((1080, 1920, 3), "uint8", 256), indices((3,), 3)),
    corner("max", Operand((1000, 1000))),
    *(corner(op, Operand((1000, 1000)), axis=1) for op in ("sum", "argmax")),
    *(corner("sum", Operand((1000, 1000), dtype), axis=0) for dtype in ("float32", "float16")),
    corner("count_nonzero", mask((1000, 1000), 0.5)),
    corner("divide_by", Operand((1080, 1920, 3), "uint8", 256), divisor=7),
    *(
        corner("divide_by", Operand((10**6,), dtype, N), divisor=1000)
        for dtype in ("int32", "int64")
    ),
]
