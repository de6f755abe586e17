"""The peers: where each comes from, and how it is started at its best."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

# By the folder that each is installed in.
PACKAGES = {
    "openmpi": ["openmpi=5", "ucc", "ucx"],
    "mpich": ["mpich=4"],
    "intel": ["impi_rt"],
}
LIMIT = "limit"


@dataclass(frozen=True)
class Setting:
    ranks: int
    link: str  # shm, tcp or gpu
    cores: int

    @property
    def is_crowded(self) -> bool:
        return self.ranks > self.cores

    @property
    def name(self) -> str:
        return (
            f"gpu-{self.ranks}"
            if self.link == "gpu"
            else f"{self.link}-{self.ranks}-on-{self.cores}"
        )


@dataclass(frozen=True)
class Folders:
    programs: Path
    peers: Path


@dataclass(frozen=True)
class Launch:
    launcher: list[str]
    variables: dict[str, str]


@dataclass(frozen=True)
class Peer:
    title: str
    program: str
    launch: Callable[[Setting, Folders], Launch]
    package: str | None = None
    links: tuple[str, ...] = ("shm", "tcp")
    yields: bool = True  # or else each call of crowded ranks takes whole time slices

    def suits(self, setting: Setting) -> bool:
        return setting.link in self.links and (self.yields or not setting.is_crowded)


def install(package: str, folder: Path) -> None:
    if (folder / package / "conda-meta").is_dir():
        return
    tool = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if not tool:
        sys.exit(
            f"{package} comes from conda-forge, which takes micromamba, mamba or conda; "
            "install one, or leave that peer out with --peers"
        )
    print(f"Installing {' '.join(PACKAGES[package])}", flush=True)
    options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    subprocess.run(
        [tool, "create", *options, "--prefix", folder / package, *PACKAGES[package]], check=True
    )


def by_covey(setting: Setting, folders: Folders, **variables: str) -> Launch:
    bind = [] if setting.is_crowded or setting.link == "gpu" else ["--bind"]
    command = [str(folders.programs / "covey"), "run", "-n", str(setting.ranks), "--no-prefix"]
    return Launch([*command, *bind, "--"], variables)


def by_open_mpi(mpirun: str, setting: Setting, **settings: str) -> Launch:
    placing = ["--use-hwthread-cpus", "--bind-to", "hwthread"]
    settings = {"pml": "ob1", "btl": "self,vader", **settings}
    if setting.is_crowded:
        placing = ["--oversubscribe", "--bind-to", "none"]
        settings["mpi_yield_when_idle"] = "1"
    if setting.link == "tcp":
        settings |= {
            "btl": "self,tcp",
            "btl_tcp_if_include": "lo",
            "coll": "tuned,basic,libnbc,self",
        }
    return Launch(
        [mpirun, "--allow-run-as-root", *placing, "-n", str(setting.ranks)],
        {f"OMPI_MCA_{name}": value for name, value in settings.items()},
    )


def system_open_mpi(setting: Setting, folders: Folders) -> Launch:
    return by_open_mpi("mpirun", setting)


def open_mpi(setting: Setting, folders: Folders) -> Launch:
    return by_open_mpi(str(folders.peers / "openmpi/bin/mpirun"), setting)


def open_mpi_with_ucc(setting: Setting, folders: Folders) -> Launch:
    mpirun = str(folders.peers / "openmpi/bin/mpirun")
    launch = by_open_mpi(mpirun, setting, coll_ucc_enable="1", coll_ucc_priority="100")
    if setting.link == "tcp":
        launch.variables["OMPI_MCA_coll"] += ",ucc"
    transports = "tcp,self" if setting.link == "tcp" else "sm,self"
    launch.variables.update(UCX_TLS=transports, UCC_TLS="ucp,self", UCX_NET_DEVICES="lo")
    return launch


def mpich(setting: Setting, folders: Folders) -> Launch:
    command = [str(folders.peers / "mpich/bin/mpiexec"), "-localhost", "127.0.0.1"]
    variables = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
    if setting.link == "tcp":
        variables["MPIR_CVAR_NOLOCAL"] = "1"
    return Launch([*command, "-bind-to", "hwthread", "-n", str(setting.ranks)], variables)


def intel(setting: Setting, folders: Folders) -> Launch:
    root = folders.peers / "intel"
    variables = {
        "I_MPI_ROOT": str(root),
        "I_MPI_FABRICS": "shm",
        "PATH": f"{root / 'bin'}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": f"{root / 'lib'}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":"),
    }
    if setting.link == "tcp":
        variables |= {
            "I_MPI_FABRICS": "ofi",
            "I_MPI_COLL_INTRANODE": "pt2pt",
            "FI_PROVIDER": "tcp",
            "FI_TCP_IFACE": "lo",
            "FI_PROVIDER_PATH": str(root / "lib"),
        }
    if setting.is_crowded:
        variables |= {"I_MPI_PIN": "0", "I_MPI_THREAD_YIELD": "2", "I_MPI_SPIN_COUNT": "1"}
    else:
        cpus = sorted(os.sched_getaffinity(0))[: setting.ranks]
        variables["I_MPI_PIN_PROCESSOR_LIST"] = ",".join(map(str, cpus))
    command = [str(root / "bin/mpiexec.hydra"), "-bootstrap", "fork", "-localhost", "127.0.0.1"]
    return Launch([*command, "-n", str(setting.ranks)], variables)


def gloo(setting: Setting, folders: Folders) -> Launch:
    # Its thread for the sockets would otherwise take the core at every packet.
    launch = by_covey(setting, folders)
    return Launch([*launch.launcher, "chrt", "--batch", "0"], {})


def nccl(setting: Setting, folders: Folders) -> Launch:
    return by_covey(setting, folders, NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")


def bare(setting: Setting, folders: Folders) -> Launch:
    crowding = {"SURFACE_CROWDED": "1"} if setting.is_crowded else {}
    return by_covey(setting, folders, SURFACE_BARE="1", **crowding)


PEERS = {
    "openmpi": Peer("Open MPI", "surface_openmpi", open_mpi, "openmpi"),
    "ucc": Peer("Open MPI with UCC", "surface_openmpi", open_mpi_with_ucc, "openmpi"),
    "mpich": Peer("MPICH", "surface_mpich", mpich, "mpich", yields=False),
    "intel": Peer("Intel MPI", "surface_intel", intel, "intel"),
    "gloo": Peer("Gloo", "surface_gloo", gloo),
    "system": Peer("Open MPI", "surface_mpi", system_open_mpi),
    "nccl": Peer("NCCL", "surface_gpu", nccl, links=("gpu",)),
}
USUAL_PEERS = ["openmpi", "ucc", "mpich", "intel", "gloo", "nccl"]


def limit_for(setting: Setting) -> Peer:
    return Peer(LIMIT, "surface_gpu" if setting.link == "gpu" else "surface_bare", bare)
