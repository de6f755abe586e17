#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <vector_types.h>

#include <chrono>
#include <string>

#include "standin.h"

#undef __device__
#undef __forceinline__
#undef __global__
#undef __grid_constant__
#undef __launch_bounds__
#undef __noinline__
#undef __shared__
#define __device__
#define __forceinline__ inline
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __noinline__
#define __shared__
#define __builtin_assume(fact)
#define __syncthreads()
#define __syncthreads_and(condition) (condition)

static const uint3 threadIdx = {0, 0, 0}, blockDim = {1, 1, 1};
static thread_local uint3 blockIdx, gridDim;

/* In place of order.cuh. */
#define DEVICE_CUDA_ORDER_CUH

static uint32_t acquire(const uint32_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

template <class T, class V> static void release(T *word, V value)
{
    __atomic_store_n(word, (T)value, __ATOMIC_RELEASE);
}

template <class T> static T peek(const T *word)
{
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

template <class T> static void poke(T *word, T value)
{
    __atomic_store_n(word, value, __ATOMIC_RELAXED);
}

static uint32_t count_in(uint32_t *word)
{
    return __atomic_fetch_add(word, 1, __ATOMIC_ACQ_REL);
}

/* Only a kernel that waits asks for the time. */
static int64_t nanoseconds()
{
    standin::relax();
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

#include "device/cuda/kernels.cu"

template <class Argument, void body(Argument)>
static std::function<void()> bind(unsigned blocks, const void *argument)
{
    return [blocks, copy = *static_cast<const Argument *>(argument)] {
        for (gridDim.x = blocks, blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
            body(copy);
    };
}

standin::kernel *standin::kernel_named(const char *name)
{
    if (std::string(name) == "covey_run")
        return bind<script, covey_run>;
    return std::string(name) == "covey_errand" ? bind<const errand *, covey_errand> : nullptr;
}
