/* A trial is a job of fresh processes that starts twice. The first time, one call of one rank
 * fails. It passes if:
 *
 * - the victim gets right results, or an error whose sentence names the cause;
 * - the others get right results or an error, and all ranks end in time;
 * - no error blames the user, as with "another secret";
 * - the second start works, unless it needs a library that was missing, which is looked for once;
 * - after each, no rank holds more than it does when nothing fails. */
#ifndef FAULTS_TRIAL_H
#define FAULTS_TRIAL_H

#include <pthread.h>

#include "faults/tally.h"
#include "faults/trap.h"
#include "faults/ways.h"

enum { HARMED, UNHARMED, ATTEMPTS };

struct trial {
    const struct way *way;
    int victim;
    struct fault fault;          /* zeroes for a census */
    const struct tally *allowed; /* by attempt; NULL in a census */
    bool is_usual;               /* more than one census has seen its path */
};

/* What a trial's processes share. */
struct stage {
    int64_t timeout_ms; /* of the first attempt */
    pthread_barrier_t barrier;
    struct trap trap;
    struct shared_store store;
    struct handover handovers[ATTEMPTS];
    struct outcome {
        covey_status status;
        char sentence[1280];
        struct tally kept[ATTEMPTS];
    } outcomes[MOST_RANKS];
};

/* In a rank's own process. It ends that as a check does. */
void rank_live(const struct trial *trial, struct stage *stage, int rank);

enum result { MISSED, SURVIVED, REPORTED, FAILED, RESULTS };

/* Gives this process a network of its own for its trials, perhaps with TWO_MACHINES on it. */
struct stage *stage_open(bool with_machines);
/* Before the way's first trial, in an ancestor of all. False if this machine lacks its libfabric.
 */
bool stage_prepare_for(const struct way *way);
/* It prints what has failed. A census is MISSED unless it fails. */
enum result trial_run(const struct trial *trial, struct stage *stage);
/* "tcp 0 malloc 5f3a09c2 1": the way, the victim, the call, its site and its occurrence. */
void trial_name(const struct trial *trial, char *out, size_t bytes);
/* What addr2line takes. */
uintptr_t code_offset(const void *address);

#endif
