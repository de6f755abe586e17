"""The binding's `wire`, `seed` and `seed_offset`, with two ranks on one thread."""

import contextlib
import weakref

import numpy as np
import pytest

import covey

RANKS, LENGTH = 2, 4096
SIGNIFICANT_BITS = {"bfloat16": 8, "float16": 11, "float8_e4m3": 4, "float8_e5m2": 3}
ROWS = np.random.default_rng(0).uniform(1, 2, (RANKS, LENGTH)).astype(np.float32)
# What each rank gets at full width.
EXACT = {
    "allreduce": np.tile(ROWS.sum(0), (RANKS, 1)),
    "reduce_scatter": ROWS.sum(0).reshape(RANKS, -1),
    "allgather": np.tile(ROWS.ravel(), (RANKS, 1)),
    "alltoall": ROWS.reshape(RANKS, RANKS, -1).swapaxes(0, 1).reshape(RANKS, -1),
}


@contextlib.contextmanager
def connected():
    id = covey.make_id()
    with covey.group():
        both = [covey.Comm.from_id(id, rank=rank, size=RANKS, timeout=20) for rank in range(RANKS)]
    with both[0], both[1]:
        yield both


@pytest.fixture
def comms():
    with connected() as both:
        yield both


def results(comms, method="allreduce", rows=ROWS, **keywords):
    out = np.empty((RANKS, EXACT[method].shape[1] * 4 // rows.itemsize), rows.dtype)
    with covey.group():
        for comm in comms:
            getattr(comm, method)(rows[comm.rank], out[comm.rank], **keywords)
    return out


def is_on_grid(values, bits):
    return not np.any(np.frexp(values)[0] * 2**bits % 1)


@pytest.mark.parametrize("wire", SIGNIFICANT_BITS)
@pytest.mark.parametrize("method", EXACT)
def test_calls_are_narrow_fresh_and_unbiased(comms, method, wire):
    bits, calls = SIGNIFICANT_BITS[wire], 100
    got = np.array([results(comms, method, wire=wire) for _ in range(calls)])
    # A reduce-scatter gives the sum of two rounded terms.
    assert is_on_grid(got, bits + (method == "reduce_scatter"))
    assert len({call.tobytes() for call in got}) == calls
    if method in ("allreduce", "allgather"):
        assert np.array_equal(got[:, 0], got[:, 1])
    errors = got.astype(float) - EXACT[method]
    assert np.sqrt(np.mean(errors.mean(0) ** 2)) < 1.2 * errors.std() / np.sqrt(calls)


def test_default_seeds_are_the_same_in_every_run(comms):
    with connected() as again:
        for _ in range(3):
            assert np.array_equal(*(results(run, wire="bfloat16") for run in (comms, again)))


def test_communicators_that_are_split_off_have_seeds_of_their_own():
    with covey.Comm.from_env() as parent, parent.split(0) as first, parent.split(0) as second:
        got = np.empty((3, LENGTH), np.float32)
        for comm, row in zip((parent, first, second), got, strict=True):
            comm.allreduce(ROWS[0], row, wire="bfloat16")
    assert len({row.tobytes() for row in got}) == 3


def test_a_seed_and_its_offset_add_up(comms):
    def drawn(**seeds):
        return results(comms, wire="bfloat16", **seeds).tobytes()

    assert drawn(seed=7) == drawn(seed=7) != drawn(seed=8)
    assert drawn(seed=7) == drawn(seed=4, seed_offset=np.array([3], np.uint64))
    assert drawn(seed=2**64 - 1) == drawn(seed=0, seed_offset=np.array(-1, np.int64))


def test_a_call_keeps_its_offset_alive(comms):
    offset, rows = np.zeros(1, np.int64), ROWS.copy()
    watched = weakref.ref(offset)
    request = comms[0].allreduce(rows[0], wire="bfloat16", seed_offset=offset, wait=False)
    del offset
    assert watched() is not None
    comms[1].allreduce(rows[1], wire="bfloat16")
    request.wait()


def test_every_way_to_name_a_wire(comms):
    torch, ml_dtypes = pytest.importorskip("torch"), pytest.importorskip("ml_dtypes")
    for name, others in {
        "float16": [np.float16, np.dtype("f2"), torch.half],
        "bfloat16": [ml_dtypes.bfloat16, np.dtype(ml_dtypes.bfloat16), torch.bfloat16],
        "float8_e4m3": ["float8_e4m3fn", ml_dtypes.float8_e4m3fn, torch.float8_e4m3fn],
        "float8_e5m2": [ml_dtypes.float8_e5m2, torch.float8_e5m2],
    }.items():
        wanted = results(comms, wire=name, seed=1)
        for wire in others:
            assert np.array_equal(results(comms, wire=wire, seed=1), wanted), wire


@pytest.mark.parametrize("wire", [None, "float32"])
def test_no_wire_or_the_arrays_own_type_is_exact(comms, wire):
    assert np.array_equal(results(comms, wire=wire, seed=3), EXACT["allreduce"])


def test_a_complex_number_travels_as_two_reals(comms):
    as_complex = results(comms, rows=ROWS.view(np.complex64), wire="bfloat16", seed=1)
    assert np.array_equal(as_complex.view(np.float32), results(comms, wire="bfloat16", seed=1))


@pytest.mark.parametrize(
    ("dtype", "keywords", "words"),
    [
        ("f4", {"wire": "bf16"}, "allreduce: wire is 'bf16'; give \"bfloat16\""),
        ("f4", {"wire": 10}, "wire is 10"),
        ("f4", {"wire": "complex32"}, "wire is 'complex32'"),
        ("f4", {"wire": np.int8}, "float32 cannot travel on a wire of int8"),
        ("c16", {"wire": "bfloat16"}, "float64 cannot travel on a wire of bfloat16"),
        ("f4", {"op": "max"}, "the op max cannot have a narrow wire"),
        ("f4", {"seed": -1}, "seed is -1, but must be from 0"),
        ("f4", {"seed": 0.5}, "seed is 0.5, which is no integer"),
        ("f4", {"seed_offset": 3}, "seed_offset is a int"),
        ("f4", {"seed_offset": np.zeros(2, "i8")}, "seed_offset is 2 x int64, but must be one"),
        ("f4", {"seed_offset": np.zeros(1, "i4")}, "seed_offset is 1 x int32"),
    ],
)
def test_a_refusal_is_explained_and_takes_its_turn(comms, dtype, keywords, words):
    request = comms[1].allreduce(np.ones(4, "f4"), wire="bfloat16", wait=False)
    with pytest.raises(covey.ArgumentError, match=words):
        comms[0].allreduce(np.ones(4, dtype), **{"wire": "bfloat16", **keywords})
    with pytest.raises(covey.MismatchError):
        comms[0].allreduce(np.ones(4, "f4"), wire="bfloat16")
    with pytest.raises(covey.MismatchError):
        request.wait()


def test_other_calls_have_no_wire(comms):
    with pytest.raises(TypeError, match="unexpected keyword 'wire'"):
        comms[0].broadcast(np.ones(4, "f4"), wire="bfloat16")
