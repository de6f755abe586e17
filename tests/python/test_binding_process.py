"""Signals, threads, forks, and how a process ends."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import covey
from binding import assert_passed, checks_in, raises, serve
from jobs import run_job


@contextlib.contextmanager
def alone(comm):
    """A communicator whose other ranks make no call. Only rank 0 gets it."""
    with comm.split(0) as child:
        try:
            yield child if comm.rank == 0 else None
        finally:
            comm.barrier()


def by_rank_0(check):
    def run(comm):
        with alone(comm) as child:
            if child:
                check(child)

    return run


def signal_soon(handler=signal.default_int_handler):
    signal.signal(signal.SIGINT, handler)
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()


def until_busy(comm):
    while not comm._handle.busy():
        time.sleep(0.001)


@by_rank_0
def check_ctrl_c_revokes_a_blocking_call(comm):
    signal_soon()
    raises(KeyboardInterrupt, "", comm.barrier)
    assert isinstance(comm.status(), covey.RevokedError)


@by_rank_0
def check_ctrl_c_leaves_a_request_going(comm):
    text = bytearray(2)
    request = comm.recv(text, 0, wait=False)
    signal_soon()
    raises(KeyboardInterrupt, "", request.wait)
    comm.send(b"hi", 0)
    request.wait()
    assert text == b"hi"


@by_rank_0
def check_ctrl_c_ends_an_agree(comm):
    started = time.monotonic()
    signal_soon()
    raises(KeyboardInterrupt, "", comm.agree, 1)
    assert time.monotonic() - started < 10


@by_rank_0
def check_ctrl_c_ends_the_wait_for_other_ranks(_):
    started = time.monotonic()
    signal_soon()
    raises(KeyboardInterrupt, "", covey.Comm.from_id, covey.make_id(), rank=0, size=2, timeout=20)
    assert time.monotonic() - started < 10


@by_rank_0
def check_a_handler_that_returns_leaves_the_call_waiting(comm):
    signal_soon(lambda *_: threading.Thread(target=comm.send, args=(b"hi", 0)).start())
    text = bytearray(2)
    comm.recv(text, 0)
    assert text == b"hi"


@by_rank_0
def check_a_handler_may_close(comm):
    signal_soon(lambda *_: comm.close())
    raises(covey.StaleError, "closed during this call", comm.barrier)


@by_rank_0
def check_a_handler_may_revoke(comm):
    signal_soon(lambda *_: comm.revoke())
    raises(covey.RevokedError, "rank 0", comm.barrier)


@by_rank_0
def check_a_handler_may_not_communicate(comm):
    signal_soon(lambda *_: comm.barrier())
    raises(covey.ArgumentError, "signal handler", comm.barrier)


def check_close_ends_another_threads_call(comm):
    for call in (covey.Comm.barrier, lambda child: child.agree(1), covey.Comm.shrink):
        with alone(comm) as child, ThreadPoolExecutor() as pool:
            if child:
                waiting = pool.submit(call, child)
                until_busy(child)
                child.close()
                raises(covey.StaleError, "closed", waiting.result, 10)


def check_close_races_with_calls(comm):
    def chatter(single):
        while True:
            with covey.group():
                single.send(b"x", 0)
                single.recv(bytearray(1), 0)
            single.barrier(wait=False).wait()

    with ThreadPoolExecutor() as pool:
        for round in range(30):
            single = comm.split(comm.rank)
            chatting = pool.submit(chatter, single)
            time.sleep(round / 10000)
            single.close()
            raises(covey.StaleError, "", chatting.result, 10)


@by_rank_0
def check_two_threads_may_not_issue_at_once(comm):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(comm.barrier)
        until_busy(comm)
        raises(covey.ArgumentError, "another thread", comm.barrier)
        comm.revoke()
        raises(covey.RevokedError, "", waiting.result, 10)


@by_rank_0
def check_threads_may_wait_for_one_request(comm):
    request = comm.recv(bytearray(1), wait=False)
    with ThreadPoolExecutor(4) as pool:
        waiting = [pool.submit(request.wait) for _ in range(4)]
        time.sleep(0.05)
        comm.send(b"x", 0)
        assert [one.result(10) for one in waiting] == [None] * 4
    assert request.source == 0


FORKS = """
import os, sys, covey
comm = covey.Comm.from_env(timeout=20)
text = bytearray(2)
request = comm.recv(text, 1 - comm.rank, wait=False)
dropped = comm.recv(bytearray(1), tag=1, wait=False)
if os.fork() == 0:
    del dropped
    for call in (comm.barrier, request.wait):
        try:
            call()
        except covey.StaleError:
            print("stale")
    sys.exit()
assert os.wait()[1] == 0
comm.send(b"hi", 1 - comm.rank)
request.wait()
comm.barrier()
print(text.decode())
"""

FORGETS = """
import threading, time, covey
comm = covey.Comm.from_env(timeout=20)
single = comm.split(comm.rank)
kept = single.recv(bytearray(1 << 20), wait=False)
single.recv(bytearray(1 << 20), wait=False)
threading.Thread(target=comm.split(comm.rank).recv, args=(bytearray(1),), daemon=True).start()
time.sleep(0.2)
comm.barrier()
print("done")
"""

SURVIVES = """
import os, covey
comm = covey.Comm.from_env(timeout=20)
if not comm.is_newcomer:
    comm.agree(1)
    if comm.rank == 0:
        os._exit(1)
    try:
        comm.barrier()
    except covey.PeerLostError as error:
        assert "rank 0 (pid" in str(error) and comm.health(0) is covey.Health.DEAD
        comm = comm.shrink().grow(1)
text = bytearray(2)
comm.allgather(os.environ["RANK"].encode(), text)
print(text.decode())
"""


def lines_of(job):
    assert job.returncode == 0, job.stderr
    return sorted(job.stdout.splitlines())


def test_a_forked_child_disturbs_nothing():
    lines = lines_of(run_job("-c", FORKS))
    assert lines == [f"[{rank}] {word}" for rank in (0, 1) for word in ("hi", "stale", "stale")]


def test_a_script_that_closes_nothing_exits_cleanly():
    job = run_job("-c", FORGETS, timeout=15)
    assert lines_of(job) == ["[0] done", "[1] done"] and job.stderr == ""


def test_a_dead_rank_is_replaced():
    assert lines_of(run_job("-c", SURVIVES, options=["--restart"])) == ["[0] 10", "[1] 10"]


def test_import_is_light():
    code = "import sys, covey; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60).split()
    assert "covey._native" in modules
    assert not {"torch", "numpy", "cupy", "typing_extensions"} & set(modules)


if __name__ == "__main__":
    serve(globals())
else:
    import pytest

    @pytest.mark.parametrize("name", checks_in(globals()))
    def test_on_two_ranks(name):
        assert_passed(__file__, name, ranks=2)
