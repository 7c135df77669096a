# SPDX-License-Identifier: MIT
"""Random tensors. A seed gives the same bits on every device and with any number of threads."""

from __future__ import annotations

import hashlib
import itertools
import operator
import os
import threading
import weakref
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import Any

from . import _core, _state
from ._core import Tensor
from ._errors import refusal
from ._exchange import leaf
from ._spellings import takes_aliases
from ._types import DType, Ints

__all__ = [
    "Generator",
    "bernoulli",
    "default_generator",
    "manual_seed",
    "multinomial",
    "normal",
    "rand",
    "rand_",
    "rand_like",
    "randint",
    "randint_",
    "randn",
    "randn_",
    "randn_like",
    "randperm",
]

# The generators whose seed came from the system.
unseeded: weakref.WeakSet[Generator] = weakref.WeakSet()

# For each generator, a counter of the forks since it was seeded.
fork_numbers: MutableMapping[Generator, Iterator[int]] = weakref.WeakKeyDictionary()


class Generator:
    """
    A stream of random numbers.

    Without a seed the system supplies one, and a new one in each forked child. With a seed, a child
    draws what its parent would have.
    """

    __slots__ = ("__weakref__", "_handle", "_origin", "_owner")

    def __init__(self, seed: int | None = None) -> None:
        self._owner = _state.Owner("generator", "seed")
        self.manual_seed(system_seed() if seed is None else seed)
        if seed is None:
            unseeded.add(self)

    def _start(self, handle: object, seed: int, counter: int = 0) -> None:
        """Takes a new handle. The old one is never reseeded, since graphs may still hold it."""
        self._handle, self._origin = handle, (seed, counter)
        fork_numbers[self] = itertools.count()

    @property
    def seed(self) -> int:
        """The generator's seed. Setting it calls manual_seed()."""
        return self._origin[0]

    @seed.setter
    def seed(self, seed: int) -> None:
        self.manual_seed(seed)

    def manual_seed(self, seed: int) -> Generator:
        """Starts again from that seed, of which the low 64 bits count."""
        if _core.is_capturing():
            raise RuntimeError("compile: a graph cannot seed a generator (do so before the call)")
        seed = operator.index(seed) % (1 << 64)
        self._start(_core.generator_new(seed), seed)
        unseeded.discard(self)
        return self

    def state_dict(self, *, prefix: str = "") -> dict[str, Tensor]:
        """
        The seed and how much has been drawn, as save() takes them.

        The names start with `prefix`. Each generator in one checkpoint needs its own.
        """
        return _state.get_state(self._handle, self._owner, prefix)

    def load_state_dict(self, state_dict: Mapping[str, Tensor], *, prefix: str = "") -> None:
        """Continues from a state that state_dict() gave."""
        handle = _core.generator_new(0)
        _state.set_state(handle, state_dict, prefix)
        self._start(handle, int(state_dict[f"{prefix}seed"]), int(state_dict[f"{prefix}counter"]))
        unseeded.discard(self)

    def __getstate__(self) -> tuple[object, ...]:
        return self.state_dict(), self in unseeded, getattr(self, "__dict__", {})

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        state_dict, is_unseeded, attributes = state
        Generator.__init__(self, 0)
        self.load_state_dict(state_dict)
        if is_unseeded:
            unseeded.add(self)
        for name, value in attributes.items():
            setattr(self, name, value)

    def __repr__(self) -> str:
        return f"Generator({self.seed})"


def system_seed() -> int:
    return int.from_bytes(os.urandom(8))


default_generator = Generator()


def manual_seed(seed: int) -> Generator:
    """
    Seeds the generator that is used where none is given.

    Each child that is forked afterwards gets a seed made from this one and from its place in the
    order of the forks. So workers draw different numbers, and the same ones in every run.
    """
    return default_generator.manual_seed(seed)


class Fork(threading.local):
    """Numbers the fork that this thread is making, and reseeds the child's generators."""

    number = 0

    def count(self) -> None:
        self.number = next(fork_numbers[default_generator])

    def reseed_child(self) -> None:
        origin = f"{default_generator._origin} {self.number}".encode()
        seeds = {default_generator: int.from_bytes(hashlib.sha256(origin).digest()[:8])}
        seeds |= {generator: system_seed() for generator in unseeded}
        for generator, seed in seeds.items():
            generator._start(_core.generator_new(seed), seed)


fork = Fork()
os.register_at_fork(before=fork.count, after_in_child=fork.reseed_child)


def handle_of(generator: Generator | None) -> object:
    if not isinstance(generator, Generator | None):
        raise refusal(TypeError, f"expected a libtensor.Generator, not {type(generator).__name__}")
    return (generator or default_generator)._handle


def shape_of(extents: tuple[Ints, ...]) -> object:
    """Returns the shape, whether the call was f(2, 3) or f((2, 3))."""
    return extents[0] if len(extents) == 1 else extents


def rand(
    *shape: Ints,
    size: Ints | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Floats, uniform in [0, 1)."""
    x = _core.rand(
        handle_of(generator), shape_of(shape if size is None else (*shape, size)), dtype, device
    )
    return leaf(x, requires_grad)


def rand_like(
    x: Tensor,
    /,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """rand() with the shape of `x`, and by default its dtype and device."""
    y = _core.rand(handle_of(generator), x.shape, dtype or x.dtype, device or x.device)
    return leaf(y, requires_grad)


def randn(
    *shape: Ints,
    size: Ints | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Floats from the normal distribution with mean 0 and variance 1."""
    x = _core.randn(
        handle_of(generator), shape_of(shape if size is None else (*shape, size)), dtype, device
    )
    return leaf(x, requires_grad)


def randn_like(
    x: Tensor,
    /,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """randn() with the shape of `x`, and by default its dtype and device."""
    y = _core.randn(handle_of(generator), x.shape, dtype or x.dtype, device or x.device)
    return leaf(y, requires_grad)


@takes_aliases
def randint(
    low: int,
    high: Ints | None = None,
    shape: Ints = (),
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: str | None = None,
) -> Tensor:
    """Whole numbers from `low` to `high` - 1; int64 by default. Given one bound, `low` is 0."""
    if isinstance(high, Sequence) and not shape:
        low, high, shape = 0, low, high
    elif high is None:
        low, high = 0, low
    return _core.randint(handle_of(generator), low, high, shape, dtype, device)


def bernoulli(p: Tensor, /, *, generator: Generator | None = None) -> Tensor:
    """1 with the probability `p`, and otherwise 0, in the dtype of `p`."""
    dtype = DType(_core.promote(p.dtype, DType.float32))
    return _core.cast(rand_like(p, generator=generator, dtype=dtype) < p, p.dtype)


@takes_aliases
def normal(
    mean: float | Tensor = 0.0,
    std: float | Tensor = 1.0,
    shape: Ints | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: str | None = None,
) -> Tensor:
    """Floats from that normal distribution: by default, one for each mean and deviation."""
    tensors = [x for x in (mean, std) if isinstance(x, Tensor)]
    if shape is None:
        shape = _core.shape_broadcast(getattr(mean, "shape", ()), getattr(std, "shape", ()))
    if tensors:
        dtype, device = dtype or tensors[0].dtype, device or tensors[0].device
    return _core.randn(handle_of(generator), shape, dtype, device) * std + mean


def randperm(n: int, *, generator: Generator | None = None, device: str | None = None) -> Tensor:
    """0 to n - 1 as int64, shuffled."""
    return _core.randperm(handle_of(generator), n, device)


def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Positions along the last axis, drawn in proportion to the weights in `input`."""
    return _core.multinomial(handle_of(generator), input, num_samples, replacement)


def rand_(x: Tensor, /, *, generator: Generator | None = None) -> Tensor:
    """Overwrites `x` with rand()."""
    return _core.rand_(handle_of(generator), x)


def randn_(x: Tensor, /, *, generator: Generator | None = None) -> Tensor:
    """Overwrites `x` with randn()."""
    return _core.randn_(handle_of(generator), x)


def randint_(x: Tensor, /, low: int, high: int, *, generator: Generator | None = None) -> Tensor:
    """Overwrites `x` with randint()."""
    return _core.randint_(handle_of(generator), low, high, x)
