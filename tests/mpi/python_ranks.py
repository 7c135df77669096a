# SPDX-License-Identifier: MIT
"""What each of three ranks checks of lt.distributed. It is one job, since MPI starts slowly."""

import contextlib
import copy
import os
import subprocess
import sys
from pathlib import Path

from libtensor.nn.parallel import DistributedDataParallel

import libtensor as lt
from libtensor import distributed as dist, nn

# A rank that seems to be on another machine sends its buckets on a thread.
if os.environ["OMPI_COMM_WORLD_RANK"] != "2":
    del os.environ["OMPI_COMM_WORLD_LOCAL_SIZE"]
dist.init_process_group()
RANK, SIZE = dist.get_rank(), dist.get_world_size()
FOLDER = Path(sys.argv[1])


@contextlib.contextmanager
def fails(kind, text):
    try:
        yield
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def assert_same_on_all_ranks(tensors):
    for x in tensors:
        parts = [lt.empty_like(x) for _ in range(SIZE)]
        dist.all_gather(parts, x)
        assert all(part.tolist() == x.tolist() for part in parts)


def assert_close(tensors, others):
    for x, other in zip(tensors, others, strict=True):
        assert (x is None and other is None) or lt.allclose(x, other, rtol=1e-9, atol=1e-12)


class Net(nn.Module):
    """`wide` is too large to be packed with others. `spare` is used only when asked for."""

    def __init__(self, seed):
        super().__init__()
        lt.manual_seed(seed)
        self.spare, self.first = nn.Linear(4, 4), nn.Linear(4, 70)
        self.wide, self.last = nn.Linear(70, 130), nn.Linear(130, 1)
        self.to(lt.float64)
        self.first.bias.requires_grad_(False)

    def forward(self, x, uses_spare=False):
        x = self.spare(x) if uses_spare else x
        return self.last(self.wide(self.first(x).tanh()).tanh()).square().mean()


def rows(step, rank):
    return (lt.arange(8, dtype=lt.float64).reshape(2, 4) * (1 + step) + 11 * rank).sin()


def gradients(model):
    return [parameter.grad for parameter in model.parameters()]


def check_collectives():
    x = lt.tensor([RANK + 1.0, 2])
    for op, expected in zip(dist.ReduceOp, ([6, 6], [6, 8], [1, 2], [3, 2], [2, 2]), strict=True):
        dist.all_reduce(y := x.clone(), op=op, async_op=True).wait()
        assert y.tolist() == expected
    dist.all_gather_into_tensor(joined := lt.empty(6), x)
    assert joined.tolist() == [1, 2, 2, 2, 3, 2]
    dist.reduce_scatter_tensor(part := lt.empty(2), joined)
    assert part.tolist() == [3 * (RANK + 1), 6]
    dist.broadcast(x, src=2)
    assert x.tolist() == [3, 2]
    with fails(ValueError, "asks for"):
        dist.all_reduce(lt.zeros(1 + RANK))
    dist.barrier()


def check_a_compiled_function_holds_a_collective():
    @lt.compile
    def total(x):
        dist.all_reduce(y := x + 1)
        return y * 2

    for step in range(3):
        assert total(lt.full((), RANK + step)).item() == 2 * (6 + 3 * step)
    assert total.cache_info().graph_runs == 2


def train(compiles):
    """Each step has two passes within no_sync(), two outside it, and clipping."""
    model = DistributedDataParallel(Net(RANK), bucket_cap_mb=0.001)
    optimizer = lt.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    def accumulate(x):
        with model.no_sync():
            model(x).backward()

    def average(x):
        model(x).backward()

    def finish(x):
        model(x).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        optimizer.zero_grad()

    parts = [lt.compile(part) if compiles else part for part in (accumulate, average, finish)]
    for step in range(5):
        if step == 2:
            model.module.first.bias.requires_grad_(True)
        for number, part in enumerate([parts[0], *parts]):
            part(rows(4 * step + number, RANK))
    assert not compiles or all(part.cache_info().graph_runs >= 2 for part in parts)
    return model


def check_training_follows_one_process_with_the_same_bits_compiled():
    alone = Net(0)
    optimizer = lt.optim.SGD(alone.parameters(), lr=0.1, momentum=0.9)
    for step in range(5):
        alone.first.bias.requires_grad_(step >= 2)
        for number in range(4 * step, 4 * step + 4):
            alone(lt.cat([rows(number, rank) for rank in range(SIZE)])).backward()
        nn.utils.clip_grad_norm_(alone.parameters(), 0.1)
        optimizer.step()
        optimizer.zero_grad()
    eager = train(False)
    assert list(eager.state_dict()) == [f"module.{name}" for name in alone.state_dict()]
    assert_close(eager.parameters(), alone.parameters())
    assert_same_on_all_ranks(eager.parameters())
    for model in train(True), train(RANK == 1):
        for x, other in zip(model.parameters(), eager.parameters(), strict=True):
            assert x.tolist() == other.tolist()


def check_a_compiled_pass_follows_the_flag():
    model = DistributedDataParallel(nn.Linear(1, 1, bias=False))

    @lt.compile
    def gradient(x):
        model.zero_grad()
        model(x).sum().backward()
        return model.module.weight.grad.clone()

    for syncs in 4 * [True] + 4 * [False] + [True]:
        model.require_backward_grad_sync = syncs
        assert gradient(lt.full((1, 1), float(RANK))).item() == (1 if syncs else RANK)
    assert gradient.cache_info().captures == 2


def check_a_parameter_that_only_some_ranks_use():
    net, alone = Net(0), Net(0)
    strict = DistributedDataParallel(net, bucket_cap_mb=0.001)
    with fails(ValueError, "find_unused_parameters"):
        strict(rows(0, RANK), RANK == 1).backward()
    model = DistributedDataParallel(net, bucket_cap_mb=0.001, find_unused_parameters=True)
    for user in 1, None:
        model.zero_grad()
        alone.zero_grad()
        loss = model(rows(0, RANK), user == RANK)
        strict = None  # Freeing it must leave the hooks of its successor.
        loss.backward()
        for rank in range(SIZE):
            (alone(rows(0, rank), rank == user) / SIZE).backward()
        assert_close(gradients(model), gradients(alone))
    assert net.spare.weight.grad is None


def check_a_pass_that_fails_on_one_rank_fails_on_all():
    model = DistributedDataParallel(Net(0), bucket_cap_mb=0.001)
    hook = model.module.first.weight.register_hook(lambda grad: grad if RANK else 1 / 0)
    with hook, fails(RuntimeError if RANK else ZeroDivisionError, "rank 0" if RANK else "zero"):
        model(rows(0, RANK)).backward()
    model.zero_grad()
    model(rows(0, RANK)).backward()
    assert_same_on_all_ranks(x for x in gradients(model) if x is not None)


def check_a_pass_that_reaches_no_parameter_keeps_the_ranks_in_step():
    def backward(model, loss_of_rank_1):
        model.zero_grad()
        loss = model(lt.full((1, 1), 1.0 + RANK)).sum()
        (loss_of_rank_1 if RANK == 1 else loss).backward()

    constant = lt.zeros((), requires_grad=True)
    for finds_unused in False, True:
        model = DistributedDataParallel(nn.Linear(1, 1), find_unused_parameters=finds_unused)
        with fails(RuntimeError, "gradient" if RANK == 1 else "rank 1 failed"):
            backward(model, lt.zeros(()))
        with contextlib.nullcontext() if finds_unused else fails(ValueError, "unused"):
            backward(model, constant)
    assert_close(gradients(model), [lt.full((1, 1), 4 / 3), lt.full((1,), 2 / 3)])
    if RANK == 0:  # No model awaits this pass, so it sends nothing.
        constant.backward()
    dist.barrier()


def check_a_copy_averages_its_own_gradients():
    model = DistributedDataParallel(nn.Linear(1, 1, bias=False))
    twin = copy.deepcopy(model)
    twin(lt.full((1, 1), float(RANK))).sum().backward()
    assert twin.module.weight.grad.item() == 1
    assert model.module.weight.grad is None


def check_batch_norms_follow_one_process_that_splits_the_batch():
    def trained(wrap, parts_of):
        lt.manual_seed(0)
        layers = nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.Tanh(), nn.Flatten(), nn.Linear(2, 1)
        model = wrap(nn.Sequential(*layers).to(lt.float64))
        optimizer = lt.optim.SGD(model.parameters(), lr=0.1)
        for step in range(3):
            parts = parts_of([rows(step, rank).reshape(2, 1, 2, 2) for rank in range(SIZE)])
            (sum(model(x).square().mean() for x in parts) / len(parts)).backward()
            optimizer.step()
            optimizer.zero_grad()
        return list(model.parameters())

    shared = trained(DistributedDataParallel, lambda parts: [parts[RANK]])
    assert_close(shared, trained(lambda model: model, list))
    whole = trained(lambda model: model, lambda parts: [lt.cat(parts)])
    assert not lt.allclose(shared[0], whole[0], rtol=1e-4)


def check_each_rank_resumes_its_own_generators():
    def start():
        lt.manual_seed(RANK)
        return lt.Generator(7), lt.Generator(8 + RANK)

    def draw(*generators):
        return [lt.rand(5, generator=generator).tolist() for generator in (None, *generators)]

    draw(*(generators := start()))
    if RANK == 0:
        lt.save_checkpoint(FOLDER / "run", common=generators[0], own=generators[1])
    dist.barrier()
    unbroken = draw(*generators)
    common, own = start()
    lt.load_checkpoint(FOLDER / "run", common=common, own=own)
    assert draw(common, own) == unbroken


def check_a_child_is_no_rank():
    program = "import os; cores = os.sched_getaffinity(0); from libtensor import distributed as d\n"
    program += "assert not d.is_launched() and cores == os.sched_getaffinity(0)\n"
    if RANK == 0:
        command = sys.executable, "-B", "-c", program + "d.init_process_group()"
        errors = subprocess.run(command, capture_output=True, text=True, check=False).stderr
        assert "cannot join the job" in errors, errors


def check_buffers_come_from_rank_0():
    model = DistributedDataParallel(nn.BatchNorm1d(1, momentum=0.5))
    model(lt.full((2, 1), 4.0 * (RANK + 1)))
    model(lt.zeros(2, 1))
    assert model.module.running_mean.item() == 1


def check_a_reader_finds_its_rank():
    if RANK == 0:
        lt.save(FOLDER / "rows.npy", lt.arange(12))
    dist.barrier()
    dist.all_gather_into_tensor(
        read := lt.empty(12, dtype=lt.int64), lt.cat(list(lt.Reader(FOLDER / "rows.npy", 2)))
    )
    assert sorted(read.tolist()) == list(range(12))
    assert len(list(lt.Reader(FOLDER / "rows.npy", 2, ranks=1))) == 6


for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
dist.destroy_process_group()
print("[  PASSED  ]")
