"""Groups of the backend, and what goes wrong in them."""

import os
import signal
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

from torch_checks import DEVICES, assert_passed, fails, meet, serve

RANKS = 3
BRIEF = timedelta(seconds=1)
store = None  # the check's own


def sum_of_ranks(device, group=None):
    tensor = torch.tensor([float(dist.get_rank())], device=device)
    dist.all_reduce(tensor, group=group)
    return tensor.item()


def check_new_groups(device):
    groups = [dist.new_group(ranks) for ranks in ([0, 2], [1])]
    assert sum_of_ranks(device, groups[dist.get_rank() % 2]) == [2, 1, 2][dist.get_rank()]


def check_split(device):
    for members in ([0, 2], [0, 2], [1, 2]):
        name = f"part {store.add(f'splits of {dist.get_rank()}', 1)}"
        group = dist.group.WORLD.split_group(members, group_name=name)
        if dist.get_rank() not in members:
            assert group is None
            continue
        tensor = torch.tensor([float(dist.get_rank())], device=device)
        group.allreduce([tensor]).wait()
        assert (tensor.item(), group.rank()) == (sum(members), members.index(dist.get_rank()))


def check_shrink(device):
    assert sum_of_ranks(device) == 3
    if dist.get_rank() != 1:
        dist.shrink_group([1])
        assert dist.get_world_size() == 2
        assert sum_of_ranks(device) == sum_of_ranks("cpu") == 1
    meet(store, "shrunk")


def check_shrink_abandons_work(device):
    assert sum_of_ranks(device) == 3
    meet(store, "ready")
    if dist.get_rank() == 0:
        dist.all_reduce(torch.ones(3, device=device), async_op=True)
        store.set("issued", "1")
    store.wait(["issued"])
    if dist.get_rank() != 2:
        dist.shrink_group([2], shrink_flags=dist.distributed_c10d.SHRINK_ABORT)
        assert sum_of_ranks(device) == 1
    meet(store, "shrunk")


def check_reconfigure(device):
    if not hasattr(dist, "_reconfigure"):
        return
    rank = dist.get_rank()
    store.set(f"handle {rank}", dist._get_reconfigure_handle())
    for uuid, members in enumerate([[2, 0], [1, 2, 0]]):
        if rank in members:
            dist._reconfigure(uuid, [store.get(f"handle {r}").decode() for r in members]).wait()
            gathered = torch.empty(len(members), device=device)
            dist.all_gather_into_tensor(gathered, torch.tensor([float(rank)], device=device))
            assert gathered.tolist() == members
            assert (dist.get_rank(), dist.get_world_size()) == (members.index(rank), len(members))


def mismatch(tensor, odd_one, *patterns):
    with fails("the calls do not match", r"rank 2 \(pid", r"rank [01] \(pid", *patterns):
        dist.all_reduce(odd_one if dist.get_rank() == 2 else tensor)


def check_unequal_counts(device):
    mismatch(torch.ones(4, device=device), torch.ones(5, device=device), "5 x float32")


def check_unequal_shapes(device):
    mismatch(torch.ones(2, 3, device=device), torch.ones(3, 2, device=device), "shape")


def check_unequal_types(device):
    mismatch(torch.ones(4, device=device), torch.ones(4, device=device).int(), "int32", "float32")


def check_errors_have_global_ranks(device):
    group = dist.new_group([1, 2], timeout=BRIEF)
    if dist.get_rank() == 1:
        with fails(r"broadcast #1 \(1 x float32, root 2\) timed out after 1 s: rank 2 \(pid"):
            dist.broadcast(torch.ones(1), 2, group)
    meet(store, "timed out")


def check_a_refused_call_spoils_nothing_if_all_make_it(device):
    tensor = torch.ones(4, device=device)
    dist.all_reduce(tensor)
    with fails("all_gather", r"\[5\] does not hold 3 times"):
        dist.all_gather_into_tensor(torch.ones(5, device=device), tensor)
    with fails("both Float and Int"):
        dist.all_gather_into_tensor(torch.ones(12, device=device).int(), tensor)
    with fails(r"the input has the shape \[3, 2\]"):
        outputs = [torch.ones(2, 3, device=device) for _ in range(RANKS)]
        dist.all_gather(outputs, torch.ones(3, 2, device=device))
    with fails("do not add up"):
        dist.all_to_all_single(tensor, tensor.clone())
    with fails("expanded"):
        dist.all_reduce(tensor[:1].expand(4))
    with fails("whole number"):
        dist.all_reduce(tensor.int(), dist._make_nccl_premul_sum(0.5))
    with fails("float32"):
        dist.all_reduce(tensor, dist.ReduceOp.BAND, async_op=True)
    assert sum_of_ranks(device) == 3


def check_a_call_that_one_rank_refuses_is_not_paired_with_its_next(device):
    assert sum_of_ranks(device) == 3
    meet(store, "summed")  # or the mismatch would end that call on a slow rank
    tensor = torch.ones(4, device=device)
    if dist.get_rank() == 0:
        with pytest.raises(dist.DistBackendError, match="expanded"):
            dist.all_reduce(tensor[:1].expand(4))
    with fails("do not match"):
        dist.all_reduce(tensor)


def check_monitored_barrier(device):
    dist.monitored_barrier()
    meet(store, "passed")
    if dist.get_rank() == 0:
        with fails("timed out", "rank 1 is absent", "rank 2 is absent"):
            dist.monitored_barrier(timeout=BRIEF, wait_all_ranks=True)
    meet(store, "timed out")


def check_a_wait_may_time_out_and_be_repeated(device):
    tensor = torch.ones(1, device=device)
    dist.all_reduce(tensor)
    if dist.get_rank() == 2:
        store.wait(["gave up"])
    work = dist.all_reduce(tensor, async_op=True)
    if dist.get_rank() == 0:
        with pytest.raises(dist.DistBackendError, match="wait for all_reduce timed out"):
            work.wait(BRIEF)
        store.set("gave up", "1")
    work.wait()
    assert tensor.item() == 9


def check_abort_from_another_thread(device):
    """That thread can run only if the waiting one has let go of the GIL."""
    backend = dist.group.WORLD._get_backend(device)
    if dist.get_rank() == 0:
        threading.Timer(0.3, backend.abort).start()
    with fails(r"rank 0 \(pid .*revoked|destroyed"):
        dist.recv(torch.ones(1, device=device), tag=5)


def check_a_list_that_one_rank_refuses_is_not_paired_with_its_next(device):
    assert sum_of_ranks(device) == 3
    meet(store, "summed")
    outputs = [torch.ones(4, device=device) for _ in range(RANKS)]
    if dist.get_rank() == 0:
        with pytest.raises(dist.DistBackendError, match="a list has 2 items"):
            dist.all_gather(outputs[:2], torch.ones(4, device=device))
    with fails("do not match"):
        dist.all_gather(outputs, torch.ones(4, device=device))


def check_the_work_of_an_aborted_group_has_failed(device):
    assert sum_of_ranks(device) == 3
    meet(store, "summed")
    if dist.get_rank() == 0:
        work = dist.all_reduce(torch.ones(4, device=device), async_op=True)
        dist.distributed_c10d._abort_process_group()
        with pytest.raises(dist.DistBackendError, match="revoked|destroyed"):
            work.wait()
    meet(store, "aborted")


def check_callbacks_run_in_order_whoever_waits(device):
    calls = []
    for turn in range(30):
        if dist.get_rank() != 0:
            store.wait([f"attached {turn}"])
        works = [dist.all_reduce(torch.ones(4), async_op=True) for _ in range(2)]
        futures = [work.get_future() for work in works]
        chained = [
            future.then(lambda _, i=i: calls.append((i, threading.get_ident())))
            for i, future in enumerate(futures)
        ]
        if dist.get_rank() == 0:
            store.set(f"attached {turn}", "1")
        works[1].wait()
        assert futures[1].done()
        torch.futures.wait_all(chained)
    if dist.get_rank() == 0:
        assert [i for i, _ in calls] == [0, 1] * 30
        assert threading.get_ident() not in {thread for _, thread in calls}


def check_a_callback_may_wait_for_the_waiter_or_for_later_work(device):
    released = threading.Event()
    if dist.get_rank() != 0:
        store.wait(["attached"])
    works = [dist.all_reduce(torch.ones(4), async_op=True) for _ in range(3)]
    futures = [work.get_future() for work in works]
    calls = []

    def hold_up(_):
        calls.append(released.wait(20))
        works[2].wait()
        calls.append("first")

    if dist.get_rank() == 0:
        chained = [futures[0].then(hold_up), futures[2].then(lambda _: calls.append("last"))]
        store.set("attached", "1")
        works[1].wait()
        released.set()
        torch.futures.wait_all(chained)
        assert calls == [True, "first", "last"]
    torch.futures.wait_all(futures)


def check_a_future_carries_the_failure(device):
    with pytest.raises(RuntimeError, match="do not match"):
        dist.all_reduce(torch.ones(1 + dist.get_rank()), async_op=True).get_future().wait()


def press_ctrl_c_soon():
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()


def check_ctrl_c_ends_a_wait_and_the_call_goes_on(device):
    tensor = torch.ones(1)
    if dist.get_rank() != 0:
        store.wait(["interrupted"])
    work = dist.all_reduce(tensor, async_op=True)
    if dist.get_rank() == 0:
        with pytest.raises(KeyboardInterrupt):
            press_ctrl_c_soon()
            work.wait()
        store.set("interrupted", "1")
    work.wait()
    assert tensor.item() == 3


def check_ctrl_c_ends_a_blocking_call(device):
    if dist.get_rank() == 0:
        with pytest.raises(KeyboardInterrupt):
            press_ctrl_c_soon()
            dist.barrier()
    else:
        with fails(r"rank 0 \(pid .* interrupted"):
            dist.recv(torch.ones(1), 0)


def check_ctrl_c_ends_the_making_of_a_group(device):
    if dist.get_rank() != 2:
        with pytest.raises(KeyboardInterrupt):
            press_ctrl_c_soon()
            dist.new_group([dist.get_rank(), 2], use_local_synchronization=True)
    meet(store, "interrupted")


def check_a_handler_that_returns_lets_the_wait_go_on(device):
    if dist.get_rank() == 0:
        signal.signal(signal.SIGALRM, lambda *_: store.set("handled", "1"))
        signal.setitimer(signal.ITIMER_REAL, 0.3)
    else:
        store.wait(["handled"])
    assert sum_of_ranks("cpu") == 3


def check_a_handler_cannot_wait_for_the_work_that_it_interrupted(device):
    if dist.get_rank() != 0:
        store.wait(["refused"])
    work = dist.all_reduce(torch.ones(1), async_op=True)
    if dist.get_rank() == 0:
        signal.signal(signal.SIGALRM, lambda *_: work.wait())
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(dist.DistBackendError, match="signal handler cannot wait"):
            work.wait()
        store.set("refused", "1")
    work.wait()


def check_data_loader_workers(device):
    if dist.get_rank() == 1:
        time.sleep(0.2)  # so that the others fork with a call in flight
    work = dist.all_reduce(torch.ones(1), async_op=True)
    for item in torch.utils.data.DataLoader(range(4), num_workers=2):
        tensor = item.to(device)
        dist.all_reduce(tensor)
    work.wait()
    assert tensor.item() == 9


@pytest.mark.parametrize("name", [name for name in dir() if name.startswith("check_")])
@pytest.mark.parametrize("device", DEVICES)
def test_groups(name, device):
    if name == "check_reconfigure" and not hasattr(dist, "_reconfigure"):
        pytest.skip("this PyTorch has no reconfigure")
    assert_passed(__file__, name, device, RANKS)


if __name__ == "__main__":
    serve(globals())
