# SPDX-License-Identifier: MIT
"""
The ranks of an MPI job, with the names of torch.distributed. Start them with mpirun or srun.

All ranks make the same collective calls in the same order. If their calls differ, all get an error.
"""

from __future__ import annotations

import datetime
import enum
import math
import os
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from . import _core
from ._core import Tensor
from ._errors import refusal

__all__ = [
    "ReduceOp",
    "Work",
    "all_gather",
    "all_gather_into_tensor",
    "all_reduce",
    "barrier",
    "broadcast",
    "destroy_process_group",
    "get_rank",
    "get_world_size",
    "init_process_group",
    "is_available",
    "is_initialized",
    "is_launched",
    "reduce_scatter_tensor",
]

# mpirun, srun, MPICH's launcher and torchrun give the number of processes in these variables.
SIZE_VARIABLES = "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "PMI_SIZE", "WORLD_SIZE"

# A rank's children inherit the launcher's variables. This one has the rank's process and its job.
RANK_VARIABLE = "LT_MPI_RANK_PROCESS"


class ReduceOp(enum.IntEnum):
    """How the ranks' values are combined. AVG is for floats."""

    SUM, PRODUCT, MIN, MAX, AVG = range(5)


class Work:
    """What a call returns for `async_op`. It is ordered as any op is, so no wait is ever needed."""

    def wait(self) -> bool:
        """Returns True."""
        return True


class Place(NamedTuple):
    rank: int
    size: int


place: Place | None = None


def job_name() -> str:
    return os.environ.get("PMIX_NAMESPACE", "")


def is_child_of_rank() -> bool:
    process, _, job = os.environ.get(RANK_VARIABLE, "").partition(" ")
    return process not in ("", str(os.getpid())) and job == job_name()


def launched_size() -> int | None:
    sizes = (os.environ.get(name, "") for name in SIZE_VARIABLES)
    return next((int(size) for size in sizes if size.isdecimal()), None)


def is_launched() -> bool:
    """Whether a launcher, such as mpirun or srun, has started this process, and not a rank."""
    return launched_size() is not None and not is_child_of_rank()


def is_available() -> bool:
    """Whether Open MPI can be loaded. If not, init_process_group() says what to install."""
    return _core.mpi_load() is None


def is_initialized() -> bool:
    """Whether init_process_group() has been called, and destroy_process_group() has not."""
    return place is not None


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: datetime.timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
) -> None:
    """
    Joins the job's other ranks; without a launcher, this process is its only rank. Every `backend`
    means MPI, which needs no `init_method`. `world_size` and `rank` are only checked. A collective
    raises TimeoutError once it has waited for another rank for `timeout`, which has no default.
    """
    global place
    if place:
        raise refusal(ValueError, "it has been called already")
    if backend not in (None, "mpi", "gloo", "nccl"):
        raise refusal(ValueError, f"`backend` is {backend!r}, not 'mpi'")
    if not isinstance(timeout, datetime.timedelta | None):
        raise refusal(TypeError, f"`timeout` must be a timedelta, not {type(timeout).__name__}")
    if is_child_of_rank():
        raise refusal(RuntimeError, "a rank has started this process, which cannot join the job")
    if problem := _core.mpi_load():
        raise refusal(RuntimeError, problem)
    launched, cores = launched_size(), os.sched_getaffinity(0)
    if launched is None:  # Otherwise Open MPI 4 starts a daemon, which needs ssh.
        os.environ.setdefault("OMPI_MCA_ess_singleton_isolated", "1")
    found = Place(*_core.mpi_start())
    _core.mpi_set_timeout(-1 if timeout is None else timeout.total_seconds())
    if launched is not None:
        os.environ[RANK_VARIABLE] = f"{os.getpid()} {job_name()}"
    if (share := os.sched_getaffinity(0)) < cores:  # The threads may have been counted already.
        _core.set_num_threads(min(len(share), _core.cpu_threads()))
    if found.size == 1 and launched not in (None, 1):
        raise refusal(
            RuntimeError,
            f"{launched} processes were started, but Open MPI sees only this one "
            "(use its mpirun, or srun --mpi=pmix)",
        )
    if world_size not in (-1, found.size) or rank not in (-1, found.rank):
        raise refusal(
            ValueError,
            f"`rank` and `world_size` are {rank} and {world_size}, "
            f"but this is rank {found.rank} of {found.size}",
        )
    place = found


def own_place(group: None = None) -> Place:
    if group is not None:
        raise refusal(ValueError, "`group` must be None, which stands for all the ranks")
    if place is None:
        raise refusal(ValueError, "call lt.distributed.init_process_group() first")
    return place


def destroy_process_group(group: None = None) -> None:
    """Undoes init_process_group(), and waits for no rank. MPI itself ends as the process exits."""
    global place
    own_place(group)
    place = None


def get_rank(group: None = None) -> int:
    """This process's number, from 0."""
    return own_place(group).rank


def get_world_size(group: None = None) -> int:
    """The number of ranks."""
    return own_place(group).size


def barrier(group: None = None, async_op: bool = False, device_ids: object = None) -> Work | None:
    """Waits until every rank has called it. An asynchronous stream waits in the caller's place."""
    own_place(group)
    _core.mpi_barrier()
    return Work() if async_op else None


def broadcast(tensor: Tensor, src: int, group: None = None, async_op: bool = False) -> Work | None:
    """Overwrites `tensor` with that of rank `src`."""
    own_place(group)
    _core.mpi_broadcast(values_of(tensor), src)
    return Work() if async_op else None


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: None = None, async_op: bool = False
) -> Work | None:
    """Overwrites `tensor` with the ranks' combined values. All get the same bits."""
    own_place(group)
    _core.mpi_all_reduce(values_of(tensor), op)
    return Work() if async_op else None


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: None = None, async_op: bool = False
) -> Work | None:
    """Overwrites each of `tensor_list` with the `tensor` of the rank of that number."""
    size = own_place(group).size
    rows = _core.mpi_all_gather(values_of(tensor))
    if [(x.shape, x.dtype) for x in tensor_list] != size * [(tensor.shape, tensor.dtype)]:
        raise refusal(ValueError, f"`tensor_list` must have {size} tensors that are like `tensor`")
    for rank, x in enumerate(tensor_list):
        _core.copy_(values_of(x), rows[rank])
    return Work() if async_op else None


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: None = None, async_op: bool = False
) -> Work | None:
    """Overwrites `output_tensor` with the ranks' tensors, stacked or joined on the first axis."""
    size = own_place(group).size
    rows = _core.mpi_all_gather(values_of(input_tensor))
    check_rows(output_tensor, "output_tensor", input_tensor, size)
    _core.copy_(values_of(output_tensor), rows.reshape(output_tensor.shape))
    return Work() if async_op else None


def reduce_scatter_tensor(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: None = None,
    async_op: bool = False,
) -> Work | None:
    """`input` has a part for each rank. `output` gets this rank's, combined over the ranks."""
    size = own_place(group).size
    check_rows(input, "input", output, size)
    rows = values_of(input).reshape((size, *output.shape))
    _core.copy_(values_of(output), _core.mpi_reduce_scatter(rows, op))
    return Work() if async_op else None


def values_of(x: Tensor) -> Tensor:
    """No gradient passes between ranks. Another library's array would be written only as a copy."""
    if not isinstance(x, Tensor):
        raise refusal(TypeError, f"expected a Tensor, not {type(x).__name__}")
    return _core.detach(x)


def check_rows(whole: Tensor, name: str, part: Tensor, size: int) -> None:
    joined = size * math.prod(part.shape[:1]), *part.shape[1:]
    if whole.dtype != part.dtype or whole.shape not in ((size, *part.shape), joined):
        raise refusal(
            ValueError, f"`{name}` is {whole.dtype} {whole.shape}, not {part.dtype} {joined}"
        )


# The library counts its cores when it is first used, which may be before init_process_group().
if is_launched():
    try:
        _core.mpi_share_cores()
    except OSError as error:
        warnings.warn(f"this rank keeps the cores that it was given: {error}", stacklevel=1)
