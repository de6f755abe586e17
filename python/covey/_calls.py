"""Checks what the library cannot: that a call's arrays are of one type, and as long as it says."""

import contextlib
import sys
from array import array
from collections.abc import Iterable
from itertools import accumulate
from typing import ClassVar

from covey import _arrays, _native
from covey._arrays import NOTHING, Array, Dtype, View
from covey._errors import ArgumentError, Error
from covey._options import OP_NAMES, Op, Options, integer, read_options
from covey._recorder import origin
from covey._wire import Seeds, wire_code

_OPS = {name: code for code, name in OP_NAMES.items()}
_PREMUL_SUM = _OPS.pop("premul_sum")


class Call:
    """A collective or a message, described step by step, and then issued."""

    _cuda_noticed: ClassVar[bool] = False

    send = recv = seed_offset = NOTHING
    count = op = rank = tag = wire = seed = 0
    scale = send_blocks = recv_blocks = b""

    def __init__(self, kind: int, options: Options) -> None:
        self.kind = kind
        self.options = options  # keeps the stream alive
        self.stream, self.timeout_ms, self.wait = read_options(options)
        self.dtype = NOTHING.dtype

    def reads(self, send: Array, name: str = "send") -> None:
        self.send = self._one_block(_arrays.read(name, send, self.stream))

    def writes(self, recv: Array, name: str = "recv") -> None:
        self.recv = self._one_block(_arrays.write(name, recv, self.stream))
        if self.send is not NOTHING and self.send.dtype is not self.dtype:
            raise ArgumentError(f"send is {self.send.dtype.name}, but recv is {self.dtype.name}")

    def writes_alike(self, recv: Array | None) -> None:
        """The result is as long as the input, and with no `recv` replaces it."""
        if recv is None:
            self.recv = _arrays.writable("send", self.send)
        else:
            self.writes(recv)
            expect("recv", self.recv, self.send.length, "as many as send")

    def _one_block(self, view: View) -> View:
        self.dtype, self.count = view.dtype, view.length
        return view

    def reduces(self, op: Op, scale: float | None) -> None:
        if not isinstance(op, str) or op not in _OPS:
            raise ArgumentError(f"op is {op!r}; the ops are {', '.join(map(repr, _OPS))}")
        if self.dtype.parts > 1 and op not in ("sum", "avg"):
            raise ArgumentError(f"the op {op} does not apply to the type {self.dtype.name}")
        if scale is None:
            self.op = _OPS[op]
        elif op == "sum":
            self.op, self.scale = _PREMUL_SUM, factor(scale, self.dtype)
        else:
            raise ArgumentError(f"scale goes with the op sum, not with {op}")

    def narrows(self, wire: object, seed: int | None, offset: Array | None, seeds: Seeds) -> None:
        """Without a `seed`, a call with a `wire` takes the next of `seeds`."""
        if wire is not None:
            self.wire = wire_code(wire)
        if seed is not None:
            self.seed = integer("seed", seed, 0, 2**64 - 1)
        elif self.wire:
            self.seed = seeds.draw()
        if offset is not None:
            self.seed_offset = word = _arrays.read("seed_offset", offset, self.stream)
            if word.length != 1 or word.dtype.name not in ("int64", "uint64"):
                raise ArgumentError(
                    f"seed_offset is {word.length} x {word.dtype.name}, "
                    "but must be one int64 or uint64"
                )

    def rooted(self, root: int, rank: int, size: int) -> bool:
        """Whether `rank` is the root."""
        self.rank = integer("root", root, 0, size - 1)
        return self.rank == rank

    def issue(self, handle: _native.Handle, owner: object) -> _native.Request:
        """`owner` lives as long as the call does, like the arrays."""
        send, recv = self.send, self.recv
        on_gpu = send.on_gpu or recv.on_gpu or self.seed_offset.on_gpu
        if on_gpu and not (self.stream or Call._cuda_noticed):
            self._notice_cuda(handle)
        return handle.issue(
            self.kind,
            send.address,
            recv.address,
            self.count * self.dtype.parts,
            self.dtype.code,
            self.op,
            self.scale,
            self.rank,
            self.tag,
            self.send_blocks,
            self.recv_blocks,
            self.wire,
            self.seed,
            self.seed_offset.address,
            self.stream,
            self.timeout_ms,
            self.wait,
            origin(),
            (self, owner),
        )

    def _notice_cuda(self, handle: _native.Handle) -> None:
        views = self.send, self.recv, self.seed_offset
        addresses = [view.address for view in views if view.on_gpu and view.length]
        if not addresses:
            return
        try:
            handle.notice_cuda(addresses[0])
        except Error:
            if self.kind not in (_native.SEND, _native.RECV, _native.RECV_ANY):
                refuse(handle)
            raise
        Call._cuda_noticed = True


def refuse(handle: _native.Handle) -> None:
    """Takes a collective's sequence number, lest the other ranks pair theirs with the next."""
    with contextlib.suppress(Error):
        handle.refuse()


def factor(scale: float, dtype: Dtype) -> bytes:
    """`scale` in the type that the library expects with `dtype`."""
    if not dtype.name.startswith(("int", "uint")):
        return array("d" if dtype.bits // dtype.parts == 64 else "f", [float(scale)]).tobytes()
    signed = dtype.name.startswith("int")
    lowest = -(2 ** (dtype.bits - 1)) if signed else 0
    whole = int(scale) if isinstance(scale, float) and scale.is_integer() else scale
    number = integer(f"the scale for {dtype.name}", whole, lowest, lowest + 2**dtype.bits - 1)
    return number.to_bytes(dtype.bits // 8, sys.byteorder, signed=signed)


def expect(name: str, view: View, length: int, why: str) -> None:
    if view.length != length:
        raise ArgumentError(f"{name} has {view.length} elements, but must have {length}: {why}")


def per_rank(name: str, values: Iterable[int] | None, size: int) -> list[int]:
    if not isinstance(values, Iterable):
        raise ArgumentError(f"{name} is {values!r}; give a number for each of the {size} ranks")
    numbers = [integer(f"one of {name}", value, 0, 2**62) for value in values]
    if len(numbers) != size:
        raise ArgumentError(f"{name} has {len(numbers)} numbers, but there are {size} ranks")
    return numbers


def blocks(name: str, view: View, counts: list[int], offsets: Iterable[int] | None) -> bytes:
    """The counts and then the offsets of blocks that lie within `view`."""
    if offsets is None:
        expect(name, view, sum(counts), "the sum of its counts")
        starts = [0, *accumulate(counts[:-1])]
    else:
        starts = per_rank(f"the offsets of {name}", offsets, len(counts))
    for rank, (start, count) in enumerate(zip(starts, counts, strict=True)):
        if count and start + count > view.length:
            raise ArgumentError(
                f"rank {rank}'s block ends at {start + count}, "
                f"but {name} has {view.length} elements"
            )
    return array("Q", [number * view.dtype.parts for number in counts + starts]).tobytes()
