"""NCCL's conventions for streams, and graphs."""

import contextlib
import time

import pytest
import torch
import torch.distributed as dist

from torch_checks import assert_passed, fails, meet, needs_gpu, same, serve

RANKS = 2
LONG = 1 << 22
store = None  # the check's own


def late(device, value):
    """A tensor whose value arrives only after the stream has been busy for a while."""
    tensor = torch.zeros(LONG, device=device)
    torch.cuda._sleep(50_000_000)
    return tensor.add_(value)


def warm_up(device):
    """A kernel's first launch blocks while a stream waits."""
    tensor = late(device, 1)
    dist.all_reduce(tensor)
    assert (tensor * 2).sum().item() == 4 * LONG


def check_neither_a_call_nor_a_wait_holds_up_the_host(device):
    warm_up(device)
    tensor = torch.ones(LONG, device=device)
    if dist.get_rank() == 1:
        store.wait(["enqueued"])
    dist.all_reduce(tensor)
    work = dist.all_reduce(tensor, async_op=True)
    work.wait()
    future = work.get_future()
    if dist.get_rank() == 0:
        assert future.done() and not work.is_completed()
        store.set("enqueued", "1")
    assert tensor.min().item() == 4
    assert work.is_completed()


def check_an_asynchronous_call_leaves_the_current_stream_free(device):
    warm_up(device)
    tensor = torch.ones(LONG, device=device)
    if dist.get_rank() == 1:
        store.wait(["computed"])
    work = dist.all_reduce(tensor, async_op=True)
    if dist.get_rank() == 0:
        torch.cuda.current_stream().synchronize()
        store.set("computed", "1")
    work.wait()
    assert tensor.min().item() == 2


def check_calls_follow_the_stream_that_made_them(device):
    warm_up(device)
    rank, producer, consumer = dist.get_rank(), torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(producer):
        first = late(device, 1)
        dist.all_reduce(first)
        second = late(device, first)
        work = dist.all_reduce(second, async_op=True)
        third = late(device, 5 + rank)
        future = dist.all_reduce(third, async_op=True).get_future().then(lambda f: f.value()[0] * 2)
        letter = late(device, 7 * rank)
        message = dist.isend(letter, 0) if rank == 1 else dist.irecv(letter, 1)
    with torch.cuda.stream(consumer):
        work.wait()
        assert second.min().item() == 4
        assert future.wait().min().item() == 22
        message.wait()
        assert letter.min().item() == 7


def check_a_dropped_input_is_not_reused_early(device):
    warm_up(device)
    whole = torch.empty(RANKS * LONG, device=device)
    if dist.get_rank() == 1:
        store.wait(["reused"])
    torch.cuda._sleep(1)
    dist.all_reduce(whole, async_op=True)  # holds up the next
    dist.all_gather_into_tensor(whole, torch.ones(LONG, device=device), async_op=True)
    clutter = [torch.full((LONG,), -1.0, device=device) for _ in range(3)]
    store.set("reused", "1")
    dist.barrier()
    assert (whole.min().item(), clutter[0].max().item()) == (1, -1)


def check_a_barrier_waits_for_the_gpu(device):
    warm_up(device)
    work = dist.all_reduce(late(device, 1), async_op=True)
    dist.barrier()
    assert work.is_completed()


def exchange(outbox, inbox):
    peer = 1 - dist.get_rank()
    batch = [dist.P2POp(dist.isend, outbox, peer), dist.P2POp(dist.irecv, inbox, peer)]
    return dist.batch_isend_irecv(batch)


def check_a_barrier_waits_for_a_batch_behind_a_later_call(device):
    warm_up(device)
    outbox, inbox = torch.ones(16 * LONG, device=device), torch.zeros(16 * LONG, device=device)
    small = torch.ones(1, device=device)
    works = exchange(outbox, inbox)
    dist.all_reduce(small)
    dist.barrier()
    assert all(work.is_completed() for work in works)
    assert inbox.min().item() == 1


def check_a_failed_batch_is_raised_by_the_next_collective(device):
    warm_up(device)
    outbox, inbox = torch.ones(8, device=device), torch.zeros(4, device=device)
    exchange(outbox[:4], inbox)
    work = dist.all_reduce(torch.ones(1, device=device), async_op=True)
    torch.cuda.synchronize()
    meet(store, "summed")
    with contextlib.suppress(dist.DistBackendError):  # the peer's half may have failed already
        exchange(outbox, inbox)
    while not dist.group.WORLD._get_backend(device).has_failed:
        time.sleep(0.01)
    with pytest.raises(dist.DistBackendError):
        work.wait()
    with pytest.raises(dist.DistBackendError):
        dist.all_reduce(inbox)
    dist.distributed_c10d._abort_process_group()


def check_strided_messages_pass_a_pending_collective(device):
    """There are more of them than PyTorch's pool has streams."""
    rank, tensor = dist.get_rank(), torch.ones(1, device=device)
    letter = torch.zeros(8, 4, device=device).t()

    def pass_letter():
        (dist.recv if rank == 0 else dist.send)(letter, 1 - rank)

    warm_up(device)
    pass_letter()
    work = dist.all_reduce(tensor, async_op=True) if rank == 0 else None
    for _ in range(40):
        pass_letter()
    (work or dist.all_reduce(tensor, async_op=True)).wait()
    assert tensor.item() == 2


def check_destroying_waits_for_a_late_peer(device):
    warm_up(device)
    tensor = torch.ones(1, device=device)
    if dist.get_rank() == 1:
        time.sleep(11)  # longer than unawaited work on the host gets
    dist.all_reduce(tensor)
    dist.destroy_process_group()
    assert tensor.item() == 2


def check_graphs(device):
    warm_up(device)
    rank, graph = dist.get_rank(), torch.cuda.CUDAGraph()
    given, inbox = torch.zeros(64, 32, device=device), torch.zeros(64, 32, device=device)
    gathered = torch.zeros(RANKS * 64, 32, device=device)

    def step():
        summed = given.clone()
        dist.all_reduce(summed)
        dist.all_reduce(summed.t(), async_op=True).wait()
        dist.all_gather_into_tensor(gathered, given)
        for work in exchange(given, inbox):
            work.wait()
        return summed

    step()
    with torch.cuda.graph(graph):
        summed = step()
    for value in (1.0, 5.0):
        given.fill_(value + rank)
        graph.replay()
        same(summed, torch.full_like(summed, 2 * (2 * value + 1)))
        assert (gathered[0, 0].item(), gathered[-1, -1].item()) == (value, value + 1)
        assert inbox.min().item() == value + 1 - rank
        warm_up(device)


def check_a_first_call_cannot_be_captured(device):
    tensor = torch.ones(4, device=device)
    with fails("cannot be captured"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        dist.all_reduce(tensor.add_(1))


def check_with_a_device_id_it_can_and_groups_split(device):
    rank = dist.get_rank()
    dist.destroy_process_group()
    dist.init_process_group(
        "covey", store=dist.PrefixStore("bound", store), rank=rank, world_size=2, device_id=device
    )
    tensor, graph = torch.ones(4, device=device), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(tensor)
    graph.replay()
    alone, first = dist.split_group(split_ranks=[[0], [1]]), dist.new_group([0])
    dist.all_reduce(tensor, group=alone)
    if rank == 0:
        dist.all_reduce(tensor, group=first)
    assert tensor.tolist() == [2] * 4


def check_tensors_on_both_kinds_of_device_are_explained(device):
    on_gpu = dist.get_rank() == 1
    with fails("do not match", "on a GPU on all ranks or on none" if on_gpu else "split"):
        dist.all_reduce(torch.ones(4, device=device if on_gpu else "cpu"))


def check_a_message_may_cross_between_them(device):
    if dist.get_rank() == 0:
        return dist.send(torch.arange(5.0), 1)
    tensor = torch.zeros(5, device=device)
    dist.recv(tensor, 0)
    assert tensor.tolist() == [0, 1, 2, 3, 4]


@needs_gpu
@pytest.mark.parametrize("name", [name for name in dir() if name.startswith("check_")])
def test_cuda(name):
    assert_passed(__file__, name, "cuda", RANKS)


if __name__ == "__main__":
    serve(globals())
