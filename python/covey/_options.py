"""Keyword options, and their translation into the fields of covey.h."""

import math
import operator
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, TypedDict

from covey._arrays import LEGACY_STREAM
from covey._errors import ArgumentError

Op: TypeAlias = Literal["sum", "prod", "min", "max", "avg", "and", "or", "xor"]
# By covey_op. A caller asks for premul_sum by giving a scale.
OP_NAMES = dict(enumerate(["sum", "prod", "min", "max", "avg", "premul_sum", "and", "or", "xor"]))

_NEVER = _OFF = -1
_HOST, _CUDA_0 = 1, 0x100


class Options(TypedDict, total=False):
    """What every collective and message takes."""

    wait: bool
    """Return only once the call has ended. True unless there is a `stream`."""
    stream: object
    """The CUDA stream to order the call on: CuPy's, torch's, or a handle as an int."""
    timeout: float | None
    """In seconds, or math.inf. By default the communicator's."""


class Config(TypedDict, total=False):
    """What every call that makes a communicator takes. None means the parent's, or the default."""

    name: str | None
    """Shown in errors."""
    timeout: float | None
    """The deadline of each call, in seconds, or math.inf."""
    device: object
    """Where this rank's arrays live: "cpu", "cuda:N" or such a torch.device."""
    reproducible: bool | None
    """Reduce in the canonical order across machines too."""


def integer(name: str, value: Any, lowest: int = -(2**31), highest: int = 2**31 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentError(f"{name} is {value!r}, which is no integer") from None
    if not lowest <= number <= highest:
        raise ArgumentError(f"{name} is {number}, but must be from {lowest} to {highest}")
    return number


def read_options(options: Options) -> tuple[int, int, bool]:
    """The stream's handle or 0, the timeout in milliseconds, and whether to wait."""
    if not options:
        return 0, 0, True
    _check_keywords(options, Options.__optional_keys__)
    stream = _stream_handle(options.get("stream"))
    return stream, _milliseconds(options.get("timeout")), bool(options.get("wait", not stream))


def read_config(config: Config) -> tuple[str | None, int, int, int]:
    _check_keywords(config, Config.__optional_keys__)
    name, reproducible = config.get("name"), config.get("reproducible")
    if name is not None and not (isinstance(name, str) and name.isprintable()):
        raise ArgumentError(f"name is {name!r}; give a printable string")
    return (
        name,
        _milliseconds(config.get("timeout")),
        _device(config.get("device")),
        0 if reproducible is None else 1 if reproducible else _OFF,
    )


def _check_keywords(given: Mapping[str, object], known: frozenset[str]) -> None:
    for keyword in given:
        if keyword not in known:
            options = ", ".join(sorted(known))
            raise TypeError(f"unexpected keyword {keyword!r}; the options are {options}")


def _milliseconds(seconds: float | None) -> int:
    if seconds is None:
        return 0
    if not hasattr(seconds, "__float__") or not seconds > 0:
        raise ArgumentError(f"timeout is {seconds!r}; give seconds above 0, or math.inf")
    return _NEVER if seconds > 1e12 else math.ceil(seconds * 1000)


def _device(device: object) -> int:
    if device is None:
        return 0
    kind, _, ordinal = str(device).partition(":")
    if kind in ("cpu", "host"):
        return _HOST
    if kind == "cuda" and ordinal.isdecimal():
        return _CUDA_0 + integer("the GPU's number", int(ordinal), 0, 255)
    raise ArgumentError(f'device is {device!r}; give "cpu" or "cuda:N"')


def _stream_handle(stream: Any) -> int:
    if stream is None:
        return 0
    if hasattr(stream, "cuda_stream"):
        stream = stream.cuda_stream
    elif hasattr(stream, "ptr"):
        stream = stream.ptr
    elif hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    # To both Covey and DLPack the default stream is 1, and 0 is none.
    return integer("stream", stream, 0, 2**64 - 1) or LEGACY_STREAM
