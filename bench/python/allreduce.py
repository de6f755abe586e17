"""The time of a float32 sum through dist.all_reduce, with Covey and with Gloo.

The floor is the same loop on torch's fake backend, which sends nothing. With --device cuda a tiny
kernel runs before each call, and a round ends when the stream has drained.

covey run -n 2 --no-prefix -- python bench/python/allreduce.py
"""

import functools
import os
import time

import race
import torch
import torch.distributed as dist
import torch.testing._internal.distributed.fake_pg  # registers the fake backend
from torch import Tensor

KIB = 1024
# Bytes, and the calls in a round.
SIZES = {
    "cpu": {"1 KiB": (KIB, 100), "64 KiB": (64 * KIB, 100), "16 MiB": (16 * KIB * KIB, 8)},
    "cuda": {"1 KiB": (KIB, 50), "16 MiB": (16 * KIB * KIB, 10)},
}
# Each call sums in place, so it doubles the values and rewrites the next call's input. From this
# scale a round stays finite and exact, and its result shows that every call took place.
SCALE = 2.0**-100


def pattern(size: int, rank: int, device: torch.device) -> Tensor:
    return ((torch.arange(size // 4) % 251 + 1 + rank).float() * SCALE).to(device)


def time_calls(tensor: Tensor, group: dist.ProcessGroup, calls: int) -> float:
    on_gpu, first = tensor.is_cuda, tensor[:1]
    if on_gpu:
        torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(calls):
        if on_gpu:
            first.mul_(1)
        dist.all_reduce(tensor, group=group)
    if on_gpu:
        torch.cuda.synchronize()
    return (time.perf_counter() - began) / calls


def measure(
    groups: dict[str, dist.ProcessGroup],
    places: list[race.Placement],
    device: torch.device,
    size: int,
    calls: int,
    seconds: float,
) -> race.Samples:
    own = pattern(size, dist.get_rank(), device)
    expected = (pattern(size, 0, device) + pattern(size, 1, device)) * 2.0 ** (calls + 1)
    tensor = torch.empty_like(own)

    def trial(backend: str) -> float:
        tensor.copy_(own)
        # Two calls more bring the ranks into step, after one of them may have slept.
        time_calls(tensor, groups[backend], 2)
        seconds_per_call = time_calls(tensor, groups[backend], calls)
        if backend != "Floor" and not torch.equal(tensor, expected):
            raise SystemExit(f"{backend} gave a wrong sum of {size} bytes")
        return seconds_per_call

    return race.run({name: functools.partial(trial, name) for name in groups}, places, seconds)


def microseconds(seconds: float) -> float:
    return seconds * 1e6


def main() -> None:
    parser = race.options(__doc__)
    parser.add_argument("--device", choices=list(SIZES), default="cpu")
    args = parser.parse_args()
    if os.environ.get("WORLD_SIZE") != "2":
        parser.error("start it on 2 ranks")

    device = torch.device("cpu")
    if args.device == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    groups = race.start() | {"Floor": dist.new_group(backend="fake")}
    places = race.placements()

    rows = []
    sizes = SIZES[args.device]
    for label, (size, calls) in sizes.items():
        samples = measure(groups, places, device, size, calls, args.seconds / len(sizes))
        floors = [*(by["Floor"] for by in samples.values()), race.best(samples, "Floor")]
        for row, floor in zip(race.comparison(samples, microseconds), floors, strict=True):
            rows.append([label, *row, race.figure(floor, microseconds)])
    title = f"Microseconds per allreduce on {args.device}"
    race.print_table(title, ["Size", *race.COLUMNS, "Floor"], rows)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
