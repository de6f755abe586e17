"""The results of every call, on every kind of array."""

import array
import ctypes
import gc
import mmap
import sys
import time
import weakref

import numpy as np

import covey
from binding import OnlyDLPack, assert_passed, checks_in, raises, serve

COUNTS = [2, 0, 3]


def of_rank(rank, count=6, dtype="int32"):
    return (np.arange(count) + 10 * rank + 1).astype(dtype)


def everyones(count=6, dtype="int32"):
    return np.stack([of_rank(rank, count, dtype) for rank in range(3)])


def same(got, expected):
    np.testing.assert_array_equal(got, expected)


def check_allreduce_of_every_type(comm):
    for dtype in "i1 u1 i2 u2 i4 u4 i8 u8 longlong f2 f4 f8 c8 c16".split():
        for wrap in (lambda a: a, OnlyDLPack):
            mine = of_rank(comm.rank, dtype=dtype)
            comm.allreduce(wrap(mine))
            same(mine, everyones(dtype=dtype).sum(0))


def check_signs_are_told_apart(comm):
    for dtype in "i1 u1 i2 u2 i4 u4 i8 u8".split():
        values = np.array([-1, 0, 1]).astype(dtype)
        mine = values[[comm.rank]]
        comm.allreduce(mine, op="max")
        assert mine[0] == values.max()


def check_every_op(comm):
    ops = {"prod": np.multiply, "min": np.minimum, "max": np.maximum, "and": np.bitwise_and}
    for op, function in {**ops, "or": np.bitwise_or, "xor": np.bitwise_xor}.items():
        mine, out = of_rank(comm.rank), np.zeros(6, "int32")
        comm.allreduce(mine, out, op=op)
        same(out, function.reduce(everyones()))
        same(mine, of_rank(comm.rank))


def check_average_and_scale(comm):
    for dtype in "f2 f4 f8 c8".split():
        mine, out = of_rank(comm.rank, dtype=dtype), np.zeros(6, dtype)
        comm.allreduce(mine, out, op="avg")
        same(out, of_rank(1))
        comm.allreduce(mine, out, scale=comm.rank / 2)
        same(out, of_rank(1) / 2 + of_rank(2))
    for dtype, scale in ("i1", -100), ("u2", 3.0), ("i8", -(2**60) - 1), ("u8", 2**64 - 1):
        values = np.ones(2, dtype)
        comm.allreduce(values, scale=scale if comm.rank else 0)
        assert values.tolist() == (np.full(2, scale, dtype) * 2).tolist()


def check_bool_and_complex(comm):
    flags = np.array([comm.rank == 1, False, True])
    comm.allreduce(flags)
    same(flags, [True, False, True])
    out = np.zeros(5, "c16")
    comm.allgatherv(np.full(COUNTS[comm.rank], comm.rank + 1j), out, COUNTS)
    same(out, [1j, 1j, 2 + 1j, 2 + 1j, 2 + 1j])


def check_buffers_of_the_standard_library(comm):
    doubles, number = array.array("d", [comm.rank]), ctypes.c_int16(comm.rank)
    comm.allreduce(doubles)
    comm.allreduce(number)
    assert doubles[0] == number.value == 3
    text = bytearray(6)
    comm.allgather(b"%d," % comm.rank, text)
    assert text == b"0,1,2,"


def check_empty_scalar_and_unit_strides(comm):
    comm.allreduce(np.zeros((0, 4))[:, ::2])
    for wrap in (lambda a: a, OnlyDLPack):
        scalar, row = np.array(2.0), np.ones((4, 3))[::4]
        comm.allreduce(wrap(scalar))
        comm.allreduce(wrap(row))
        assert scalar == 6 and row.tolist() == [[3, 3, 3]]


def check_dlpack_before_versions(comm):
    class Old(OnlyDLPack):
        def __dlpack__(self, stream=None):
            return self.array.__dlpack__(stream=stream)

    mine = of_rank(comm.rank)
    comm.allreduce(Old(mine[2:]))
    same(mine, [*of_rank(comm.rank)[:2], *everyones().sum(0)[2:]])


def check_reduce(comm):
    mine = of_rank(comm.rank)
    comm.reduce(mine, root=1)
    same(mine, everyones().sum(0) if comm.rank == 1 else of_rank(comm.rank))


def check_broadcast(comm):
    mine = of_rank(comm.rank)
    comm.broadcast(mine, root=2)
    same(mine, of_rank(2))


def check_broadcast_from_protected_memory(comm):
    size = 1 << 20
    memory = mmap.mmap(-1, size, prot=mmap.PROT_READ) if comm.rank == 0 else np.ones(size, "u1")
    comm.broadcast(memory)
    assert not np.frombuffer(memory, "u1").any()


def check_reduce_scatter(comm):
    out = np.zeros(2, "int32")
    comm.reduce_scatter(of_rank(comm.rank), out, op="max")
    same(out, of_rank(2).reshape(3, 2)[comm.rank])


def check_allgather_in_place(comm):
    out = np.zeros((3, 6), "int32")
    out[comm.rank] = of_rank(comm.rank)
    comm.allgather(out[comm.rank], out)
    same(out, everyones())


def check_gather_and_scatter(comm):
    whole = np.zeros((3, 6), "int32") if comm.rank == 1 else None
    comm.gather(of_rank(comm.rank), whole, root=1)
    back = np.zeros(6, "int32")
    comm.scatter(whole, back, root=1)
    same(back, of_rank(comm.rank))
    if comm.rank == 1:
        same(whole, everyones())


def check_alltoall(comm):
    mine, out = of_rank(comm.rank), np.zeros((3, 2), "int32")
    comm.alltoall(mine, out)
    comm.alltoall(mine)
    same(out, everyones().reshape(3, 3, 2)[:, comm.rank])
    same(mine, out.ravel())


def check_reduce_scatterv(comm):
    out, offsets = np.zeros(COUNTS[comm.rank], "int32"), [4, 0, 1]
    comm.reduce_scatterv(of_rank(comm.rank), out, COUNTS, offsets)
    same(out, everyones().sum(0)[offsets[comm.rank] :][: out.size])


def check_gatherv_and_scatterv(comm):
    mine, back = of_rank(comm.rank, COUNTS[comm.rank]), np.zeros(COUNTS[comm.rank], "int32")
    if comm.rank == 2:
        whole = np.zeros(6, "int32")
        comm.gatherv(mine, whole, np.array(COUNTS), [4, 0, 0], root=2)
        same(whole, [21, 22, 23, 0, 1, 2])
        comm.scatterv(whole, back, COUNTS, [4, 0, 0], root=2)
    else:
        comm.gatherv(mine, root=2)
        comm.scatterv(None, back, root=2)
    same(back, mine)


def check_alltoallv(comm):
    count = COUNTS[comm.rank]
    out = np.zeros((3, count), "int32")
    comm.alltoallv(of_rank(comm.rank, 5), out, COUNTS, [count] * 3)
    same(out, everyones(5)[:, sum(COUNTS[: comm.rank]) :][:, :count])

    mine, out = of_rank(comm.rank, 5), np.zeros(3, "int32")
    comm.alltoallv(mine, out, [1] * 3, [1] * 3, send_offsets=[4, 0, 3], recv_offsets=[2, 1, 0])
    same(out, everyones(5)[::-1, [4, 0, 3][comm.rank]])


def check_barrier_waits_for_all(comm):
    if comm.rank == 0:
        request = comm.barrier(wait=False)
        assert not request.test()
        comm.send(b"!", 1)
        request.wait()
        assert request.test()
    else:
        if comm.rank == 1:
            comm.recv(bytearray(1), 0)
        assert comm.barrier().test()


def check_messages_by_tag_and_from_anyone(comm):
    if comm.rank:
        comm.send(of_rank(comm.rank), 0, tag=comm.rank)
        return
    for tag in (2, 1):
        out = np.zeros(6, "int32")
        assert comm.recv(out, tag=tag).source == tag
        same(out, of_rank(tag))


def check_ring_in_a_group(comm):
    count, before = 1 << 20, (comm.rank - 1) % 3
    out = np.zeros(count, "int32")
    with covey.group():
        with covey.group():
            comm.send(of_rank(comm.rank, count), (comm.rank + 1) % 3)
        request = comm.recv(out)
        assert request.source is None and not request.test()
        raises(covey.ArgumentError, "only at its end", request.wait)
    assert request.source == before
    same(out, of_rank(before, count))


def check_a_group_that_raises_still_starts_its_calls(comm):
    mine = np.ones(1)
    try:
        with covey.group():
            request = comm.allreduce(mine)
            raise KeyError
    except KeyError:
        request.wait()
    assert mine[0] == 3


def check_a_dropped_request_keeps_its_array(comm):
    if comm.rank == 1:
        comm.barrier()
        comm.send(np.ones(1 << 20), 0)
    elif comm.rank == 2:
        comm.barrier()
    else:
        out = np.zeros(1 << 20)
        alive = weakref.ref(out)
        comm.recv(OnlyDLPack(out), 1, wait=False)
        del out
        gc.collect()
        assert alive() is not None
        comm.barrier()
        deadline = time.monotonic() + 10
        while alive() is not None and time.monotonic() < deadline:
            time.sleep(0.01)
            comm.check()
        assert alive() is None
    comm.barrier()


def check_an_ended_call_keeps_nothing(comm):
    mine = bytearray(4)
    references = sys.getrefcount(mine)
    requests = [comm.allreduce(mine), comm.allreduce(mine, wait=False)]
    raises(BufferError, "", mine.append, 0)
    requests[1].wait()
    assert sys.getrefcount(mine) == references


def check_split(comm):
    child = comm.split(None if comm.rank == 1 else 7, key=-comm.rank)
    if comm.rank == 1:
        assert child is None
        return
    with child:
        assert (child.rank, child.size) == (1 - comm.rank // 2, 2)
        out = np.zeros(2, "int64")
        child.allgather(np.int64(comm.rank), out)
        same(out, [2, 0])


def check_one_thread_drives_two_ranks(_):
    id = covey.make_id()
    with covey.group():
        comms = [covey.Comm.from_id(id, rank=rank, size=2, timeout=20) for rank in range(2)]
        raises(covey.ArgumentError, "exists only once", comms[0].check)
    values = np.array([[1], [2]])
    with covey.group():
        for comm in comms:
            comm.allreduce(values[comm.rank])
    same(values, [[3], [3]])


if __name__ == "__main__":
    serve(globals())
else:
    import pytest

    @pytest.mark.parametrize("name", checks_in(globals()))
    def test_on_three_ranks(name):
        assert_passed(__file__, name, ranks=3)
