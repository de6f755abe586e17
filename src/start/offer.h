/* What the ways to pass an id share. */
#ifndef START_OFFER_H
#define START_OFFER_H

#include "start/start.h"

/* How long rank 0 spends on telling others of an end that it has reached already. */
#define FAREWELL_TIME (5 * SECOND)

/* For rank 0: turns the notice into an offer, or into the failure that this returns. */
covey_status offer_make(const struct start *start, struct notice *notice);

/* Joins at the notice's id, or reports its failure. */
covey_status offer_take(struct start *start, const struct notice *notice, struct lookout *lookout);

/* As patience_check, with the communicator's name in front of a timeout. */
covey_status offer_check_clock(struct patience *patience, const char *whom);

#endif
