"""examples/python/weights.py, with each rank started by itself."""

import contextlib
import os
import secrets
import socket
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

EXAMPLE = Path(__file__).parents[2] / "examples" / "python" / "weights.py"
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def hold_address(stack):
    """Rank 0 can listen there, and the kernel gives the port to nobody who asks for any."""
    holder = stack.enter_context(socket.socket())
    holder.bind(("127.0.0.1", 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return f"127.0.0.1:{holder.getsockname()[1]}"


def losses_of_ranks(devices):
    env = {**os.environ, "WEIGHTS_SECRET": secrets.token_hex(16), "OMP_NUM_THREADS": "1"}
    with contextlib.ExitStack() as stack:
        address = hold_address(stack)
        command = [sys.executable, EXAMPLE, "--address", address, "--size", str(len(devices))]
        ranks = []
        for rank, device in enumerate(devices):
            words = [*command, "--rank", str(rank), "--device", device]
            process = subprocess.Popen(words, env=env, stdout=subprocess.PIPE, text=True)
            ranks.append(stack.enter_context(process))
            stack.callback(process.kill)
        outputs = [process.communicate(timeout=180)[0] for process in ranks]
        assert [process.returncode for process in ranks] == [0] * len(ranks)
    return [[float(line.split()[-1]) for line in output.splitlines()] for output in outputs]


@pytest.mark.parametrize(
    "devices",
    [
        pytest.param(["cpu"] * 3, id="cpu"),
        pytest.param(["cuda:0"] * 3, id="cuda", marks=needs_gpu),
        pytest.param(["cuda:0", "cpu"], id="mixed", marks=needs_gpu),
    ],
)
def test_inference_ranks_follow_the_trainer(devices):
    trainer, *servers = losses_of_ranks(devices)
    assert len(trainer) == 3 and trainer[0] > trainer[1] > trainer[2]
    for server in servers:
        assert server == pytest.approx(trainer, abs=1e-5)
