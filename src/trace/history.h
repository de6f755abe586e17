/* One rank's latest collectives, kept where its peers can read them. A rank that stalls looks here
 * to learn whether a peer made another call, has yet to make it, or has gone past it.
 * One thread at a time writes, with plain stores; any number read. */
#ifndef TRACE_HISTORY_H
#define TRACE_HISTORY_H

#include "trace/signature.h"

#define HISTORY_LENGTH 64

struct history {
    _Atomic uint64_t entered, finished; /* the sequence numbers of the latest such calls */
    struct history_entry {
        _Atomic uint64_t words[3]; /* a signature; the sequence number is 0 while it changes */
    } entries[HISTORY_LENGTH];
};

static inline void history_enter(struct history *history, const struct signature *signature)
{
    uint64_t words[3] = {signature->sequence, signature->count, signature->manner};
    struct history_entry *entry = &history->entries[words[0] % HISTORY_LENGTH];
    /* Each release keeps the store before it in front, for history_find's second look. */
    atomic_store_explicit(&entry->words[0], 0, memory_order_relaxed);
    atomic_store_explicit(&entry->words[1], words[1], memory_order_release);
    atomic_store_explicit(&entry->words[2], words[2], memory_order_release);
    atomic_store_explicit(&entry->words[0], words[0], memory_order_release);
    atomic_store_explicit(&history->entered, words[0], memory_order_release);
}

/* Whoever sees this also sees all that the call sent. */
static inline void history_finish(struct history *history, uint64_t sequence)
{
    atomic_store_explicit(&history->finished, sequence, memory_order_release);
}

/* False if that call has not been made, or is too long ago. */
bool history_find(const struct history *history, uint64_t sequence, struct signature *out);

#endif
