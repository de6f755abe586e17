"""Runs the manual's commands as they are written, beside the programs that they name."""

import re

import pytest
from pages import ROOT, block_with, each_block

# Lines that are not run here. The targets and files that they name must still exist.
LEFT_OUT = {
    r"^(\w+=\S+ )*(make|pip|sudo|cmake --build) ": "it builds or installs, as CI itself does",
    r"^(srun|mpirun|ssh) |node1?7": "it takes a cluster",
    r"--nccl.* (python|torchrun) |--cuda|cuda_\w+": "it takes a GPU",
    r"\bbench/|narrow_rate": "it is a benchmark",
    r"tests/python/conformance|^TEST_NETWORK=": "it is a test suite",
    r"examples/python/": "tests/python runs the examples",
    r"^export ": "it only prepares others",
}

TRAIN_PY = """
import torch
import torch.distributed as dist

{init}
total = torch.ones(1)
dist.all_reduce(total)
assert total == dist.get_world_size() > 1
dist.destroy_process_group()
"""

# A job that runs on while it is asked, and has left dumps.
WITH_A_JOB = """
COVEY_DUMP_DIR=~/dumps COVEY_DUMP_AT_END=on covey run -n 2 ./train
covey bench barrier -n 2 -i 1000000000 &
trap 'kill $!; wait' EXIT
for try in $(seq 100); do covey why --pid $! >/dev/null 2>&1 && break; sleep 0.1; done
"""


def reason_to_leave_out(line):
    return next((why for words, why in LEFT_OUT.items() if re.search(words, line)), None)


def check_names(line):
    for path in re.findall(r"\b(?:bench|tests|examples)/[\w./]+", line):
        assert (ROOT / path).exists()
    for target in re.findall(r"\bmake ([a-z-]+)", line):
        assert re.search(rf"^[\w -]*\b{target}\b[\w -]*:", (ROOT / "Makefile").read_text(), re.M)


def furnish(desk):
    for name in ("train", "elastic"):
        (desk.folder / name).symlink_to(desk.built / "bin" / name)
    (desk.folder / "serve").symlink_to("train")
    (desk.folder / "examples").symlink_to(ROOT / "examples")
    desk.write("train.py", TRAIN_PY.format(init=block_with("pytorch.md", "init_process").text))
    desk.write("hello.py", block_with("python.md", "# hello.py").text)
    desk.write("hello.c", block_with("c.md", "hello.c */").text)


@each_block("sh")
def test_commands_succeed(block, desk):
    lines = [line.split("  #")[0].rstrip() for line in block.text.splitlines()]
    for line in lines:
        check_names(line)
    reasons = [reason_to_leave_out(line) for line in lines]
    if all(reasons):
        pytest.skip("; ".join(sorted(set(reasons))))
    kept = [line for line in lines if line.startswith("export") or not reason_to_leave_out(line)]
    furnish(desk)
    desk.run((WITH_A_JOB if "covey why" in kept else "") + "\n".join(kept))


@each_block("console")
def test_output_is_as_shown(block, desk):
    command, shown = block.text.removeprefix("$ ").split("\n", 1)
    pattern = ".*".join(map(re.escape, shown.split("...\n")))
    output = desk.run(command)
    assert re.fullmatch(pattern, output, re.DOTALL), output
