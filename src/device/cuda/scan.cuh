/* Looks for a NaN in a call's input. */
#ifndef DEVICE_CUDA_SCAN_CUH
#define DEVICE_CUDA_SCAN_CUH

#include "device/cuda/element.cuh"
#include "device/cuda/order.cuh"
#include "device/script.h"

template <class T> INLINE uint64_t first_nan(const scan &p)
{
    uint64_t threshold = blemish_threshold(p.dtype), threads = (uint64_t)gridDim.x * blockDim.x;
    uint64_t i = (uint64_t)blockIdx.x * blockDim.x + threadIdx.x;
    while (i < p.count && (((const T *)p.elements)[i] & (T)~T{0} >> 1) <= threshold)
        i += threads;
    return i;
}

/* The blemish lies across the bus, so only a thread that has found one looks at it. */
extern "C" __global__ void __launch_bounds__(SCRIPT_THREADS)
    covey_scan(const __grid_constant__ scan p)
{
    uint64_t threshold = blemish_threshold(p.dtype);
    uint64_t found = threshold >> 32   ? first_nan<uint64_t>(p)
                     : threshold >> 16 ? first_nan<uint32_t>(p)
                     : threshold >> 8  ? first_nan<uint16_t>(p)
                                       : first_nan<uint8_t>(p);
    if (found >= p.count || peek(&p.blemish->is_found))
        return;
    for (int i = 0; i < SIGNATURE_WORDS; i++)
        poke(&p.blemish->signature[i], p.signature[i]);
    poke(&p.blemish->element, p.first + found);
    poke(&p.blemish->found_at, nanoseconds());
    release(&p.blemish->is_found, 1);
}

#endif
