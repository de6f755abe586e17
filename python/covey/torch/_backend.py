"""What PyTorch calls to make a group."""

import atexit
import functools
import os
import sys
import threading
from datetime import timedelta
from types import ModuleType
from typing import Any

import torch
import torch.distributed as dist

from covey._recorder import LIBRARIES
from covey.torch import _build, _patches

# The description of a default group that has no store which its ranks share.
ELASTIC = "covey.torch.Elastic"


@functools.cache
def shim() -> ModuleType:
    module = _build.load()
    _patches.apply(module.Backend)
    module.Backend.mem_allocator = property(lambda _: _pool_allocator())
    libraries = [*LIBRARIES, os.path.dirname(torch.__file__) + os.sep, "<eval_with_key>"]
    module.track_origins([path.encode(errors="backslashreplace") for path in libraries])
    atexit.register(_end_process, module, os.getpid())
    return module


@functools.cache
def _pool_allocator() -> Any:
    """For torch.cuda.MemPool. It is kept for ever, since a pool may not hold it."""
    names = "covey_pool_alloc", "covey_pool_free"
    return torch.cuda.memory.CUDAPluggableAllocator(shim().__file__, *names).allocator()


def _end_process(module: ModuleType, owner: int) -> None:
    """Does what a script that forgets destroy_process_group has left undone."""
    if os.getpid() != owner:
        return
    # After an uncaught exception, peers may be waiting to learn that this rank is gone.
    limit_for_streams = timedelta(seconds=10 if hasattr(sys, "last_value") else 0)
    for group in list(dist.distributed_c10d._world.pg_map):
        for backend in _patches.backends_of(group, module.Backend):
            try:
                backend.wind_up(limit_for_streams)
            except dist.DistBackendError as failure:
                print(f"Covey: results on the GPU may be wrong: {failure}", file=sys.stderr)
    module.end_process(threading.active_count() > 1)


def create_backend(options: Any, given: Any = None) -> Any:
    """The creator that is registered as "covey". A backend as `pg_options` is taken as it is."""
    backend_class = shim().Backend
    if isinstance(given, backend_class):
        return given
    ranks = options.global_ranks_in_group
    if ranks and getattr(dist.group.WORLD, "group_desc", "") == ELASTIC:
        raise dist.DistBackendError("an Elastic job has only its default group")
    label = getattr(options, "group_desc", "")
    if label in ("", "undefined"):
        label = f"group {options.group_id}"
    return backend_class(
        options.store,
        options.group_rank,
        options.group_size,
        options.timeout,
        label[:60] if ranks else "world",
        ranks,
        getattr(options, "enable_reconfigure", False),
    )
