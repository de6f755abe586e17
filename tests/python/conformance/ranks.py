"""Runs jobs as sets of forked ranks, several jobs at a time, each with a hard time limit."""

import faulthandler
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
import unittest
from pathlib import Path
from typing import NamedTuple

# Unlike 0 and 1, these are not what a rank exits with when something else ends it.
PASSED, SKIPPED, FAILED = 40, 41, 42
GRACE_SECONDS = 1  # for the other ranks to give their side of a failure


class Result(NamedTuple):
    outcome: str  # "passed", "failed" or "skipped"
    detail: str = ""
    seconds: float = 0


def be_rank(body, rank, folder, timeout):
    status = FAILED
    try:
        os.setpgid(0, 0)
        log = os.open(folder / f"{rank}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        faulthandler.enable()
        # Shows where a rank hangs, and ends it even if the driver is gone.
        faulthandler.dump_traceback_later(timeout, exit=True)
        body(rank, folder)
        status = PASSED
    except unittest.SkipTest as skip:
        (folder / f"{rank}.skip").write_text(str(skip))
        status = SKIPPED
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


class Job:
    """Calls `body(rank, folder)` in each of `size` processes. It passes only if all return."""

    def __init__(self, body, size, timeout):
        self.folder = Path(tempfile.mkdtemp(prefix="conformance-"))
        self.start = time.monotonic()
        self.deadline = self.start + timeout + GRACE_SECONDS
        self.running = {}
        self.statuses = {}  # by rank, in the order in which they were seen to end
        sys.stdout.flush()
        for rank in range(size):
            pid = os.fork()
            if pid == 0:
                be_rank(body, rank, self.folder, timeout)
            self.running[rank] = pid

    def is_over(self):
        for rank, pid in list(self.running.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                del self.running[rank]
                self.statuses[rank] = os.waitstatus_to_exitcode(status)
                if self.statuses[rank] != PASSED:
                    self.deadline = min(self.deadline, time.monotonic() + GRACE_SECONDS)
        return not self.running or time.monotonic() > self.deadline

    def result(self):
        seconds = round(time.monotonic() - self.start, 2)
        failed = [rank for rank, code in self.statuses.items() if code not in (PASSED, SKIPPED)]
        skipped = [rank for rank, code in self.statuses.items() if code == SKIPPED]
        if skipped and not failed:
            return Result("skipped", (self.folder / f"{skipped[0]}.skip").read_text(), seconds)
        if failed or self.running:
            return Result("failed", "\n".join(map(self.story, failed or self.running)), seconds)
        return Result("passed", "", seconds)

    def story(self, rank):
        code = self.statuses.get(rank)
        end = {None: "did not end in time", FAILED: "raised"}.get(code, f"ended with status {code}")
        log = self.folder / f"{rank}.log"
        text = log.read_text(errors="replace") if log.exists() else ""
        return f"rank {rank} {end}:\n{text[-4000:].rstrip()}"

    def close(self):
        for pid in self.running.values():
            try:
                os.killpg(pid, signal.SIGKILL)
            except ProcessLookupError:  # it has yet to make its process group
                os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        shutil.rmtree(self.folder, ignore_errors=True)


def run_all(work, size, timeout, jobs):
    """Yields (key, Result) for each (key, body) that the iterator `work` gives, as they end."""
    active = {}
    try:
        while True:
            while len(active) < jobs and (item := next(work, None)):
                active[item[0]] = Job(item[1], size, timeout)
            if not active:
                return
            time.sleep(0.02)
            for key in [key for key, job in active.items() if job.is_over()]:
                result = active[key].result()
                active.pop(key).close()
                yield key, result
    finally:
        for job in active.values():
            job.close()
