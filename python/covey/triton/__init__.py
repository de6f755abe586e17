"""The calls of covey_device.cuh in Triton kernels. Each means what its namesake there means.

A program makes a call once, with scalars, after all that it did before and before all that it does
next. Sizes and offsets are bytes. Unless it says otherwise, a call gives a status, which is 0 for
success. A `timeout_ms` of 0 is the group's.
"""

from typing import Any

import torch
import triton
import triton.language as tl

from covey.torch._symmetric import device_window
from covey.triton import _ptx

EQ, NE, LT, LE, GT, GE = map(tl.constexpr, range(6))
ALL_RANKS = tl.constexpr(-1)

# Each call names it, so that Triton's cache is keyed by the header too.
_SOURCE = tl.constexpr(_ptx.SOURCE)


def window(tensor: torch.Tensor, group: Any = None) -> int:
    """What kernels pass as `window`. It is good while the symmetric tensor's allocation lives.

    The first call for an allocation and a group is a rendezvous.
    """
    return device_window(tensor, group)


@tl.core.builtin
def _call(source: Any, expression: Any, *operands: Any, _semantic: Any = None) -> Any:
    wide = [tl.cast(operand, tl.int64, _semantic=_semantic) for operand in operands]
    if any(operand.shape for operand in wide):
        raise TypeError("the calls of covey.triton take scalars, and this is a block")
    ptx = _ptx.inline(tl.constexpr(source).value, tl.constexpr(expression).value, len(wide))
    constraints = "=l" + ",l" * len(wide)
    return tl.inline_asm_elementwise(
        ptx, constraints, wide, tl.int64, is_pure=False, pack=1, _semantic=_semantic
    )


@triton.jit
def rank(window):
    return _call(_SOURCE, "w->rank", window)


@triton.jit
def ranks(window):
    return _call(_SOURCE, "w->ranks", window)


@triton.jit
def offset(window, local):
    """Where a pointer into this rank's part lies in the window."""
    return _call(_SOURCE, "a - (long)covey_device_pointer(w, w->rank)", window, local)


@triton.jit
def pointer(window, local, peer):
    """The same place as `local` in the peer's part; null if only its proxy reaches that."""
    base = _call(_SOURCE, "covey_device_pointer(w, narrow(a))", window, peer)
    return tl.where(base != 0, base + offset(window, local), 0).to(local.dtype)


@triton.jit
def status(window):
    """The group's failure, if any. It reads the host's memory, so ask only now and then."""
    return _call(_SOURCE, "BY_ONE(covey_device_status(w))", window)


@triton.jit
def put(window, send, nbytes, peer, offset):
    code: tl.constexpr = "covey_device_put<COVEY_BLOCK>(w, (void *)a, b, narrow(c), d)"
    return _call(_SOURCE, code, window, send, nbytes, peer, offset)


@triton.jit
def get(window, recv, nbytes, peer, offset):
    code: tl.constexpr = "covey_device_get<COVEY_BLOCK>(w, (void *)a, b, narrow(c), d)"
    return _call(_SOURCE, code, window, recv, nbytes, peer, offset)


@triton.jit
def put_signal(window, send, nbytes, peer, offset, signal):
    code: tl.constexpr = (
        "covey_device_put_signal<COVEY_BLOCK>(w, (void *)a, b, narrow(c), d, narrow(e))"
    )
    return _call(_SOURCE, code, window, send, nbytes, peer, offset, signal)


@triton.jit
def signal(window, peer, signal):
    """It also follows what the program has stored through the peer's pointer."""
    code: tl.constexpr = "covey_device_signal<COVEY_BLOCK>(w, narrow(a), narrow(b))"
    return _call(_SOURCE, code, window, peer, signal)


@triton.jit
def atomic_add(window, value, peer, offset):
    code: tl.constexpr = "BY_ONE(covey_device_atomic_add(w, a, narrow(b), c))"
    return _call(_SOURCE, code, window, value, peer, offset)


@triton.jit
def fetch_add(window, value, peer, offset):
    """Gives what the integer held, or -1 if the call has failed."""
    code: tl.constexpr = "BY_ONE(covey_device_atomic_add(w, a, narrow(b), c, &held) ? ~0UL : held)"
    return _call(_SOURCE, code, window, value, peer, offset)


@triton.jit
def read_signal(window, signal):
    """Gives this rank's counter, or -1 if there is no such signal."""
    code: tl.constexpr = "BY_ONE(covey_device_read_signal(w, narrow(a), &held) ? ~0UL : held)"
    return _call(_SOURCE, code, window, signal)


@triton.jit
def wait_signal(window, signal, compare, value, timeout_ms=0):
    code: tl.constexpr = (
        "covey_device_wait_signal<COVEY_BLOCK>(w, narrow(a), covey_compare(b & ~7 ? 7 : b), c, d)"
    )
    return _call(_SOURCE, code, window, signal, compare, value, timeout_ms)


@triton.jit
def take_signal(window, signal, n=1, timeout_ms=0):
    code: tl.constexpr = "covey_device_take_signal<COVEY_BLOCK>(w, narrow(a), b, c)"
    return _call(_SOURCE, code, window, signal, n, timeout_ms)


@triton.jit
def flush(window, peer=-1):
    return _call(_SOURCE, "covey_device_flush<COVEY_BLOCK>(w, narrow(a))", window, peer)


@triton.jit
def barrier(window, timeout_ms=0):
    """Between ranks, not programs: one program of each rank makes it."""
    return _call(_SOURCE, "covey_device_barrier<COVEY_BLOCK>(w, a)", window, timeout_ms)
