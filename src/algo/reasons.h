/* Puts into words why the tuner has chosen as it did, for the log and for `covey explain`. */
#ifndef ALGO_REASONS_H
#define ALGO_REASONS_H

#include "algo/tuner.h"

/* What the tuner met on the way to a choice. */
struct grounds {
    const char *objection; /* to the algorithm that COVEY_ALGO names, or NULL */

    /* On one host. */
    const char *rule;    /* the reason of the one that fits */
    size_t wanted_bytes; /* of a message, before it was made to fit */

    /* On several, with the choice first. */
    size_t count;
    struct candidate candidates[SURVEY_MOST];
};

void reasons_give(struct text *why, const struct tuner *tuner, const struct signature *signature,
                  const struct choice *choice, const struct grounds *grounds);

#endif
