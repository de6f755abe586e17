"""Training that loses ranks gives the losses of one process that loses nothing."""

import re

import pytest
import torch

from covey.torch import Elastic
from jobs import run_job
from test_training import ENVIRONMENT, EXAMPLES, LR, TOLERANCE, example_module
from torch_checks import DEVICES


def losses_alone(steps):
    common = example_module("common")
    model = common.transformer(1)
    optimizer = torch.optim.SGD(model.parameters(), lr=LR, momentum=0.5)
    for batch in common.batches(steps):
        loss = common.next_token_loss(model(batch[:, :-1]), batch[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


def train(steps, *arguments, ranks, options=("--restart",)):
    """The number of ranks at each step, and the places of the ranks that finished."""
    arguments = ["--steps", steps, "--layers", 1, "--lr", LR, *arguments]
    job = run_job(
        EXAMPLES / "elastic.py",
        *arguments,
        ranks=ranks,
        options=options,
        env=ENVIRONMENT,
        timeout=400,
    )
    assert job.returncode == 0, job.stdout + job.stderr
    lines = re.findall(r"step (\d+) loss (\S+) on (\d+) ranks", job.stdout)
    lines.sort(key=lambda line: int(line[0]))
    assert [int(step) for step, _, _ in lines] == list(range(steps))
    # Rounding errors grow with the steps.
    early = [float(loss) for _, loss, _ in lines[:8]]
    assert early == pytest.approx(list(losses_alone(len(early))), rel=10 * TOLERANCE)
    finishers = dict(re.findall(r"\[(\d+)\] done, with weights that sum to (\S+)", job.stdout))
    assert len(set(finishers.values())) == 1, job.stdout
    assert re.search(r"rank \d \(pid \d+ on .*\) has died", job.stderr), job.stderr
    return [int(size) for _, _, size in lines], sorted(map(int, finishers))


@pytest.mark.parametrize("device", DEVICES)
def test_rank_0_is_killed_and_the_others_wait_for_its_replacement(device):
    sizes, finishers = train(6, "--device", device, "--kill", "0@3", "--wait", 300, ranks=3)
    assert (sizes, finishers) == ([3] * 6, [0, 1, 2])


def test_the_survivor_trains_on_until_the_replacement_comes():
    sizes, finishers = train(150, "--kill", "1@2", "--pause", 1, ranks=2)
    assert (sizes[:3], sizes[-1], finishers) == ([2, 2, 1], 2, [0, 1])


@pytest.mark.slow
def test_ranks_die_together_and_in_the_first_step():
    sizes, finishers = train(6, "--kill", "3@0", "0@2", "2@2", "--wait", 300, ranks=4)
    assert (sizes, finishers) == ([4] * 6, [0, 1, 2, 3])


@pytest.mark.parametrize("option", ["timeout", "wait_for_replacements"])
def test_a_bare_number_is_refused_as_a_time(option):
    with pytest.raises(TypeError, match=f"{option} is 60, and must be a datetime.timedelta"):
        Elastic(torch.nn.Linear(1, 1), **{option: 60})
