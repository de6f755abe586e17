"""Collectives on symmetric memory. Each takes a group, a group's name, or None for the default."""

import contextlib
import itertools
import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from covey.torch._backend import shim

_ALL_RANKS = -1
_REDUCTIONS = ("sum", "avg", "min", "max")


class _Call:
    """One rank's view of a collective whose arguments are being checked."""

    def __init__(self, name: str, group: Any, device: torch.device) -> None:
        if isinstance(group, str):
            group = dist.distributed_c10d._resolve_process_group(group)
        self.name, self.device = name, device
        self.group = dist.distributed_c10d._get_default_group() if group is None else group
        self.rank, self.size = self.group.rank(), self.group.size()
        self.backend: Any = self.group._get_backend(device)
        if not isinstance(self.backend, shim().Backend):
            raise dist.DistBackendError(f"{name}: the group's backend is not Covey")

    def refuse(self, why: str) -> None:
        """A refused collective takes its turn, so that the ranks that made it learn of it."""
        self.backend.drop_batch(True)
        raise dist.DistBackendError(f"{self.name}: {why}")

    def window(self, tensor: Tensor) -> Any:
        window = shim().window_of(self.backend, tensor)
        if window is None:
            self.refuse(
                "the tensor is not Covey's symmetric memory; allocate it with symm_mem.empty, "
                'on a GPU after symm_mem.set_backend("COVEY")'
            )
        return window

    def dimension(self, tensor: Tensor, dim: int) -> int:
        if not -tensor.dim() <= dim < tensor.dim():
            self.refuse(f"a tensor of shape {list(tensor.shape)} has no dimension {dim}")
        return dim % tensor.dim()

    def check_output(self, out: Tensor, shape: Sequence[int], source: Tensor) -> None:
        if (out.dtype, out.device, list(out.shape)) != (source.dtype, source.device, list(shape)):
            self.refuse(
                f"an output is {out.dtype} {list(out.shape)} on {out.device}, "
                f"and must be {source.dtype} {list(shape)} on {source.device}"
            )
        if not out.is_contiguous():
            self.refuse("an output is not contiguous")
        if any(tensor.is_conj() or tensor.is_neg() for tensor in (out, source)):
            self.refuse("a tensor is conjugated or negated lazily; resolve that first")
        if _overlap(out, source):
            self.refuse("an output overlaps the input, which the other ranks are reading")


def _overlap(first: Tensor, second: Tensor) -> bool:
    def end(tensor: Tensor) -> int:
        last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        return tensor.data_ptr() + (last + 1) * tensor.itemsize

    is_empty = not first.numel() or not second.numel()
    return not is_empty and first.data_ptr() < end(second) and second.data_ptr() < end(first)


def _digest(window: Any, source: Tensor, *arguments: object) -> int:
    """Stands for all that must be the same on every rank."""
    offset = source.data_ptr() - window.address if source.numel() else 0
    facts = (window.serial, offset, source.dtype, source.shape, source.stride(), arguments)
    return 1 + zlib.crc32(repr(facts).encode())


@contextlib.contextmanager
def _choosing(window: Any) -> Iterator[None]:
    outer = shim().choose_window(window)
    try:
        yield
    finally:
        shim().choose_window(outer)


def on_window(tensor: Tensor, group: Any = None) -> contextlib.AbstractContextManager[None]:
    """In the block, this thread's collectives of the group work straight on the peers' memory.

    Their tensors lie in the allocation of `tensor`, and all ranks make them in such a block.
    """
    return _choosing(_Call("on_window", group, tensor.device).window(tensor))


def device_window(tensor: Tensor, group: Any) -> int:
    return _Call("window", group, tensor.device).window(tensor).on_device


def _blocks(
    call: _Call, length: int, offsets: Sequence[int] | None, owners: Sequence[int] | None
) -> list[tuple[int, int, int]]:
    """Each block's start, length and owner."""
    if offsets is None:
        if length % call.size:
            call.refuse(f"{call.size} ranks cannot share a dimension of {length} evenly")
        offsets = [length // call.size * (i + 1) for i in range(call.size)]
    if owners is None:
        owners = [i % call.size for i in range(len(offsets))]
    if len(owners) != len(offsets) or not all(0 <= owner < call.size for owner in owners):
        call.refuse(f"dst_ranks {list(owners)} are not a rank for each of {len(offsets)} blocks")
    edges = [0, *map(int, offsets)]
    if edges != sorted(edges) or edges[-1] > length:
        call.refuse(f"the offsets {edges[1:]} do not rise from 0 to at most {length}")
    spans = zip(itertools.pairwise(edges), owners, strict=True)
    return [(start, end - start, int(owner)) for (start, end), owner in spans]


@torch.no_grad()
def reduce_scatter_offset(
    input: Tensor,
    out: Sequence[Tensor],
    group: Any = None,
    *,
    dim: int,
    offsets: Sequence[int] | None = None,
    dst_ranks: Sequence[int] | None = None,
    red_op: str = "sum",
) -> None:
    """Reduces blocks of a symmetric tensor over the ranks, each to its owner.

    Along `dim`, block i ends at offsets[i] and belongs to dst_ranks[i]. By default the blocks are
    even and go round. `out` has a tensor for each of this rank's blocks.
    """
    call = _Call("reduce_scatter_offset", group, input.device)
    window = call.window(input)
    dim = call.dimension(input, dim)
    if red_op not in _REDUCTIONS:
        call.refuse(f"red_op is {red_op!r}, and must be one of {', '.join(_REDUCTIONS)}")
    blocks = _blocks(call, input.shape[dim], offsets, dst_ranks)
    shares: list[list[Tensor]] = [[] for _ in range(call.size)]
    for start, length, owner in blocks:
        shares[owner].append(input.narrow(dim, start, length))
    if len(out) != len(shares[call.rank]):
        call.refuse(f"this rank owns {len(shares[call.rank])} blocks, but `out` has {len(out)}")
    pieces = [(to, block, _ALL_RANKS) for to, block in zip(out, shares[call.rank], strict=True)]
    for to, block, _ in pieces:
        call.check_output(to, block.shape, input)
    op = getattr(dist.ReduceOp, red_op.upper())
    with _choosing(None):
        window.fence(input, _digest(window, input, dim, blocks, red_op))
        if window.is_direct:
            window.fetch(input, pieces, op)
        else:
            _reduce_scatter_by_copies(call, input, shares, out, op)


def _reduce_scatter_by_copies(
    call: _Call, source: Tensor, shares: list[list[Tensor]], out: Sequence[Tensor], op: Any
) -> None:
    packed = [torch.cat([source.new_empty(0), *map(torch.flatten, share)]) for share in shares]
    reduced = torch.empty_like(packed[call.rank])
    options = dist.ReduceScatterOptions()
    options.reduceOp, options.asyncOp = op, False
    call.backend.reduce_scatter([reduced], [packed], options)
    for to, block in zip(
        out, reduced.split([to.numel() for to in out]) if out else [], strict=True
    ):
        to.copy_(block.view_as(to))


def _shape_after(source: Tensor, scatter_dim: int, gather_dim: int, ranks: int) -> list[int]:
    shape = list(source.shape)
    shape[scatter_dim] //= ranks
    shape[gather_dim] *= ranks
    return shape


def _as_matrices(
    source: Tensor, out: Tensor, scatter_dim: int, gather_dim: int, ranks: int
) -> tuple[Tensor, Tensor]:
    """PyTorch's function lets either matrix come with the ranks as a dimension of their own."""

    def fold(tensor: Tensor, dim: int) -> Tensor:
        if tensor.dim() != 3 or tensor.shape[dim] != ranks:
            return tensor
        flat = tensor.flatten(dim, dim + 1)
        return flat if flat.data_ptr() == tensor.data_ptr() else tensor

    if {scatter_dim, gather_dim} != {0, 1}:
        return source, out
    folded = fold(source, scatter_dim), fold(out, gather_dim)
    return folded if folded[0].dim() == folded[1].dim() == 2 else (source, out)


@torch.no_grad()
def all_to_all_nd(
    input: Tensor, out: Tensor, scatter_dim: int, gather_dim: int, *, group: Any = None
) -> None:
    """Splits a symmetric tensor among the ranks along one dimension, and joins along another."""
    call = _Call("all_to_all_nd", group, input.device)
    window = call.window(input)
    split, join = call.dimension(input, scatter_dim), call.dimension(input, gather_dim)
    if list(out.shape) != _shape_after(input, split, join, call.size):
        input, out = _as_matrices(input, out, split, join, call.size)
    if input.shape[split] % call.size:
        call.refuse(f"{call.size} ranks cannot share a dimension of {input.shape[split]} evenly")
    call.check_output(out, _shape_after(input, split, join, call.size), input)
    shares, places = input.tensor_split(call.size, split), out.tensor_split(call.size, join)
    # Each rank starts with its own part, so that they do not all read the same one at once.
    peers = [(call.rank + step) % call.size for step in range(call.size)]
    with _choosing(None):
        window.fence(input, _digest(window, input, split, join))
        if window.is_direct:
            window.fetch(input, [(places[peer], shares[call.rank], peer) for peer in peers], None)
        else:
            options = dist.distributed_c10d.AllToAllOptions()
            options.asyncOp = False
            call.backend.alltoall(list(places), list(shares), options)


class Exchange:
    """An all-to-allv of rows whose counts stay on the device, so that a graph can replay it.

    Making one is a collective. It has room for `capacity` rows from each rank.
    """

    def __init__(
        self,
        capacity: int,
        row_shape: Sequence[int] = (),
        *,
        dtype: torch.dtype | None = None,
        device: torch.device | str = "cpu",
        group: Any = None,
    ) -> None:
        call = _Call("Exchange", group, torch.device(device))
        if min([capacity, *row_shape]) < 1:
            call.refuse(f"{capacity} rows of shape {list(row_shape)} hold nothing")
        dtype = dtype or torch.get_default_dtype()
        shape = (call.size, capacity, *row_shape)
        start = -(-8 * call.size // 256) * 256
        memory = shim().symmetric_bytes(start + math.prod(shape) * dtype.itemsize, call.device)
        self._window = call.window(memory.zero_())
        self._counts = memory[: 8 * call.size].view(torch.int64)
        self._rows = memory[start:].view(dtype).view(shape)

    @torch.no_grad()
    def all_to_allv(self, rows: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        """Sends counts[r] of `rows`, which are packed in rank order, to each rank r.

        Gives `received` and `counts`, where received[r, :counts[r]] has come from rank r. They are
        the exchange's own memory, which its next call overwrites.
        """
        size, capacity, *row_shape = self._rows.shape
        _expect("rows", rows, [*rows.shape[:1], *row_shape] if rows.dim() else [0], self._rows)
        _expect("counts", counts, [size], self._counts)
        rows, counts = rows.resolve_conj().resolve_neg().contiguous(), counts.contiguous()
        if rows.is_cpu and (total := int(counts.sum())) > len(rows):
            raise dist.DistBackendError(
                f"all_to_allv: the counts add up to {total}, but there are {len(rows)} rows"
            )
        if rows.is_cuda and len(rows) < size * capacity:
            # Only the GPU knows the counts. Too many fail the group before anything is read.
            counts = counts.masked_fill(counts.sum() > len(rows), capacity + 1)
        if not len(rows):
            rows = rows.new_empty(1, *row_shape)
        self._window.alltoallv(rows, counts, self._rows, self._counts)
        return self._rows, self._counts


def _expect(name: str, tensor: Tensor, shape: list[int], like: Tensor) -> None:
    if (tensor.dtype, tensor.device, list(tensor.shape)) != (like.dtype, like.device, shape):
        raise dist.DistBackendError(
            f"all_to_allv: `{name}` is {tensor.dtype} {list(tensor.shape)} on {tensor.device}, "
            f"and must be {like.dtype} {shape} on {like.device}"
        )
