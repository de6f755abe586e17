"""Bad input, failures and recovery."""

import math

import numpy as np

import covey
from binding import OnlyDLPack, assert_passed, checks_in, raises, serve


def refused(words, call, *args, **keywords):
    raises(covey.ArgumentError, words, call, *args, **keywords)


def assert_healthy(comm):
    one = np.ones(1)
    comm.allreduce(one)
    assert one[0] == comm.size and comm.status() is None


def check_bad_arrays(comm):
    frozen = np.ones(4)
    frozen.flags.writeable = False
    for wrap in (lambda a: a, OnlyDLPack):
        refused("allreduce: send is not contiguous", comm.allreduce, wrap(np.ones(8)[::2]))
        refused("send is not contiguous", comm.allreduce, wrap(np.ones((2, 3)).T))
        refused("send is read-only", comm.allreduce, wrap(frozen))
        refused("recv is read-only", comm.allreduce, np.ones(4), wrap(frozen))
    foreign = np.ones(4, np.dtype("f4").newbyteorder())
    refused("byte order", comm.allreduce, foreign)
    refused("cannot be shared through DLPack", comm.allreduce, OnlyDLPack(foreign))
    for dtype in ("longdouble", "object", "U3", "i4,f4", "datetime64[s]"):
        refused(f"the type {np.dtype(dtype)}, which", comm.allreduce, np.zeros(4, dtype))
    refused("is a list", comm.allreduce, [1, 2])
    refused("not aligned", comm.allreduce, np.zeros(9, "u1")[1:].view("f4"))
    assert_healthy(comm)


def check_other_devices(comm):
    class Elsewhere:
        def __dlpack_device__(self):
            return 10, 0

    refused("neither in host nor in CUDA memory", comm.allreduce, Elsewhere())


def check_bad_sizes(comm):
    two, five, six = np.ones(2), np.ones(5), np.ones(6)
    refused("recv has 5 elements, but must have 2", comm.allreduce, two, five)
    refused("send is float64, but recv is int64", comm.allreduce, two, np.ones(2, "i8"))
    refused("recv has 5 elements, but must have 6", comm.allgather, two, five)
    refused("send has 5 elements, but must have 6", comm.reduce_scatter, five, two)
    refused("recv has 5 elements, but must have 6", comm.gather, two, five, root=comm.rank)
    refused("send has 5 elements, but must have 6", comm.scatter, five, two, root=comm.rank)
    refused("5 elements do not divide among 3", comm.alltoall, five)
    refused("overlap", comm.allreduce, six[:4], six[2:])
    assert_healthy(comm)


def check_bad_blocks(comm):
    two, five, six, me = np.ones(2), np.ones(5), np.ones(6), comm.rank
    refused("has 2 numbers, but there are 3 ranks", comm.allgatherv, two, six, [2, 2])
    refused("one of counts is -2", comm.allgatherv, two, six, [2, 2, -2])
    refused("send has 5 elements, but must have 2", comm.allgatherv, five, six, [2] * 3)
    refused("recv has 5 elements, but must have 6", comm.allgatherv, two, five, [2] * 3)
    refused("rank 2's block ends at 7", comm.allgatherv, two, six, [2] * 3, [0, 2, 5])
    refused("recv has 5 elements, but must have 2", comm.reduce_scatterv, six, five, [2] * 3)
    refused("counts is None", comm.gatherv, two, six, root=me)
    refused("own block", comm.scatterv, six, five, [2] * 3, root=me)
    refused("recv has 5 elements", comm.alltoallv, six, five, [2] * 3, [2] * 3)
    assert_healthy(comm)


def check_bad_options(comm):
    two = np.ones(2)
    refused("op is 'mean'", comm.allreduce, two, op="mean")
    refused("xor does not apply to the type float64", comm.allreduce, two, op="xor")
    refused("max does not apply to the type complex64", comm.allreduce, np.ones(2, "c8"), op="max")
    refused("scale goes with the op sum", comm.allreduce, two, op="max", scale=2)
    refused("scale for int32 is 0.5", comm.allreduce, np.ones(2, "i4"), scale=0.5)
    refused("from 0 to 255", comm.allreduce, np.ones(2, "u1"), scale=-1)
    refused("premul_sum does not apply to the type bool", comm.allreduce, two > 0, scale=1)
    refused("root is 3", comm.broadcast, two, root=3)
    refused("timeout is 0", comm.barrier, timeout=0)
    refused("timeout is nan", comm.barrier, timeout=math.nan)
    refused("stream is 'main'", comm.barrier, stream="main")
    refused("the peer is 5", comm.send, two, 5)
    refused("tag is 4294967296", comm.recv, two, tag=2**32)
    refused("device is 'gpu'", comm.split, 0, device="gpu")
    refused("color is -1", comm.split, -1)
    refused("flags is -1", comm.agree, -1)
    refused("128 bytes", comm.grow, 1, id=b"short")
    refused("128 bytes", covey.Comm.from_id, b"short", rank=0, size=1)
    raises(TypeError, "unexpected keyword 'async_op'", comm.barrier, async_op=True)
    with covey.group():
        refused("cannot be in a group", comm.agree, 1)
    comm.barrier(timeout=math.inf)
    assert_healthy(comm)


def check_a_refused_collective_is_not_paired_with_the_next(comm):
    for kind, mistake in [
        (covey.ArgumentError, lambda child: child.allreduce(np.ones(4)[::2])),
        (TypeError, lambda child: child.allreduce()),
        (covey.ArgumentError, lambda child: child.split("red")),
    ]:
        with comm.split(0) as child:
            if comm.rank == 0:
                raises(kind, "", mistake, child)
            raises(covey.MismatchError, "refused", child.allreduce, np.ones(2))
            comm.barrier()


def check_a_refused_message_takes_no_number(comm):
    if comm.rank == 0:
        refused("read-only", comm.recv, b"frozen")
    assert_healthy(comm)


def check_a_mismatch_is_raised_again_and_again(comm):
    with comm.split(0) as child:
        # The odd one comes last, or another might learn of the failure before it has a request.
        if comm.rank == 2:
            comm.barrier()
        request = child.allreduce(np.ones(2 + comm.rank // 2), wait=False)
        if comm.rank != 2:
            comm.barrier()
        error = raises(covey.MismatchError, "3 x float64", request.wait)
        assert error.status == "COVEY_ERR_MISMATCH"
        raises(covey.MismatchError, "3 x float64", request.test)
        raises(covey.MismatchError, "3 x float64", child.check)
        assert isinstance(child.status(), covey.MismatchError)


def check_a_group_raises_its_first_error(comm):
    def calls():
        with covey.group():
            comm.allreduce(np.ones(2 + comm.rank // 2))
            comm.barrier()

    raises(covey.MismatchError, "3 x float64", calls)


def check_a_timeout_names_the_absent(comm):
    with comm.split(0) as child:
        comm.barrier()
        if comm.rank == 0:
            raises(TimeoutError, "rank 1 (pid", child.recv, bytearray(1), 1, timeout=0.2)
            assert child.health(1) is covey.Health.ABSENT
            assert child.health(0) is covey.Health.ALIVE
        comm.barrier()


def check_revoke_agree_shrink_and_grow(comm):
    id = bytearray(covey.make_id() if comm.rank == 0 else 128)
    with comm.split(0) as old:
        comm.broadcast(id)
        if comm.rank == 1:
            old.revoke()
        raises(covey.RevokedError, "rank 1", old.barrier)
        assert old.agree(2**63 | 1 << comm.rank) == 2**63
        if comm.rank == 1:
            grown = covey.Comm.from_id(bytes(id), rank=2, size=3, timeout=20)
        else:
            with old.shrink(excluded=[1]) as shrunk:
                assert (shrunk.rank, shrunk.size) == (comm.rank // 2, 2)
                grown = shrunk.grow(1, id=bytes(id))
    with grown:
        order = np.zeros(3, "int64")
        grown.allgather(np.int64(comm.rank), order)
        assert order.tolist() == [0, 2, 1]


def check_a_closed_communicator(comm):
    with comm.split(0) as child:
        pending = child.recv(bytearray(1), comm.rank, wait=False)
        assert repr(child) == f"<covey.Comm, rank {comm.rank} of 3>"
    child.close()
    raises(covey.StaleError, "", pending.wait)
    raises(covey.StaleError, "closed", child.barrier)
    raises(covey.StaleError, "closed", child.revoke)
    assert isinstance(child.status(), covey.StaleError) and child.rank == comm.rank


if __name__ == "__main__":
    serve(globals())
else:
    import pytest

    @pytest.mark.parametrize("name", checks_in(globals()))
    def test_on_three_ranks(name):
        assert_passed(__file__, name, ranks=3)
