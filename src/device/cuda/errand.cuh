/* The kernel that makes the copies which the host chooses after it was enqueued. */
#ifndef DEVICE_CUDA_ERRAND_CUH
#define DEVICE_CUDA_ERRAND_CUH

#include "device/cuda/combine.cuh"

extern "C" __global__ void __launch_bounds__(SCRIPT_THREADS) covey_errand(const errand *e)
{
    for (uint32_t i = 0, n = e->n_copies; i < n; i++) {
        errand_copy copy = e->copies[i];
        char *to = (char *)copy.to;
        uint32_t first = (blockIdx.x + i) % gridDim.x * blockDim.x;
        copy_bytes(&to, 1, (const char *)copy.from, copy.bytes,
                   {first + threadIdx.x, gridDim.x * blockDim.x});
    }
}

#endif
