"""CuPy arrays and streams, with two processes on one GPU."""

import contextlib
import gc
import time
from types import SimpleNamespace

import numpy as np

import covey
from binding import OnlyDLPack, assert_passed, checks_in, raises, serve
from jobs import run_job

with contextlib.suppress(ImportError):
    import cupy as cp

LATE_FILL = """
extern "C" __global__ void late_fill(float *values, int count, float value)
{
    for (long long start = clock64(); clock64() - start < 200000000;) {}
    for (int i = 0; i < count; i++)
        values[i] = value;
}
"""


def filled_late(value):
    """An array that the current stream fills only after about 0.1 s, so that disorder shows."""
    values = cp.zeros(1024, "float32")
    cp.RawKernel(LATE_FILL, "late_fill")((1,), (1,), (values, np.int32(1024), np.float32(value)))
    return values


def all_are(values, expected):
    np.testing.assert_array_equal(cp.asnumpy(values), np.full(values.shape, expected))


def check_allreduce_of_several_types(comm):
    for dtype in "i1 i4 u8 f2 f4 f8 c8".split():
        values = cp.asarray(np.full(1000, comm.rank + 1, dtype))
        comm.allreduce(values)
        all_are(values, 3)


def check_a_slice_and_an_empty_array(comm):
    values = cp.asarray(np.ones(4, "float32"))
    comm.allreduce(values[1:3], scale=2)
    comm.allreduce(cp.empty(0))
    assert values.tolist() == [1, 4, 4, 1]


def check_uneven_blocks_and_messages(comm):
    out = cp.empty(3, "int64")
    comm.allgatherv(cp.asarray(np.full(comm.rank + 1, comm.rank, "int64")), out, [1, 2])
    assert out.tolist() == [0, 1, 1]
    with covey.group():
        comm.send(cp.asarray(np.full(3, comm.rank, "int64")), 1 - comm.rank)
        request = comm.recv(out)
    all_are(out, 1 - comm.rank)
    assert request.source == 1 - comm.rank


def check_without_a_stream_the_current_one_comes_first(comm):
    with cp.cuda.Stream(non_blocking=True):
        for wait in (True, False):
            values = filled_late(comm.rank + 1)
            comm.allreduce(values, wait=wait).wait()
            all_are(values, 3)


def check_every_way_to_name_a_stream(comm):
    stream = cp.cuda.Stream(non_blocking=True)
    for name in (stream, stream.ptr, SimpleNamespace(cuda_stream=stream.ptr)):
        with stream:
            values = OnlyDLPack(filled_late(comm.rank + 1))
            comm.allreduce(values, stream=name)
            after = values.array.copy()
            stream.synchronize()
            all_are(after, 3)
        assert values.streams == [stream.ptr]
    comm.check()


def check_the_default_stream(comm):
    for name in (0, cp.cuda.Stream.null):
        values = OnlyDLPack(filled_late(comm.rank + 1))
        comm.allreduce(values, stream=name)
        all_are(values.array, 3)
        assert values.streams == [1]


def check_a_stream_follows_the_current_one(comm):
    other = cp.cuda.Stream(non_blocking=True)
    with cp.cuda.Stream(non_blocking=True):
        values = filled_late(comm.rank + 1)
        assert comm.allreduce(values, stream=other, wait=True).test()
    all_are(values, 3)


def check_a_call_on_a_stream_keeps_its_memory(comm):
    pool, stream = cp.cuda.MemoryPool(), cp.cuda.Stream(non_blocking=True)
    out = cp.empty(1024, "float32")
    with stream, cp.cuda.using_allocator(pool.malloc):
        comm.allreduce(filled_late(comm.rank + 1), out, stream=stream)
    gc.collect()
    assert pool.used_bytes() > 0
    stream.synchronize()
    all_are(out, 3)
    deadline = time.monotonic() + 10
    while pool.used_bytes() and time.monotonic() < deadline:
        comm.check()
    assert pool.used_bytes() == 0


def check_a_graph(comm):
    stream = cp.cuda.Stream(non_blocking=True)
    with stream:
        values = cp.ones(1024, "float32")
        stream.synchronize()
        stream.begin_capture()
        comm.allreduce(values, stream=stream)
        graph = stream.end_capture()
        for _ in range(3):
            graph.launch(stream)
        stream.synchronize()
        all_are(values, 8)
    comm.check()


def check_refusals_and_a_mismatch_on_a_stream(comm):
    raises(covey.ArgumentError, "not contiguous", comm.allreduce, cp.empty((2, 3)).T)
    stream = cp.cuda.Stream(non_blocking=True)
    values = cp.empty(2 + comm.rank, "float32")
    raises(covey.MismatchError, "", lambda: comm.allreduce(values, stream=stream).wait())
    stream.synchronize()
    assert isinstance(comm.status(), covey.MismatchError)


# The communicator is the host's, is older than the CUDA driver, and is never closed.
CUDA_COMES_LATE = """
import covey
comm = covey.Comm.from_env(timeout=60)
import cupy
values = cupy.asarray([comm.rank + 1.0] * 4)
comm.allreduce(values)
print(values.tolist())
comm.allreduce(values, stream=0)
"""

if __name__ == "__main__":
    serve(globals(), device="cuda:0")
else:
    import pytest

    @pytest.fixture(autouse=True)
    def gpu():
        cupy = pytest.importorskip("cupy")
        try:
            cupy.cuda.runtime.getDeviceCount()
        except cupy.cuda.runtime.CUDARuntimeError as error:
            pytest.skip(f"no GPU: {error}")

    @pytest.mark.parametrize("name", checks_in(globals()))
    def test_on_two_ranks(name):
        assert_passed(__file__, name, ranks=2)

    def test_a_host_communicator_that_is_older_than_the_driver():
        job = run_job("-c", CUDA_COMES_LATE)
        assert job.returncode == 0, job.stderr
        assert job.stdout.count("[3.0, 3.0, 3.0, 3.0]") == 2
