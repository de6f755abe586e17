"""Puts Covey behind the name "gloo", to which many of the suite's tests are tied, and proves
which backend served a test. All but `load_covey` is for a forked rank, and is never undone."""

import inspect
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d


def load_covey():
    """Builds and loads the shim before the fork, so that no test's time goes on it."""
    import covey.torch

    return covey.torch.Backend


def substitute(covey_class):
    """A group asked for as "gloo" is built as a user's "covey" group is, and then renamed.

    Replacing only the class would leave the group's C++ type as GLOO, and DDP's logger casts
    the backend of such a group to ProcessGroupGloo unchecked.
    """
    make_group = c10d._new_process_group_helper
    make_checker = c10d._create_process_group_wrapper

    def make_covey_group(*args, **kwargs):
        call = inspect.signature(make_group).bind(*args, **kwargs)
        if call.arguments["backend"] != "gloo":
            return make_group(*args, **kwargs)
        call.arguments["backend"] = dist.Backend("covey")
        group, store = make_group(*call.args, **call.kwargs)
        if group in c10d._world.pg_map:
            c10d._world.pg_map[group] = (dist.Backend.GLOO, store)
        return group, store

    def make_covey_checker(*args, **kwargs):
        """TORCH_DISTRIBUTED_DEBUG=DETAIL compares the ranks' calls over a second group."""

        def helper(store, rank, size, timeout):
            return covey_class(store, rank, size, timeout, "debug", list(range(size)))

        with mock.patch.object(c10d, "ProcessGroupGloo", helper):
            return make_checker(*args, **kwargs)

    c10d._new_process_group_helper = make_covey_group
    c10d._create_process_group_wrapper = make_covey_checker


class Witness:
    """Looks for real Gloo groups in two independent ways: their constructor and their threads.
    Gloo's own runs must show both signs, so a check that has gone blind fails every test."""

    def __init__(self, covey_class):
        self.covey_class = covey_class
        self.gloo_groups = 0
        construct = c10d.ProcessGroupGloo.__init__

        def count(*args, **kwargs):
            self.gloo_groups += 1
            construct(*args, **kwargs)

        c10d.ProcessGroupGloo.__init__ = count

    def __call__(self):
        if self.covey_class is None:
            deadline = time.monotonic() + 10  # a new thread has yet to give itself its name
            while not gloo_threads() and time.monotonic() < deadline:
                time.sleep(0.01)
            assert self.gloo_groups and gloo_threads(), "cannot see Gloo in Gloo's own run"
            return
        assert not self.gloo_groups, f"this test made {self.gloo_groups} real Gloo groups"
        assert not gloo_threads(), f"this test left Gloo's threads {gloo_threads()}"
        backend = dist.group.WORLD._get_backend(torch.device("cpu"))
        assert backend.name() == "covey", f"{backend.name()} served this test"


def gloo_threads():
    names = []
    for task in Path("/proc/self/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
            names.append((task / "comm").read_text().strip())
    return [name for name in names if "gloo" in name]
