"""The types that NumPy lacks, from ml_dtypes and from torch, and what is special to tensors."""

import pytest

import covey

NARROW = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]


@pytest.fixture(scope="module")
def comms():
    id = covey.make_id()
    with covey.group():
        both = [covey.Comm.from_id(id, rank=rank, size=2, timeout=20) for rank in range(2)]
    with both[0], both[1]:
        yield both


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def allreduce(comms, rows):
    with covey.group():
        for comm in comms:
            comm.allreduce(rows[comm.rank])


@pytest.mark.parametrize("name", NARROW)
def test_ml_dtypes(comms, name):
    ml_dtypes, numpy = pytest.importorskip("ml_dtypes"), pytest.importorskip("numpy")
    rows = numpy.array([[0.5, -3], [2, 1]], getattr(ml_dtypes, name))
    allreduce(comms, rows)
    assert rows.astype(float).tolist() == [[2.5, -2]] * 2
    assert comms[0].records()[-1].dtype == name.removesuffix("fn")


def test_the_float8_with_infinities_is_another_type(comms):
    ml_dtypes, numpy = pytest.importorskip("ml_dtypes"), pytest.importorskip("numpy")
    with pytest.raises(covey.ArgumentError, match="float8_e4m3, which Covey does not know"):
        comms[0].send(numpy.ones(2, ml_dtypes.float8_e4m3), 1)


@pytest.mark.parametrize("name", [*NARROW, "float16", "complex64"])
def test_tensors(comms, torch, name):
    rows = torch.tensor([[0.5, -3], [2, 1]]).to(getattr(torch, name))
    allreduce(comms, rows)
    assert rows.tolist() == [[2.5, -2]] * 2


def test_tensors_that_are_refused(comms, torch):
    for tensor, words in [
        (torch.ones(2, requires_grad=True), "detach"),
        (torch.ones(2, 2).T, "not contiguous"),
        (torch.ones(2, dtype=torch.complex64).conj(), "conjugate"),
        (torch.ones(2).to(torch.float8_e4m3fnuz), "float8_e4m3fnuz"),
        (torch.ones(2).to_sparse(), "layout"),
    ]:
        with pytest.raises(covey.ArgumentError, match=words):
            comms[0].send(tensor, 1)
