"""Finds the memory and the type of whatever has the buffer protocol or DLPack, with no copy."""

import sys
from typing import Any, NamedTuple, TypeAlias

from covey import _native
from covey._errors import ArgumentError

# No one protocol covers them: NumPy declares its buffer only from Python 3.12 on.
Array: TypeAlias = Any

LEGACY_STREAM = 1


class Dtype(NamedTuple):
    name: str
    code: int  # a covey_dtype
    bits: int
    parts: int = 1  # a complex number travels as two reals


class View(NamedTuple):
    """An array's memory, which stays where it is as long as `owner` lives."""

    address: int
    length: int
    dtype: Dtype
    readonly: bool
    on_gpu: bool
    owner: object


_INT, _UINT, _FLOAT, _BFLOAT, _COMPLEX, _BOOL, _E4M3FN, _E5M2 = 0, 1, 2, 4, 5, 6, 10, 12

# By DLPack's type code and bits.
_DTYPES = {
    (kind, dtype.bits): dtype
    for kind, dtype in [
        (_INT, Dtype("int8", 1, 8)),
        (_UINT, Dtype("uint8", 2, 8)),
        (_INT, Dtype("int16", 3, 16)),
        (_UINT, Dtype("uint16", 4, 16)),
        (_INT, Dtype("int32", 5, 32)),
        (_UINT, Dtype("uint32", 6, 32)),
        (_INT, Dtype("int64", 7, 64)),
        (_UINT, Dtype("uint64", 8, 64)),
        (_FLOAT, Dtype("float16", 9, 16)),
        (_BFLOAT, Dtype("bfloat16", 10, 16)),
        (_FLOAT, Dtype("float32", 11, 32)),
        (_FLOAT, Dtype("float64", 12, 64)),
        (_E4M3FN, Dtype("float8_e4m3fn", 13, 8)),
        (_E5M2, Dtype("float8_e5m2", 14, 8)),
        (_BOOL, Dtype("bool", 15, 8)),
        (_COMPLEX, Dtype("complex32", 9, 32, 2)),
        (_COMPLEX, Dtype("complex64", 11, 64, 2)),
        (_COMPLEX, Dtype("complex128", 12, 128, 2)),
    ]
}
# As covey.h and the command spell them. Among arrays, a float8_e4m3 without "fn" is another type.
DTYPE_NAMES = {
    dtype.code: dtype.name.removesuffix("fn") for dtype in _DTYPES.values() if dtype.parts == 1
}
_BY_NAME = {dtype.name: dtype for dtype in _DTYPES.values()}

_FORMATS = {
    letters: kind
    for kind, formats in {
        _INT: "b h i l q n",
        _UINT: "B H I L Q N c",
        _FLOAT: "e f d",
        _COMPLEX: "Zf Zd F D",
        _BOOL: "?",
    }.items()
    for letters in formats.split()
}
_NATIVE_ORDER, _FOREIGN_ORDER = ("@=^<", ">!") if sys.byteorder == "little" else ("@=^>!", "<")

_CPU, _CUDA, _CUDA_PINNED, _CUDA_MANAGED = 1, 2, 3, 13

NOTHING = View(0, 0, _BY_NAME["uint8"], False, False, None)


def read(name: str, array: Array, stream: int) -> View:
    """Earlier work on a GPU's array is ordered before `stream`, or before the legacy one for 0."""
    device = array.__dlpack_device__()[0] if hasattr(array, "__dlpack_device__") else _CPU
    if device in (_CUDA, _CUDA_MANAGED):
        return _from_dlpack(name, array, stream or LEGACY_STREAM)
    if device not in (_CPU, _CUDA_PINNED):
        raise ArgumentError(f"{name} is neither in host nor in CUDA memory: DLPack device {device}")
    try:
        buffer = memoryview(array)
    except (TypeError, ValueError, BufferError):
        return _without_buffer(name, array)
    return _from_buffer(name, buffer, _dtype_of_buffer(name, array, buffer))


def write(name: str, array: Array, stream: int) -> View:
    return writable(name, read(name, array, stream))


def writable(name: str, view: View) -> View:
    if view.readonly:
        raise ArgumentError(f"{name} is read-only, but the result is to be written there")
    return view


def scratch_like(view: View) -> View:
    memory = memoryview(bytearray(view.length * view.dtype.bits // 8))
    return _from_buffer("scratch", memory, view.dtype)


def _dtype_of_buffer(name: str, array: Array, buffer: memoryview) -> Dtype:
    letters = buffer.format.lstrip(_NATIVE_ORDER)
    dtype = _DTYPES.get((_FORMATS.get(letters, -1), 8 * buffer.itemsize))
    if dtype:
        return dtype
    if letters[0] in _FOREIGN_ORDER:
        raise ArgumentError(
            f"{name} is not in this machine's byte order; convert it, as with "
            "a.astype(a.dtype.newbyteorder('='))"
        )
    raise _unknown_type(name, getattr(array, "dtype", repr(buffer.format)))


def _from_buffer(name: str, buffer: memoryview, dtype: Dtype) -> View:
    if not buffer.c_contiguous and buffer.nbytes:
        raise _not_contiguous(name)
    length = buffer.nbytes * 8 // dtype.bits
    return View(_native.buffer_address(buffer), length, dtype, buffer.readonly, False, buffer)


def _without_buffer(name: str, array: Array) -> View:
    # NumPy exports the types of ml_dtypes, such as bfloat16, by neither protocol.
    if hasattr(array, "__array_interface__") and hasattr(array, "dtype"):
        dtype = _BY_NAME.get(str(array.dtype))
        if not dtype:
            raise _unknown_type(name, array.dtype)
        if dtype.bits <= 16:
            return _from_buffer(name, memoryview(array.view(f"u{dtype.bits // 8}")), dtype)
    if hasattr(array, "__dlpack__"):
        return _from_dlpack(name, array, None)
    raise ArgumentError(
        f"{name} is a {type(array).__name__}, which has neither DLPack nor the buffer protocol"
    )


def _export(array: Array, stream: int | None) -> object:
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 1))
    except TypeError:
        return array.__dlpack__(stream=stream)


def _from_dlpack(name: str, array: Array, stream: int | None) -> View:
    try:
        capsule = _export(array, stream)
        address, length, (kind, bits, lanes), contiguous, readonly = _native.read_dlpack(capsule)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(f"{name} cannot be shared through DLPack: {error}") from error
    dtype = _DTYPES.get((kind, bits))
    if not dtype or lanes != 1:
        raise _unknown_type(name, getattr(array, "dtype", f"{kind} of DLPack, {bits} bits"))
    if not contiguous:
        raise _not_contiguous(name)
    return View(address, length, dtype, readonly, stream is not None, capsule)


def _unknown_type(name: str, dtype: object) -> ArgumentError:
    return ArgumentError(
        f"{name} has the type {dtype}, which Covey does not know; plain data can be moved if it "
        "is viewed as uint8"
    )


def _not_contiguous(name: str) -> ArgumentError:
    return ArgumentError(
        f"{name} is not contiguous in C order; pass a copy that is, as from ascontiguousarray(a) "
        "or tensor.contiguous()"
    )
