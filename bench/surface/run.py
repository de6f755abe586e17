"""Races Covey against its peers and against the limit, at every operation and size.

python3 bench/surface/run.py build 2 2:tcp 4 2:gpu

A setting is a number of ranks, and perhaps a link. Each gives a file in BUILD/surface, from which
report.py writes the pages of the manual. Let nothing else run meanwhile.
"""

import argparse
import fcntl
import os
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from peers import PEERS, USUAL_PEERS, Folders, Peer, Setting, install, limit_for
from results import Race, Results, summary

REDUCTIONS = ["allreduce", "reduce_scatter"]
OPERATIONS = [*REDUCTIONS, "allgather", "alltoall", "broadcast", "barrier", "message"]
SIZES = [8, 1 << 10, 64 << 10, 1 << 20, 16 << 20, 128 << 20]
PEER_SECONDS = 900
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def read_setting(text: str) -> Setting:
    ranks, _, link = text.strip().lower().partition(":")
    if (
        not ranks.isdigit()
        or int(ranks) % 2
        or int(ranks) < 2
        or link not in ("", "shm", "tcp", "gpu")
    ):
        raise argparse.ArgumentTypeError(
            f"{text!r} is no even number of ranks, as in 8, 2:tcp or 2:gpu"
        )
    return Setting(int(ranks), link or "shm", len(os.sched_getaffinity(0)))


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("build", type=Path)
    add("settings", type=read_setting, nargs="*")
    add(
        "--peers",
        nargs="+",
        choices=PEERS,
        default=USUAL_PEERS,
        help="`system` is the Open MPI on the PATH",
    )
    add("--operations", nargs="+", choices=OPERATIONS, default=OPERATIONS)
    add("--sizes", nargs="+", type=int, default=SIZES, help="bytes of a rank's larger buffer")
    add("--seconds", type=float, default=0.4, help="for each race, unless its calls are long")
    add("--install", action="store_true", help="only install the peers, under BUILD/peers")
    add("--no-limit", action="store_true", help="leave out the race against the limit")
    add("--inside", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def list_cells(operations: list[str], sizes: list[int]) -> list[str]:
    """Only a reduction looks at the type."""
    return [
        f"{operation}:{dtype}:{size}"
        for operation in operations
        for dtype in ["float32", "bfloat16"][: 2 if operation in REDUCTIONS else 1]
        for size in (sizes[:1] if operation == "barrier" else sizes)
    ]


def describe_machine(setting: Setting) -> str:
    if setting.link == "gpu":
        query = ["nvidia-smi", "--id=0", "--query-gpu=name", "--format=csv,noheader"]
        return subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip()
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = {
        name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)
    }
    if "model name" not in facts:
        return os.uname().machine
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"


def race(
    peer: Peer, setting: Setting, folders: Folders, seconds: float, cells: list[str]
) -> list[str]:
    """Gives the lines that the program printed."""
    program = folders.programs / peer.program
    if not program.exists():
        sys.exit(f"{program} has not been built; `make bench-peers` does that")
    launch = peer.launch(setting, folders)
    variables = {"COVEY_LINKS": "tcp" if setting.link == "tcp" else "shm", "COVEY_IFNAME": "lo"}
    if setting.link == "tcp":
        variables["SURFACE_THROUGH"] = "lo"
    # Peers have one thread, so Covey gets no helpers.
    variables |= {"COVEY_THREADS": "1", **launch.variables}
    command = ["timeout", str(PEER_SECONDS), *launch.launcher, str(program), str(seconds), *cells]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            command,
            env=os.environ | variables,
            cwd=folder,
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
        )
    if done.returncode:
        sys.exit(
            f"the race against {peer.title} failed:\n{done.stdout[-1000:]}{done.stderr[-3000:]}"
        )
    return done.stdout.splitlines()


def measure(setting: Setting, folders: Folders, arguments: argparse.Namespace) -> Results:
    results = Results(setting, describe_machine(setting))
    cells = list_cells(arguments.operations, arguments.sizes)
    peers = [PEERS[name] for name in arguments.peers if PEERS[name].suits(setting)]
    if not peers:
        sys.exit(f"none of those peers suits {setting.name}")
    for peer in peers + ([] if arguments.no_limit else [limit_for(setting)]):
        print(f"{setting.name}: {peer.title}", flush=True)
        for line in race(peer, setting, folders, arguments.seconds, cells):
            match line.split():
                case ["peer", *version]:
                    results.versions[peer.title] = " ".join(version)
                case ["cell", cell, *figures]:
                    results.races.setdefault(cell, {})[peer.title] = Race(*map(float, figures))
    return results


def leave_the_network() -> None:
    """Peers listen on every interface that they find, so they get only a loopback of their own."""
    as_user = [] if os.geteuid() == 0 else ["--map-root-user"]
    os.execvp("unshare", ["unshare", *as_user, "--net", sys.executable, *sys.argv, "--inside"])


def main() -> None:
    arguments = read_arguments()
    build = arguments.build.resolve()
    folders = Folders(build / "bin", build / "peers")
    if arguments.install:
        packages = {PEERS[name].package for name in arguments.peers}
        for package in sorted(filter(None, packages | {"mpich" if "intel" in packages else None})):
            install(package, folders.peers)
        return
    if not arguments.inside:
        leave_the_network()
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    (build / "surface").mkdir(exist_ok=True)
    for setting in arguments.settings:
        results = measure(setting, folders, arguments)
        results.save(build / "surface" / f"{setting.name}.json")
        print(summary(results), flush=True)


if __name__ == "__main__":
    main()
