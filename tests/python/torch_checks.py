"""Runs many checks of the backend in one job, since starting PyTorch is what takes time.

A test file defines functions `check_*(device)`, and is also the job's script. Each check gets a
fresh default group, so one that fails strands no other.
"""

import functools
import os
import re
import sys
import traceback
from contextlib import contextmanager
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

from jobs import run_job

needs_gpu = pytest.mark.skipif(not torch.cuda.device_count(), reason="there is no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


def serve(namespace, backend="covey", **options):
    """The part of each rank."""
    device = torch.device("cuda:0" if sys.argv[1] == "cuda" else "cpu")
    store, rank, size = next(dist.rendezvous("env://"))
    timeout = timedelta(seconds=30)
    for name in sys.argv[2:] or [name for name in namespace if name.startswith("check_")]:
        own_store = dist.PrefixStore(name, store)
        dist.init_process_group(
            backend, store=own_store, rank=rank, world_size=size, timeout=timeout, **options
        )
        namespace["store"] = own_store
        try:
            namespace[name](device)
            if dist.is_initialized():
                dist.destroy_process_group()
            print("passed", name, flush=True)
        except BaseException:
            print(f"{name}: {traceback.format_exc()}", file=sys.stderr)
            if dist.is_initialized():
                dist.distributed_c10d._abort_process_group()
        meet(store, f"after {name}")
    store.add("done", 1)
    while rank == 0 and store.add("done", 0) < size:  # the store lives in rank 0
        pass


def meet(store, key):
    """A barrier that needs no group."""
    if store.add(key, 1) == int(os.environ["WORLD_SIZE"]):
        store.set(f"{key} is over", "1")
    store.wait([f"{key} is over"])


@functools.cache
def _job(script, device, ranks, options, checks, env):
    timeout = int(os.environ.get("JOB_TIMEOUT", 400))
    return run_job(
        script, device, *checks, ranks=ranks, env=dict(env), timeout=timeout, options=options
    )


def assert_passed(script, name, device, ranks, options=(), checks=(), env=None):
    """The job runs `checks`, or else all of them."""
    job = _job(script, device, ranks, options, tuple(checks), tuple((env or {}).items()))
    for rank in range(ranks):
        assert f"[{rank}] passed {name}\n" in job.stdout, job.stderr
    assert job.returncode == 0, job.stderr


def same(got, wanted):
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


@contextmanager
def fails(*patterns):
    """On a GPU a failure shows once the stream has come to it, which a barrier waits for."""
    try:
        yield
        if torch.cuda.is_initialized():
            dist.group.WORLD._get_backend(torch.device("cuda")).synchronize()
    except dist.DistBackendError as error:
        for pattern in patterns:
            assert re.search(pattern, str(error)), f"{pattern!r} is not in {str(error)!r}"
    else:
        raise AssertionError(f"no DistBackendError with {patterns}")
