/* Passing the id through a key-value store, in a few operations per rank. All state is in the
 * store, under the prefix, and each key has one writer:
 *
 *   notice    rank 0's latest, with the number of its turn
 *   turn-T    exists once turn T has begun, since a store can only wait for a key to appear
 *   rank-R    the last turn that rank R took
 *
 * A rank takes no turn twice, none that is over, and none from before a restart that its launcher
 * counted. That leaves the offer of a rank 0 that was killed while it waited. Its id admits nobody,
 * and whoever tries it moves on if the next rank 0 has begun, or is to be expected. */
#ifndef START_STORE_H
#define START_STORE_H

#include "start/start.h"

covey_status store_meet(struct start *start, const covey_store *store, struct patience *patience);

/* For rank 0: takes a turn only to publish the last error. */
void store_give_up(struct start *start, const covey_store *store, covey_status status);

#endif
