"""covey.triton. With no GPU its kernels are still compiled, down to machine code."""

import importlib
import re
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem

from torch_checks import assert_passed, fails, meet, needs_gpu, serve

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")
cv = pytest.importorskip("covey.triton")

RANKS = 2
COUNT = 50_001  # more than one of the proxy's letters holds, and no multiple of a vector
ARGUMENT, TIMEOUT, REVOKED = 2, 4, 6
store = None  # the check's own


@triton.jit
def trade(window, part, mine, results, COUNT: tl.constexpr):
    """`part` has two sums, and then a row to put into, one to get from, and one to store into."""
    peer = 1 - cv.rank(window)
    start, nbytes = cv.offset(window, part), 8 * COUNT
    failed = cv.put(window, mine, nbytes, peer, start + 16)
    failed |= cv.atomic_add(window, 5, peer, start)
    tl.store(results + 1, cv.fetch_add(window, 7, peer, start + 8))
    theirs = cv.pointer(window, part + 2 + 2 * COUNT, peer)
    if theirs.to(tl.int64) != 0:
        tl.store(theirs + tl.arange(0, 256), tl.arange(0, 256) + peer)
    failed |= cv.signal(window, peer, 3)
    failed |= cv.get(window, mine + COUNT, nbytes, peer, start + 16 + nbytes)
    failed |= cv.flush(window)
    failed |= cv.wait_signal(window, 3, cv.GE, 1)
    tl.store(results + 2, cv.read_signal(window, 3))
    tl.store(results + 3, cv.ranks(window))
    tl.store(results + 4, tl.sum(tl.load(part + 2 + 2 * COUNT + tl.arange(0, 256))))
    tl.store(results, failed | cv.status(window))


@triton.jit
def take(window, results, signal, timeout_ms):
    tl.store(results, cv.take_signal(window, signal, timeout_ms=timeout_ms))


def window_with(values, device):
    symm_mem.set_backend("COVEY")
    part = symm_mem.empty(values.shape, dtype=values.dtype, device=device).copy_(values)
    return part, cv.window(part)


def check_every_call(device):
    rank, peer = dist.get_rank(), 1 - dist.get_rank()
    row = torch.arange(COUNT)
    whole, window = window_with(
        torch.cat([torch.tensor([0, 100, 2**40]), 0 * row, -row - rank, 0 * row]), device
    )
    handle = symm_mem.rendezvous(whole, dist.group.WORLD)
    part, mine = whole[1:], torch.cat([row + rank, 0 * row]).to(device)
    results = torch.full([5], -1, device=device)
    trade[(1,)](window, part, mine, results, COUNT)
    handle.barrier()
    stored = sum(range(rank, rank + 256)) if handle.buffer_ptrs[peer] else 0
    assert results.tolist() == [0, 2**40, 1, RANKS, stored]
    assert part[:2].tolist() == [105, 2**40 + 7]
    assert torch.equal(part[2 : 2 + COUNT].cpu(), row + peer)
    assert torch.equal(mine[COUNT:].cpu(), -row - peer)
    dist.barrier()


def check_a_bad_signal_is_refused(device):
    results, window = window_with(torch.tensor([0]), device)
    for signal in (1024, 2**32):
        take[(1,)](window, results.zero_(), signal, 0)
        assert results.item() == ARGUMENT


def check_a_wait_has_a_deadline(device):
    results, window = window_with(torch.tensor([0]), device)
    meet(store, "made")
    if dist.get_rank() == 0:
        take[(1,)](window, results, 0, 160)
        assert results.item() == TIMEOUT
        with fails("timed out"):
            dist.barrier()
    meet(store, "timed out")
    dist.distributed_c10d._abort_process_group()


def check_a_wait_sees_a_revoke(device):
    results, window = window_with(torch.tensor([0]), device)
    if dist.get_rank() == 0:
        take[(1,)](window, results, 0, 0)
    meet(store, "waiting")
    if dist.get_rank() == 1:
        dist.group.WORLD._get_backend(device).revoke()
    assert results.item() == [REVOKED, 0][dist.get_rank()]
    meet(store, "revoked")
    dist.distributed_c10d._abort_process_group()


@needs_gpu
@pytest.mark.parametrize("name", [name for name in dir() if name.startswith("check_")])
def test_with_pointers(name):
    assert_passed(__file__, name, "cuda", RANKS)


@needs_gpu
def test_through_proxies():
    name = "check_every_call"
    assert_passed(__file__, name, "cuda", RANKS, checks=[name], env={"COVEY_LINKS": "tcp"})


def compile_for_h100(kernel, constants=None, **signature):
    from triton.backends.compiler import GPUTarget

    if not torch.version.cuda:
        pytest.skip("this PyTorch comes without NVRTC")
    signature |= dict.fromkeys(constants or {}, "constexpr")
    source = triton.compiler.ASTSource(kernel, signature, constants)
    return triton.compile(source, target=GPUTarget("cuda", 90, 32))


def test_every_call_compiles_with_no_function_and_no_shared_memory():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).resolve().parents[2] / "examples/python")
        ring = importlib.import_module("triton_ring").ring_gather
    pointers = dict.fromkeys(["part", "mine", "results"], "*i64")
    kernels = [
        compile_for_h100(trade, {"COUNT": COUNT}, window="i64", **pointers),
        compile_for_h100(ring, {"WIDTH": 1024}, window="i64", rows="*fp32", mine="*fp32"),
    ]
    for kernel in kernels:
        ptx = kernel.asm["ptx"]
        assert kernel.asm["cubin"] and "ld.acquire.sys" in ptx and "%globaltimer" in ptx
        assert not re.search(r"^\s*\.(func|shared)\b", ptx, re.MULTILINE)


def test_a_block_is_no_argument():
    @triton.jit
    def signal_many(window):
        cv.signal(window, tl.arange(0, 2), 0)

    with pytest.raises(triton.CompilationError) as error:
        compile_for_h100(signal_many, window="i64")
    assert "take scalars" in str(error.getrepr())


if __name__ == "__main__":
    torch.cuda.set_device(0)
    serve(globals())
