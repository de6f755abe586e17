/* Ordered accesses to words that other kernels, other GPUs and the hosts share, and the clock. */
#ifndef DEVICE_CUDA_ORDER_CUH
#define DEVICE_CUDA_ORDER_CUH

#include <stdint.h>

static __device__ __forceinline__ uint32_t acquire(const uint32_t *word)
{
    uint32_t value;
    asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

static __device__ __forceinline__ void release(uint32_t *word, uint32_t value)
{
    asm volatile("st.release.sys.u32 [%0], %1;" : : "l"(word), "r"(value) : "memory");
}

static __device__ __forceinline__ void release(uint64_t *word, uint64_t value)
{
    asm volatile("st.release.sys.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
}

/* These two order nothing. */
template <class T> static __device__ __forceinline__ T peek(const T *word)
{
    return *(const volatile T *)word;
}

template <class T> static __device__ __forceinline__ void poke(T *word, T value)
{
    *(volatile T *)word = value;
}

/* A release in two parts, so that several words share one fence, which is a trip over the bus. */
static __device__ __forceinline__ void fence_releases()
{
    asm volatile("fence.acq_rel.sys;" : : : "memory");
}

template <class T> static __device__ __forceinline__ void release_fenced(T *word, T value)
{
    poke(word, value);
}

/* Adds one and gives the count before, in order with the rest of this GPU. */
static __device__ __forceinline__ uint32_t count_in(uint32_t *word)
{
    uint32_t before;
    asm volatile("atom.acq_rel.gpu.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(word) : "memory");
    return before;
}

static __device__ __forceinline__ int64_t nanoseconds()
{
    int64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

#endif
