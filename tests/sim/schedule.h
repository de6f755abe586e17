/* What befalls a simulated job, as drawn from a seed. */
#ifndef SIM_SCHEDULE_H
#define SIM_SCHEDULE_H

#include "base/common.h"

#define MOST_FAULTS 8
#define HUGE_SIZE 10000
#define HUGE_EVERY 2500 /* seeds */

enum fault_kind {
    FAULT_CRASH,
    FAULT_RESET,
    FAULT_LEAVE,
    FAULT_FREEZE,
    FAULT_CUT,
    FAULT_LAG,
    FAULT_KINDS
};

/* A fault falls just before a letter is sent, so that it hits the protocol at work. */
enum cue { CUE_ANY, CUE_FIRST_WAVE, CUE_SECOND_WAVE, CUE_DECISION, CUE_PING, CUES };

struct fault {
    enum fault_kind kind;
    enum cue cue;
    int64_t countdown; /* of letters with that cue; it has fallen once this is below 0 */
    enum { AIM_SENDER, AIM_LOWEST, AIM_ANY, AIM_FIRST } aim;
    int breadth;      /* how many ranks it hits */
    bool scattered;   /* or in a row */
    int64_t duration; /* of those that end */
    int first, step;  /* the ranks, once it has fallen */
};

struct schedule {
    uint64_t seed;
    int size;
    int64_t latency, patience, timeout;
    int64_t spread; /* of the moments at which ranks make their calls */
    int agrees;     /* before the shrink */
    bool uneven;    /* some ranks make fewer */
    int n_spares;   /* healthy ranks that the shrink excludes: these and every second after it */
    int first_spare;
    bool callers_lie; /* they exclude silent ranks that do go on, to show that the judge sees it */
    int n_faults;
    struct fault faults[MOST_FAULTS];
};

struct schedule schedule_draw(uint64_t seed);

bool schedule_spares(const struct schedule *schedule, int rank);

#endif
