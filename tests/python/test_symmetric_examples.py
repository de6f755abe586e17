"""The examples of symmetric memory, which check their own results."""

from pathlib import Path

import pytest

from jobs import run_job
from torch_checks import DEVICES, needs_gpu

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/python"
# What each says once its eager run is right, and then its graph.
VERDICTS = {
    "experts": ["the results are those of one process", "so are those of the graph"],
    "symmetric": ["the parcel has come round", "and again from a graph"],
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", VERDICTS)
def test_example(name, device):
    job = run_job(EXAMPLES / f"{name}.py", "--device", device, timeout=400)
    assert job.returncode == 0, job.stderr
    for verdict in VERDICTS[name][: 2 if device == "cuda" else 1]:
        assert job.stdout.count(verdict) == 2


@needs_gpu
def test_triton_example():
    pytest.importorskip("triton")
    job = run_job(EXAMPLES / "triton_ring.py", timeout=400)
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("has every row") == job.stdout.count("again from a graph") == 2
