# SPDX-License-Identifier: MIT
"""The contestant PyTorch, in eager mode."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from array_ops import ArrayCase
from cases import Case, Prepared, add_repeatedly, chain
from cases_linear import LinearCase
from torch import Tensor
from torch.nn import functional

Op = Callable[..., Tensor]


def conv(x: Tensor, weight: Tensor, _: Tensor, stride: int, padding: int, groups: int) -> Tensor:
    return functional.conv2d(x, weight, None, stride, padding, 1, groups)


def conv_grad(
    which: int, x: Tensor, weight: Tensor, grad: Tensor, stride: int, padding: int, groups: int
) -> Tensor:
    """The call that autograd makes; torch.nn.grad's would lose the operands' layout."""
    window = [stride] * 2, [padding] * 2, [1, 1]
    wanted = [operand == which for operand in range(3)]
    grads: list[Tensor] = torch.ops.aten.convolution_backward(
        grad, x, weight, None, *window, False, [0, 0], groups, wanted
    )
    return grads[which]


def attention_backward(*operands: Tensor, **options: Any) -> Tensor:
    query, key, value = leaves = [x.detach().requires_grad_() for x in operands[:3]]
    result = functional.scaled_dot_product_attention(query, key, value, **options)
    return torch.autograd.grad(result, leaves, operands[3])[1]


OPS: dict[str, Op] = {
    "attention": functional.scaled_dot_product_attention,
    "attention_backward": attention_backward,
    "matmul": torch.matmul,
    "linear": functional.linear,
    "add": torch.add,
    "sum": torch.sum,
    "cast_to_f16": Tensor.half,
    "exp": torch.exp,
    "tanh": torch.tanh,
    "gelu": functional.gelu,
    "softmax": lambda x: x.softmax(-1),
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
    "transposing_copy": lambda x: x.T.contiguous(),
    "sum_of_rows": lambda x: x.sum(0),
    "python_add": add_repeatedly,
    "chain": partial(chain, torch.tanh),
    "layer": lambda x, weight, function, **rest: getattr(functional, function)(x, weight, **rest),
    "conv": conv,
    "conv_input_grad": partial(conv_grad, 0),
    "conv_weight_grad": partial(conv_grad, 1),
}


def describe() -> str:
    isa = torch.backends.cpu.get_cpu_capability()
    return f"PyTorch {torch.__version__} ({isa}), {torch.get_num_threads()} threads"


def prepare(case: Case, wrap: Callable[[Op], Op] = lambda op: op) -> Prepared:
    if isinstance(case, ArrayCase):
        return case.prepare("pytorch", torch, torch.from_numpy, Tensor.numpy)
    if isinstance(case, LinearCase):
        dtype = torch.float16 if case.encoding == "f16" else torch.bfloat16
        inputs = [
            torch.from_numpy(case.rows()).to(dtype),
            torch.from_numpy(case.weight()).view(dtype),
        ]
    else:
        inputs = [torch.from_numpy(x).to(getattr(torch, case.dtype)) for x in case.inputs()]
    run = partial(wrap(OPS[case.op]), *inputs, **case.options)
    return Prepared(run, lambda: run().double().numpy())
