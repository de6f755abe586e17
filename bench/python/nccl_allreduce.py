"""The time of a float32 sum through ncclAllReduce, with 2 processes that share one GPU.

Covey's libnccl.so.2 races NVIDIA's in each way that its version can share a GPU. A tiny kernel runs
before each call, a round ends when the stream has drained, and every round's result is checked.
This says nothing about ranks with a GPU each.

python bench/python/nccl_allreduce.py [NVIDIA's libnccl.so.2]...
"""

import argparse
import ctypes
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

KIB, MIB = 1 << 10, 1 << 20
SIZES = {"1 KiB": KIB, "64 KiB": 64 * KIB, "1 MiB": MIB, "16 MiB": 16 * MIB, "256 MiB": 256 * MIB}
FEWEST_ROUNDS, MOST_CALLS = 3, 100
FLOAT32, SUM = 7, 0

LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
# The name, the first version that has it, and the variables.
WAYS = [
    ("MULTI_RANK_GPU_ENABLE", 23003, {"NCCL_MULTI_RANK_GPU_ENABLE": "1"}),
    ("a HOSTID each", 0, {"NCCL_HOSTID": "rank-{rank}"}),
]
# A kernel spins away its time slice whenever its buffer is full, so a larger one may help.
BUFFERS = {"": {}, ", BUFFSIZE 64 MiB": {"NCCL_BUFFSIZE": str(64 * MIB)}}


@dataclass
class Contender:
    name: str
    library: Path | None = None  # Covey's is found by its launcher
    variables: dict[str, str] = field(default_factory=dict)
    loaded: str = "nothing"
    seconds: dict[str, float] = field(default_factory=dict)


# ---- A rank ----


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_ubyte * 128)]


class Communicator:
    """Calls whichever NCCL was preloaded."""

    def __init__(self) -> None:
        import torch.distributed as dist

        self.nccl, self.handle = ctypes.CDLL(None), ctypes.c_void_p()
        self.nccl.ncclGetLastError.restype = ctypes.c_char_p
        pointer, integer = ctypes.c_void_p, ctypes.c_int
        self.allreduce = self.nccl.ncclAllReduce
        self.allreduce.argtypes = [pointer] * 2 + [ctypes.c_size_t] + [integer] * 2 + [pointer] * 2
        ids = [UniqueId()]
        if dist.get_rank() == 0:
            self.check(self.nccl.ncclGetUniqueId(ctypes.byref(ids[0])))
        dist.broadcast_object_list(ids)
        handle = ctypes.byref(self.handle)
        self.check(self.nccl.ncclCommInitRank(handle, 2, ids[0], dist.get_rank()))

    def check(self, result: int) -> None:
        if result:
            raise SystemExit(f"NCCL gave {result}: {self.nccl.ncclGetLastError(None).decode()}")

    def file(self) -> str:
        info = (ctypes.c_char_p * 4)()  # a Dl_info, which begins with the file's name
        self.nccl.dladdr(self.allreduce, info)
        return os.path.realpath(info[0].decode())


def measure(comm: Communicator, device: str, size: int, seconds: float) -> float:
    """The median of the rounds, in seconds per call of the slower rank."""
    import race
    import torch
    import torch.distributed as dist

    pattern = (torch.arange(size // 4, device=device) % 251).float()
    send, expected = pattern + dist.get_rank(), 2 * pattern + 1
    recv, counter = torch.empty_like(send), send[:1]
    stream = torch.cuda.current_stream().cuda_stream if device == "cuda" else None
    drain = getattr(torch, device).synchronize
    arguments = send.data_ptr(), recv.data_ptr(), size // 4, FLOAT32, SUM, comm.handle, stream

    def one_round(calls: int) -> float:
        recv.zero_()
        drain()
        dist.barrier()
        began = time.perf_counter()
        for _ in range(calls):
            counter.add_(1)
            comm.check(comm.allreduce(*arguments))
        drain()
        elapsed = time.perf_counter() - began
        expected[0] += 2 * calls
        if not torch.equal(recv, expected):
            raise SystemExit(f"a wrong sum of {size} bytes")
        return race.largest_of_ranks(elapsed / calls)

    one_round(1)
    calls = max(1, min(MOST_CALLS, int(seconds / FEWEST_ROUNDS / one_round(1))))
    rounds: list[float] = []
    while len(rounds) < FEWEST_ROUNDS or sum(rounds) * calls < seconds:
        rounds.append(one_round(calls))
    return statistics.median(rounds)


def be_a_rank(args: argparse.Namespace) -> None:
    rank = int(os.environ["RANK"])
    os.environ.update({name: value.format(rank=rank) for name, value in args.as_rank.items()})
    import torch
    import torch.distributed as dist

    if args.device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream(0))
    dist.init_process_group("gloo")
    comm = Communicator()
    for label, size in SIZES.items():
        seconds = measure(comm, args.device, size, args.seconds)
        if rank == 0:
            print("result", json.dumps([comm.file(), label, seconds]), flush=True)
    comm.check(comm.nccl.ncclCommDestroy(comm.handle))
    dist.destroy_process_group()


# ---- The referee ----


def version_of(library: Path) -> int:
    version = ctypes.c_int()
    ctypes.CDLL(str(library)).ncclGetVersion(ctypes.byref(version))
    return version.value


def rivals_from(library: Path) -> Iterator[Contender]:
    version = version_of(library)
    release = f"NCCL {version // 10000}.{version // 100 % 100}.{version % 100}"
    for way, since, variables in WAYS:
        for buffer, more in BUFFERS.items() if version >= since else ():
            yield Contender(f"{release}, {way}{buffer}", library, variables | more)


def run(contender: Contender, args: argparse.Namespace) -> None:
    """Keeps the sizes that were measured, even if the job then fails."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    command = ["timeout", "--foreground", str(args.timeout)]
    command += [shutil.which("covey", path=folders) or "covey", "run", "-n", "2", "--no-prefix"]
    command += ["env", f"LD_PRELOAD={contender.library}"] if contender.library else ["--nccl"]
    command += [sys.executable, __file__, f"--device={args.device}", f"--seconds={args.seconds}"]
    command += ["--as-rank", json.dumps(LOOPBACK | contender.variables)]
    job = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    for line in job.stdout.splitlines():
        if line.startswith("result "):
            contender.loaded, label, seconds = json.loads(line.removeprefix("result "))
            contender.seconds[label] = seconds
        else:
            print(line, file=sys.stderr)
    if job.returncode:
        print(f"{contender.name}: the job ended with status {job.returncode}", file=sys.stderr)


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def ratio(covey: Contender, rivals: list[Contender], label: str) -> str:
    times = [rival.seconds[label] for rival in rivals if label in rival.seconds]
    return f"{min(times) / covey.seconds[label]:.1f}" if times and label in covey.seconds else "-"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("libraries", nargs="*", type=Path, help="by default, that of torch's wheel")
    parser.add_argument("--seconds", type=float, default=0.5, help="per size (%(default)s)")
    parser.add_argument("--timeout", type=float, default=120, help="per job (%(default)s)")
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda", help="on the CPU, Covey runs alone"
    )
    parser.add_argument("--as-rank", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.as_rank or args.device == "cpu":
        args.libraries = []
        return args
    wheels = (Path(folder, "nvidia/nccl/lib/libnccl.so.2") for folder in sys.path)
    args.libraries = args.libraries or [path for path in wheels if path.is_file()][:1]
    if not args.libraries or not all(path.is_file() for path in args.libraries):
        parser.error("give the path of NVIDIA's libnccl.so.2")
    return args


def main() -> None:
    args = parse_arguments()
    if args.as_rank:
        return be_a_rank(args)

    covey = Contender("Covey")
    rivals = [rival for library in args.libraries for rival in rivals_from(library.resolve())]
    print(f"Microseconds per allreduce, 2 processes on one {args.device} device: median.\n")
    print_row("Library", *SIZES, "File loaded")
    print_row(*["---"] * (len(SIZES) + 2))
    for contender in [covey, *rivals]:
        run(contender, args)
        times = contender.seconds
        cells = (f"{times[label] * 1e6:,.0f}" if label in times else "failed" for label in SIZES)
        print_row(contender.name, *cells, contender.loaded)
    print_row("**Times as fast as the best**", *(ratio(covey, rivals, each) for each in SIZES), "")
    if len(covey.seconds) < len(SIZES):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
