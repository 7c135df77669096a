# SPDX-License-Identifier: MIT
"""LSTMs and GRUs."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from .. import _core
from .._core import Tensor
from .._types import DType
from . import functional as F, init
from ._module import Module, new_parameter

__all__ = ["GRU", "LSTM"]

WEIGHT_NAMES = "weight_ih", "weight_hh", "bias_ih", "bias_hh"


class Recurrent(Module):
    _gate_count: ClassVar[int]
    _state_count: ClassVar[int]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: str | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if hidden_size < 1 or num_layers < 1 or not 0 <= dropout <= 1:
            raise ValueError(
                f"{type(self).__name__}: `hidden_size` and `num_layers` must be at least 1, "
                "and `dropout` from 0 to 1"
            )
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first = bias, batch_first
        self.dropout, self.bidirectional = dropout, bidirectional
        gates = self._gate_count * hidden_size
        for layer in range(num_layers):
            inputs = hidden_size * (1 + bidirectional) if layer else input_size
            shapes = [(gates, inputs), (gates, hidden_size), *[(gates,)] * (2 * bias)]
            for suffix in self._suffixes(layer):
                for name, shape in zip(WEIGHT_NAMES, shapes, strict=False):
                    self.register_parameter(name + suffix, new_parameter(shape, device, dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the parameters anew."""
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def _run(
        self, input: Tensor, states: list[Tensor], *weights: Any
    ) -> tuple[Tensor, list[Tensor]]:
        """Runs one layer in one direction. Returns its outputs, and its last states."""
        raise NotImplementedError

    def _first_states(
        self, input: Tensor, given: list[Tensor] | None, is_batched: bool
    ) -> list[Tensor]:
        count = self.num_layers * (1 + self.bidirectional)
        shape = count, input.shape[1], self.hidden_size
        if given is None:
            return [_core.zeros(shape, dtype=input.dtype, device=input.device)] * self._state_count
        wanted = shape if is_batched else shape[::2]
        if len(given) != self._state_count or any(state.shape != wanted for state in given):
            raise ValueError(
                f"{type(self).__name__}: `hx` must be {self._state_count} tensor(s) {wanted}"
            )
        return [state.reshape(shape) for state in given]

    def _run_layers(self, input: Tensor, given: list[Tensor] | None) -> tuple[Tensor, list[Tensor]]:
        if input.ndim not in (2, 3):
            raise ValueError(
                f"{type(self).__name__}: `input` {input.shape} does not have 2 or 3 axes"
            )
        is_batched = input.ndim == 3
        x = (
            input.unsqueeze(1)
            if not is_batched
            else input.transpose(0, 1)
            if self.batch_first
            else input
        )
        firsts, lasts = self._first_states(x, given, is_batched), list[list[Tensor]]()
        for layer in range(self.num_layers):
            x = F.dropout(x, self.dropout, self.training and layer > 0 and self.dropout > 0)
            outputs = []
            for is_reverse, suffix in enumerate(self._suffixes(layer)):
                weights = [self._parameters.get(name + suffix) for name in WEIGHT_NAMES]
                states = [state[len(lasts)] for state in firsts]
                output, last = self._run(x.flip(0) if is_reverse else x, states, *weights)
                outputs.append(output.flip(0) if is_reverse else output)
                lasts.append(last)
            x = _core.cat(outputs, 2) if self.bidirectional else outputs[0]
        states = [_core.stack(parts) for parts in zip(*lasts, strict=True)]
        if not is_batched:
            return x.squeeze(1), [state.squeeze(1) for state in states]
        return x.transpose(0, 1) if self.batch_first else x, states


class LSTM(Recurrent):
    """Layers of LSTM over [steps, batch, features]. It returns (outputs, (hidden, cell))."""

    _gate_count, _state_count = 4, 2

    def _run(
        self, input: Tensor, states: list[Tensor], *weights: Any
    ) -> tuple[Tensor, list[Tensor]]:
        weight_ih, weight_hh, bias_ih, bias_hh = weights
        inputs = F.linear(input, weight_ih, bias_ih + bias_hh if self.bias else None)
        outputs, cell = _core.lstm(inputs, states[0], states[1], weight_hh)
        return outputs, [outputs[-1], cell]

    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        output, (hidden, cell) = self._run_layers(input, None if hx is None else list(hx))
        return output, (hidden, cell)


class GRU(Recurrent):
    """Layers of GRU over [steps, batch, features]. It returns (outputs, hidden)."""

    _gate_count, _state_count = 3, 1

    def _run(
        self, input: Tensor, states: list[Tensor], *weights: Any
    ) -> tuple[Tensor, list[Tensor]]:
        weight_ih, weight_hh, bias_ih, bias_hh = weights
        hiddens = states[:1]
        for inputs in F.linear(input, weight_ih, bias_ih):
            hiddens.append(_core.gru_cell(inputs, hiddens[-1], weight_hh, bias_hh))
        return _core.stack(hiddens[1:]), hiddens[-1:]

    def forward(self, input: Tensor, hx: Tensor | None = None) -> tuple[Tensor, Tensor]:
        output, (hidden,) = self._run_layers(input, None if hx is None else [hx])
        return output, hidden
