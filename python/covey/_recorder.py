"""The flight recorder: what a rank has called, from where, and how it went."""

import contextlib
import functools
import os
import sys
from dataclasses import dataclass
from types import FrameType

from covey import _native
from covey._arrays import DTYPE_NAMES
from covey._options import OP_NAMES

# The beginnings of the paths whose frames are never a call's origin.
LIBRARIES = (os.path.dirname(__file__) + os.sep, contextlib.__file__)


# Neither is a tuple, since both may get more fields.
@dataclass(frozen=True, slots=True)
class Counter:
    """This rank's calls of one kind since the communicator was made."""

    operation: str
    algorithm: str
    link: str
    calls: int
    """Those that have succeeded."""
    bytes: int
    """In the larger buffer of each."""
    nanoseconds: int
    """From their turn to their end. A call of a few microseconds counts as 0."""
    failures: int


@dataclass(frozen=True, slots=True)
class Record:
    """One of this rank's latest calls. None stands for what it lacks, or has not come to yet."""

    operation: str
    algorithm: str | None
    link: str | None
    origin: str | None
    """Such as "/job/train.py:41 in step"."""
    sequence: int | None
    """A communicator's first collective is 1. Messages have none."""
    count: int
    bytes: int
    dtype: str | None
    op: str | None
    peer: int | None
    """The other end of a message, or a collective's root."""
    status: str
    """"COVEY_OK", "COVEY_PENDING", or the `status` of its error."""
    issued_ns: int
    """As time.time_ns() counts, like the next two."""
    started_ns: int | None
    ended_ns: int | None


def read_record(fields: "_native._Record") -> Record:
    operation, algorithm, link, origin, sequence, count, size = fields[:7]
    dtype, op, peer, status, issued, started, ended = fields[7:]
    return Record(
        operation,
        algorithm or None,
        link or None,
        origin or None,
        sequence or None,
        count,
        size,
        DTYPE_NAMES.get(dtype),
        OP_NAMES.get(op),
        peer if peer >= 0 else None,
        status,
        issued,
        started or None,
        ended or None,
    )


def dump(folder: str | os.PathLike[str] | None = None) -> None:
    """Writes what this process's ranks have recorded into `folder`, or else COVEY_DUMP_DIR."""
    _native.dump(None if folder is None else os.fsencode(folder))


def origin() -> bytes:
    """The innermost line on this thread's stack that is the user's."""
    frame: FrameType | None = sys._getframe(2)
    while frame and (code := frame.f_code).co_filename.startswith(LIBRARIES):
        frame = frame.f_back
    return _spell(code.co_filename, frame.f_lineno, code.co_name) if frame else b""


@functools.lru_cache(maxsize=4096)
def _spell(file: str, line: int, function: str) -> bytes:
    return f"{file}:{line} in {function}".encode(errors="backslashreplace")
