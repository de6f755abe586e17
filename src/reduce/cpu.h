/* The processor state that kernels depend on: the floating-point mode and the store buffers.
 *
 * The standard mode rounds to nearest even, keeps subnormals and traps nothing. Reading the mode is
 * cheap and writing it is not, so it is written only for a caller who has changed it. The memory
 * clobbers keep a kernel's loads and stores, and so its arithmetic, between enter and leave. */
#ifndef REDUCE_CPU_H
#define REDUCE_CPU_H

#include "base/common.h"

#if defined(__x86_64__)

/* MXCSR. Its low six bits only record exceptions. */
typedef uint32_t float_mode;
#define FLOAT_MODE_CONTROLS 0xffc0u
#define FLOAT_MODE_STANDARD 0x1f80u

static ALWAYS_INLINE float_mode float_mode_get(void)
{
    float_mode mode;
    __asm__ volatile("stmxcsr %0" : "=m"(mode) : : "memory");
    return mode;
}

static ALWAYS_INLINE void float_mode_set(float_mode mode)
{
    __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory");
}

/* Orders non-temporal stores before any later store, such as the flag that publishes them. */
static ALWAYS_INLINE void stream_fence(void)
{
    __asm__ volatile("sfence" : : : "memory");
}

#elif defined(__aarch64__)

/* FPCR. */
typedef uint64_t float_mode;
#define FLOAT_MODE_CONTROLS UINT64_MAX
#define FLOAT_MODE_STANDARD 0u

static ALWAYS_INLINE float_mode float_mode_get(void)
{
    float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode) : : "memory");
    return mode;
}

static ALWAYS_INLINE void float_mode_set(float_mode mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

static ALWAYS_INLINE void stream_fence(void)
{
    __asm__ volatile("dmb ishst" : : : "memory");
}

#else
#error "Covey runs on x86-64 and AArch64."
#endif

static ALWAYS_INLINE bool float_mode_standard(float_mode mode)
{
    return LIKELY((mode & FLOAT_MODE_CONTROLS) == FLOAT_MODE_STANDARD);
}

/* Sets the standard mode, and returns the caller's for float_mode_leave. */
static ALWAYS_INLINE float_mode float_mode_enter(void)
{
    float_mode callers = float_mode_get();
    if (!float_mode_standard(callers))
        float_mode_set(FLOAT_MODE_STANDARD);
    return callers;
}

static ALWAYS_INLINE void float_mode_leave(float_mode callers)
{
    if (!float_mode_standard(callers))
        float_mode_set(callers);
}

#endif
