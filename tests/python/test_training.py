"""The examples train as one process does, with no torch.distributed, on the same batches."""

import copy
import functools
import importlib
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import pytest

from jobs import run_job

torch = pytest.importorskip("torch")

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples/python"
STEPS = 6
LR = 0.3
TOLERANCE = 1e-5
# A job that outlasts it fails with its output, which a limit on all of pytest would lose.
TIMEOUT = int(os.environ.get("JOB_TIMEOUT", 600))
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "NVIDIA_TF32_OVERRIDE": "0",
    # Otherwise every rank starts a pool with a compiler process for each core.
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}

# The script, its layers and its other options. The time to compile grows with the layers.
CASES = {
    "ddp": ("ddp.py", 4, []),
    "fsdp": ("fsdp.py", 4, []),
    "tensor_parallel": ("tensor_parallel.py", 2, []),
    "pipeline": ("pipeline.py", 4, []),
    "aot_eager": ("compiled.py", 1, ["--compiler", "aot_eager"]),
    "inductor": ("compiled.py", 1, ["--compiler", "inductor"]),
}
# Each example once; the test of torchrun has DDP.
QUICK_ON_CPU = {("fsdp", 2), ("tensor_parallel", 4), ("pipeline", 2), ("aot_eager", 2)}


def example_module(name: str) -> ModuleType:
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        return importlib.import_module(name)


def train_alone(model: torch.nn.Module, batches: Iterable[torch.Tensor], lr: float) -> list[float]:
    """The losses of plain gradient descent on whole batches, on the CPU."""

    def loss_of(module: torch.nn.Module, batch: torch.Tensor) -> torch.Tensor:
        logits = module(batch[:, :-1]).flatten(0, 1)
        return torch.nn.functional.cross_entropy(logits, batch[:, 1:].flatten())

    untrained = copy.deepcopy(model)
    losses = []
    for batch in batches:
        loss = loss_of(model, batch)
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        with torch.no_grad():
            for weight, gradient in zip(model.parameters(), gradients, strict=True):
                weight -= lr * gradient
        losses.append(loss.item())

    # Losses that hardly depended on the updates would match whatever the ranks exchanged.
    with torch.no_grad():
        assert losses[-1] < loss_of(untrained, batch).item() * (1 - 1000 * TOLERANCE)
    return losses


@functools.cache
def tiny_losses(layers: int) -> list[float]:
    common = example_module("common")
    return train_alone(common.transformer(layers), common.batches(STEPS), LR)


def assert_losses(job: subprocess.CompletedProcess, expected: list[float]) -> None:
    assert job.returncode == 0, job.stdout + job.stderr
    losses = [float(loss) for loss in re.findall(r"step \d+ loss (\S+)", job.stdout)]
    print(f"the job:   {losses}\nalone:     {[round(loss, 7) for loss in expected]}")
    assert losses == pytest.approx(expected, rel=TOLERANCE), job.stderr


def combinations() -> Iterable[object]:
    needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
    for case in CASES:
        for ranks in (2, 4):
            slow = [] if (case, ranks) in QUICK_ON_CPU else [pytest.mark.slow]
            yield pytest.param(case, "cpu", ranks, marks=slow)
            yield pytest.param(case, "cuda", ranks, marks=needs_gpu)


@pytest.mark.parametrize(("case", "device", "ranks"), list(combinations()))
def test_losses_match_one_process(case: str, device: str, ranks: int) -> None:
    script, layers, extra = CASES[case]
    options = ["--device", device, "--steps", STEPS, "--layers", layers, "--lr", LR, *extra]
    job = run_job(EXAMPLES / script, *options, ranks=ranks, env=ENVIRONMENT, timeout=TIMEOUT)
    assert_losses(job, tiny_losses(layers))


def test_under_torchrun(monkeypatch: pytest.MonkeyPatch) -> None:
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("COVEY_IFNAME", "lo")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    torchrun += ["--local-addr=127.0.0.1", "--nproc-per-node=2"]
    script = [str(EXAMPLES / "ddp.py"), f"--steps={STEPS}", "--layers=4", f"--lr={LR}"]
    # On SIGTERM torchrun ends its ranks, which the SIGKILL of subprocess's timeout would orphan.
    deadline = ["timeout", "--kill-after=40", str(TIMEOUT)]
    job = subprocess.run([*deadline, *torchrun, *script], capture_output=True, text=True)
    assert_losses(job, tiny_losses(4))


@pytest.mark.slow
def test_distilgpt2_matches_one_process() -> None:
    pytest.importorskip("transformers")
    name, steps, lr = "distilbert/distilgpt2", 4, 0.003
    pretrained = example_module("pretrained")
    try:
        model = pretrained.LanguageModel(name)
        batches = list(pretrained.batches(name, ROOT / "LICENSE", steps))
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    options = ["--model", name, "--steps", steps, "--lr", lr]
    job = run_job(EXAMPLES / "ddp.py", *options, env=ENVIRONMENT, timeout=TIMEOUT)
    assert_losses(job, train_alone(model, batches, lr))
