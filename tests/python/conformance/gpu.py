"""Lets the suite, which wants a GPU for each rank, run with all ranks on cuda:0."""

import os
import traceback
import unittest

import torch


def replace_guards(world_size, cuda):
    """Makes the suite's guards count a GPU for each rank if `cuda`, and none otherwise. They
    decide at import, so a skipped test costs no processes. Call before importing the suite."""
    from torch.testing._internal import common_distributed as common

    gpus = world_size if cuda else 0

    def at_least(count, *, allow_cpu=False):
        enough = gpus >= count or (allow_cpu and not cuda)
        return unittest.skipUnless(enough, f"needs {count} GPUs")

    common.skip_if_lt_x_gpu = at_least
    common.skip_if_no_gpu = at_least(world_size)
    common.init_multigpu_helper = lambda size, backend: {rank: [0] for rank in range(size)}


def first_gpu(device):
    """cuda:0 for any way of naming a GPU by number; anything else stays as it is."""
    if type(device) is int:
        return 0
    if isinstance(device, (str, torch.device)) and str(device).startswith("cuda:"):
        return torch.device("cuda", 0)
    return device


class FirstGpu(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if "device" in kwargs:
            kwargs["device"] = first_gpu(kwargs["device"])
        if func in (torch.Tensor.cuda, torch.Tensor.to) and len(args) > 1:
            args = (args[0], first_gpu(args[1]), *args[2:])
        return func(*args, **kwargs)


def use_first_gpu_for_all():
    """For the rest of this process: the tests name their GPU by their rank."""
    for module in (torch.cuda, torch.nn.parallel.distributed):
        module._get_device_index = lambda *args, **kwargs: 0
    FirstGpu().__enter__()


def usable_after_fork():
    """False, with the reason printed, if there is no GPU or this process has started CUDA."""
    pid = os.fork()
    if pid == 0:
        try:
            torch.ones(1, device="cuda").item()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0
