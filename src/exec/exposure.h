/* A window as the executors see it: where each rank's part lies, and the counters beside it.
 *
 * A part that this process has mapped is written and read in place. Any other is reached by packets
 * to its owner, whose proxy does the same to its own part; see exec/access.h. */
#ifndef EXEC_EXPOSURE_H
#define EXEC_EXPOSURE_H

#include "base/list.h"
#include "trace/trace.h"

/* The barrier has a counter for each of its rounds, after the user's. */
#define BARRIER_ROUNDS 17
#define WINDOW_COUNTERS (COVEY_SIGNALS + BARRIER_ROUNDS)

static_assert(MAX_RANKS <= 1 << BARRIER_ROUNDS, "each round doubles the distance");

/* Beside each part, in memory that the host's ranks share. Starts as zeroes. */
struct panel {
    alignas(CACHE_PAIR) _Atomic uint32_t closed; /* its owner has freed the window */
    struct counter {
        alignas(CACHE_LINE) _Atomic uint64_t value;
        _Atomic uint64_t seal; /* of a barrier's round; see device/dispatch.h */
    } counters[WINDOW_COUNTERS];
};

/* All NULL unless this rank's processor can address it. On a GPU that goes for `base` alone, and
 * the counters are the berth's. */
struct part {
    char *base;
    struct panel *panel;
    struct bell *bell; /* its owner's */
};

struct exposure {
    uint32_t serial; /* the same on all ranks, and never used again on the communicator */
    size_t bytes;
    struct mates mates;
    struct part *parts;    /* by seat */
    bool is_common;        /* every rank has mapped every part */
    _Atomic size_t queued; /* calls that have yet to reach their part, which none may overtake */
    struct list listed;    /* in its mailbox, until it is closed */

    /* NULL unless this rank is on a GPU. */
    struct berth *berth; /* see stream/berth.h */
    struct door *door;

    _Atomic int holds; /* the user's handle, and each request */
    void (*release)(struct exposure *exposure);
};

static inline void exposure_hold(struct exposure *exposure)
{
    atomic_fetch_add_explicit(&exposure->holds, 1, memory_order_relaxed);
}

static inline void exposure_drop(struct exposure *exposure)
{
    if (atomic_fetch_sub_explicit(&exposure->holds, 1, memory_order_acq_rel) == 1)
        exposure->release(exposure);
}

static ALWAYS_INLINE bool exposure_has(const struct exposure *exposure, size_t offset, size_t bytes)
{
    return offset <= exposure->bytes && bytes <= exposure->bytes - offset;
}

/* NULL if only the rank's proxy reaches it. */
static ALWAYS_INLINE const struct part *exposure_part(const struct exposure *exposure, int rank)
{
    int seat = mates_seat(&exposure->mates, rank);
    return seat >= 0 && exposure->parts[seat].panel ? &exposure->parts[seat] : NULL;
}

static ALWAYS_INLINE const struct part *exposure_own(const struct exposure *exposure)
{
    return &exposure->parts[exposure->mates.seat];
}

/* Where a buffer lies in this rank's part, or 0 if it does not. */
static inline size_t exposure_offset(const struct exposure *exposure, const void *buffer)
{
    size_t offset = (uintptr_t)buffer - (uintptr_t)exposure_own(exposure)->base;
    return offset < exposure->bytes ? offset : 0;
}

static ALWAYS_INLINE bool part_is_closed(const struct part *part)
{
    return atomic_load_explicit(&part->panel->closed, memory_order_relaxed);
}

static ALWAYS_INLINE void part_signal(const struct part *part, int counter)
{
    /* Orders this thread's earlier writes before the signal. */
    atomic_fetch_add_explicit(&part->panel->counters[counter].value, 1, memory_order_release);
    bell_ring(part->bell);
}

/* A round of a barrier. `seal` may be 0. */
static inline void part_signal_round(const struct part *part, int counter, uint64_t seal)
{
    if (seal)
        atomic_store_explicit(&part->panel->counters[counter].seal, seal, memory_order_relaxed);
    part_signal(part, counter);
}

/* Once the round's signal has been taken. */
static inline uint64_t part_take_seal(const struct part *part, int counter)
{
    return atomic_exchange_explicit(&part->panel->counters[counter].seal, 0, memory_order_relaxed);
}

static ALWAYS_INLINE uint64_t part_add(const struct part *part, size_t offset, uint64_t value)
{
    return atomic_fetch_add((_Atomic uint64_t *)(void *)(part->base + offset), value);
}

static ALWAYS_INLINE bool part_holds(const struct part *part, int counter, covey_compare compare,
                                     uint64_t value)
{
    /* For each comparison, a bit for each outcome that satisfies it: less, equal, greater. */
    static const uint8_t outcomes[] = {[COVEY_EQ] = 2, [COVEY_NE] = 5, [COVEY_LT] = 1,
                                       [COVEY_LE] = 3, [COVEY_GT] = 4, [COVEY_GE] = 6};
    uint64_t held =
        atomic_load_explicit(&part->panel->counters[counter].value, memory_order_acquire);
    return outcomes[compare] >> ((held >= value) + (held > value)) & 1;
}

/* False if the counter holds less. Others may wait for it to fall. */
static ALWAYS_INLINE bool part_take(const struct part *part, int counter, uint64_t n)
{
    _Atomic uint64_t *word = &part->panel->counters[counter].value;
    uint64_t held = atomic_load_explicit(word, memory_order_relaxed);
    while (held >= n)
        if (atomic_compare_exchange_weak(word, &held, held - n)) {
            bell_ring(part->bell);
            return true;
        }
    return false;
}

#endif
