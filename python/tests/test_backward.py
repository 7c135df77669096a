# SPDX-License-Identifier: MIT
"""How a backward pass sums the gradients of a value that is used many times."""

import json
import math

import numpy as np
import pytest

import libtensor as lt

USES = {
    "whole": lambda w: w * 1,
    "product": lambda w: lt.eye(2, dtype=w.dtype) @ w,
    "transposed": lambda w: w.T,
    "slice": lambda w: w[:],
    "slice of a view": lambda w: w.T[::-1],
    "lookup": lambda w: lt.nn.embedding(lt.arange(2), w),
    "widened": lambda w: w.astype(lt.float64),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("is_leaf", [True, False])
@pytest.mark.parametrize(("dtype", "count"), [(lt.bfloat16, 1000), (lt.float16, 2100)])
def test_half_gradients_are_summed_in_f32(use, is_leaf, dtype, count):
    """Summed in their own types, they would stop at 256 and at 2,048."""
    w = lt.ones((2, 2), dtype=dtype).requires_grad_()
    shared = w if is_leaf else w * 1
    sum(USES[use](shared).astype(lt.float32).sum() for _ in range(count)).backward()
    assert (w.grad.dtype, w.grad.tolist()) == (dtype, [[count] * 2] * 2)


def test_a_compiled_pass_sums_in_f32_too():
    w = lt.ones(2, dtype=lt.bfloat16).requires_grad_()

    @lt.compile
    def gradient(x):
        w.grad = None
        sum((w * x).astype(lt.float32).sum() for _ in range(1000)).backward()
        return w.grad

    assert gradient(lt.ones(2, dtype=lt.bfloat16)).tolist() == [1000, 1000]


PICKS = [
    lambda w, i: w[i % 6],
    lambda w, i: w[::-2, i % 4],
    lambda w, i: w.T[i % 4, 1:],
    lambda w, i: w.reshape(-1)[i % 24],
    lambda w, i: w.T.reshape(-1)[i % 24 :: 5],
    lambda w, i: w[1:][:, ::-1][i % 5],
    lambda w, i: w[[i % 6, 0, i % 6]],
    lambda w, i: w[[i % 6, -1], [i % 4, 0]],
    lambda w, i: w,
]


@pytest.mark.parametrize("seed", range(20))
def test_picks_in_any_order_add_up_where_they_came_from(seed):
    random = np.random.default_rng(seed)
    w = (lt.zeros((4, 6)).T if seed % 2 else lt.zeros((6, 4))).requires_grad_()
    shared, places = w * 1 if seed % 4 > 1 else w, np.arange(24).reshape(6, 4)
    expected, loss = np.zeros(24), 0
    for number, i in random.integers(0, [len(PICKS), 24], (12, 2)).tolist():
        picked = PICKS[number](places, i)
        factors = random.integers(-9, 9, np.shape(picked)).astype("f")
        np.add.at(expected, picked, factors)
        loss = loss + (PICKS[number](shared, i) * factors).sum()
    loss.backward()
    assert w.grad.tolist() == expected.reshape(6, 4).tolist()


LOOPS = {
    "rows": "loss = sum(row.sum() for row in w)",
    "columns of the transpose": "loss = sum(w.T[:, i].sum() for i in range(len(w)))",
    "recurrence": """
out = lt.zeros(w.shape, dtype=w.dtype)
for i in range(len(w)):
    out[i] = w[i] + 0 * out[i - 1] + 0 * out[i - 2]
loss = out.sum()
""",
}


@pytest.fixture
def command_sizes(run_python, tmp_path, monkeypatch):
    """Runs a loop over `w` and its backward pass, and gives the size of each command's result."""
    monkeypatch.setenv("LT_TRACE", str(tmp_path / "trace"))

    def run(loop, rows, dtype="float32"):
        run_python(f"""
import libtensor as lt
w = lt.zeros(({rows}, 8), dtype=lt.{dtype}).requires_grad_()
{loop}
loss.backward()
assert w.grad.tolist() == [[1] * 8] * {rows}
""")
        spans = [x for x in json.loads((tmp_path / "trace").read_text()) if x["ph"] == "X"]
        return [math.prod(json.loads(span["args"]["shape"])) for span in spans]

    return run


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_pass_through_a_loop_over_rows_is_linear(command_sizes, loop, dtype):
    fewer, more = (sum(command_sizes(LOOPS[loop], rows, dtype)) for rows in (500, 5000))
    assert more < 11 * fewer


@pytest.mark.parametrize("padding", ["None", "i - 1"])
def test_lookups_in_one_table_share_one_gradient(command_sizes, padding):
    lookup = f"lt.nn.embedding(lt.asarray([i]), w, padding_idx={padding})"
    loop = f"loss = sum({lookup}.sum() for i in range(len(w)))"
    # Each lookup needs a scatter, which the trace lists with the size of the whole table.
    assert command_sizes(loop, 500).count(500 * 8) < 510


@pytest.mark.parametrize("padding", [1, -2])
@pytest.mark.parametrize("dtype", [lt.bfloat16, lt.float32])
def test_the_padding_row_is_read_and_gets_only_the_gradient_of_its_other_uses(padding, dtype):
    w = lt.arange(3, dtype=dtype)[:, None].clone().requires_grad_()
    rows = lt.nn.embedding(lt.asarray([[1, 2], [2, 1]], dtype=lt.int32), w, padding_idx=padding)
    assert rows.tolist() == [[[1], [2]], [[2], [1]]]
    rows *= lt.asarray([[[float("nan")], [3]], [[4], [5]]], dtype=dtype)
    (rows.sum() + w.sum() + lt.nn.embedding(lt.asarray(0), w, padding_idx=padding)).backward()
    assert w.grad.tolist() == [[2], [1], [8]]


def test_freezing_a_parameter_stops_its_training_and_unfreezing_starts_it():
    w, other = lt.ones(1).requires_grad_(), lt.ones(1).requires_grad_()
    tied, optimizer = w[:], lt.optim.SGD([w, other], lr=0.25, momentum=0.5)

    def step():
        optimizer.zero_grad()
        (tied + other).backward()
        optimizer.step()
        return w.item()

    assert step() == 0.75
    w.requires_grad_(False)
    optimizer.step()
    assert step() == 0.75
    w.requires_grad_()
    assert w.grad is None
    assert step() == 0.75 - 0.25 * 1.5
