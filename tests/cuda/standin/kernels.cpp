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

/* ThreadSanitizer knows no fences. */
static void fence_releases()
{
}

template <class T> static void release_fenced(T *word, T value)
{
    release(word, value);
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

/* In place of those of covey_device.cuh. */
#define COVEY_DEVICE_PRIMITIVES

namespace covey_detail
{

using ::nanoseconds, ::peek, ::poke, ::release;

static uint64_t acquire(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static uint64_t fetch_add(uint64_t *word, uint64_t value)
{
    return __atomic_fetch_add(word, value, __ATOMIC_ACQ_REL);
}

static void add(uint64_t *word, uint64_t value)
{
    fetch_add(word, value);
}

static bool swap_if(uint64_t *word, uint64_t expected, uint64_t value)
{
    return __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_RELAXED);
}

static void fence()
{
    __sync_synchronize();
}

template <int scope> struct team {
    unsigned me = 0, size = 1;

    void sync() const
    {
    }

    uint64_t share(uint64_t value) const
    {
        return value;
    }
};

} // namespace covey_detail

#include "../window_kernels.cu"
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
    if (std::string(name) == "covey_run_narrow")
        return bind<script, covey_run_narrow>;
    if (std::string(name) == "covey_snippet")
        return bind<snippet, covey_snippet>;
    if (std::string(name) == "covey_chore")
        return bind<chore, covey_chore>;
    if (std::string(name) == "covey_boxes")
        return bind<boxes, covey_boxes>;
    if (std::string(name) == "covey_scan")
        return bind<scan, covey_scan>;
    if (std::string(name) == "play")
        return bind<part, play>;
    return std::string(name) == "covey_errand" ? bind<const errand *, covey_errand> : nullptr;
}
