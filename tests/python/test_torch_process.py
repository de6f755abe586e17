"""The backend in a process's life: import, compilation, a peer's death and exit."""

import os
import re
import subprocess
import sys

import pytest

from jobs import run_job
from torch_checks import needs_gpu

START = """
import os, signal, time, torch, torch.distributed as dist
dist.init_process_group("covey")
rank = dist.get_rank()
"""


def python(*arguments, **variables):
    command = [sys.executable, *arguments]
    env = {**os.environ, **variables}
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=600)


def test_import_torch_loads_nothing_of_covey():
    run = python(
        "-c",
        "import sys, torch; print(torch.distributed.Backend.COVEY,"
        " torch.distributed.Backend.default_device_backend_map['cpu'],"
        " [name for name in sys.modules if name.lstrip('_').startswith('covey')],"
        " 'libcovey' in open('/proc/self/maps').read())",
    )
    assert run.stdout == "covey gloo ['_covey_autoload'] False\n", run.stderr


def test_the_example_in_the_help_works():
    shown = python("-m", "covey.torch", "--help", CXX="no-such-c++")
    assert shown.returncode == 0, shown.stderr
    program, *arguments = shown.stdout.partition("example:")[2].split()
    assert program == "python" and os.path.isfile(python(*arguments).stdout.strip())
    assert python("-m", "covey.torch", "--force").returncode == 2


def test_a_missing_compiler_gets_the_command_that_installs_it(tmp_path):
    run = python("-m", "covey.torch", CXX="no-such-c++", TORCH_EXTENSIONS_DIR=str(tmp_path))
    assert run.returncode == 1
    assert "no-such-c++" in run.stderr and "sudo apt-get install g++" in run.stderr


def test_a_cache_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    run = python("-m", "covey.torch", TORCH_EXTENSIONS_DIR=str(tmp_path / "file" / "below"))
    assert run.returncode == 1
    assert "set TORCH_EXTENSIONS_DIR" in run.stderr


def test_one_rank_compiles_for_all(tmp_path):
    """The compiler here notes its call, and hands over what the real one has made."""
    compiled = python("-m", "covey.torch").stdout.strip()
    compiler = tmp_path / "c++"
    compiler.write_text(
        f'#!/bin/sh\necho >>"{tmp_path}/calls"; cat >/dev/null; sleep 2\n'
        f'while [ "$1" != -o ]; do shift; done; cp "{compiled}" "$2"\n'
    )
    compiler.chmod(0o755)
    env = {"CXX": str(compiler), "TORCH_EXTENSIONS_DIR": str(tmp_path / "a cache")}
    job = run_job("-c", START + "dist.barrier()", env=env)
    assert job.returncode == 0, job.stderr
    assert job.stderr.count("compiling its backend") == 1
    assert (tmp_path / "calls").read_text() == "\n"


def test_a_script_that_forgets_to_destroy_exits_cleanly():
    script = """
group = dist.new_group()
never = dist.irecv(torch.ones(1), 1 - rank, tag=7)
if os.fork() == 0:
    raise SystemExit(0)
assert os.wait()[1] == 0
time.sleep(rank)
tensor = torch.ones(1_000_000)
future = dist.all_reduce(tensor, group=group, async_op=True).get_future().then(lambda _: None)
if rank == 1:
    future.wait()
    print(tensor[-1].item())
"""
    job = run_job("-W", "ignore", "-c", START + script)
    assert (job.returncode, job.stdout, job.stderr) == (0, "[1] 2.0\n", "")


def test_a_daemon_thread_in_a_call_does_not_spoil_the_exit():
    script = """
import threading
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(2)
if rank == 0:
    threading.Thread(target=dist.barrier, daemon=True).start()
    slow_to_end = Slow()
time.sleep(0.5 + rank)
"""
    job = run_job("-c", START + script)
    assert job.returncode == 0, job.stderr


def test_a_death_is_named_and_the_others_shrink():
    script = """
group = dist.new_group([1, 2])
dist.barrier()
if rank == 2:
    signal.raise_signal(signal.SIGKILL)
try:
    dist.all_reduce(torch.ones(1), group=group if rank == 1 else None)
except dist.DistBackendError as error:
    print(error)
dist.shrink_group([2])
count = torch.ones(1)
dist.all_reduce(count)
print("went on with", count.item())
"""
    job = run_job("-c", START + script, ranks=3, options=["--grace", "never"])
    for rank in (0, 1):
        assert re.search(rf"\[{rank}\] comm .*rank 2 \(pid \d+ on .*\) has died", job.stdout), job
        assert f"[{rank}] went on with 2.0" in job.stdout, job.stderr


def test_a_wait_for_a_dead_peers_signal_names_it_and_the_memory_outlives_the_script():
    script = """
import torch.distributed._symmetric_memory as symm_mem
tensor = symm_mem.empty(4)
handle = symm_mem.rendezvous(tensor, dist.group.WORLD)
if os.fork() == 0:
    raise SystemExit(0)
assert os.wait()[1] == 0
handle.barrier()
if rank == 1:
    handle.wait_signal(0)
    signal.raise_signal(signal.SIGKILL)
try:
    handle.put_signal(1)
    handle.wait_signal(1)
except dist.DistBackendError as error:
    print(error)
"""
    job = run_job("-W", "ignore", "-c", START + script, options=["--grace", "never"])
    assert re.search(r"\[0\] comm .*rank 1 \(pid \d+ on .*\) has died", job.stdout), job
    assert "[0]" not in job.stderr and "rank 0" not in job.stderr


@needs_gpu
@pytest.mark.parametrize("ending", ["dist.destroy_process_group()", ""])
def test_a_failure_on_a_stream_is_told_even_after_the_last_call(ending):
    script = """
dist.all_reduce(torch.ones(1, device="cuda"))
tensor = torch.ones(1 + rank, device="cuda")
dist.barrier()
torch.cuda._sleep(500_000_000)
dist.all_reduce(tensor)
"""
    job = run_job("-c", START + script + ending)
    assert "the calls do not match" in job.stderr
    assert job.returncode != 0 or not ending


@needs_gpu
def test_a_rank_that_crashes_does_not_wait_out_its_collective():
    script = """
tensor = torch.ones(1, device="cuda")
dist.all_reduce(tensor)
torch.cuda.synchronize()
if rank == 1:
    dist.all_reduce(tensor)
    raise KeyError("planted")
try:
    dist.recv(torch.ones(1), 1)
except dist.DistBackendError as error:
    print(error)
"""
    job = run_job("-c", START + script, options=["--grace", "never"])
    assert "planted" in job.stderr
    assert re.search(r"\[0\] comm .*rank 1 \(pid", job.stdout), job
