# SPDX-License-Identifier: MIT
"""Attention with several heads, and the transformer's layers."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable

from .. import _core
from .._core import Tensor
from .._types import DType
from . import functional as F, init
from ._containers import ModuleList
from ._layers import Dropout, Linear
from ._module import Module, new_parameter
from ._norms import LayerNorm

__all__ = [
    "MultiheadAttention",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]


def as_bias(mask: Tensor, dtype: DType) -> Tensor:
    """Here, unlike in scaled_dot_product_attention(), a mask that is true hides a key."""
    if mask.dtype is not DType.bool:
        return mask
    return _core.masked_fill(_core.zeros_like(mask, dtype=dtype), mask, -math.inf)


class MultiheadAttention(Module):
    """
    Attention between projections of [length, batch, features]. It returns the output and the
    weights. With `need_weights=False` it is faster, and never holds the matrix of scores.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: str | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(
                f"MultiheadAttention: `embed_dim` {embed_dim} does not split into {num_heads} heads"
            )
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first = dropout, batch_first
        is_joint = self.kdim == self.vdim == embed_dim
        shapes = {
            "in_proj_weight": (3 * embed_dim, embed_dim) if is_joint else None,
            "q_proj_weight": None if is_joint else (embed_dim, embed_dim),
            "k_proj_weight": None if is_joint else (embed_dim, self.kdim),
            "v_proj_weight": None if is_joint else (embed_dim, self.vdim),
        }
        for name, shape in shapes.items():
            self.register_parameter(
                name, init.xavier_uniform_(new_parameter(shape, device, dtype)) if shape else None
            )
        self.register_parameter(
            "in_proj_bias", new_parameter((3 * embed_dim,), device, dtype) if bias else None
        )
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        if bias:
            init.zeros_(self.out_proj.bias)

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        """Returns the three projections, as [batch, heads, length, head_dim]."""
        weight, bias = self.in_proj_weight, self.in_proj_bias
        if weight is not None and query is key and key is value:
            parts = list(F.linear(query, weight, bias).chunk(3, -1))
        else:
            separate = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
            weights = separate if weight is None else weight.chunk(3)
            biases = [None] * 3 if bias is None else bias.chunk(3)
            parts = [
                F.linear(*operands)
                for operands in zip((query, key, value), weights, biases, strict=True)
            ]
        parts = [part.reshape(*part.shape[:-1], self.num_heads, self.head_dim) for part in parts]
        if query.ndim == 2:
            return [part.transpose(0, 1).unsqueeze(0) for part in parts]
        return [part.permute((0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3)) for part in parts]

    def _joint_mask(
        self, q: Tensor, k: Tensor, attn_mask: Tensor | None, key_padding_mask: Tensor | None
    ) -> Tensor | None:
        (batch, heads, queries, _), keys = q.shape, k.shape[2]
        mask = None
        if attn_mask is not None:
            if attn_mask.shape not in ((queries, keys), (batch * heads, queries, keys)):
                raise ValueError(f"MultiheadAttention: `attn_mask` {attn_mask.shape} does not fit")
            mask = as_bias(attn_mask, q.dtype)
            mask = mask if mask.ndim == 2 else mask.reshape(batch, heads, queries, keys)
        if key_padding_mask is None:
            return mask
        if key_padding_mask.shape not in ((batch, keys), (batch * keys,)):
            raise ValueError(
                f"MultiheadAttention: `key_padding_mask` {key_padding_mask.shape} does not fit"
            )
        padding = as_bias(key_padding_mask, q.dtype).reshape(batch, 1, 1, keys)
        return padding if mask is None else mask + padding

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        q, k, v = self._project(query, key, value)
        # `is_causal` promises that `attn_mask`, if there is one, is the causal mask.
        mask = self._joint_mask(q, k, None if is_causal else attn_mask, key_padding_mask)
        dropout, weights = self.dropout if self.training else 0, None
        if need_weights:
            scores = q / math.sqrt(self.head_dim) @ k.mT
            if is_causal:
                is_later = _core.ones(scores.shape[2:], dtype=DType.bool, device=q.device).triu(1)
                scores = _core.masked_fill(scores, is_later, -math.inf)
            weights = F.dropout(
                F.softmax(scores if mask is None else scores + mask, -1), dropout, dropout > 0
            )
            heads = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
        else:
            heads = F.scaled_dot_product_attention(q, k, v, mask, dropout, is_causal)
        is_batch_first = self.batch_first or query.ndim == 2
        output = self.out_proj(
            heads.permute((0, 2, 1, 3) if is_batch_first else (2, 0, 1, 3)).flatten(2)
        )
        if query.ndim == 2:
            return output[0], None if weights is None else weights[0]
        return output, weights


class TransformerLayer(Module):
    """Each block of attention, and the feed-forward block after those, has a norm and a dropout."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: str | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise ValueError(
                f"{type(self).__name__}: `activation` is {activation!r}, not relu or gelu"
            )
        for name in self._attentions:
            self.add_module(
                name,
                MultiheadAttention(
                    d_model,
                    nhead,
                    dropout,
                    bias,
                    batch_first=batch_first,
                    device=device,
                    dtype=dtype,
                ),
            )
        self.linear1 = Linear(d_model, dim_feedforward, bias, device, dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, device, dtype)
        for block in range(1, len(self._attentions) + 2):
            self.add_module(
                f"norm{block}", LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
            )
            self.add_module(f"dropout{block}", Dropout(dropout))
        self.norm_first = norm_first
        self.activation = (
            (F.relu if activation == "relu" else F.gelu)
            if isinstance(activation, str)
            else activation
        )

    def _add(
        self, x: Tensor, block: Callable[[Tensor], Tensor], norm: Module, dropout: Module
    ) -> Tensor:
        result: Tensor = (
            x + dropout(block(norm(x))) if self.norm_first else norm(x + dropout(block(x)))
        )
        return result

    def _feed_forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.linear2(self.dropout(self.activation(self.linear1(x))))
        return result


def attending(
    attention: Module,
    memory: Tensor | None,
    mask: Tensor | None,
    padding: Tensor | None,
    is_causal: bool,
) -> Callable[[Tensor], Tensor]:
    """Returns a block that attends to `memory`, or with None to its own input."""

    def block(x: Tensor) -> Tensor:
        source = x if memory is None else memory
        output: Tensor = attention(x, source, source, padding, False, mask, is_causal=is_causal)[0]
        return output

    return block


class TransformerEncoderLayer(TransformerLayer):
    """Self-attention and a feed-forward block, each added to its input."""

    _attentions = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        to_itself = attending(self.self_attn, None, src_mask, src_key_padding_mask, is_causal)
        x = self._add(src, to_itself, self.norm1, self.dropout1)
        return self._add(x, self._feed_forward, self.norm2, self.dropout2)


class TransformerDecoderLayer(TransformerLayer):
    """Like TransformerEncoderLayer, with attention to `memory` between its two blocks."""

    _attentions = "self_attn", "multihead_attn"

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        to_itself = attending(self.self_attn, None, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        to_memory = attending(
            self.multihead_attn, memory, memory_mask, memory_key_padding_mask, memory_is_causal
        )
        x = self._add(tgt, to_itself, self.norm1, self.dropout1)
        x = self._add(x, to_memory, self.norm2, self.dropout2)
        return self._add(x, self._feed_forward, self.norm3, self.dropout3)


class Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def _run(self, x: Tensor, *arguments: object) -> Tensor:
        for layer in self.layers:
            x = layer(x, *arguments)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(Stack):
    """Copies of a layer, one after another, and then perhaps a norm."""

    def __init__(self, encoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        return self._run(src, mask, src_key_padding_mask, bool(is_causal))


class TransformerDecoder(Stack):
    """Copies of a layer, one after another, and then perhaps a norm."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        return self._run(tgt, memory, *masks, bool(tgt_is_causal), memory_is_causal)
