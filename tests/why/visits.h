/* A communicator's counters and records of one operation, for a rank. */
#ifndef WHY_VISITS_H
#define WHY_VISITS_H

#include <stdio.h>
#include <string.h>

#include "support/check.h"

static inline void add_counter(void *total, const covey_counter *counter)
{
    covey_counter *sums = total;
    if (strcmp(counter->operation, sums->operation) != 0 || strcmp(counter->link, sums->link) != 0)
        return;
    sums->calls += counter->calls;
    sums->bytes += counter->bytes;
    sums->nanoseconds += counter->nanoseconds;
    sums->failures += counter->failures;
}

/* Over all algorithms. */
static inline covey_counter counted(covey_comm *comm, const char *operation, const char *link)
{
    covey_counter sums = {.operation = operation, .link = link};
    CHECK_OK(covey_comm_counters(comm, add_counter, &sums));
    return sums;
}

/* The records' own texts are gone, but for the last one's two here. */
struct kept {
    const char *operation;
    int count;
    covey_record first, last;
    char algorithm[32], origin[256];
};

static inline void keep_record(void *argument, const covey_record *record)
{
    struct kept *kept = argument;
    if (strcmp(record->operation, kept->operation) != 0)
        return;
    CHECK(record->issued_ns >= kept->last.issued_ns);
    kept->first = kept->count++ ? kept->first : *record;
    kept->last = *record;
    snprintf(kept->algorithm, sizeof kept->algorithm, "%s", record->algorithm);
    snprintf(kept->origin, sizeof kept->origin, "%s", record->origin);
}

static inline struct kept recorded(covey_comm *comm, const char *operation)
{
    struct kept kept = {.operation = operation};
    CHECK_OK(covey_comm_records(comm, keep_record, &kept));
    return kept;
}

#endif
