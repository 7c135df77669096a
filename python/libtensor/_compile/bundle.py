# SPDX-License-Identifier: MIT
"""A graph has few inputs and outputs, so a large model's smallest gradients share some of them."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence

from .. import _core
from .._core import Tensor

# The arguments and the gradients take at most this many of a graph's 256 inputs and outputs.
PLAIN_PORTS = 192


def axes_in_memory(x: Tensor) -> list[int]:
    return sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))


def inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


class Bundle:
    """Some leaves' gradients, of one dtype and device, end to end in a flat tensor."""

    def __init__(self, gradients: Mapping[Tensor, Tensor]) -> None:
        self.leaves = list(gradients)
        self._orders = list(map(axes_in_memory, gradients.values()))
        self._places: list[tuple[slice, list[int], list[int]]] = []
        start = 0
        for x, order in zip(gradients.values(), self._orders, strict=True):
            shape = [x.shape[axis] for axis in order]
            self._places.append((slice(start, start + x.numel()), shape, inverse(order)))
            start += x.numel()

    def pack(self, gradients: Sequence[Tensor]) -> Tensor:
        pairs = zip(gradients, self._orders, strict=True)
        return _core.cat([_core.reshape(_core.permute(x, order), -1) for x, order in pairs], 0)

    def views(self, flat: Tensor) -> list[Tensor]:
        """The gradients within `flat`, each laid out as it first was."""
        return [
            _core.permute(_core.view(flat[span], shape), axes) for span, shape, axes in self._places
        ]


def bundles_for(gradients: Mapping[Tensor, Tensor | None], ports_taken: int) -> list[Bundle]:
    """Bundles the smallest gradients, which are the cheapest to copy, until the others fit."""
    present = [(leaf, gradient) for leaf, gradient in gradients.items() if gradient is not None]
    present.sort(key=lambda pair: -pair[1].numel())
    kinds: dict[object, dict[Tensor, Tensor]] = collections.defaultdict(dict)
    for leaf, gradient in present[max(PLAIN_PORTS - ports_taken, 0) :]:
        kinds[gradient.dtype, _core.device_of(gradient)][leaf] = gradient
    return list(map(Bundle, kinds.values()))
