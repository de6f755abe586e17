"""A communicator's life: making it, recovering it and closing it."""

from __future__ import annotations

import atexit
import contextlib
import enum
import weakref
from array import array
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from covey import _native
from covey._errors import ArgumentError, Error
from covey._operations import Operations
from covey._options import Config, integer, read_config
from covey._recorder import Counter, Record, read_record
from covey._wire import Seeds

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NO_COLOR = -1
_ID_BYTES = 128


class Health(enum.Enum):
    ALIVE = 0
    DEAD = 1
    """Its process is gone, or it has left the communicator."""
    SILENT = 2
    """It shows no sign of life: frozen or cut off."""
    ABSENT = 3
    """Alive, but not making the call that this rank waits in or timed out in."""


def make_id() -> bytes:
    """A fresh address and secret for one communicator. This process must live until it is made."""
    return _native.make_id()


class Comm(Operations):
    """A communicator. `from_env`, `from_address` and `from_id` make one, and wait for all ranks."""

    def __init__(self, handle: _native.Handle) -> None:
        if not isinstance(handle, _native.Handle):
            raise TypeError("make a communicator with Comm.from_env, from_address or from_id")
        self._handle, self._seeds = handle, Seeds()
        _alive.add(self)
        if not _native.in_group():
            self.rank, self.size, _ = handle.place()

    @property
    def is_newcomer(self) -> bool:
        """Whether `from_env` has brought this process into a job that was already running."""
        return bool(self._handle.place()[2])

    @classmethod
    def from_env(cls, **config: Unpack[Config]) -> Comm:
        """All ranks that `covey run`, mpirun, srun or torchrun started; otherwise just this one."""
        return cls(_native.from_env(read_config(config)))

    @classmethod
    def from_address(
        cls, address: str, secret: str, *, rank: int, size: int, **config: Unpack[Config]
    ) -> Comm:
        """Ranks that were started apart. Rank 0 listens at `address`, which is host:port."""
        place = integer("rank", rank), integer("size", size)
        return cls(_native.from_address(address, secret, *place, read_config(config)))

    @classmethod
    def from_id(cls, id: bytes, *, rank: int, size: int, **config: Unpack[Config]) -> Comm:
        """The ranks that were handed `id`, which `make_id` gave."""
        place = integer("rank", rank), integer("size", size)
        return cls(_native.from_id(id, *place, read_config(config)))

    def split(self, color: int | None, key: int = 0, **config: Unpack[Config]) -> Comm | None:
        """A collective. Ranks of one `color` form a communicator, ordered by `key` and then rank.

        A rank whose color is None joins none.
        """
        with self._refusing("split"):
            number = _NO_COLOR if color is None else integer("color", color, 0)
            arguments = number, integer("key", key), read_config(config)
        handle = self._handle.split(*arguments)
        seeds = Seeds(self._seeds.draw(), number)
        if color is None:
            return None
        child = Comm(handle)
        child._seeds = seeds
        return child

    def status(self) -> Error | None:
        """The failure that has ended this communicator, as far as is known, or None."""
        try:
            self.check()
        except Error as error:
            return error.with_traceback(None)
        return None

    def check(self) -> None:
        """Raises the failure that has ended this communicator, as after calls on a stream."""
        self._handle.status()

    def health(self, rank: int) -> Health:
        """Works after a failure too. It may wait about a second for a rank that does not answer."""
        return Health(self._handle.health(integer("rank", rank)))

    def counters(self) -> list[Counter]:
        """This rank's totals by operation, algorithm and link. Works after a failure too."""
        return [Counter(*fields) for fields in self._handle.counters()]

    def records(self) -> list[Record]:
        """This rank's latest calls, oldest first. Works after a failure too, and on any thread."""
        return [read_record(fields) for fields in self._handle.records()]

    def revoke(self) -> None:
        """Fails the communicator on every rank, and ends its waits. Any thread may call it."""
        self._handle.revoke()

    def agree(self, flags: int) -> int:
        """The bitwise AND of the survivors' `flags`. A collective that works after a failure."""
        with self._refusing("agree"):
            flags = integer("flags", flags, 0, 2**64 - 1)
            if _native.in_group():
                raise ArgumentError("it cannot be in a group, since it returns its answer")
        return self._handle.agree(flags)

    def shrink(self, excluded: Iterable[int] = (), **config: Unpack[Config]) -> Comm:
        """A communicator without the lost ranks and the `excluded`. Those who stay call it."""
        ranks = array("i", [integer("an excluded rank", rank) for rank in excluded])
        return Comm(self._handle.shrink(ranks.tobytes(), read_config(config)))

    def grow(self, newcomers: int, *, id: bytes | None = None, **config: Unpack[Config]) -> Comm:
        """A collective. A communicator of these ranks and, after them, `newcomers` more.

        They come through `from_id` with rank 0's `id`, or without one from `covey run --restart`.
        """
        with self._refusing("grow"):
            if id is not None and not (isinstance(id, bytes) and len(id) == _ID_BYTES):
                raise ArgumentError(f"an id is the {_ID_BYTES} bytes that make_id() gave")
            arguments = id, integer("newcomers", newcomers), read_config(config)
        return Comm(self._handle.grow(*arguments))

    @contextlib.contextmanager
    def _refusing(self, name: str) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._refuse(name, error)
            raise

    def close(self) -> None:
        """Leaves, without waiting for any rank. Calls that are in progress raise StaleError."""
        self._handle.close()

    def __enter__(self) -> Comm:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        failure = self.status()
        state = failure.status if failure else f"rank {self.rank} of {self.size}"
        return f"<covey.Comm, {state}>"


_alive: weakref.WeakSet[Comm] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """Lets calls on streams end while CUDA still works. A daemon thread's call is left in peace."""
    for comm in list(_alive):
        if not comm._handle.busy():
            comm.close()
