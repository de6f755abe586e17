/* The evidence for a verdict: what each rank of a communicator was doing, with like ranks folded.
 */
#ifndef CLI_WHY_EXHIBITS_H
#define CLI_WHY_EXHIBITS_H

#include "why/finding.h"

struct exhibit {
    const struct band *band;
    struct ranks ranks; /* by name, unless `are_own` */
    bool are_own;       /* nothing is known of them but their numbers in the band */
    char state[1400];
    int64_t waited; /* the longest among them, or 0 */
};

struct exhibits {
    struct exhibit *at; /* those of a band in a row */
    size_t count;
    size_t bands_left_out;
};

struct exhibits exhibits_list(const struct scene *scene, const struct findings *findings);
void exhibits_free(struct exhibits *exhibits);

#endif
