"""Collective communication on NumPy, CuPy and whatever has DLPack or the buffer protocol.

with covey.Comm.from_env() as comm:
    comm.allreduce(gradients, op="avg")
"""

from covey._comm import Comm, Health, make_id
from covey._errors import (
    ArgumentError,
    Error,
    MismatchError,
    NoMemoryError,
    NoQuorumError,
    PeerLostError,
    RevokedError,
    StaleError,
    SystemFailureError,
    TimedOutError,
    UnsupportedError,
)
from covey._native import Request
from covey._native import version as _version
from covey._operations import group
from covey._options import Config, Op, Options
from covey._recorder import Counter, Record, dump

__version__ = _version()

__all__ = [
    "ArgumentError",
    "Comm",
    "Config",
    "Counter",
    "Error",
    "Health",
    "MismatchError",
    "NoMemoryError",
    "NoQuorumError",
    "Op",
    "Options",
    "PeerLostError",
    "Record",
    "Request",
    "RevokedError",
    "StaleError",
    "SystemFailureError",
    "TimedOutError",
    "UnsupportedError",
    "dump",
    "group",
    "make_id",
]
