/* Finds the fastest way to make each call on one host. All ranks call it, and get the same. */
#ifndef CLI_TUNE_SEARCH_H
#define CLI_TUNE_SEARCH_H

#include "algo/profile.h"

/* What was found for one call and size. */
struct finding {
    struct profile_rule rule;
    size_t bytes;        /* of the larger buffer */
    double usual, tuned; /* microseconds, with the defaults and with the rule */
};

struct search {
    covey_comm *comm;
    size_t largest;
    /* Hears of each finding, and of the share of all work that is done. */
    void (*tell)(const struct finding *finding, double done);
};

/* Adds the rules that beat the defaults. */
covey_status search_rules(const struct search *search, struct profile *out);

#endif
