# SPDX-License-Identifier: MIT
"""Cases of single ops, each written once for libtensor, NumPy and PyTorch.

An op's forms take their library's module first, so that no contestant imports another's library.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from cases import Array, Case, Prepared, Shape, channels_last, text

Form = Callable[..., Any]


@dataclass(frozen=True)
class Operand:
    """`values` is "normal", "positive", "distinct", or a number.

    The number is the share of a mask that is true, or else the bound of whole numbers from 0.
    `layout` is "dense", "transposed", "channels last", "sliced" or "stepped".
    """

    shape: Shape
    dtype: str = "float32"
    values: str | float = "normal"
    layout: str = "dense"

    def draw(self, generator: np.random.Generator, shape: Shape) -> Array:
        if self.dtype == "bool":
            return generator.random(shape, np.float32) < float(self.values)
        if not isinstance(self.values, str):
            return generator.integers(0, int(self.values), shape)
        if self.values == "distinct":
            count = int(np.prod(shape))
            return (generator.permutation(count) - count // 2).reshape(shape)
        normal = generator.standard_normal(shape, "f8" if self.dtype == "float64" else "f4")
        return np.abs(normal) + 0.5 if self.values == "positive" else normal

    def make(self, generator: np.random.Generator) -> Array:
        *lead, last = self.shape
        room = {"sliced": last + 3, "stepped": 2 * last}.get(self.layout, last)
        array = self.draw(generator, (*lead, room)).astype(self.dtype)
        if self.layout == "transposed":
            return np.ascontiguousarray(array.T).T
        if self.layout == "channels last":
            return channels_last(array)
        return array[..., ::2] if self.layout == "stepped" else array[..., :last]

    def __str__(self) -> str:
        name = text(self.shape) + f" {self.dtype}" * (self.dtype != "float32")
        return name + f" {self.layout}" * (self.layout != "dense")


@dataclass(frozen=True)
class Forms:
    libtensor: Form
    numpy: Form | None
    pytorch: Form


def named(ours: str, numpy: str | None = "", pytorch: str = "") -> Forms:
    """Each form calls a function by name. An empty name stands for ours, and None for no form."""

    def form(name: str) -> Form:
        function = attrgetter(name or ours)
        return lambda module, *operands, **options: function(module)(*operands, **options)

    return Forms(form(ours), None if numpy is None else form(numpy), form(pytorch))


def same(form: Form) -> Forms:
    return Forms(form, form, form)


def layer(call: Form) -> Forms:
    """`call` takes the module of functions for networks, which NumPy lacks."""
    return Forms(
        lambda lt, *operands, **options: call(lt.nn, *operands, **options),
        None,
        lambda torch, *operands, **options: call(torch.nn.functional, *operands, **options),
    )


def numpy_topk(_: Any, x: Array, k: int) -> Array:
    best = np.argpartition(x, -k)[..., -k:]
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(x, best, -1)), -1)


def numpy_scatter_add(_: Any, x: Array, index: Array, source: Array) -> Array:
    sums = x.copy()
    np.add.at(sums, (*np.indices(index.shape, sparse=True)[:-1], index), source)
    return sums


def scatter_add(module: Any, x: Any, index: Any, source: Any) -> Any:
    return module.scatter_add(x, -1, index, source)


def masked_fill(_: Any, x: Any, mask: Any) -> Any:
    return x.masked_fill(mask, 0)


def topk(module: Any, x: Any, k: int) -> Any:
    return module.topk(x, k).indices


def unique_counts(module: Any, x: Any) -> Any:
    return module.unique_counts(x).counts


def unique_inverse(module: Any, x: Any) -> Any:
    return module.unique_inverse(x).inverse_indices


def cast(module: Any, x: Any, dtype: str) -> Any:
    return x.astype(getattr(module, dtype))


FUNCTIONS = ["abs", "exp", "log", "sqrt", "sin", "cos", "tanh", "floor", "log1p", "square", "isnan"]
PAIRS = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "maximum",
    "less",
    "pow",
    "floor_divide",
    "remainder",
    "bitwise_and",
]
ACTIVATIONS = ["relu", "gelu", "silu", "sigmoid", "softplus", "leaky_relu", "hardswish"]

OPS: dict[str, Forms] = {
    **{name: named(name) for name in FUNCTIONS + PAIRS},
    **{
        name: named(name)
        for name in ["sum", "mean", "argmax", "any", "cumsum", "argsort", "where", "clip"]
    },
    **{name: named(name) for name in ["count_nonzero", "unique", "searchsorted", "matmul", "tril"]},
    **{name: named(f"nn.{name}", None, f"nn.functional.{name}") for name in ACTIVATIONS},
    **{
        name: named(f"nn.{name}", None, f"nn.functional.{name}")
        for name in [
            "softmax",
            "log_softmax",
            "linear",
            "conv2d",
            "max_pool2d",
            "avg_pool2d",
            "cross_entropy",
        ]
    },
    "max": named("max", pytorch="amax"),
    "min": named("min", pytorch="amin"),
    "var": named("var"),
    "logsumexp": named("logsumexp", None),
    "nonzero": Forms(
        lambda lt, x: lt.nonzero(x)[-1],
        lambda _, x: np.nonzero(x)[-1],
        lambda torch, x: torch.nonzero(x)[:, -1],
    ),
    "sort": Forms(
        lambda lt, x, axis=-1: lt.sort(x, axis),
        lambda _, x, axis=-1: np.sort(x, axis),
        lambda torch, x, axis=-1: torch.sort(x, axis).values,
    ),
    "topk": Forms(topk, numpy_topk, topk),
    "unique_counts": Forms(
        unique_counts, unique_counts, lambda torch, x: torch.unique(x, return_counts=True)[1]
    ),
    "unique_inverse": Forms(
        unique_inverse, unique_inverse, lambda torch, x: torch.unique(x, return_inverse=True)[1]
    ),
    "gather": Forms(
        lambda lt, x, index: lt.gather(x, -1, index),
        lambda _, x, index: np.take_along_axis(x, index, -1) if x.ndim > 1 else x.take(index),
        lambda torch, x, index: torch.gather(x, -1, index),
    ),
    "scatter_add": Forms(scatter_add, numpy_scatter_add, scatter_add),
    "index": same(lambda _, x, index: x[index]),
    "index_last": same(lambda _, x, index: x[..., index]),
    "masked_fill": Forms(masked_fill, lambda _, x, mask: np.where(mask, 0, x), masked_fill),
    "divide_by": same(lambda _, x, divisor: x // divisor),
    "scale": same(lambda _, x: x * 3),
    "cast": Forms(cast, cast, lambda torch, x, dtype: x.to(getattr(torch, dtype), copy=True)),
    "concat": same(lambda module, *parts, axis: module.concat(parts, axis=axis)),
    "stack": same(lambda module, *parts, axis: module.stack(parts, axis=axis)),
    "roll": same(lambda module, x, axis: module.roll(x, 1, axis)),
    "transposed_copy": Forms(
        lambda _, x: x.mT.contiguous(),
        lambda _, x: np.ascontiguousarray(x.mT),
        lambda _, x: x.mT.contiguous(),
    ),
    "embedding": layer(lambda nn, weight, index: nn.embedding(index, weight)),
    "mse_loss": layer(lambda nn, x, target: nn.mse_loss(x, target)),
    "layer_norm": layer(lambda nn, x, weight, bias: nn.layer_norm(x, weight.shape, weight, bias)),
    "rms_norm": layer(lambda nn, x, weight: nn.rms_norm(x, weight.shape, weight, 1e-5)),
    "batch_norm": layer(
        lambda nn, x, weight, bias: nn.batch_norm(x, None, None, weight, bias, training=True)
    ),
}


@dataclass(frozen=True)
class ArrayCase(Case):
    operands: tuple[Operand, ...] = ()
    backward: bool = False  # whether the backward pass alone is timed

    def inputs(self) -> list[Array]:
        generator = np.random.default_rng(0)
        return [operand.make(generator) for operand in self.operands]

    def prepare(
        self, contestant: str, module: Any, wrap: Callable[[Array], Any], unwrap: Form
    ) -> Prepared:
        """`wrap` makes the library's tensor from an array, and `unwrap` the reverse."""
        inputs = [wrap(x) for x in self.inputs()]
        run: Callable[[], Any]
        run = partial(getattr(OPS[self.op], contestant), module, *inputs, **self.options)
        if self.backward:
            floats = (
                x for x, kind in zip(inputs, self.operands, strict=True) if "float" in kind.dtype
            )
            leaves = [x.requires_grad_() for x in floats]
            result = run()
            gradient = result.detach() * 0  # laid out like the result, as in a network
            gradient.copy_(wrap(np.asarray(np.random.default_rng(1).standard_normal(result.shape))))
            run = partial(run_backward, result, gradient, leaves)
        return Prepared(run, lambda: np.asarray(unwrap(run()), np.float64))


def run_backward(result: Any, gradient: Any, leaves: list[Any]) -> Any:
    for leaf in leaves:
        leaf.grad = None
    result.backward(gradient, retain_graph=True)
    return leaves[0].grad


# Long sums of terms that cancel differ by more than single results do, and NumPy sums f16 in f16.
TOLERANCES = {"float64": 1e-9, "float16": 5e-2}


def array_case(
    group: str, op: str, *operands: Operand, note: str = "", backward: bool = False, **options: Any
) -> Case:
    details = [str(operands[0]), *(f"{name} {value}" for name, value in options.items()), note]
    name = op + " backward" * backward + " " + ", ".join(filter(None, details))
    peers = ("pytorch", "numpy") if OPS[op].numpy and not backward else ("pytorch",)
    return ArrayCase(
        name,
        op,
        (),
        peers,
        group,
        options=options,
        tolerance=TOLERANCES.get(options.get("dtype", operands[0].dtype), 1e-3),
        operands=operands,
        backward=backward,
    )
