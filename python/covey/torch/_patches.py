"""Mends the places where torch.distributed would let a backend from outside down.

Each wrapper acts on Covey's groups alone. They are put in when the first such group is made.
"""

import contextlib
import copy
import functools
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d


def backends_of(group: Any, backend_class: type) -> list[Any]:
    """Covey's backend of a group, if it has one."""
    devices = getattr(group, "_device_types", [])
    found = [group._get_backend(device) for device in devices]
    return [backend for backend in found if isinstance(backend, backend_class)][:1]


def _allow_monitored_barrier(backend_class: type) -> None:
    original = c10d.monitored_barrier

    @functools.wraps(original)
    def monitored_barrier(
        group: Any = None, timeout: Any = None, wait_all_ranks: bool = False
    ) -> Any:
        for backend in backends_of(group or dist.group.WORLD, backend_class):
            if isinstance(timeout, float):
                timeout = timedelta(seconds=timeout)
            limit = backend.options._timeout if timeout is None else timeout
            return backend.monitored_barrier(limit, wait_all_ranks=wait_all_ranks)
        return original(group, timeout, wait_all_ranks)

    for module in (dist, c10d):
        setattr(module, original.__name__, monitored_barrier)


def _complete_shrunk_groups(backend_class: type) -> None:
    """PyTorch gives a shrunk group one device type, and expects only the excluded to have gone."""
    original = c10d._create_shrunk_process_group

    @functools.wraps(original)
    def create(backend: Any, remaining: list[int], *others: Any, **named: Any) -> Any:
        group = original(backend, remaining, *others, **named)
        if isinstance(backend, backend_class):
            ours: Any = backend
            if len(remaining) != ours.size():
                remaining[:] = ours.options.global_ranks_in_group or range(ours.size())
            kinds = dist.ProcessGroup.BackendType
            on_gpu = group._device_types[0].type == "cuda"
            other = torch.device("cpu" if on_gpu else "cuda")
            group._register_backend(other, kinds.NCCL if on_gpu else kinds.GLOO, ours)
        return group

    setattr(c10d, original.__name__, create)


def _end_spoilt_batches(backend_class: type) -> None:
    """PyTorch leaves a batch open after an exception, and later calls would vanish into it."""
    original = c10d._coalescing_manager

    @contextlib.contextmanager
    def coalescing_manager(group: Any = None, *others: Any, **named: Any) -> Iterator[Any]:
        with original(group, *others, **named) as batch:
            try:
                yield batch
            except BaseException:
                group = group or dist.group.WORLD
                for backend in backends_of(group, backend_class):
                    noted = c10d._world.pg_coalesce_state.pop(group, [])
                    backend.drop_batch(bool(noted))
                raise

    for module in (dist, c10d):
        setattr(module, original.__name__, coalescing_manager)


def apply(backend_class: type) -> None:
    _end_spoilt_batches(backend_class)
    _complete_shrunk_groups(backend_class)
    if torch.__version__ < "2.14.0.dev":
        _allow_monitored_barrier(backend_class)
    options: Any = torch._C._distributed_c10d.Backend.Options
    if not hasattr(options, "__deepcopy__"):  # which split_group makes of the parent's options
        options.__deepcopy__ = _copy_options


def _copy_options(options: Any, memo: dict[int, Any]) -> Any:
    twin = type(options)(options.backend, options._timeout)
    twin.group_name = options.group_name
    twin.global_ranks_in_group = copy.copy(options.global_ranks_in_group)
    return twin
