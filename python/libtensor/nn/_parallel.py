# SPDX-License-Identifier: MIT
"""A model whose gradients are averaged over the ranks."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from .. import _core, distributed
from ._module import Module


class DistributedDataParallel(Module):
    """
    Gives every rank rank 0's parameters and buffers. Each backward pass then replaces the gradients
    with their means over the ranks, a bucket at a time while the pass goes on.

    Unless `find_unused_parameters` is set, the ranks must all use the same parameters in a step.
    With `broadcast_buffers`, each forward pass that records first takes rank 0's buffers again.
    `device_ids`, `output_device`, `dim`, `gradient_as_bucket_view` and `static_graph` do nothing.
    """

    def __init__(
        self,
        module: Module,
        device_ids: object = None,
        output_device: object = None,
        dim: int = 0,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        *,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        distributed.get_rank(process_group)
        if bucket_cap_mb is not None and not bucket_cap_mb >= 0:
            raise ValueError(f"DistributedDataParallel: `bucket_cap_mb` is {bucket_cap_mb}")
        self.module = module
        self.broadcast_buffers = broadcast_buffers
        # This is in a list, since setting an attribute would have lt.compile watch them all.
        self._syncs = [True]
        self._finds_unused = find_unused_parameters
        self._leaves = tuple(module.parameters())
        if init_sync:
            for x in *self._leaves, *module.buffers():
                distributed.broadcast(x, 0)
            distributed.barrier()  # This fails if a rank has more tensors to go.
        self._bucket_bytes = 0 if bucket_cap_mb is None else max(int(bucket_cap_mb * 2**20), 1)
        self._make_reducer()

    def _make_reducer(self) -> None:
        self._reducer = _core.reducer_new(self._leaves, self._bucket_bytes, self._finds_unused)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_reducer"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        distributed.get_rank()
        vars(self).update(state)
        self._make_reducer()

    @property
    def require_backward_grad_sync(self) -> bool:
        """Whether the backward pass of the next call averages. It is False within no_sync()."""
        return self._syncs[0]

    @require_backward_grad_sync.setter
    def require_backward_grad_sync(self, value: bool) -> None:
        self._syncs[0] = value

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Calls the module. Within lt.no_grad() it exchanges nothing, so one rank may evaluate."""
        if _core.is_grad_enabled():
            self._prepare()
        return self.module(*args, **kwargs)

    def _prepare(self) -> None:
        leaves = tuple(self.module.parameters())
        if len(leaves) != len(self._leaves) or any(
            new is not old for new, old in zip(leaves, self._leaves, strict=True)
        ):
            raise RuntimeError(
                "DistributedDataParallel: the module has new parameters (wrap it after to())"
            )
        _core.reducer_enable(self._reducer, self._syncs[0], self._finds_unused)
        if self.broadcast_buffers and self._syncs[0]:
            for buffer in self.module.buffers():
                distributed.broadcast(buffer, 0)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """
        A `with` around forward and backward passes whose gradients only add up on each rank. The
        next pass outside it averages the sums.
        """
        previous, self._syncs[0] = self._syncs[0], False
        try:
            yield
        finally:
            self._syncs[0] = previous
