"""Turns a call of covey_device.cuh into inline PTX, so that the protocol is written only there.

NVRTC, which comes with PyTorch, compiles the call as a kernel with everything inlined. That
kernel's body becomes a block within Triton's.
"""

import ctypes
import functools
import re

import torch

from covey._paths import native_folder

# Inline PTX cannot define functions. Nor may it use shared memory, which would move Triton's own
# off its alignment, so a block shares a value through its barrier, bit by bit.
_BEFORE = """
#undef __noinline__
#define __noinline__ __attribute__((always_inline))
"""
_AFTER = """
typedef covey_detail::team<COVEY_BLOCK> block;

template <> __device__ __forceinline__ covey_u64 block::share(covey_u64 value) const
{
    covey_u64 shared = 0;
#pragma unroll 1
    for (int bit = 0; bit < 64 && __syncthreads_or(me == 0 && value >> bit); bit++)
        shared |= covey_u64(__syncthreads_or(me == 0 && value >> bit & 1) != 0) << bit;
    return shared;
}

/* Triton takes a scalar to be the same in all threads. */
#define BY_ONE(...) (block().sync(), block().share(block().me == 0 ? covey_u64(__VA_ARGS__) : 0))

/* What does not fit stays invalid. */
COVEY_DEVICE_FN int narrow(long value)
{
    return value == int(value) ? int(value) : -2;
}
"""

SOURCE = _BEFORE + (native_folder() / "include" / "covey_device.cuh").read_text() + _AFTER


@functools.cache
def _nvrtc() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(f"libnvrtc.so.{str(torch.version.cuda).split('.')[0]}")
    except OSError as problem:
        raise RuntimeError(
            f"covey.triton needs NVRTC, which comes with PyTorch's builds for CUDA: {problem}"
        ) from None


def _compile(source: str) -> str:
    nvrtc, program, size = _nvrtc(), ctypes.c_void_p(), ctypes.c_size_t()
    options = (ctypes.c_char_p * 2)(b"--gpu-architecture=compute_80", b"--std=c++17")
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"covey.cu", 0, None, None)
    failed = nvrtc.nvrtcCompileProgram(program, len(options), options)
    result = "ProgramLog" if failed else "PTX"
    nvrtc[f"nvrtcGet{result}Size"](program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    nvrtc[f"nvrtcGet{result}"](program, text)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    if failed:
        raise RuntimeError(f"NVRTC could not compile covey_device.cuh:\n{text.value.decode()}")
    return text.value.decode()


def _body(ptx: str) -> str:
    """The kernel's statements, with names that are not Triton's, and a jump for each return."""
    ptx = re.sub(r"//.*", "", ptx)
    if re.search(r"\.(func|shared)\b|^\.(global|const)\b", ptx, re.MULTILINE):
        raise RuntimeError("this NVRTC does not compile covey_device.cuh into one piece of code")
    body = ptx[ptx.index("{", ptx.index(".entry")) + 1 : ptx.rindex("}")]
    registers = "|".join(re.findall(r"%(\w+)<\d+>", body))
    body = re.sub(rf"%({registers})(?=[\d<])", r"%covey_\1", body).replace("$", "covey_")
    return "{" + re.sub(r"\b(ret|exit);", "bra covey_end;", body) + "covey_end:\n}"


@functools.cache
def inline(source: str, expression: str, count: int) -> str:
    """PTX that sets $0 to `expression`, whose 64-bit operands are the window `w`, `a`, `b`, ..."""
    reads = "".join(
        f'long {name}; asm volatile("mov.b64 %0, OPERAND_{number};" : "=l"({name}));'
        for number, name in enumerate(["address", *"abcde"][:count], 1)
    )
    kernel = f"""{source}
    extern "C" __global__ void call()
    {{
        {reads}
        auto w = (const covey_device_window *)address;
        covey_u64 held = 0;
        asm volatile("mov.b64 OPERAND_0, %0;" : : "l"(long({expression})) : "memory");
    }}"""
    return _body(_compile(kernel)).replace("OPERAND_", "$")
