# SPDX-License-Identifier: MIT
"""Random tensors. A seed gives the same bits on every device and with any number of threads."""

from __future__ import annotations

import operator
import os
from collections.abc import Mapping

from . import _core
from ._core import Tensor
from ._types import DType, Ints


class Generator:
    """A stream of random numbers. Without a seed, the system supplies one."""

    def __init__(self, seed: int | None = None) -> None:
        self.manual_seed(int.from_bytes(os.urandom(8)) if seed is None else seed)

    def manual_seed(self, seed: int) -> Generator:
        """Starts again from that seed, of which the low 64 bits count."""
        if _core.is_capturing():
            raise RuntimeError("compile: a graph cannot seed a generator (do so before the call)")
        self.seed = operator.index(seed) % (1 << 64)
        self._handle = _core.generator_new(self.seed)
        return self

    def state_dict(self) -> dict[str, Tensor]:
        """The seed and how much has been drawn, as save() takes them."""
        return _core.get_state(self._handle)[0]

    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Goes on from that state."""
        handle = _core.generator_new(0)  # as in manual_seed(): graphs may hold the old one
        _core.set_state(handle, state_dict)
        self.seed, self._handle = int(state_dict["seed"]), handle

    def __repr__(self) -> str:
        return f"Generator({self.seed})"


default_generator = Generator()


def manual_seed(seed: int) -> Generator:
    """Seeds the generator that is used where none is given."""
    return default_generator.manual_seed(seed)


def handle_of(generator: Generator | None) -> object:
    if not isinstance(generator, Generator | None):
        raise TypeError(f"expected a libtensor.Generator, not {type(generator).__name__}")
    return (generator or default_generator)._handle


def shape_of(extents: tuple[Ints, ...]) -> object:
    """For both f(2, 3) and f((2, 3))."""
    return extents[0] if len(extents) == 1 else extents


def rand(
    *shape: Ints,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: str | None = None,
) -> Tensor:
    """Floats, uniform in [0, 1)."""
    return _core.rand(handle_of(generator), shape_of(shape), dtype or DType.float32, device)


def randn(
    *shape: Ints,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: str | None = None,
) -> Tensor:
    """Floats from the normal distribution with mean 0 and variance 1."""
    return _core.randn(handle_of(generator), shape_of(shape), dtype or DType.float32, device)


def randint(
    low: int,
    high: int,
    shape: Ints = (),
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: str | None = None,
) -> Tensor:
    """Whole numbers from `low` to `high` - 1; int64 by default."""
    return _core.randint(handle_of(generator), low, high, shape, dtype or DType.int64, device)


def randperm(n: int, *, generator: Generator | None = None, device: str | None = None) -> Tensor:
    """0 to n - 1 as int64, shuffled."""
    return _core.randperm(handle_of(generator), n, device)


def rand_(x: Tensor, /, *, generator: Generator | None = None) -> Tensor:
    """Overwrites `x` with rand()."""
    _core.rand_(handle_of(generator), x)
    return x


def randn_(x: Tensor, /, *, generator: Generator | None = None) -> Tensor:
    """Overwrites `x` with randn()."""
    _core.randn_(handle_of(generator), x)
    return x


def randint_(x: Tensor, /, low: int, high: int, *, generator: Generator | None = None) -> Tensor:
    """Overwrites `x` with randint()."""
    _core.randint_(handle_of(generator), low, high, x)
    return x
