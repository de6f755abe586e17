/* A bell is a futex word that sleepers arm and others ring, within a process or across several.
 *
 * A sleeper arms the bell, looks at its condition once more, and sleeps. A ringer first makes the
 * condition true. It pays one load and no fence, so it can miss a bell that is being armed at that
 * very moment. The sleep after a fresh arming is therefore kept short: by its end the ringer's
 * store is long visible, and every later ringer sees the armed bell. */
#ifndef BASE_BELL_H
#define BASE_BELL_H

#include "base/common.h"

struct bell {
    _Atomic uint32_t word; /* odd while armed; each ring makes it the next even number */
};

/* A bell as one sleeper armed it. */
struct armed_bell {
    struct bell *bell;
    uint32_t word;
    bool fresh;
};

void bell_wake(struct bell *bell, uint32_t word);

static inline void bell_ring(struct bell *bell)
{
    atomic_signal_fence(memory_order_seq_cst); /* the compiler, at least, keeps the order */
    uint32_t word = atomic_load_explicit(&bell->word, memory_order_relaxed);
    if (UNLIKELY(word & 1))
        bell_wake(bell, word);
}

struct armed_bell bell_arm(struct bell *bell);

/* Sleeps until one of the bells rings, for `nanoseconds` at most. It may return early. */
void bell_sleep(const struct armed_bell *bells, size_t count, int64_t nanoseconds);

#endif
