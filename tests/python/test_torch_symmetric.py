"""Symmetric memory, c10d's windows, and the collectives that work straight on them.

Over TCP no rank has a pointer to another's memory, so the same checks cover proxies and copies.
"""

import gc
import os
import sys
import threading

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem

import covey.torch
from torch_checks import assert_passed, fails, meet, needs_gpu, same, serve

RANKS = 3
HAS_POINTERS = os.environ.get("COVEY_LINKS") != "tcp"
STALE = "stale, since its process group has been destroyed"
store = None  # the check's own


def symmetric(values, device):
    symm_mem.set_backend("COVEY")
    return symm_mem.empty(values.shape, dtype=values.dtype, device=device).copy_(values)


def marked(device, count=8):
    """A tensor that holds this rank's number, and its handle."""
    tensor = symmetric(torch.full((count,), float(dist.get_rank())), device)
    return tensor, symm_mem.rendezvous(tensor, dist.group.WORLD)


def noise(rank, *shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(rank)
    return (torch.randn(shape, generator=generator) * 100).to(dtype)


def neighbours():
    return (dist.get_rank() - 1) % RANKS, (dist.get_rank() + 1) % RANKS


def steps_of(action):
    """The names of the backend's operations in `action`."""
    with torch.autograd.profiler.profile() as profile:
        action()
    return {event.name for event in profile.function_events if event.name.startswith("covey:")}


# ---- Handles ----


def check_buffers_and_pads(device):
    tensor, handle = marked(device)
    assert symm_mem.get_backend(device) == "COVEY"
    assert (handle.rank, handle.world_size, handle.device) == (dist.get_rank(), RANKS, device)
    assert (handle.buffer_size, handle.offset, handle.multicast_ptr) == (32, 0, 0)
    assert handle.buffer_ptrs[handle.rank] == tensor.data_ptr()
    assert symm_mem.rendezvous(tensor[2:], dist.group.WORLD.group_name) is handle
    assert symm_mem.rendezvous(torch.ones(1, device=device), dist.group.WORLD) is None
    assert not handle.get_signal_pad(handle.rank, dtype=torch.int32).any()
    tables = [handle.buffer_ptrs_dev, handle.signal_pad_ptrs_dev]
    for table, pointers in zip(tables, [handle.buffer_ptrs, handle.signal_pad_ptrs], strict=True):
        assert [bool(p) for p in pointers] == [HAS_POINTERS or r == handle.rank for r in range(3)]
        storage = torch._C._construct_storage_from_data_pointer(table, device, 8 * RANKS)
        assert torch.empty(0, dtype=torch.int64, device=device).set_(storage).tolist() == pointers
    left, right = neighbours()
    handle.barrier()
    if not HAS_POINTERS:
        with pytest.raises(RuntimeError, match="Cannot get buffer"):
            handle.get_buffer(right, [8], torch.float32)
        return
    assert handle.get_buffer(left, [4], torch.float32).tolist() == [left] * 4
    handle.get_buffer(right, [4], torch.float32, 4).fill_(10 + handle.rank)
    handle.get_signal_pad(right, [1], torch.int32).fill_(20 + handle.rank)
    handle.barrier()
    assert tensor.tolist() == [handle.rank] * 4 + [10 + left] * 4
    assert handle.get_signal_pad(handle.rank, [2], torch.int32).tolist() == [20 + left, 0]


def check_a_storage_at_an_offset(device):
    whole = symmetric(torch.arange(256.0) + 1000 * dist.get_rank(), device)
    inner = torch.from_dlpack(whole[64:])
    handle = symm_mem.rendezvous(inner, dist.group.WORLD)
    first = symm_mem.rendezvous(whole, dist.group.WORLD)
    assert (handle.offset, first.offset, handle.buffer_ptrs) == (256, 0, first.buffer_ptrs)
    peer = neighbours()[1] if HAS_POINTERS else handle.rank
    handle.barrier()
    assert handle.get_remote_tensor(peer, [1], torch.float32).item() == 1000 * peer + 64
    handle.barrier()


def check_signals_and_barriers_order_writes(device):
    tensor, handle = marked(device)
    left, right = neighbours()
    theirs = handle.get_buffer(right, [8], torch.float32) if HAS_POINTERS else tensor
    seen = []
    for step in range(12):
        theirs.fill_(step)
        if step % 2:
            handle.barrier(step % 3)
        else:
            handle.put_signal(right, step % 3)
            handle.wait_signal(left, step % 3)
        seen.append(tensor.clone())
        handle.barrier(1)
    same(torch.stack(seen).cpu(), torch.arange(12.0).unsqueeze(1).expand(12, 8))


def check_a_wait_takes_only_its_senders_signal_on_its_channel(device):
    _, handle = marked(device)
    if handle.rank:
        handle.put_signal(0, channel=handle.rank)
    handle.barrier()
    meet(store, "signalled")
    if handle.rank == 0:
        handle.wait_signal(1, channel=1)
        with fails("timed out"):
            handle.wait_signal(1, channel=2, timeout_ms=200)
    meet(store, "timed out")
    dist.distributed_c10d._abort_process_group()


def check_a_barrier_times_out(device):
    _, handle = marked(device)
    meet(store, "made")
    if handle.rank == 0:
        with fails("barrier", "timed out"):
            handle.barrier(timeout_ms=200)
    meet(store, "timed out")
    dist.distributed_c10d._abort_process_group()


def check_a_wait_holds_no_gil(device):
    _, handle = marked(device)
    sender = threading.Timer(0.05, handle.put_signal, [handle.rank])
    sender.start()
    handle.wait_signal(handle.rank, timeout_ms=10_000)
    sender.join()
    handle.barrier()  # a wait ends once all other ranks have left


def check_bad_arguments_change_nothing(device):
    _, handle = marked(device)
    with fails("no channel -1"):
        handle.barrier(-1)
    with fails("no channel 204; a group of 3 ranks has 204"):
        handle.put_signal(0, 204)
    with fails("peer"):
        handle.put_signal(RANKS)
    with fails("peer is -1"):
        handle.wait_signal(-1)
    with fails("same size on every rank"):
        marked(device, 8 + (dist.get_rank() == 1))
    handle.barrier(203)


def check_subgroups(device):
    tensor, world = marked(device)
    group = dist.new_group([0, 2])
    if dist.get_rank() != 1:
        handle = symm_mem.rendezvous(tensor, group)
        assert (handle.rank, handle.world_size) == (dist.get_rank() // 2, 2)
        assert handle.signal_pad_ptrs[handle.rank] != world.signal_pad_ptrs[world.rank]
        handle.barrier()
        dist.destroy_process_group(group)
        with fails(STALE):
            handle.barrier()
        with fails("no process group is named", "stale"):
            symm_mem.rendezvous(tensor, group)
    world.barrier()


def assert_stale(handle):
    uses = [
        handle.barrier,
        lambda: handle.put_signal(0),
        lambda: handle.wait_signal(0),
        lambda: handle.get_buffer(0, [1], torch.float32),
        lambda: handle.signal_pad_ptrs_dev,
    ]
    for use in uses:
        with pytest.raises(dist.DistBackendError, match=STALE):
            use()


def check_a_new_group_under_the_old_name(device):
    tensor, old = marked(device)
    rank, name = dist.get_rank(), dist.group.WORLD.group_name
    old.get_signal_pad(rank, dtype=torch.int32).fill_(1)
    old.put_signal(rank)
    old.barrier()
    dist.destroy_process_group()
    assert_stale(old)
    dist.init_process_group(
        "covey", store=dist.PrefixStore("again", store), rank=RANKS - 1 - rank, world_size=RANKS
    )
    assert dist.group.WORLD.group_name == name
    assert_stale(old)
    new = symm_mem.rendezvous(tensor, name)
    assert new.rank == RANKS - 1 - rank and tensor.tolist() == [rank] * 8
    assert not new.get_signal_pad(new.rank, dtype=torch.int32).any()
    meet(store, "met again")
    with fails("timed out"):
        new.wait_signal(new.rank, timeout_ms=100)
    meet(store, "timed out")
    dist.distributed_c10d._abort_process_group()
    assert_stale(new)


def check_a_shrink_makes_handles_stale(device):
    tensor, old = marked(device)
    if dist.get_rank() != 1:
        dist.shrink_group([1])
        assert_stale(old)
        new = symm_mem.rendezvous(tensor, dist.group.WORLD)
        new.barrier()
        assert new.world_size == 2
    meet(store, "shrunk")


def check_stale_memory_is_freed(device):
    tensor, handle = marked(device, 3 << 20)
    address = tensor.data_ptr()
    dist.destroy_process_group()
    del tensor, handle
    gc.collect()
    assert symm_mem.empty(3 << 20, device=device).data_ptr() == address


# ---- Collectives ----


def check_collectives_on_a_window(device):
    tensor, _ = marked(device, RANKS << 18)
    share = torch.empty(1 << 18, device=device)
    with covey.torch.on_window(tensor):
        dist.all_reduce(tensor)
        dist.reduce_scatter_tensor(share, tensor)
        dist.all_gather_into_tensor(tensor, share + dist.get_rank())
        tensor += dist.get_rank()
        dist.broadcast(tensor, 1)
        with fails("does not lie within this rank's part of the window"):
            dist.all_reduce(torch.ones(4, device=device))
    dist.all_reduce(torch.ones(4, device=device))
    same(tensor.cpu(), torch.arange(10.0, 13).repeat_interleave(1 << 18))


def canonical_sum(parts):
    return (parts[0].float() + parts[1].float() + parts[2].float()).to(parts[0].dtype)


def check_reduce_scatter_offset(device):
    cases = [
        ((6, 9), 1, None, None, torch.float32),
        ((10, 7), 0, [1, 1, 4, 9], [2, 0, 2, 0], torch.bfloat16),
        ((70_000, 7), 1, [2, 3, 7], [1, 2, 0], torch.float16),
        ((3, 8, 5), -2, [2, 4, 6, 8], None, torch.float32),
    ]
    for shape, dim, offsets, owners, dtype in cases:
        parts = [noise(rank, *shape, dtype=dtype) for rank in range(RANKS)]
        # Rows are padded, and start within the allocation.
        tensor = symmetric(torch.nn.functional.pad(parts[dist.get_rank()], (1, 2)), device)
        blocks = canonical_sum(parts).tensor_split(offsets or RANKS, dim)
        ranks = owners or [i % RANKS for i in range(len(offsets or blocks))]
        wanted = [blocks[i] for i, owner in enumerate(ranks) if owner == dist.get_rank()]
        out = [torch.empty(block.shape, dtype=dtype, device=device) for block in wanted]
        covey.torch.reduce_scatter_offset(
            tensor[..., 1:-2], out, dist.group.WORLD, dim=dim, offsets=offsets, dst_ranks=owners
        )
        tensor.zero_()
        same([block.cpu() for block in out], wanted)


def after_all_to_all(parts, scatter_dim, gather_dim):
    return torch.cat([p.chunk(RANKS, scatter_dim)[dist.get_rank()] for p in parts], gather_dim)


def check_all_to_all_nd(device):
    cases = [
        ((70_000, 6), 1, 0, torch.int8),
        ((6, 5), 0, 1, torch.bfloat16),
        ((2, 6, 3, 4), 1, 2, torch.float32),
        ((2, 6, 3, 4), -2, 1, torch.complex64),
        ((9, 2), 0, 0, torch.float64),
        ((2, 6, 22_000), 1, 0, torch.int8),  # reversed, it has more boxes than one call takes
    ]
    for shape, scatter_dim, gather_dim, dtype in cases:
        parts = [noise(rank, *shape, dtype=dtype) for rank in range(RANKS)]
        tensor = symmetric(parts[dist.get_rank()], device)
        # Reversed, its dimensions are more than one box has.
        for order in (range(len(shape)), reversed(range(len(shape)))):
            order = list(order)
            dims = order.index(scatter_dim % len(shape)), order.index(gather_dim)
            wanted = after_all_to_all([part.permute(order) for part in parts], *dims)
            out = torch.empty(wanted.shape, dtype=dtype, device=device)
            covey.torch.all_to_all_nd(tensor.permute(order), out, *dims)
            same(out.cpu(), wanted)


def check_all_to_all_nd_takes_the_ranks_as_a_dimension(device):
    parts = [noise(rank, 6, 12) for rank in range(RANKS)]
    tensor, name = symmetric(parts[dist.get_rank()], device), dist.group.WORLD.group_name
    for given, taken, dims in [((6, 3, 4), (3, 6, 4), (1, 0)), ((3, 2, 12), (2, 3, 12), (0, 1))]:
        out = torch.empty(taken, device=device)
        covey.torch.all_to_all_nd(tensor.view(given), out, *dims, group=name)
        same(out.cpu(), after_all_to_all(parts, *dims).view(taken))


def check_copies_are_made_only_without_pointers(device):
    tensor, out = symmetric(torch.ones(3, 3), device), torch.empty(9, 1, device=device)

    def both():
        covey.torch.all_to_all_nd(tensor, out, 1, 0)
        covey.torch.reduce_scatter_offset(tensor, [out[:3]], dim=1)

    direct = {"covey:fence", "covey:all_to_all_nd", "covey:reduce_scatter_offset"}
    by_copies = {"covey:fence", "covey:all_to_all", "covey:reduce_scatter"}
    assert steps_of(both) == (direct if HAS_POINTERS else by_copies)


def check_cuda_fused_calls_make_no_copies(device):
    tensor, out = symmetric(torch.ones(300, 300), device), torch.empty(900, 100, device=device)
    torch.cuda.reset_peak_memory_stats()
    covey.torch.all_to_all_nd(tensor, out, 1, 0)
    covey.torch.reduce_scatter_offset(tensor, [out[:300]], dim=1)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < 4096


def check_fused_calls_refuse_bad_arguments(device):
    tensor, out = symmetric(torch.ones(3, 6), device), torch.empty(3, 2, device=device)
    scatter, swap = covey.torch.reduce_scatter_offset, covey.torch.all_to_all_nd
    refusals = {
        "not Covey's symmetric memory": lambda: scatter(tensor.clone(), [out], dim=1),
        "no dimension 2": lambda: scatter(tensor, [out], dim=2),
        "do not rise": lambda: scatter(tensor, [out], dim=1, offsets=[2, 4, 7]),
        "not a rank for each": lambda: scatter(tensor, [out], dim=1, dst_ranks=[0, 1, 3]),
        "owns 1 blocks": lambda: scatter(tensor, [], dim=1),
        "must be torch.float32": lambda: scatter(tensor, [out.int()], dim=1),
        "red_op": lambda: scatter(tensor, [out], dim=1, red_op="median"),
        "overlaps the input": lambda: swap(tensor, tensor.view(9, 2), 1, 0),
        "not contiguous": lambda: swap(tensor, tensor.new_empty(2, 9).T, 1, 0),
        "dimension of 5 evenly": lambda: swap(tensor[:, :5], out, 1, 0),
    }
    for pattern, call in refusals.items():
        with fails(pattern):
            call()
    scatter(tensor, [out], dim=1, red_op="avg")
    assert out.unique().tolist() == [1]


def check_ranks_that_pass_different_allocations_fail(device):
    tensors = [marked(device, 6)[0] for _ in range(2)]
    meet(store, "made")
    with fails("do not match"):
        out = torch.empty(6, device=device)
        covey.torch.all_to_all_nd(tensors[dist.get_rank() == 1], out, 0, 0)


def dealt(step, sender):
    """The counts and the rows that a rank sends."""
    counts = (torch.arange(RANKS) * (step + 1) + sender * step) % 5
    return counts, noise(step * RANKS + sender, 4 * RANKS - 1, 2, 3)


def assert_received(step, received, counts):
    for sender in range(RANKS):
        sent, rows = dealt(step, sender)
        wanted = rows[: sent.sum()].split(sent.tolist())[dist.get_rank()]
        assert counts[sender] == len(wanted)
        same(received[sender, : len(wanted)].cpu(), wanted)


def check_all_to_allv(device):
    exchange = covey.torch.Exchange(4, (2, 3), device=device)
    for step in range(4):
        counts, rows = (tensor.to(device) for tensor in dealt(step, dist.get_rank()))
        assert_received(step, *exchange.all_to_allv(rows, counts))
    assert not exchange.all_to_allv(rows[:0], counts * 0)[1].any()
    with fails("`rows` is torch.float64"):
        exchange.all_to_allv(rows.double(), counts)
    with fails("`counts` is torch.int64 .2."):
        exchange.all_to_allv(rows, counts[:2])
    meet(store, "refused")
    with fails("add up to 6" if device.type == "cpu" else "capacity"):
        exchange.all_to_allv(rows[:5], torch.full_like(counts, 2))


def check_more_than_the_capacity_fails(device):
    exchange = covey.torch.Exchange(4, device=device)
    counts = torch.tensor([1, 1, 5 if dist.get_rank() == 0 else 1], device=device)
    meet(store, "made")
    with fails("capacity"):
        exchange.all_to_allv(torch.ones(12, device=device), counts)
        dist.barrier()


# ---- c10d's windows ----


def check_windows(device):
    if not hasattr(dist, "_new_window"):
        return
    left, right = neighbours()
    for tensor in (symmetric(torch.zeros(2, 4), device), torch.zeros(2, 4, device=device)):
        window = dist._new_window(tensor)
        for row, later in enumerate([False, True]):
            values = torch.full((4, 2), dist.get_rank() + 1.0, device=device)[:, 0]
            works = [window.put(values, right, 4 * row, later), window.signal(right, later)]
            for work in [*works, window.wait_signal(left, later)]:
                work.wait()
            assert tensor[row].tolist() == [left + 1] * 4
        for pattern, first in [("do not lie within", 5), ("not within", -1), ("not within", 2**62)]:
            with fails(pattern):
                window.put(values, right, first, False)
        with fails("peer is 4294967296"):
            window.signal(2**32, False)
        if window.get_attr(right).access_type.name == "UNIFIED":
            assert window.map_remote_tensor(right)[0].tolist() == [dist.get_rank() + 1] * 4
        else:
            assert not (HAS_POINTERS and symm_mem.is_symm_mem_tensor(tensor))
            with fails("use covey_put"):
                window.map_remote_tensor(right)
        window.tensor_deregister()
        with fails("has no tensor"):
            window.signal(right, False)
    window.tensor_register(tensor)
    dist.destroy_process_group()
    with pytest.raises(dist.DistBackendError, match=STALE):
        window.signal(right, False)
    window.tensor_deregister()


# ---- CUDA alone ----


def check_cuda_graph(device):
    tensor, handle = marked(device, 36)
    left, right = neighbours()
    theirs, seen = handle.get_buffer(right, [36], torch.float32), torch.empty_like(tensor)
    swapped, reduced = tensor.new_empty(18, 2), tensor.new_empty(6, 2)
    exchange = covey.torch.Exchange(4, (2, 3), device=device)
    counts, rows = (given.to(device) for given in dealt(0, handle.rank))
    source = tensor.clone()

    def work():
        handle.barrier()
        theirs.copy_(source)
        handle.put_signal(right)
        handle.wait_signal(left)
        seen.copy_(tensor)
        covey.torch.all_to_all_nd(tensor.view(6, 6), swapped, 1, 0)
        covey.torch.reduce_scatter_offset(tensor.view(6, 6), [reduced], dim=1)
        symm_mem.rendezvous(tensor, dist.group.WORLD).barrier(1)
        return exchange.all_to_allv(rows, counts)

    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = work()
    for step in range(1, 4):
        source.copy_(noise(step + handle.rank, 36))
        for held, given in zip((counts, rows), dealt(step, handle.rank), strict=True):
            held.copy_(given)
        graph.replay()
        parts = [noise(step + (rank - 1) % RANKS, 36).view(6, 6) for rank in range(RANKS)]
        same(seen.cpu(), parts[handle.rank].flatten())
        same(swapped.cpu(), after_all_to_all(parts, 1, 0))
        same(reduced.cpu(), canonical_sum(parts).chunk(RANKS, 1)[handle.rank])
        assert_received(step, *results)


def check_cuda_capture_survives_refusals_and_frees(device):
    doomed, unmet = marked(device), symmetric(torch.zeros(4), device)
    total, graph = torch.zeros(1, device=device), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(dist.DistBackendError, match="cannot be allocated while"):
            symm_mem.empty(4, device=device)
        with pytest.raises(dist.DistBackendError, match="cannot be made while"):
            symm_mem.rendezvous(unmet, dist.group.WORLD)
        del doomed
        total += 1
    graph.replay()
    assert total.item() == 1


def check_cuda_pools(device):
    symm_mem.set_backend("COVEY")
    own = torch.cuda.MemPool(dist.group.WORLD._get_backend(device).mem_allocator)
    for pool in (own, symm_mem.get_mem_pool(device)):
        with torch.cuda.use_mem_pool(pool):
            tensors = [torch.full((256,), dist.get_rank() + n, device=device) for n in (0, 10)]
        first, second = (symm_mem.rendezvous(tensor, dist.group.WORLD) for tensor in tensors)
        assert pool is not own or (second.offset and second.buffer_ptrs == first.buffer_ptrs)
        second.barrier()
        right = neighbours()[1]
        assert second.get_remote_tensor(right, [256], torch.int64).tolist() == [right + 10] * 256
        second.barrier()
        del tensors
    with torch.cuda.use_mem_pool(own), pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 40, dtype=torch.uint8, device=device)


def check_cuda_kernels_of_pytorch(device):
    tensor, _ = marked(device, 1024)
    total = torch.ops.symm_mem.one_shot_all_reduce(tensor, "sum", dist.group.WORLD.group_name)
    assert total.unique().tolist() == [3]


CHECKS = [name for name in list(globals()) if name.startswith("check_")]
ON_CPU = [name for name in CHECKS if not name.startswith("check_cuda")]
NOT_ON_GPU = [
    "check_a_wait_holds_no_gil",  # the signal would be behind the wait on the stream
    "check_stale_memory_is_freed",  # a GPU's goes back to the pool a little later
    "check_copies_are_made_only_without_pointers",  # a profiler may disturb graphs
]
ON_GPU = [name for name in CHECKS if name not in NOT_ON_GPU]


def skip_if_lacking(name):
    if name == "check_windows" and not hasattr(dist, "_new_window"):
        pytest.skip("this PyTorch has no windows")


@pytest.mark.parametrize("name", ON_CPU)
@pytest.mark.parametrize("links", ["auto", "tcp"])
def test_on_cpus(name, links):
    skip_if_lacking(name)
    assert_passed(__file__, name, "cpu", RANKS, checks=ON_CPU, env={"COVEY_LINKS": links})


@needs_gpu
@pytest.mark.parametrize("name", ON_GPU)
def test_on_a_gpu(name):
    skip_if_lacking(name)
    assert_passed(__file__, name, "cuda", RANKS, checks=ON_GPU)


if __name__ == "__main__":
    if sys.argv[1] == "cuda":
        torch.cuda.set_device(0)
    serve(globals())
