"""Programs that were built for NCCL, under `covey run --nccl`."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

import test_training as training
from covey._paths import native_folder
from jobs import run_job
from torch_checks import assert_passed, meet, needs_gpu, same, serve

RANKS = 4
NCCL = ("--nccl",)
LIBRARY = (native_folder() / "lib/covey/libnccl.so.2").resolve()
ANNOUNCE = {"NCCL_DEBUG": "VERSION"}
store = None  # the check's own


def nvidias(name):
    """A file of NVIDIA's wheel."""
    for folder in map(Path, sys.path):
        if (folder / "nvidia/nccl" / name).is_file():
            return folder / "nvidia/nccl" / name
    pytest.skip("NVIDIA's NCCL is not installed")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_ran_on_covey(job):
    assert job.returncode == 0, job.stdout + job.stderr
    assert "stands in for NCCL" in job.stdout + job.stderr


def file_of(function):
    address = ctypes.cast(function, ctypes.c_void_p).value
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, *_, path = line.split(maxsplit=5)
        start, end = (int(bound, 16) for bound in span.split("-"))
        if start <= address < end:
            return Path(path)


# ---- On any machine ----


def test_torch_is_bound_to_coveys_library(tmp_path):
    """Asks the loader, since torch also opens NVIDIA's file by its path, and then never uses it."""
    if not dist.is_nccl_available():
        pytest.skip("this torch was built without NCCL")
    tracing = {"LD_BIND_NOW": "1", "LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": f"{tmp_path}/loader"}
    job = run_job("-c", "import torch", ranks=1, options=NCCL, env=tracing)
    assert job.returncode == 0, job.stderr
    assert str(LIBRARY) in job.stderr
    trace = "".join(log.read_text() for log in tmp_path.iterdir())
    bindings = re.findall(r"/libtorch_cuda\.so \[0\] to (.*) \[0\]: .* `(nccl\w+)'", trace)
    assert "ncclAllReduce" in {symbol for _, symbol in bindings}
    assert {file for file, _ in bindings} == {str(LIBRARY)}


def exports_of(library):
    symbols = output_of("nm", "--dynamic", "--defined-only", library)
    return set(re.findall(r" (p?nccl\w+)(?:@.*)?$", symbols, re.MULTILINE))


def test_every_export_of_nvidias_library_is_there():
    wanted = exports_of(nvidias("lib/libnccl.so.2"))
    assert "ncclAllReduce" in wanted
    assert wanted - exports_of(LIBRARY) == set()


HEADER = "size:header.size magic:header.magic version:header.version"
# A field that abi.h names otherwise is written NVIDIA's:ours.
FIELDS = {
    "ncclUniqueId": "internal",
    "ncclTeam_t": "nRanks rank stride",
    "ncclConfig_t": f"""{HEADER} blocking cgaClusterSize minCTAs maxCTAs netName splitShare
        trafficClass commName""",
    "ncclCollConfig_t": f"""{HEADER} ext minCTAs maxCTAs nvlsCTAs cgaClusterSize algSelection
        forceAlgSelection CTAPolicy userProfilerTag launchCompletionEvent""",
    "ncclCommProperties_t": f"""{HEADER} rank nRanks cudaDev nvmlDev deviceApiSupport
        multimemSupport ginType nLsaTeams hostRmaSupport railedGinType commHash ginMinStride
        ginConnectionType ginSupport devCommRuntimeVersionSize cftSupport cftMulticastSupport
        cftCountedSupport""",
    "ncclSimInfo_t": f"{HEADER} estimatedTime",
    "ncclEncryptionConfig_t": f"{HEADER} mode psk",
}
# Enough of the CUDA toolkit for NVIDIA's declarations.
CUDA_TYPES = "typedef void *cudaStream_t, *cudaEvent_t; typedef int CUmemLocationType;"


def evaluate(folder, preamble, expressions, *flags):
    prints = "".join(f'printf("%lld\\n", (long long)({each}));\n' for each in expressions)
    source = f"#include <stddef.h>\n#include <stdio.h>\n{preamble}\nint main(void) {{{prints}}}"
    compiler = os.environ.get("CXX", "c++")
    output_of(compiler, *flags, "-x", "c++", "-", "-o", folder / "evaluate", input=source)
    return [int(value) for value in output_of(folder / "evaluate").split()]


def layout(ours):
    """Expressions for the size of each struct, and the place and size of each field."""
    for struct, fields in FIELDS.items():
        yield f"sizeof({struct})"
        for names in fields.split():
            field = names.split(":")[-1 if ours else 0]
            yield from (f"offsetof({struct}, {field})", f"sizeof((({struct} *)0)->{field})")


def test_structs_and_enums_are_those_of_nvidias_header(tmp_path):
    header, abi = nvidias("include/nccl.h"), training.ROOT / "adapters/nccl/abi.h"
    version = int(re.search(r"#define NCCL_VERSION (\d+)", abi.read_text())[1])
    installed = int(re.search(r"#define NCCL_VERSION_CODE (\d+)", header.read_text())[1])
    if installed < version:
        pytest.skip(f"NVIDIA's header is of {installed}, and abi.h of {version}")
    for name in ("cuda.h", "cuda_runtime.h", "cuda_fp16.h"):
        (tmp_path / name).write_text(CUDA_TYPES)
    enums = re.findall(r"enum {(.*?)}", abi.read_text(), re.DOTALL)
    constants = re.findall(r"\b(?:nccl|NCCL_)\w+", " ".join(enums))

    names = [*layout(ours=False), *constants]
    preamble = "#include <nccl_device/host.h>"
    theirs = evaluate(tmp_path, preamble, names, "-I", header.parent, "-I", tmp_path)
    ours = evaluate(tmp_path, "", [*layout(ours=True), *constants], "-include", abi)
    for name, wanted, found in zip(names, theirs, ours, strict=True):
        may_have_grown = installed > version and name.startswith(("sizeof(nccl", "ncclNum"))
        assert found == wanted or (may_have_grown and found < wanted), name


# ---- PyTorch's "nccl" backend, with every rank on one GPU ----


@needs_gpu
@pytest.mark.parametrize("case", ["ddp", "fsdp"])
def test_losses_match_one_process(case):
    script, layers, _ = training.CASES[case]
    arguments = ["--backend=nccl", "--device=cuda", f"--layers={layers}"]
    arguments += [f"--steps={training.STEPS}", f"--lr={training.LR}"]
    job = run_job(
        training.EXAMPLES / script,
        *arguments,
        ranks=RANKS,
        options=NCCL,
        env=training.ENVIRONMENT | ANNOUNCE,
        timeout=training.TIMEOUT,
    )
    assert_ran_on_covey(job)
    training.assert_losses(job, training.tiny_losses(layers))


def letter(sender, length, device):
    return torch.arange(length, device=device) + sender


# It comes first, since torch 2.11 can split only the first default group of a process.
def check_split(device):
    rank = dist.get_rank()
    half = dist.split_group(split_ranks=[[0, 2], [1, 3]])
    assert dist.group.WORLD._get_backend(device).comm_split_count() == 1
    tensor = torch.tensor([rank], device=device)
    dist.all_reduce(tensor, group=half)
    assert tensor.item() == rank + (rank ^ 2)


def check_the_backend_is_bound_to_covey(device):
    assert dist.get_backend() == "nccl"
    assert file_of(ctypes.CDLL(None).ncclAllReduce) == LIBRARY
    tensor = torch.ones(1, device=device)
    dist.all_reduce(tensor)
    assert tensor.item() == RANKS


def check_send_and_recv(device):
    rank, partner = dist.get_rank(), dist.get_rank() ^ 1
    for length in (1, 1 << 20):
        received = torch.zeros(length, dtype=torch.int64, device=device)
        if rank < partner:
            dist.send(letter(rank, length, device), partner)
        dist.recv(received, partner)
        if rank > partner:
            dist.send(letter(rank, length, device), partner)
        same(received, letter(partner, length, device))


def check_batch_isend_irecv(device):
    rank, length = dist.get_rank(), 1 << 20
    before, after = (rank - 1) % RANKS, (rank + 1) % RANKS
    sent = letter(rank, length, device)
    received = torch.zeros_like(sent)
    ring = [dist.P2POp(dist.isend, sent, after), dist.P2POp(dist.irecv, received, before)]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    same(received, letter(before, length, device))


def check_abort_frees_a_stream_that_waits(device):
    tensor = torch.ones(1024, device=device)
    dist.all_reduce(tensor)
    torch.cuda.synchronize()
    meet(store, "warm")
    if dist.get_rank() == 0:
        assert not dist.all_reduce(tensor, async_op=True).is_completed()
    else:
        store.wait(["freed"])
    dist.distributed_c10d._abort_process_group()
    torch.cuda.synchronize()
    store.set("freed", "1")


def check_abort_on_one_rank_and_destroy_on_the_others(device):
    dist.barrier()
    meet(store, "idle")
    if dist.get_rank() == 0:
        dist.distributed_c10d._abort_process_group()
    meet(store, "aborted")


@needs_gpu
@pytest.mark.parametrize("name", [name for name in globals() if name.startswith("check_")])
def test_on_one_gpu(name):
    assert_passed(__file__, name, "cuda", RANKS, NCCL)


# ---- CuPy's binding ----

# NVIDIA's library, which CuPy may have opened too, refuses two ranks on one GPU.
CUPY_PROCESSES = """
import covey, cupy as cp
import numpy as np
from cupy.cuda import nccl

with covey.Comm.from_env() as world:
    rank, peer = world.rank, 1 - world.rank
    unique = np.frombuffer(nccl.get_unique_id(), "uint8").copy()
    world.broadcast(unique, root=0)
comm = nccl.NcclCommunicator(2, unique.tobytes(), rank)
assert (comm.rank_id(), comm.size(), comm.device_id()) == (rank, 2, 0)

count, real, stream = 1 << 18, nccl.NCCL_FLOAT32, cp.cuda.Stream(non_blocking=True)
stream.use()
inputs = [cp.arange(2 * count, dtype="float32") + each for each in range(2)]
output, total = cp.empty_like(inputs[0]), inputs[0] + inputs[1]
send, recv = inputs[rank].data.ptr, output.data.ptr

def expect(values):
    assert (output[: len(values)] == values).all()
    output.fill(-1)

comm.allReduce(send, recv, 2 * count, real, nccl.NCCL_SUM, stream.ptr)
expect(total)
comm.reduce(send, recv, 2 * count, real, nccl.NCCL_MAX, 0, stream.ptr)
if rank == 0:
    expect(inputs[1])
comm.broadcast(send, recv, 2 * count, real, 1, stream.ptr)
expect(inputs[1])
comm.reduceScatter(send, recv, count, real, nccl.NCCL_SUM, stream.ptr)
expect(total.reshape(2, count)[rank])
comm.allGather(send, recv, count, real, stream.ptr)
expect(cp.concatenate([each[:count] for each in inputs]))
nccl.groupStart()
comm.send(send, 2 * count, real, peer, stream.ptr)
comm.recv(recv, 2 * count, real, peer, stream.ptr)
nccl.groupEnd()
expect(inputs[peer])
comm.check_async_error()
comm.destroy()
"""

CUPY_ONE_THREAD = """
import cupy as cp
from cupy.cuda import nccl

comms = nccl.NcclCommunicator.initAll([0] * 4)
arrays = [cp.full(1024, rank, "int32") for rank in range(4)]
nccl.groupStart()
for comm, array in zip(comms, arrays):
    comm.allReduce(array.data.ptr, array.data.ptr, 1024, nccl.NCCL_INT32, nccl.NCCL_SUM, 0)
nccl.groupEnd()
assert all((array == 6).all() for array in arrays)
for comm in comms:
    comm.destroy()
"""


@needs_gpu
@pytest.mark.parametrize(
    ("script", "ranks"), [(CUPY_PROCESSES, 2), (CUPY_ONE_THREAD, 1)], ids=["processes", "thread"]
)
def test_cupy(script, ranks):
    pytest.importorskip("cupy", minversion="14")
    job = run_job("-c", script, ranks=ranks, options=NCCL, env=ANNOUNCE, timeout=training.TIMEOUT)
    assert_ran_on_covey(job)


if __name__ == "__main__":
    # Or torch's watchdog would end the process at an abort.
    os.environ["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = "0"
    serve(globals(), "nccl", device_id=torch.device("cuda:0"))
