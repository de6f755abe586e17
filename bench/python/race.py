"""Races Covey against Gloo in the same processes, on one machine.

Each has a process group of all ranks. They take turns in short rounds, so that a machine whose
speed drifts treats both alike, and in several placements of the ranks' threads, since Gloo's speed
depends on that severalfold. A figure is the slowest rank's, and the median of the rounds.
"""

import argparse
import contextlib
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.distributed as dist

FEWEST_ROUNDS = 3

# Runs one short round, checks it, and returns the seconds that it took per call, step or token.
Trial = Callable[[], float]


@dataclass(frozen=True)
class Placement:
    name: str
    cpus: frozenset[int]
    policy: int

    def apply(self) -> None:
        """Moves every thread of the process, the backends' own too."""
        for thread in map(int, os.listdir("/proc/self/task")):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread, self.cpus)
                os.sched_setscheduler(thread, self.policy, os.sched_param(0))


# The seconds of each round, by placement and then by backend.
Samples = dict[str, dict[str, list[float]]]


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--seconds", type=float, default=12, help="for all timed rounds (%(default)s)"
    )
    return parser


def start(threads: int = 1) -> dict[str, dist.ProcessGroup]:
    """The contenders' groups. The default group is a third, for the referee's own messages."""
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(threads)
    dist.init_process_group("gloo")
    return {"Covey": dist.new_group(backend="covey"), "Gloo": dist.new_group(backend="gloo")}


def siblings_of(cpu: int) -> str:
    try:
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    except OSError:
        return str(cpu)


def placements(threads: int = 1) -> list[Placement]:
    """Unpinned; then under SCHED_BATCH with a CPU per compute thread, and with up to 3 to spare."""
    allowed = os.sched_getaffinity(0)
    found = [Placement("unpinned", frozenset(allowed), os.SCHED_OTHER)]
    share = len(allowed) // dist.get_world_size()
    if share < threads:
        return found
    # A core's hardware threads stay together, so that ranks share a core only if they must.
    ordered = sorted(allowed, key=lambda cpu: (siblings_of(cpu), cpu))
    own = ordered[dist.get_rank() * share :]
    for count in sorted({threads, min(share, threads + 3)}):
        name = f"{count} CPU{'s' if count > 1 else ''} per rank"
        found.append(Placement(name, frozenset(own[:count]), os.SCHED_BATCH))
    return found


def largest_of_ranks(value: float) -> float:
    tensor = torch.tensor(value, dtype=torch.float64)
    dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return tensor.item()


def run(trials: dict[str, Trial], places: Sequence[Placement], seconds: float) -> Samples:
    """Runs every trial once to warm up, and then in every placement in turn for about `seconds`."""
    places[-1].apply()
    for trial in trials.values():
        trial()

    samples: Samples = {place.name: defaultdict(list) for place in places}
    order = list(trials)
    began, rounds = time.perf_counter(), 0
    while rounds < FEWEST_ROUNDS or largest_of_ranks(time.perf_counter() - began) < seconds:
        for place in places:
            place.apply()
            for backend in order:
                samples[place.name][backend].append(largest_of_ranks(trials[backend]()))
        order.reverse()
        rounds += 1
    return samples


def best(samples: Samples, backend: str) -> list[float]:
    """The rounds of the placement that suits this backend most."""
    return min((by_backend[backend] for by_backend in samples.values()), key=statistics.median)


def figure(rounds: Iterable[float], unit: Callable[[float], float]) -> str:
    """The median, and the quartiles in brackets."""
    low, median, high = statistics.quantiles(map(unit, rounds), method="inclusive")
    digits = 0 if median >= 100 else 1
    return f"{median:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def comparison(samples: Samples, unit: Callable[[float], float]) -> list[list[str]]:
    """Rows of placement, Covey, Gloo, their ratio and the rounds. The last has each at its best."""
    pairs = {place: (by["Covey"], by["Gloo"]) for place, by in samples.items()}
    pairs["**best of each**"] = best(samples, "Covey"), best(samples, "Gloo")
    rows = []
    for place, (covey, gloo) in pairs.items():
        ratio = statistics.median(gloo) / statistics.median(covey)
        rows.append(
            [place, figure(covey, unit), figure(gloo, unit), f"{ratio:.2f}", f"{len(gloo)}"]
        )
    return rows


COLUMNS = ["Placement", "Covey", "Gloo", "Times as fast", "Rounds"]


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    if dist.get_rank() != 0:
        return
    print(f"{title}: median (quartiles). {dist.get_world_size()} ranks, torch {torch.__version__}.")
    print()
    for row in [columns, ["---"] * len(columns), *rows]:
        print(f"| {' | '.join(row)} |")
    print(flush=True)
