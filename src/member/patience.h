/* The clock of one wait during set-up: when to give up, when to say whom it is waiting for, and
 * when to ask the kernel about deaths, which ring no bell. */
#ifndef MEMBER_PATIENCE_H
#define MEMBER_PATIENCE_H

#include "base/clock.h"
#include "base/text.h"

#define JOINING "making the communicator"

struct lookout;

struct patience {
    struct lookout *lookout; /* or NULL; only a join has one */
    const char *name, *doing;
    int64_t start, deadline, warn_at, probe_at, probe_every;
};

/* `doing` begins each sentence about this wait. */
struct patience patience_begin(const char *name, const char *doing, int ranks, int64_t timeout,
                               int64_t warn_after);

/* Each is true once when its time has come: the warning once in all, the probe once per period. */
bool patience_should_warn(struct patience *patience, int64_t now);
bool patience_should_probe(struct patience *patience, int64_t now);

/* The earliest of the three times. */
int64_t patience_next(const struct patience *patience);

/* `whom` is a clause such as "rank 2 has not arrived". */
void patience_warn(const struct patience *patience, const char *whom);
void patience_describe_timeout(struct text *text, const struct patience *patience,
                               const char *whom);

/* Logs the warning if it is due. Past the deadline it sets the last error and gives a timeout. */
covey_status patience_check(struct patience *patience, const char *whom);

/* Sets the last error for a rank that hung up during a join, and gives COVEY_ERR_PEER_LOST. */
covey_status patience_report_loss(int rank, int pid);

/* Sleeps between two attempts, the longer the older the wait is. */
void patience_pause(const struct patience *patience);

/* What an interrupt or the lookout says. A failure has set the last error. */
covey_status patience_look_out(const struct patience *patience);

/* Sets the last error, for one that has shown no sign of life. */
covey_status patience_report_silence(const char *doing, const char *who, int64_t silence);

#endif
