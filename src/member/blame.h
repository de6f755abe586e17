/* Who is at fault for a wait. The rank that a call needs may be waiting itself, so each rank that
 * waits shows in its record whom it blames, and whoever needs it takes over that blame. A culprit's
 * name thus spreads along a chain of waits, one rank further with each look. */
#ifndef MEMBER_BLAME_H
#define MEMBER_BLAME_H

#include "member/member.h"

struct stall;

enum blame_kind {
    BLAME_NONE,
    BLAME_ABSENT, /* the rank has not made the call that is wanted of it */
    BLAME_QUIET,  /* it may have, but is slow to show a sign of life */
    BLAME_CIRCLE, /* it waits, and so does each rank that follows from there */
};

/* One word, as a record holds it. */
struct blame {
    uint64_t kind : 2, rank : 20;
    uint64_t hops : 20;     /* how many ranks wait between the culprit and this one */
    uint64_t quiet_ms : 22; /* for how long the culprit has shown no sign of life */
};

/* What a rank shows of the wait that its caller is blocked in. With `or_collective`, of one that
 * only holds up its later collectives too. */
struct blame blame_holdup(const struct trace_record *record, bool or_collective);
/* Whether a word from the network is a blame. */
bool blame_is_valid(uint64_t word, int size);

/* Shows whom the stall blames, if it holds up this rank. */
void blame_show(const struct member *member, struct stall *stall);
/* Takes that back, once the wait has ended well. After a failure it stays, for health_is_absent. */
void blame_withdraw(const struct member *member, enum holdup holdup);

/* Adds a clause that names the culprit, and gives it. */
struct blame blame_describe(struct text *text, const struct member *member,
                            const struct stall *stall);

/* Whether a wait with that deadline calls the culprit silent. */
bool blame_is_silence(struct blame blame, int64_t timeout);

#endif
