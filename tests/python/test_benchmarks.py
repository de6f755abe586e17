"""The benchmarks run at tiny sizes, pass their own checks, and print their tables."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from jobs import run_job

pytest.importorskip("torch")
pytestmark = pytest.mark.slow

BENCH = Path(__file__).resolve().parents[2] / "bench/python"
FIGURE = r"[\d,.]+ \([\d,.]+ to [\d,.]+\)"
BEST_ROW = rf"\| \*\*best of each\*\* \| {FIGURE} \| {FIGURE} \| [\d.]+ \| 3 \|"
TINY = ["--layers=2", "--width=64", "--vocabulary=128"]


def output_of(script: str, *options: str, ranks: int = 2) -> str:
    job = run_job(BENCH / script, "--seconds=0", *options, ranks=ranks, timeout=300)
    assert job.returncode == 0, job.stdout + job.stderr
    return job.stdout


def test_allreduce_has_every_size_and_the_floor() -> None:
    sizes = re.findall(rf"\| (\d+ .iB) {BEST_ROW} {FIGURE} \|", output_of("allreduce.py"))
    assert sizes == ["1 KiB", "64 KiB", "16 MiB"]


def test_nccl_allreduce_names_the_library() -> None:
    command = [sys.executable, BENCH / "nccl_allreduce.py", "--device=cpu", "--seconds=0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"\| Covey \|( [\d,.]+ \|){5} .*/covey/libnccl.so.2 \|", done.stdout)


def test_fsdp_step() -> None:
    assert re.search(BEST_ROW, output_of("fsdp_step.py", *TINY, "--context=16"))


def test_decoding_gives_the_tokens_and_logit_of_one_rank() -> None:
    alone, split = (output_of("decode.py", *TINY, "--tokens=8", ranks=n) for n in (1, 2))
    assert re.search(BEST_ROW, split)
    expected, found = (
        [float(number) for number in re.findall(r"\s(-?[\d.]+)", output.partition("Decoded:")[2])]
        for output in (alone, split)
    )
    assert len(expected) == 8 + 1
    assert found == pytest.approx(expected, rel=1e-4)


def test_the_narrow_wires_errors_are_drawn(tmp_path: Path) -> None:
    pytest.importorskip("matplotlib")
    picture = tmp_path / "errors.png"
    job = run_job(BENCH / "narrow_error.py", picture, "--ranks", 2, 3, "--steps", 4, ranks=1)
    assert job.returncode == 0 and picture.exists(), job.stdout + job.stderr


def test_the_narrow_wires_losses_are_drawn(tmp_path: Path) -> None:
    pytest.importorskip("matplotlib")
    pytest.importorskip("transformers")
    picture = tmp_path / "losses.png"
    job = run_job(BENCH / "narrow_training.py", picture, "--steps", 2, timeout=300)
    assert job.returncode == 0 and picture.exists(), job.stdout + job.stderr
