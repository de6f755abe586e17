/* Hints to the processor. */
#ifndef BASE_CPU_H
#define BASE_CPU_H

#include <stdbool.h>
#include <string.h>

/* Intel's processors for servers, whose last cache is spread over a mesh and hardly faster than
 * memory. */
static inline bool cpu_has_mesh(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_is("intel") && __builtin_cpu_supports("avx512bw");
#else
    return false;
#endif
}

/* AMD's, whose cores lie in groups with a cache each. Between those, memory is the faster way. */
static inline bool cpu_has_islands(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

/* Later instructions begin only once the earlier ones have ended. */
static inline void finish_loads(void)
{
#if defined(__x86_64__)
    __asm__ volatile("lfence" : : : "memory");
#endif
}

/* This thread is polling. */
static inline void spin_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Holds this thread, speculation included, until its stores have landed. Two ranks that swap flags
 * then look at about the same time. Else one looks early, steals the line that the other is about
 * to write, and both pay a second crossing, call after call. It orders nothing that code may rely
 * on. */
static inline void settle_stores(void)
{
#if defined(__x86_64__)
    __asm__ volatile("lock orl $0, -64(%%rsp); lfence" : : : "memory", "cc");
#endif
}

/* A long copy as one instruction, from whose length the processor sees whether to pass its caches
 * by. Later stores do not overtake it. */
static inline void copy_as_one(void *to, const void *from, size_t bytes)
{
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
#else
    memcpy(to, from, bytes);
#endif
}

/* Takes a cache line from whoever holds it, ahead of a write. Any address will do. */
static inline void prefetch_for_writing(const void *address)
{
#if defined(__x86_64__)
    /* The builtin would need a target flag. Processors without the instruction ignore it. */
    __asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

#endif
