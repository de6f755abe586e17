"""Imports PyTorch's `distributed_test` once, for forked ranks, and runs one rank of a test."""

import atexit
import gc
import importlib
import os
import unittest
from datetime import timedelta

# Imported at first use by the optimizers, DDP and the profiler: seconds in every rank otherwise.
LAZY_IMPORTS = ("torch._dynamo", "torch._inductor.config", "torch.distributed.tensor")


class Suite:
    """The suite as it is for the backend name "gloo". A process can hold one, because the
    suite's decorators read the environment when it is imported."""

    def __init__(self, world_size, cuda):
        self.world_size = world_size
        self.cuda = cuda
        os.environ.update(
            BACKEND="gloo",
            WORLD_SIZE=str(world_size),
            INIT_METHOD="file://",  # each test gets its own file; decorators look at the scheme
            MASTER_ADDR="127.0.0.1",
            GLOO_SOCKET_IFNAME="lo",
            NCCL_SOCKET_IFNAME="lo",
            OMP_NUM_THREADS="1",  # a thread pool does not survive a fork
            TORCHINDUCTOR_COMPILE_THREADS="1",
            PYTORCH_PRINT_REPRO_ON_FAILURE="0",  # it would give a command that does not exist
            PYTORCH_NVML_BASED_CUDA_CHECK="1",  # nor does CUDA, once it is asked anything
        )
        if not cuda:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        # Either makes the suite report skipped tests as passed.
        os.environ.pop("SANDCASTLE", None)
        os.environ.pop("TW_JOB_USER", None)

        import gpu
        import torch

        gpu.replace_guards(world_size, cuda)
        from torch.testing._internal.distributed import distributed_test as module

        assert not module.IS_SANDCASTLE
        for name in LAZY_IMPORTS:
            importlib.import_module(name)

        class Case(module.TestDistBackend, module.DistributedTest._DistTestBase):
            pass

        self.module = module
        self.case = Case
        self.torch_version = str(torch.__version__)
        self.names = unittest.defaultTestLoader.getTestCaseNames(Case)
        gc.freeze()  # or each rank's first collection copies the whole heap
        atexit.register(gc.unfreeze)  # or extension modules report leaks at exit

    def skip_reason(self, name):
        """Why the suite's decorators skip a test, or None if only running it can tell."""
        test = getattr(self.case, name)
        if getattr(test, "__unittest_skip__", False):
            return test.__unittest_skip_why__
        return getattr(test, "_skipped_reason", None)

    def run_rank(self, name, rank, folder, witness):
        """Returns if this rank passes, and raises SkipTest for either of the suite's kinds of
        skip. `folder` is empty and shared by the test's ranks. `witness` is called while the
        test's groups are still alive."""
        import gpu
        import torch.distributed as dist
        from torch.testing._internal.common_utils import set_rng_seed

        for part in ("barrier", "test_dir"):
            (folder / part).mkdir(exist_ok=True)
        os.environ["TEMP_DIR"] = str(folder)
        self.module.INIT_METHOD = (folder / "second-store").as_uri()
        case = self.case(name)
        case.rank = rank
        case.file_name = str(folder / "store")
        if self.cuda:
            gpu.use_first_gpu_for_all()

        seconds = self.module.CUSTOM_PG_TIMEOUT.get(name, self.module.default_pg_timeout)
        dist.init_process_group(
            "gloo",
            init_method=case.init_method,
            rank=rank,
            world_size=self.world_size,
            timeout=timedelta(seconds=seconds),
        )
        case._barrier()
        set_rng_seed(1234)
        try:
            getattr(case, name)()
        except SystemExit as stop:
            for skip in self.module.TEST_SKIPS.values():
                if skip.exit_code == stop.code:
                    raise unittest.SkipTest(skip.message) from None
            raise
        witness()
        case._barrier(timeout=30)
        dist.destroy_process_group()
