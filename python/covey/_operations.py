"""The collectives and messages of a communicator."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Concatenate, ParamSpec

from covey import _arrays, _native
from covey._arrays import Array
from covey._calls import Call, blocks, expect, per_rank, refuse
from covey._errors import ArgumentError, Error
from covey._native import Request
from covey._options import Op, Options, integer
from covey._wire import Seeds

if TYPE_CHECKING:
    from typing_extensions import Unpack

_P = ParamSpec("_P")


def _collective(
    describe: Callable[Concatenate[Operations, _P], Call],
) -> Callable[Concatenate[Operations, _P], Request]:
    """Makes a method that issues the call which `describe` gives, or else a refused one."""

    @functools.wraps(describe)
    def method(self: Operations, /, *args: _P.args, **keywords: _P.kwargs) -> Request:
        try:
            call = describe(self, *args, **keywords)
        except BaseException as error:
            self._refuse(describe.__name__, error)
            raise
        return call.issue(self._handle, self)

    method.__annotations__["return"] = "Request"
    return method


class Operations:
    """Counts and offsets are in elements. An array is its elements in C order, in any shape.

    Each call gives a request, which has already ended unless `wait=False` or a `stream` was passed,
    or the call is in a group.

    With `wire`, a type or its name, the data travels in that narrower type. It is rounded with bits
    that come from `seed`, by default a new one for each call, plus the word in `seed_offset`.
    """

    _handle: _native.Handle
    _seeds: Seeds

    @functools.cached_property
    def rank(self) -> int:
        return self._handle.place()[0]

    @functools.cached_property
    def size(self) -> int:
        return self._handle.place()[1]

    def _refuse(self, name: str, error: BaseException) -> None:
        if isinstance(error, ArgumentError):
            error.args = (f"{name}: {error}",)
        refuse(self._handle)

    @_collective
    def allreduce(
        self,
        send: Array,
        recv: Array | None = None,
        *,
        op: Op = "sum",
        scale: float | None = None,
        wire: object = None,
        seed: int | None = None,
        seed_offset: Array | None = None,
        **options: Unpack[Options],
    ) -> Call:
        """Gives every rank the reduction, in `recv` or else in place.

        With `scale`, which all ranks or none give, each multiplies its input by its own first.
        For integers it is a whole number that their type can hold.
        """
        call = Call(_native.ALLREDUCE, options)
        call.reads(send)
        call.writes_alike(recv)
        call.reduces(op, scale)
        call.narrows(wire, seed, seed_offset, self._seeds)
        return call

    @_collective
    def reduce(
        self,
        send: Array,
        recv: Array | None = None,
        *,
        root: int = 0,
        op: Op = "sum",
        scale: float | None = None,
        **options: Unpack[Options],
    ) -> Call:
        """Gives the root the reduction, in `recv` or else in place."""
        call = Call(_native.REDUCE, options)
        call.reads(send)
        if call.rooted(root, self.rank, self.size):
            call.writes_alike(recv)
        call.reduces(op, scale)
        return call

    @_collective
    def broadcast(self, array: Array, *, root: int = 0, **options: Unpack[Options]) -> Call:
        """Copies the root's `array` into everyone else's."""
        call = Call(_native.BROADCAST, options)
        if call.rooted(root, self.rank, self.size):
            call.reads(array, "array")
            # The library may write the root's output too.
            call.recv = _arrays.scratch_like(call.send) if call.send.readonly else call.send
        else:
            call.writes(array, "array")
        return call

    @_collective
    def reduce_scatter(
        self,
        send: Array,
        recv: Array,
        *,
        op: Op = "sum",
        scale: float | None = None,
        wire: object = None,
        seed: int | None = None,
        seed_offset: Array | None = None,
        **options: Unpack[Options],
    ) -> Call:
        """Gives rank r the reduction of everyone's block r."""
        call = Call(_native.REDUCE_SCATTER, options)
        call.reads(send)
        call.writes(recv)
        expect("send", call.send, call.count * self.size, "as many as recv for each rank")
        call.reduces(op, scale)
        call.narrows(wire, seed, seed_offset, self._seeds)
        return call

    @_collective
    def allgather(
        self,
        send: Array,
        recv: Array,
        *,
        wire: object = None,
        seed: int | None = None,
        seed_offset: Array | None = None,
        **options: Unpack[Options],
    ) -> Call:
        """Fills `recv` with every rank's `send`, in rank order."""
        call = Call(_native.ALLGATHER, options)
        call.reads(send)
        self._gathers(call, recv)
        call.narrows(wire, seed, seed_offset, self._seeds)
        return call

    @_collective
    def gather(
        self, send: Array, recv: Array | None = None, *, root: int = 0, **options: Unpack[Options]
    ) -> Call:
        """Fills the root's `recv` with every rank's `send`, in rank order."""
        call = Call(_native.GATHER, options)
        call.reads(send)
        if call.rooted(root, self.rank, self.size):
            self._gathers(call, recv)
        return call

    def _gathers(self, call: Call, recv: Array) -> None:
        call.writes(recv)
        call.count = call.send.length
        expect("recv", call.recv, call.count * self.size, "as many as send for each rank")

    @_collective
    def scatter(
        self, send: Array | None, recv: Array, *, root: int = 0, **options: Unpack[Options]
    ) -> Call:
        """Gives rank r block r of the root's `send`."""
        call = Call(_native.SCATTER, options)
        at_root = call.rooted(root, self.rank, self.size)
        if at_root:
            call.reads(send)
        call.writes(recv)
        if at_root:
            expect("send", call.send, call.count * self.size, "as many as recv for each rank")
        return call

    @_collective
    def alltoall(
        self,
        send: Array,
        recv: Array | None = None,
        *,
        wire: object = None,
        seed: int | None = None,
        seed_offset: Array | None = None,
        **options: Unpack[Options],
    ) -> Call:
        """Sends block r to rank r. What arrives goes to `recv`, or else in place."""
        call = Call(_native.ALLTOALL, options)
        call.reads(send)
        call.writes_alike(recv)
        if call.count % self.size:
            raise ArgumentError(f"{call.count} elements do not divide among {self.size} ranks")
        call.count //= self.size
        call.narrows(wire, seed, seed_offset, self._seeds)
        return call

    @_collective
    def barrier(self, **options: Unpack[Options]) -> Call:
        """Ends once every rank has called it."""
        return Call(_native.BARRIER, options)

    @_collective
    def reduce_scatterv(
        self,
        send: Array,
        recv: Array,
        counts: Iterable[int],
        offsets: Iterable[int] | None = None,
        *,
        op: Op = "sum",
        scale: float | None = None,
        **options: Unpack[Options],
    ) -> Call:
        """`reduce_scatter` with counts[r] elements for rank r. All ranks give the same counts."""
        call = Call(_native.REDUCE_SCATTERV, options)
        call.reads(send)
        call.writes(recv)
        counts = per_rank("counts", counts, self.size)
        expect("recv", call.recv, counts[self.rank], "this rank's count")
        call.send_blocks = blocks("send", call.send, counts, offsets)
        call.reduces(op, scale)
        return call

    @_collective
    def allgatherv(
        self,
        send: Array,
        recv: Array,
        counts: Iterable[int],
        offsets: Iterable[int] | None = None,
        **options: Unpack[Options],
    ) -> Call:
        """`allgather` with counts[r] elements from rank r. All ranks give the same counts."""
        call = Call(_native.ALLGATHERV, options)
        call.reads(send)
        self._gathers_unevenly(call, recv, counts, offsets)
        return call

    @_collective
    def gatherv(
        self,
        send: Array,
        recv: Array | None = None,
        counts: Iterable[int] | None = None,
        offsets: Iterable[int] | None = None,
        *,
        root: int = 0,
        **options: Unpack[Options],
    ) -> Call:
        """`gather` with counts[r] elements from rank r. All but the root give only `send`."""
        call = Call(_native.GATHERV, options)
        call.reads(send)
        if call.rooted(root, self.rank, self.size):
            self._gathers_unevenly(call, recv, counts, offsets)
        return call

    def _gathers_unevenly(
        self, call: Call, recv: Array, counts: Iterable[int] | None, offsets: Iterable[int] | None
    ) -> None:
        call.writes(recv)
        counts = per_rank("counts", counts, self.size)
        call.count = counts[self.rank]
        expect("send", call.send, call.count, "this rank's count")
        call.recv_blocks = blocks("recv", call.recv, counts, offsets)

    @_collective
    def scatterv(
        self,
        send: Array | None,
        recv: Array,
        counts: Iterable[int] | None = None,
        offsets: Iterable[int] | None = None,
        *,
        root: int = 0,
        **options: Unpack[Options],
    ) -> Call:
        """`scatter` with counts[r] elements for rank r. All but the root give only `recv`."""
        call = Call(_native.SCATTERV, options)
        if call.rooted(root, self.rank, self.size):
            call.reads(send)
            call.send_blocks = blocks(
                "send", call.send, per_rank("counts", counts, self.size), offsets
            )
        call.writes(recv)
        return call

    @_collective
    def alltoallv(
        self,
        send: Array,
        recv: Array,
        send_counts: Iterable[int],
        recv_counts: Iterable[int],
        *,
        send_offsets: Iterable[int] | None = None,
        recv_offsets: Iterable[int] | None = None,
        **options: Unpack[Options],
    ) -> Call:
        """Sends send_counts[r] elements to rank r, and receives recv_counts[r] from it."""
        call = Call(_native.ALLTOALLV, options)
        call.reads(send)
        call.writes(recv)
        send_counts = per_rank("send_counts", send_counts, self.size)
        recv_counts = per_rank("recv_counts", recv_counts, self.size)
        call.send_blocks = blocks("send", call.send, send_counts, send_offsets)
        call.recv_blocks = blocks("recv", call.recv, recv_counts, recv_offsets)
        return call

    def send(self, array: Array, peer: int, *, tag: int = 0, **options: Unpack[Options]) -> Request:
        """Sends to `peer`. This may wait for the receive, so opposing calls go in a group."""
        call = Call(_native.SEND, options)
        call.reads(array, "the array to send")
        call.rank, call.tag = integer("peer", peer), integer("tag", tag)
        return call.issue(self._handle, self)

    def recv(
        self, array: Array, peer: int | None = None, *, tag: int = 0, **options: Unpack[Options]
    ) -> Request:
        """Receives from `peer`, or else from any rank, which the request's `source` then gives."""
        call = Call(_native.RECV_ANY if peer is None else _native.RECV, options)
        call.writes(array, "the array to receive into")
        call.rank, call.tag = 0 if peer is None else integer("peer", peer), integer("tag", tag)
        return call.issue(self._handle, self)


@contextlib.contextmanager
def group() -> Iterator[None]:
    """Starts this thread's calls together, at the end of the block, and then waits for them.

    If the block raises, the calls that it has made are started, but not waited for.
    """
    _native.group_begin()
    try:
        yield
    finally:
        awaited = _native.group_end()
    errors = []
    for request in awaited:
        try:
            request.wait()
        except Error as error:
            errors.append(error)
    if errors:
        raise errors[0]
