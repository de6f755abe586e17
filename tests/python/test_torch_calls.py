"""Every operation of the backend, on tensors of every type and layout."""

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch.distributed.distributed_c10d import _coalescing_manager

from torch_checks import DEVICES, assert_passed, same, serve

RANKS = 3
EVERYONE = range(RANKS)
TYPES = [torch.bool, torch.int16, torch.int64, torch.bfloat16, torch.float32, torch.complex64]


def values(rank, device, shape=(4, 6), dtype=torch.float32):
    """Small enough for sums to be exact in every type."""
    seeded = torch.Generator().manual_seed(rank)
    real, imaginary = (
        torch.randint(0, 2 if dtype is torch.bool else 9, shape, generator=seeded) for _ in "ab"
    )
    return (real + 1j * imaginary if dtype.is_complex else real).to(device, dtype)


def total(*arguments):
    return values(0, *arguments) + values(1, *arguments) + values(2, *arguments)


def transposed(tensor):
    return tensor.t().contiguous().t()


def strided(tensor):
    return torch.stack([tensor, tensor], -1)[..., 1]


def each_way(device):
    """Only rank 1 has the odd layouts."""
    for dtype in TYPES:
        for shape, layout in [((4, 6), transposed), ((4, 6), strided), ((0, 6), torch.clone)]:
            lay = layout if dist.get_rank() == 1 else torch.clone
            for async_op in (False, True):
                yield (device, shape, dtype), lay, async_op


def finish(work):
    if work is not None:
        work.wait()


def check_reductions_and_broadcast(device):
    rank = dist.get_rank()
    for kind, lay, async_op in each_way(device):
        tensor = lay(values(rank, *kind))
        finish(dist.all_reduce(tensor, async_op=async_op))
        same(tensor, total(*kind))
        for root in (0, 1):
            tensor = lay(values(rank, *kind))
            finish(dist.reduce(tensor, root, async_op=async_op))
            same(tensor, total(*kind) if rank == root else values(rank, *kind))
            tensor = lay(values(rank, *kind))
            finish(dist.broadcast(tensor, root, async_op=async_op))
            same(tensor, values(root, *kind))


def check_gathers_and_scatters(device):
    rank = dist.get_rank()
    for kind, lay, async_op in each_way(device):
        mine, everyones = lay(values(rank, *kind)), [values(r, *kind) for r in EVERYONE]
        outputs = [lay(torch.zeros_like(mine)) for _ in EVERYONE]
        finish(dist.all_gather(outputs, mine, async_op=async_op))
        same(outputs, everyones)
        whole = lay(torch.zeros_like(torch.cat(everyones)))
        finish(dist.all_gather_into_tensor(whole, mine, async_op=async_op))
        same(whole, torch.cat(everyones))
        outputs = [lay(torch.zeros_like(mine)) for _ in EVERYONE]
        finish(dist.gather(mine, outputs if rank == 1 else None, 1, async_op=async_op))
        if rank == 1:
            same(outputs, everyones)
        part = lay(torch.zeros_like(mine))
        finish(dist.scatter(part, outputs if rank == 1 else None, 1, async_op=async_op))
        same(part, mine)


def check_reduce_scatter_and_all_to_all(device):
    rank = dist.get_rank()
    for kind, lay, async_op in each_way(device):
        blocks = [lay(values(10 * rank + r, *kind)) for r in EVERYONE]
        coming = [values(10 * r + rank, *kind) for r in EVERYONE]
        for call, given in [
            (dist.reduce_scatter, blocks),
            (dist.reduce_scatter_tensor, lay(torch.cat(blocks))),
        ]:
            part = lay(torch.zeros_like(blocks[0]))
            finish(call(part, given, async_op=async_op))
            same(part, coming[0] + coming[1] + coming[2])
        outputs = [lay(torch.zeros_like(part)) for _ in EVERYONE]
        finish(dist.all_to_all(outputs, blocks, async_op=async_op))
        same(outputs, coming)
        whole = lay(torch.cat(blocks))
        finish(dist.all_to_all_single(whole, whole, async_op=async_op))
        same(whole, torch.cat(coming))


def check_uneven_forms(device):
    rank = dist.get_rank()
    shapes = [(2, 3), (0, 3), (5, 3)]
    outputs = [torch.empty(shape, device=device) for shape in shapes]
    dist.all_gather(outputs, values(rank, device, shapes[rank]))
    same(outputs, [values(r, device, shapes[r]) for r in EVERYONE])
    part = torch.empty(shapes[rank], device=device)
    dist.reduce_scatter(part, [values(rank, device, shape) for shape in shapes])
    same(part, total(device, shapes[rank]))
    sent = [torch.full((r, 2), 10.0 * rank + r, device=device) for r in EVERYONE]
    received = torch.empty(RANKS * rank, 2, device=device)
    dist.all_to_all_single(received, torch.cat(sent), [rank] * RANKS, list(EVERYONE))
    same(received.cpu(), torch.cat([torch.full((rank, 2), 10.0 * r + rank) for r in EVERYONE]))


def check_buffers_that_overlap(device):
    rank = dist.get_rank()
    for place in (rank, 0):
        whole = torch.full((RANKS, 5), float(rank), device=device)
        dist.all_gather_into_tensor(whole, whole[place : place + 1])
        same(whole[:, 0].cpu(), torch.tensor([0.0, 1, 2]))
        dist.reduce_scatter_tensor(whole[place : place + 1], whole)
        same(whole[place].cpu(), torch.full((5,), 3.0 * rank))


def check_ops(device):
    rank = dist.get_rank()
    huge = torch.tensor([2**60 + rank], device=device)
    for op, given, wanted in [
        (ReduceOp.AVG, [1.0, 2.0, 6.0], 3.0),
        (ReduceOp.PRODUCT, [2, 3, 4], 24),
        (ReduceOp.MIN, [2, -3, 4], -3),
        (ReduceOp.MAX, [2, 5, 4], 5),
        (ReduceOp.BAND, [7, 6, 14], 6),
        (ReduceOp.BOR, [1, 2, 8], 11),
        (ReduceOp.BXOR, [1, 3, 8], 10),
        (dist._make_nccl_premul_sum(0.5), [2.0, 4.0, 8.0], 7.0),
        (dist._make_nccl_premul_sum(torch.tensor([rank + 1.0], device=device)), [1.0] * 3, 6.0),
        (dist._make_nccl_premul_sum(-3.0), [2, 4, 8], -42),
        (dist._make_nccl_premul_sum(huge), [0, 1, 0], 2**60 + 1),
    ]:
        tensor = torch.tensor(given[rank], device=device)
        dist.all_reduce(tensor, op)
        assert tensor.item() == wanted, op


def check_odd_tensors(device):
    rank = dist.get_rank()
    parameter = torch.nn.Parameter(transposed(values(rank, device)))
    dist.all_reduce(parameter, async_op=True).wait()
    same(parameter.data, total(device))
    with torch.inference_mode():
        tensor = transposed(values(rank, device))
        dist.all_reduce(tensor, async_op=True).get_future().wait()
        same(tensor, total(device))
    tensor = torch.tensor([rank + 1.0], device=device).to(torch.float8_e4m3fnuz)
    dist.broadcast(tensor, 2)
    assert tensor.float().item() == 3
    outputs = torch.empty(RANKS, 4, device=device)
    dist.all_gather_into_tensor(outputs, torch.tensor(float(rank), device=device).expand(1, 4))
    same(outputs[:, 3].cpu(), torch.tensor([0.0, 1, 2]))
    scalar = torch.tensor(5 if rank == 0 else [0], device=device)
    dist.broadcast(scalar, 0)
    assert scalar.item() == 5


def check_sparse(device):
    def sparse(rank):
        return (values(rank, device) * (values(rank + 5, device, (4, 1)) > 4 * rank)).to_sparse(1)

    tensor = sparse(dist.get_rank())
    work = dist.all_reduce(tensor, async_op=True)
    wanted = sum(sparse(rank).to_dense() for rank in EVERYONE)
    same(work.get_future().wait()[0].to_dense(), wanted)
    same(tensor.to_dense(), wanted)


def check_objects(device):
    gathered = [None] * RANKS
    dist.all_gather_object(gathered, {"rank": "é" * dist.get_rank()})
    assert gathered == [{"rank": "é" * rank} for rank in EVERYONE]
    parcel = [dist.get_rank()]
    dist.broadcast_object_list(parcel, 2, device=device)
    assert parcel == [2]


def check_coalescing(device):
    rank = dist.get_rank()
    for place in (None, device):
        tensors = [values(rank, device, (4, 6), dtype) for dtype in TYPES]
        with _coalescing_manager(device=place, async_ops=True) as batch:
            for tensor in tensors:
                dist.all_reduce(tensor)
        batch.wait()
        same(tensors, [total(device, (4, 6), dtype) for dtype in TYPES])
    first, second = values(rank, device), transposed(values(rank, device))
    with _coalescing_manager(device=device):
        dist.broadcast(first, 1)
        dist.broadcast(second, 2)
    same([first, second], [values(1, device), values(2, device)])


def check_messages_match_by_tag(device):
    rank, long = dist.get_rank(), (700, 300)
    after, before = (rank + 1) % RANKS, (rank - 1) % RANKS
    sends = [dist.isend(values(rank + tag, device, long), after, tag=tag) for tag in (3, 7)]
    for tag in (7, 3):
        tensor = transposed(torch.empty(long, device=device))
        assert dist.recv(tensor, before, tag=tag) == before
        same(tensor, values(before + tag, device, long))
    for send in sends:
        send.wait()


def check_a_receive_from_anyone(device):
    tensor = torch.tensor([dist.get_rank()], device=device)
    if dist.get_rank() != 1:
        return dist.send(tensor, 1, tag=9)
    pairs = {(dist.recv(tensor, tag=9), tensor.item()) for _ in range(2)}
    assert pairs == {(0, 0), (2, 2)}


def check_a_batch_of_messages(device):
    rank, long = dist.get_rank(), (700, 300)
    inboxes = [transposed(torch.empty(long, device=device)) for _ in EVERYONE]
    batch = [dist.P2POp(dist.isend, values(10 * rank + r, device, long), r) for r in EVERYONE]
    batch += [dist.P2POp(dist.irecv, inboxes[r], r) for r in EVERYONE]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    same(inboxes, [values(10 * r + rank, device, long) for r in EVERYONE])


def check_futures_complete_unaided_and_may_nest(device):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    future = dist.all_reduce(values(dist.get_rank(), device), async_op=True).get_future()
    same(future.then(again).wait(), RANKS * total(device))


def check_work_may_be_dropped(device):
    kept = transposed(values(dist.get_rank(), device))
    for _ in range(20):
        dist.all_reduce(torch.ones(100_000, device=device), async_op=True)
    work = dist.all_reduce(kept, async_op=True)
    while not work.is_completed():
        pass
    same(kept, total(device))


def check_a_barrier_completes_earlier_work(device):
    for turn in range(60):
        outputs = [torch.zeros(50_000, device=device) for _ in EVERYONE]
        dist.all_gather(outputs, torch.ones(50_000, device=device), async_op=True)
        finish(dist.barrier(async_op=turn % 2 == 1))
        assert outputs[-1][-1].item() == 1


def check_a_batch_that_raises_swallows_no_later_call(device):
    tensor, after = values(dist.get_rank(), device), (dist.get_rank() + 1) % RANKS
    with pytest.raises(TypeError):
        dist.batch_isend_irecv(
            [dist.P2POp(dist.isend, tensor, after, tag=tag) for tag in (0, None)]
        )
    dist.all_reduce(tensor)
    same(tensor, total(device))
    tensor = values(dist.get_rank(), device)
    dist.broadcast(tensor, 2)
    same(tensor, values(2, device))


def check_the_profiler_sees_calls(device):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        dist.all_reduce(values(0, device))
        dist.broadcast(values(0, device), 0, async_op=True).wait()
    assert {"covey:all_reduce", "covey:broadcast"} <= {event.name for event in profile.events()}


@pytest.mark.parametrize("name", [name for name in dir() if name.startswith("check_")])
@pytest.mark.parametrize("device", DEVICES)
def test_calls(name, device):
    assert_passed(__file__, name, device, RANKS)


if __name__ == "__main__":
    serve(globals())
