"""Runs the manual's Python on 2 ranks. A fragment takes the place of HERE in a frame that makes
what it uses, and checks what it did."""

import textwrap

import pytest
from pages import each_block, entry_for

NUMPY = """
import contextlib, doctest
import numpy as np
import covey
comm = covey.Comm.from_env()
gradients = np.full(4, 2 * comm.rank, np.float32)
"""

TORCH = """
import os
import torch
import torch.distributed as dist
rank = int(os.environ["RANK"])
left = right = 1 - rank
device = "cpu"
model = torch.nn.Linear(4, 1)
"""
JOINED = TORCH + 'dist.init_process_group("covey")\n'
ON_A_GPU = f"""# needs a GPU
{JOINED}
import torch.distributed._symmetric_memory as symm_mem
symm_mem.set_backend("COVEY")
device = torch.device("cuda:0")
torch.cuda.set_device(device)
"""

FRAMES = {
    ("python.md", "hello.py"): ("", "HERE; assert (values == 0.5).all()"),
    ("python.md", "wire="): (NUMPY, "HERE; assert (gradients == 1).all()"),
    ("python.md", "covey.group()"): (
        NUMPY,
        "mine, theirs = gradients, gradients * 0; HERE; assert (mine + theirs == 2).all()",
    ),
    ("python.md", "cupy"): (
        "# needs a GPU\nimport covey, cupy",
        "gradients, weights, rate = cupy.ones(4), cupy.ones(4), 1; HERE; assert not weights.any()",
    ),
    ("python.md", "comm.shrink()"): (
        NUMPY,
        """
        step, steps, model, mean, parent = 0, 3, None, gradients * 0, comm
        backward = lambda model: gradients
        update = lambda model, mean: step == 1 and comm.rank == 1 and exit()
        HERE
        assert comm.size == 1 and step == 3
        """,
    ),
    ("python.md", ">>>"): (
        NUMPY,
        """
        comm.allreduce(gradients)
        shown = TEXT.replace("/job/train.py:41 in step", "...snippet.py:... in <module>")
        test = doctest.DocTestParser().get_doctest(shown, globals(), "", "", 0)
        assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test) == (0, 2)
        """,
    ),
    ("pytorch.md", "init_process_group"): (TORCH, "HERE; assert dist.get_backend() == 'covey'"),
    ("pytorch.md", "narrow_ddp"): (
        JOINED,
        """
        from torch.distributed.fsdp import fully_shard
        sharded = fully_shard(torch.nn.Linear(4, 2), mesh=dist.init_device_mesh("cpu", (2,)))
        head, *calls = TEXT.split("\\ncovey.torch.")
        for call, model in zip(calls, (torch.nn.parallel.DistributedDataParallel(model), sharded)):
            exec(f"{head}\\ncovey.torch.{call}")
            model(torch.ones(4)).sum().backward()
            assert next(model.parameters()).grad.mean().item() == 1
        """,
    ),
    ("pytorch.md", "start_debug_server"): "it listens on all of the machine's interfaces",
    ("pytorch.md", "Elastic"): (
        TORCH,
        """
        optimizer, steps = torch.optim.SGD(model.parameters(), lr=1), 3
        batch_for = lambda step, rank, size: torch.ones(4)
        loss_of = lambda ddp, batch: ddp(batch).sum()
        torch.nn.init.zeros_(model.bias)
        HERE
        assert model.bias == -3
        """,
    ),
    ("symmetric.md", "rendezvous"): (
        TORCH,
        "parcel = torch.full([1024], rank); HERE; assert (inbox == left).all()",
    ),
    ("symmetric.md", "get_mem_pool"): (
        ON_A_GPU,
        """
        HERE
        with torch.cuda.use_mem_pool(pool):
            inbox = torch.zeros(1024, device=device)
        assert symm_mem.rendezvous(inbox, dist.group.WORLD).world_size == 2
        """,
    ),
    ("symmetric.md", "Exchange"): (
        JOINED + "import covey.torch",
        """
        capacity, width, counts = 4, 8, torch.tensor([1, 2])
        rows = torch.full([3, width], rank, dtype=torch.bfloat16)
        HERE
        assert (received_counts == rank + 1).all() and (received[1, 0] == 1).all()
        """,
    ),
    ("triton.md", "pass_on"): (
        ON_A_GPU + "import triton",
        "parcel = torch.zeros(1024, device=device) + rank; HERE; assert (inbox == left).all()",
    ),
}


@each_block("python")
def test_code_does_what_it_says(block, desk):
    frame = entry_for(block, FRAMES)
    if isinstance(frame, str):
        compile(block.text, str(block), "exec")
        pytest.skip(frame)
    start, body = frame[0], textwrap.dedent(frame[1]).replace("; ", "\n")
    program = f"TEXT = {block.text!r}\n{start}\n{body.replace('HERE', block.text)}\n"
    compile(program, str(block), "exec")
    if start.startswith("# needs a GPU"):
        desk.needs_gpu()
    desk.write("snippet.py", program)
    desk.run("covey run -n 2 -- python snippet.py")
