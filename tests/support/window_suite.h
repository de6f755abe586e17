/* What one-sided calls promise, on any memory and over any link. All ranks of a job make these
 * calls alike, each with its own venue. They make their own windows, and take any number of ranks.
 */
#ifndef SUPPORT_WINDOW_SUITE_H
#define SUPPORT_WINDOW_SUITE_H

#include "support/window_rig.h"

/* Puts and gets of up to `most` bytes, in every manner, at odd addresses. */
void suite_transfers(struct rank *self, const struct venue *venue, size_t most);
/* Signals, every comparison, takes, and atomic adds that contend. */
void suite_counters(struct rank *self, const struct venue *venue);
/* The order of calls, flushes, barriers, and a target that makes no call. */
void suite_order(struct rank *self, const struct venue *venue);
/* Those three. */
void suite_all(struct rank *self, const struct venue *venue, size_t most);

/* Rank 0 sends rank 1 that many puts with a signal, through a ring of slots with credits. */
void suite_rounds(struct rank *self, const struct venue *venue, uint64_t rounds);

/* This thread drives all the ranks, in groups and without the venue's stream. */
void suite_one_thread(covey_comm *const *comms, int size, const struct venue *venue);

#endif
