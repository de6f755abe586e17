/* Small things that every layer uses. */
#ifndef BASE_COMMON_H
#define BASE_COMMON_H

#include <assert.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "covey.h"

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

/* What two writers must keep apart: prefetchers fetch cache lines in pairs. */
#define CACHE_PAIR 128
#define CACHE_LINE 64

/* The most ranks of a communicator, and the most of them that share memory. */
#define MAX_RANKS 131072
#define HOST_MAX_RANKS 1024

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER(pointer, type, field) ((type *)(void *)((char *)(pointer)-offsetof(type, field)))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define COLD __attribute__((cold, noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t divide_up(size_t value, size_t unit)
{
    return value / unit + (value % unit != 0);
}

static inline size_t round_up(size_t value, size_t unit)
{
    return divide_up(value, unit) * unit;
}

#endif
