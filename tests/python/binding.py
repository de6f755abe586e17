"""Runs many checks of `import covey` in one job, since starting ranks is what takes time.

A test file defines functions `check_*(comm)`, and is also the job's script. Each check gets a fresh
communicator, so one that fails strands no other.
"""

import functools
import sys
import traceback

import covey
from jobs import run_job


def checks_in(namespace) -> list[str]:
    return [name for name in namespace if name.startswith("check_")]


def serve(namespace, **config) -> None:
    """The part of each rank."""
    with covey.Comm.from_env(timeout=60, **config) as world:
        for name in checks_in(namespace):
            with world.split(0, name=name, timeout=20) as comm:
                try:
                    namespace[name](comm)
                    print("passed", name, flush=True)
                except BaseException:
                    print(f"{name}: {traceback.format_exc()}", file=sys.stderr, flush=True)


@functools.cache
def _job(script, ranks):
    return run_job(script, ranks=ranks)


def assert_passed(script, name, ranks) -> None:
    job = _job(script, ranks)
    for rank in range(ranks):
        assert f"[{rank}] passed {name}\n" in job.stdout, job.stderr
    assert job.returncode == 0, job.stderr


def raises(kind, words, call, *args, **keywords):
    """Like pytest.raises, which ranks would take long to import."""
    try:
        call(*args, **keywords)
    except kind as error:
        assert words in str(error), f"{words!r} is not in {str(error)!r}"
        return error
    raise AssertionError(f"no {kind.__name__} with {words!r}")


class OnlyDLPack:
    """Hides an array's buffer protocol, and notes what it is asked for."""

    def __init__(self, array):
        self.array = array
        self.streams = []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **keywords):
        self.streams.append(keywords["stream"])
        return self.array.__dlpack__(**keywords)
