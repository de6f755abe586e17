"""DDP and FSDP2 on a narrow wire. test_binding_narrow.py has the binding's keywords."""

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel

import covey
from binding import raises
from covey.torch import Elastic, narrow_ddp, narrow_fsdp
from covey.torch._narrow import Wire
from torch_checks import DEVICES, assert_passed, needs_gpu, same, serve

RANKS, LENGTH, STEPS = 2, 4096, 25
SIGNIFICANT_BITS = {
    torch.bfloat16: 8,
    torch.float16: 11,
    torch.float8_e4m3fn: 4,
    torch.float8_e5m2: 3,
}
ROWS = 1 + torch.rand(RANKS, LENGTH, generator=torch.Generator().manual_seed(0))
ALL_BFLOAT16 = MixedPrecisionPolicy(torch.bfloat16, reduce_dtype=torch.bfloat16)
store = None  # the check's own


class Dot(nn.Module):
    """Its gradient is its input."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(ROWS[0].clone())

    def forward(self, row):
        return (self.weight * row).sum()


class Twins(nn.Module):
    """Two parts with equal gradients, which only different seeds tell apart."""

    def __init__(self):
        super().__init__()
        self.left, self.right = Dot(), Dot()

    def forward(self, row):
        return self.left(row) + self.right(row)


def my_row(device):
    return ROWS[dist.get_rank()].to(device)


def ddp_twins(device, **options):
    """From the second step on, each twin has a bucket of its own."""
    return DistributedDataParallel(Twins().to(device), bucket_cap_mb=0.001, **options)


def sharded(model, device, shape=(RANKS,), **options):
    model.to(device)  # first, or the mesh would choose a GPU for each rank
    mesh = init_device_mesh(device.type, shape, mesh_dim_names=("replica", "shard")[-len(shape) :])
    for part in [*model.children(), model]:
        fully_shard(part, mesh=mesh, **options)
    return model


def gradients(model, device, steps=STEPS):
    """By step, twin and element."""
    found = []
    for _ in range(steps):
        model.zero_grad()
        model(my_row(device)).backward()
        for weight in model.parameters():
            local = weight.grad.to_local() if isinstance(model, FSDPModule) else weight.grad
            found.append(local.to("cpu", copy=True))
    return torch.stack(found).unflatten(0, (steps, -1))


def assert_narrow(draws, exact, bits):
    """They are on a grid, all differ, and have errors that average out."""
    draws = draws.flatten(0, -2).double()
    assert not (draws.frexp().mantissa * 2**bits).frac().any()
    assert len(draws.unique(dim=0)) == len(draws)
    errors = draws - exact
    assert errors.mean(0).square().mean().sqrt() < 1.2 * errors.std() / len(draws) ** 0.5


def assert_equal_on_all_ranks(tensor):
    first = tensor.clone()
    dist.broadcast(first, 0)
    same(tensor, first)


def assert_trains(wrap, device):
    """As well as at full width, though with other weights."""
    losses = []
    for wire in (None, torch.float8_e4m3fn):
        torch.manual_seed(0)
        model = wrap(nn.Sequential(nn.Linear(8, 33), nn.Linear(33, 1)).to(device), wire)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        inputs = my_row(device).view(-1, 8) * 4 - 6
        for _ in range(40):
            optimizer.zero_grad()
            loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    assert losses[39] != losses[79]
    assert max(losses[39], losses[79]) < losses[0] / 100


def check_ddp_averages_on_each_wire(device):
    for wire, bits in SIGNIFICANT_BITS.items():
        model = ddp_twins(device)
        narrow_ddp(model, wire)
        draws = gradients(model, device)
        assert_narrow(draws, ROWS.mean(0), bits)
        assert_equal_on_all_ranks(draws)
    row = my_row(device).clone()
    dist.all_reduce(row)
    same(row.cpu(), ROWS.sum(0))


def check_ddp_repeats_a_run_with_the_same_seed(device):
    runs = []
    for seed in (0, 0, 1):
        model = ddp_twins(device, gradient_as_bucket_view=True)
        narrow_ddp(model, "bfloat16", seed=seed)
        runs.append(gradients(model, device, 3))
    same(runs[0], runs[1])
    assert not torch.equal(runs[0], runs[2])


def check_ddp_uses_its_own_group(device):
    alone = [dist.new_group([rank]) for rank in range(RANKS)][dist.get_rank()]
    model = ddp_twins(device, process_group=alone)
    narrow_ddp(model, torch.bfloat16)
    assert_narrow(gradients(model, device), ROWS[dist.get_rank()], 8)


def check_ddp_goes_on_while_a_bucket_travels(device):
    model = ddp_twins(device)
    narrow_ddp(model, torch.bfloat16)
    gradients(model, device, 3)
    model.zero_grad()
    loss = model(my_row(device))
    # The left twin's turn comes once the right one's bucket has been handed to the hook.
    model.module.left.weight.register_hook(lambda _: store.set(f"past {dist.get_rank()}", "1"))
    if dist.get_rank() == 1:
        store.wait(["past 0"])
    loss.backward()
    assert_equal_on_all_ranks(model.module.right.weight.grad)


def check_ddp_trains(device):
    def wrap(module, wire):
        model = DistributedDataParallel(module)
        if wire:
            narrow_ddp(model, wire)
        return model

    assert_trains(wrap, device)


def check_ddp_leaves_sparse_gradients_whole(device):
    model = DistributedDataParallel(nn.Embedding(3, LENGTH, sparse=True).to(device))
    narrow_ddp(model, torch.bfloat16)
    (model(torch.tensor([1], device=device)) * my_row(device)).sum().backward()
    same(model.module.weight.grad.to_dense()[1].cpu(), ROWS.mean(0))


def check_fsdp_reduces_on_each_wire(device):
    for wire, bits in SIGNIFICANT_BITS.items():
        model = sharded(Twins(), device)
        narrow_fsdp(model, wire)
        # Only the two terms are rounded.
        exact = ROWS.mean(0).chunk(RANKS)[dist.get_rank()]
        assert_narrow(gradients(model, device), exact, bits + 1)


def check_fsdp_with_mixed_precision(device):
    model = sharded(Twins(), device, mp_policy=ALL_BFLOAT16)
    narrow_fsdp(model, torch.float8_e4m3fn)
    exact = ROWS.bfloat16().float().mean(0).chunk(RANKS)[dist.get_rank()]
    assert_narrow(gradients(model, device), exact, 5)


def check_fsdp_gathers_weights_narrow_only_if_asked(device):
    def gathered(**options):
        model, seen = sharded(Twins(), device), []
        narrow_fsdp(model, torch.bfloat16, **options)
        model.left.register_forward_pre_hook(
            lambda part, _: seen.append(part.weight.detach().to("cpu", copy=True))
        )
        gradients(model, device)
        same(model.left.weight.to_local().cpu(), ROWS[0].chunk(RANKS)[dist.get_rank()])
        return torch.stack(seen)

    same(gathered(), ROWS[0].expand(STEPS, -1))
    draws = gathered(weights=torch.float8_e4m3fn)
    assert_narrow(draws, ROWS[0], 4)
    assert_equal_on_all_ranks(draws)


def check_hsdp_narrows_its_allreduce_where_pytorch_can(device):
    model = sharded(Twins(), device, (RANKS, 1))
    narrow_fsdp(model, torch.bfloat16)
    draws = gradients(model, device)
    assert_equal_on_all_ranks(draws)
    if hasattr(FSDPModule, "set_custom_all_reduce"):
        assert_narrow(draws, ROWS.mean(0), 8)
    else:
        same(draws, ROWS.mean(0).expand_as(draws))


def check_fsdp_trains(device):
    def wrap(module, wire):
        model = sharded(module, device)
        if wire:
            narrow_fsdp(model, wire)
        return model

    assert_trains(wrap, device)


def check_the_early_refusal_is_the_librarys(device):
    def is_refused(call, *arguments, **keywords):
        try:
            call(*arguments, **keywords)
        except (covey.ArgumentError, dist.DistBackendError) as error:
            assert "cannot travel" in str(error)
            return True
        return False

    others = torch.float32, torch.float64, torch.complex64, torch.complex128, torch.int32
    with covey.Comm.from_id(covey.make_id(), rank=0, size=1) as alone:
        for dtype in *SIGNIFICANT_BITS, *others:
            for wire in SIGNIFICANT_BITS:
                tensor = torch.ones(4).to(dtype)
                early = is_refused(Wire("test", wire, 0).check, dist.group.WORLD, tensor)
                assert early == is_refused(alone.allreduce, tensor, wire=wire), (dtype, wire)


def check_refusals(device):
    model, refused = ddp_twins(device), dist.DistBackendError
    raises(covey.ArgumentError, "wire is 'bf16'", narrow_ddp, model, "bf16")
    raises(covey.ArgumentError, "no float of 8 or 16 bits", narrow_ddp, model, torch.int8)
    raises(covey.ArgumentError, "seed is -1", narrow_ddp, model, torch.bfloat16, seed=-1)
    raises(TypeError, "not a Twins", narrow_ddp, model.module, torch.bfloat16)
    raises(TypeError, "fully_shard", narrow_fsdp, Twins(), torch.bfloat16)

    model = DistributedDataParallel(Twins().to(device, torch.float64))
    raises(refused, "left.weight is torch.float64, which cannot", narrow_ddp, model, "bfloat16")
    model = sharded(Twins(), device, mp_policy=ALL_BFLOAT16)
    narrow_fsdp(model, torch.float16)
    raises(refused, "bfloat16, which cannot travel as torch.float16", gradients, model, device)

    model = ddp_twins("cpu", process_group=dist.new_group(backend="gloo"))
    raises(refused, "backend for cpu tensors is not Covey", narrow_ddp, model, torch.bfloat16)


def check_elastic_takes_a_wire(device):
    dist.destroy_process_group()
    model, draws = Twins().to(device), []
    job = Elastic(model, wire=torch.bfloat16)
    while job.step < STEPS:
        with job.attempt() as ddp:
            draws.append(gradients(ddp, device, 1))
    assert_narrow(torch.cat(draws), ROWS.mean(0), 8)


def replayed(graph, outputs):
    draws = []
    for _ in range(STEPS):
        graph.replay()
        draws += [output.to("cpu", copy=True) for output in outputs]
    return torch.stack(draws)


def graph_of_calls_draws_anew(device):
    series, world, row = Wire("test", torch.bfloat16, 0), dist.group.WORLD, my_row(device)

    def step():
        outputs = [row.clone() for _ in range(3)]
        works = []
        for output, is_async in zip(outputs, (False, True, True), strict=True):
            with series.carrying(world, output):
                works.append(dist.all_reduce(output, async_op=is_async))
        for work in works[1:]:
            work.wait()
        return outputs

    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        outputs = step()
    draws = replayed(graph, outputs)
    assert_narrow(draws, ROWS.sum(0), 8)
    assert_equal_on_all_ranks(draws)


def graph_of_the_binding_follows_its_offset(device):
    row, stream = my_row(device), torch.cuda.Stream()
    output, offset = torch.empty_like(row), torch.zeros(1, dtype=torch.int64, device=device)
    with covey.Comm.from_env(device=device, timeout=30) as comm:

        def step():
            offset.add_(1)
            comm.allreduce(row, output, wire="bfloat16", seed_offset=offset, stream=stream)

        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            step()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            step()
        assert_narrow(replayed(graph, [output]), ROWS.sum(0), 8)
        comm.check()


def graph_of_a_ddp_step_draws_anew(device):
    row, stream = my_row(device), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        model = ddp_twins(device)
        narrow_ddp(model, torch.bfloat16)
        gradients(model, device, 11)  # DDP times its first ten steps, which cannot be captured
        model.zero_grad()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        model(row).backward()
    draws = replayed(graph, [weight.grad for weight in model.parameters()])
    assert_narrow(draws, ROWS.mean(0), 8)
    assert_equal_on_all_ranks(draws)


CHECKS = [name for name in dir() if name.startswith("check_")]
GRAPHS = [name for name in dir() if name.startswith("graph_")]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", CHECKS)
def test_on_two_ranks(name, device):
    assert_passed(__file__, name, device, RANKS, env={"OMP_NUM_THREADS": "1"})


@needs_gpu
@pytest.mark.parametrize("name", GRAPHS)
def test_cuda(name):
    """Each in a job of its own, since a capture that fails spoils its process."""
    assert_passed(__file__, name, "cuda", RANKS, checks=[name])


if __name__ == "__main__":
    serve(globals())
