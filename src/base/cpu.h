/* Hints to the processor. */
#ifndef BASE_CPU_H
#define BASE_CPU_H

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
