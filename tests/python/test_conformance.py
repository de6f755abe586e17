"""Covey passes what Gloo passes of PyTorch's own suite, and the driver's verdict can be trusted."""

import os
import re
import signal
import subprocess
import sys
import time
import unittest
from importlib.util import find_spec
from pathlib import Path

import pytest

from conformance.ranks import Result, run_all
from conformance.verdict import problems

DRIVER = Path(__file__).with_name("conformance")
MISSING = [name for name in ("torch", "numpy", "expecttest") if find_spec(name) is None]
needs_suite = pytest.mark.skipif(bool(MISSING), reason=f"PyTorch's suite needs {MISSING}")


def conforming_tests(*options, timeout):
    """How many tests passed with both backends, in a run that found nothing wrong."""
    command = [sys.executable, DRIVER, *map(str, options)]
    run = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    assert run.returncode == 0, run.stdout + run.stderr
    return int(re.search(r"Covey passes (\d+) of", run.stdout)[1])


@needs_suite
def test_slice():
    assert conforming_tests("--slice", 10, "--seed", 1, "--jobs", 4, timeout=600) >= 5


@needs_suite
@pytest.mark.slow
@pytest.mark.parametrize(
    ("ranks", "match", "at_least"),
    [
        (3, "test", 80),
        (8, "test", 100),
        pytest.param(4, "gather_object|subgroups|hierarchical", 1, id="those for exactly 4 ranks"),
    ],
)
def test_whole_suite(ranks, match, at_least):
    assert conforming_tests("--world-size", ranks, "--match", match, timeout=1800) >= at_least


def skip():
    raise unittest.SkipTest("cannot run here")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        pytest.param(int, int, "passed", id="both return"),
        pytest.param(int, skip, "skipped", id="one skips"),
        pytest.param(int, lambda: 1 / 0, "failed", id="one raises"),
        pytest.param(skip, lambda: 1 / 0, "failed", id="one skips and one raises"),
        pytest.param(int, lambda: os._exit(0), "failed", id="one leaves early"),
        pytest.param(int, lambda: signal.raise_signal(signal.SIGKILL), "failed", id="one dies"),
        pytest.param(int, lambda: time.sleep(30), "failed", id="one hangs"),
    ],
)
def test_a_job_passes_only_if_every_rank_does(first, second, outcome):
    work = iter([("job", lambda rank, folder: (first, second)[rank]())])
    [(_, result)] = run_all(work, size=2, timeout=2, jobs=1)
    assert result.outcome == outcome
    assert result.seconds < 20


@pytest.mark.parametrize(
    ("gloo", "covey", "listed", "accepted"),
    [
        ("passed", "passed", False, True),
        ("passed", "failed", False, False),
        ("passed", "skipped", False, False),
        ("passed", None, False, False),
        ("passed", "failed", True, True),
        ("passed", "passed", True, False),
        ("failed", "failed", False, True),
    ],
)
def test_verdict(gloo, covey, listed, accepted):
    def results(outcome):
        return {"other": Result("passed")} | ({"test": Result(outcome)} if outcome else {})

    exceptions = {"test": "a reason"} if listed else {}
    found = problems(["other", "test"], results(gloo), results(covey), exceptions)
    assert (not found) == accepted, found


def test_a_run_in_which_gloo_passes_nothing_proves_nothing():
    results = {"test": Result("failed")}
    assert problems(["test"], results, results, {})
