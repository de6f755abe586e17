"""What the narrow wire needs: its type's code, and seeds for the callers who give none."""

import hashlib

from covey._arrays import DTYPE_NAMES
from covey._errors import ArgumentError

_CODES = {name: code for code, name in DTYPE_NAMES.items()}
_CODES["float8_e4m3fn"] = _CODES["float8_e4m3"]

# 2^64 over the golden ratio. Its multiples lie far apart, so a caller's seed_offset that counts
# steps does not lead from one call's seed to another's.
_STRIDE = 0x9E3779B97F4A7C15


def wire_code(wire: object) -> int:
    """The covey_dtype for a name or a library's dtype. Covey judges whether it suits a call."""
    name = str(getattr(wire, "__name__", wire)).removeprefix("torch.")
    if name not in _CODES:
        raise ArgumentError(
            f'wire is {wire!r}; give "bfloat16", "float16", "float8_e4m3" or "float8_e5m2", '
            "or such a dtype"
        )
    return _CODES[name]


class Seeds:
    """A sequence without repeats, the same in every run and on every rank for equal `labels`.

    Sequences with other labels are unrelated. That matters where one call's result is the next
    one's input, since a value that is rounded twice with the same bits is biased.
    """

    def __init__(self, *labels: object) -> None:
        digest = hashlib.blake2b(repr(labels).encode(), digest_size=8).digest()
        self._last = int.from_bytes(digest, "little")

    def draw(self) -> int:
        self._last = (self._last + _STRIDE) % 2**64
        return self._last
