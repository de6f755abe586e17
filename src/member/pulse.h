/* The heartbeat of ranks that share memory, and the clock by which silence is measured.
 *
 * The service thread counts up in the seat of each of the process's ranks, whatever their own
 * threads are doing. Whoever listens notes a count and the time by its own clock, so the clocks of
 * two processes are never compared. Everything here is thread-safe. */
#ifndef MEMBER_PULSE_H
#define MEMBER_PULSE_H

#include "base/clock.h"
#include "base/list.h"

#define PULSE_PERIOD (100 * MILLISECOND)
#define SILENT_AFTER SECOND /* a rank is named as silent, though not yet given up */

struct member;

/* Starts as zeroes. */
struct pulse {
    _Atomic uint32_t *count; /* in its seat, for as long as it beats */
    struct list node;
    bool tells_deaths;
    _Atomic uint64_t *notes; /* by seat: a count, and when this rank first saw it */
    uint64_t *roll;          /* by seat: 1 + its count at `roll_at`, or 0 once that is used */
    int64_t roll_at;
};

/* For a member that has its seat. It holds the service thread until pulse_stop. */
covey_status pulse_start(struct member *member);
/* For a member that has its mesh. From now on each beat also asks the kernel about the next mate,
 * since other hosts do not see a death while a child of the dead process holds its sockets. */
void pulse_tell_deaths(struct member *member);
/* Both accept a pulse that never started. Only the second is for a forked child. */
void pulse_stop(struct member *member);
void pulse_free(struct member *member);

/* For how long this rank has seen a mate's count stand still. Up to a period means nothing. */
int64_t pulse_silence(const struct member *member, int seat);
uint32_t pulse_count(const struct member *member, int seat);

/* Gives a count that the mate had a moment ago, so that any other is a sign of life. All counts are
 * noted at once, so that whoever asks about each mate in turn waits for one beat and not for n. */
uint32_t pulse_call_roll(struct member *member, int seat);

/* Like clock_now, but it all but stands still while this process is stopped or its service thread
 * gets no time. The other ranks may have fared no better, so such time is held against nobody. */
int64_t pulse_now(void);

#endif
