"""Draws the error of an averaging allreduce against the number of ranks. Needs matplotlib.

Each rank's input is a part that all share plus a part of its own, both standard normal. The ranks
are communicators in this process. An error is a root mean square, over that of the exact result.

python bench/python/narrow_error.py docs/narrow_error.png
"""

import argparse
import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import nearest
import torch
from torch import Tensor

import covey

LENGTH = 2048
COLORS = {"bfloat16": "tab:blue", "float8_e4m3": "tab:orange", "float32": "black"}

Average = Callable[[Tensor], Tensor]
Errors = tuple[float, float, float]


@contextlib.contextmanager
def connected(ranks: int) -> Iterator[list[covey.Comm]]:
    id = covey.make_id()
    with covey.group():
        comms = [covey.Comm.from_id(id, rank=rank, size=ranks) for rank in range(ranks)]
    try:
        yield comms
    finally:
        for comm in comms:
            comm.close()


def average_by_covey(comms: list[covey.Comm], rows: Tensor, wire: str) -> Tensor:
    results = rows.clone()
    with covey.group():
        for comm, row in zip(comms, results.numpy(), strict=True):
            comm.allreduce(row, op="avg", wire=wire)
    if wire in nearest.WIRES and not torch.equal(nearest.rounded(results[0], wire), results[0]):
        raise AssertionError(f"Covey's {wire} is not on the grid that it is compared with")
    return results[0]


def measure(average: Average, ranks: int, steps: int) -> Errors:
    """The error of one call, and that of the mean of `steps` with the same and with new inputs."""
    generator = torch.Generator().manual_seed(ranks)
    shared = torch.randn(LENGTH, generator=generator)

    def inputs() -> Tensor:
        return shared + torch.randn(ranks, LENGTH, generator=generator)

    def error_of_mean(calls: Iterator[Tensor]) -> float:
        got, exact = torch.zeros(2, LENGTH, dtype=torch.float64)
        for rows in calls:
            got += average(rows)
            exact += rows.double().mean(0)
        return float((got - exact).norm() / exact.norm())

    fixed = inputs()
    return (
        error_of_mean(iter([fixed])),
        error_of_mean(fixed for _ in range(steps)),
        error_of_mean(inputs() for _ in range(steps)),
    )


def draw(curves: dict[tuple[str, str], list[Errors]], args: argparse.Namespace) -> None:
    mean = f"Mean of {args.steps:,} calls"
    titles = ["One call", f"{mean}, same inputs", f"{mean}, new inputs"]
    figure, panels = plt.subplots(1, 3, figsize=(10, 4), sharey=True, layout="constrained")
    for column, (panel, title) in enumerate(zip(panels, titles, strict=True)):
        for (wire, rounding), errors in curves.items():
            style = "x--" if rounding == "nearest" else ".-"
            values = [row[column] for row in errors]
            panel.loglog(args.ranks, values, style, color=COLORS[wire], label=f"{wire}, {rounding}")
        panel.set(title=title, xlabel="Ranks")
        panel.set_xticks(args.ranks, map(str, args.ranks))
        panel.minorticks_off()
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Relative error")
    figure.legend(handles=panels[0].lines, loc="outside lower center", ncols=5, fontsize=9)
    figure.savefig(args.picture, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("picture", type=Path)
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4, 8, 16, 32, 64])
    parser.add_argument("--steps", type=int, default=1000)
    args = parser.parse_args()
    torch.set_num_threads(1)

    curves: dict[tuple[str, str], list[Errors]] = {}
    print("ranks, wire, rounding, one call, mean with the same inputs, mean with new inputs")
    for ranks in args.ranks:
        with connected(ranks) as comms:
            ways = {("float32", "full precision"): partial(average_by_covey, comms, wire="float32")}
            for wire in nearest.WIRES:
                ways[wire, "nearest"] = partial(nearest.average, wire=wire)
                ways[wire, "stochastic"] = partial(average_by_covey, comms, wire=wire)
            for way, average in ways.items():
                errors = measure(average, ranks, args.steps)
                curves.setdefault(way, []).append(errors)
                print(ranks, *way, *(f"{error:.1e}" for error in errors), sep=", ")
    draw(curves, args)


if __name__ == "__main__":
    main()
