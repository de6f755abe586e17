/* The processor's own counter, for times that are noted often and read seldom. It takes less than
 * half as long to read as the clock. */
#ifndef BASE_TICKS_H
#define BASE_TICKS_H

#include "base/clock.h"
#include "base/common.h"

static ALWAYS_INLINE uint64_t ticks_now(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return (uint64_t)clock_now();
#endif
}

/* One moment on both clocks, and the counter's pace since the library was loaded. */
struct sync {
    uint64_t ticks;
    int64_t wall; /* nanoseconds since 1970 */
    double nanoseconds_per_tick;
};

struct sync ticks_sync(void);

static inline int64_t ticks_to_wall(const struct sync *sync, uint64_t ticks)
{
    return sync->wall +
           (int64_t)((double)(int64_t)(ticks - sync->ticks) * sync->nanoseconds_per_tick);
}

static inline uint64_t ticks_from_wall(const struct sync *sync, int64_t wall)
{
    return sync->ticks +
           (uint64_t)(int64_t)((double)(wall - sync->wall) / sync->nanoseconds_per_tick);
}

#endif
