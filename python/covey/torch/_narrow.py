"""Puts what DDP and FSDP2 exchange on a narrow wire."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from covey._errors import ArgumentError
from covey._options import integer
from covey._wire import Seeds, wire_code
from covey.torch._backend import shim

_FLOAT8 = torch.float8_e4m3fn, torch.float8_e5m2
# What each type can travel as, besides itself. DDP reduces a complex number as two reals. The
# library tells only by refusing a collective, which is too late to name the weight.
_WIRES = {
    torch.float32: (torch.bfloat16, torch.float16, *_FLOAT8),
    torch.complex64: (torch.bfloat16, torch.float16, *_FLOAT8),
    torch.bfloat16: _FLOAT8,
}
_BY_CODE = {wire_code(dtype): dtype for dtype in _WIRES[torch.float32]}


class Wire:
    """Narrows one series of collectives, such as a module's reduce-scatters, each with a new seed.

    `caller` is for errors, and `label` tells the series from the others with the same `seed`.
    """

    def __init__(self, caller: str, wire: object, seed: int, label: str = "") -> None:
        self._caller, self._code = caller, wire_code(wire)
        if self._code not in _BY_CODE:
            raise ArgumentError(f"wire is {wire!r}, which is no float of 8 or 16 bits")
        self._labels = integer("seed", seed, 0, 2**64 - 1), label
        self._seeds: dict[str, Seeds] = {}  # by the group's name
        self._replays: Tensor | None = None  # how many captured calls have run

    def check(self, group: Any, tensor: Tensor, name: str = "a tensor") -> None:
        if not _is_covey(group, tensor.device):
            raise dist.DistBackendError(
                f"{self._caller}: the group's backend for {tensor.device.type} tensors is not "
                'Covey; make it with init_process_group("covey") or new_group(backend="covey")'
            )
        wire = _BY_CODE[self._code]
        if wire not in (tensor.dtype, *_WIRES.get(tensor.dtype, ())):
            raise dist.DistBackendError(
                f"{self._caller}: {name} is {tensor.dtype}, which cannot travel as {wire}; float32 "
                "can as bfloat16, float16 or either float8, and bfloat16 as either float8"
            )

    @contextlib.contextmanager
    def carrying(self, group: Any, tensor: Tensor) -> Iterator[None]:
        """Goes around one call of torch.distributed."""
        self.check(group, tensor)
        shim().choose_wire(self._code, self._seed(group), self._offset(tensor))
        try:
            yield
        finally:
            shim().choose_wire(0, 0, None)

    def _seed(self, group: Any) -> int:
        """Equal within a group, but not between HSDP's replicas, whose errors should cancel."""
        if group.group_name not in self._seeds:
            first = dist.get_global_rank(group, 0)
            self._seeds[group.group_name] = Seeds(*self._labels, first, group.size())
        return self._seeds[group.group_name].draw()

    def _offset(self, tensor: Tensor) -> Tensor | None:
        """A graph freezes a call's seed, so the backend adds a word that it counts up."""
        if not tensor.is_cuda:
            return None
        if not torch.cuda.is_current_stream_capturing():
            # Made in a capture, it would be cleared in each replay.
            if self._replays is None:
                self._replays = torch.zeros(1, dtype=torch.int64, device=tensor.device)
            return None
        if self._replays is None:
            raise dist.DistBackendError(f"{self._caller}: run one step before capturing a graph")
        return self._replays


def _is_covey(group: Any, device: torch.device) -> bool:
    if all(served.type != device.type for served in group._device_types):
        return False
    backend = group._get_backend(device)
    # TORCH_DISTRIBUTED_DEBUG=DETAIL wraps it.
    return isinstance(getattr(backend, "wrapped_pg", backend), shim().Backend)


def narrow_ddp(model: DistributedDataParallel, wire: torch.dtype | str, *, seed: int = 0) -> None:
    """Has `model` average its gradients on a narrow wire, through its one communication hook."""
    if not isinstance(model, DistributedDataParallel):
        raise TypeError(f"narrow_ddp takes a DistributedDataParallel, not a {type(model).__name__}")
    series = Wire("narrow_ddp", wire, seed)
    for name, weight in model.module.named_parameters():
        if weight.requires_grad and name not in model.parameters_to_ignore:
            series.check(model.process_group, weight, name)
    model.register_comm_hook((series, model.process_group), _average_bucket)


def _average_bucket(
    state: tuple[Wire, Any], bucket: dist.GradBucket
) -> torch.futures.Future[torch.Tensor]:
    (series, group), gradients = state, bucket.buffer()
    with contextlib.nullcontext() if gradients.is_sparse else series.carrying(group, gradients):
        work = dist.all_reduce(gradients, dist.ReduceOp.AVG, group, async_op=True)
    return work.get_future().then(lambda done: done.value()[0])


def narrow_fsdp(
    model: torch.nn.Module,
    wire: torch.dtype | str,
    *,
    weights: torch.dtype | str | None = None,
    seed: int = 0,
) -> None:
    """Has every part of `model` that went through fully_shard reduce its gradients on `wire`.

    With `weights`, the parts gather their weights on that wire too.
    """
    from torch.distributed.fsdp import FSDPModule  # slow to import

    parts = {name: part for name, part in model.named_modules() if isinstance(part, FSDPModule)}
    if not parts:
        raise TypeError("narrow_fsdp takes a model that fully_shard has been applied to")
    for name, part in parts.items():
        if weights is not None:
            part.set_custom_all_gather(_AllGather(weights, seed, name))
        part.set_custom_reduce_scatter(_ReduceScatter(wire, seed, name))
        if hasattr(part, "set_custom_all_reduce"):
            with contextlib.suppress(ValueError):  # its mesh has no replicas
                part.set_custom_all_reduce(_AllReduce(wire, seed, name))


class _Collective:
    """What FSDP2 calls a Comm. Its own base classes are private, and it only needs the methods."""

    def __init__(self, wire: object, seed: int, part: str) -> None:
        self._series = Wire("narrow_fsdp", wire, seed, f"{type(self).__name__} {part}")

    def allocate(self, size: Sequence[int], *, dtype: torch.dtype, device: torch.device) -> Tensor:
        return torch.empty(size, dtype=dtype, device=device)


class _ReduceScatter(_Collective):
    def __call__(
        self,
        output_tensor: Tensor,
        input_tensor: Tensor,
        group: Any,
        op: Any,
        async_op: bool = False,
    ) -> Any:
        call = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor
        with self._series.carrying(group, input_tensor):
            return call(output_tensor, input_tensor, op, group, async_op)


class _AllReduce(_Collective):
    def __call__(self, tensor: Tensor, group: Any, op: Any, async_op: bool = False) -> Any:
        with self._series.carrying(group, tensor):
            return dist.all_reduce(tensor, op, group, async_op)


class _AllGather(_Collective):
    def __call__(
        self, output_tensor: Tensor, input_tensor: Tensor, group: Any, async_op: bool = False
    ) -> Any:
        call = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
        with self._series.carrying(group, input_tensor):
            return call(output_tensor, input_tensor, group, async_op)
