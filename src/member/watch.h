/* Finds out why a wait goes on, and ends it when it is hopeless or its deadline has passed. It
 * looks from the side, at the ranks' histories and at the kernel's word on their processes, and can
 * only set the failure word. */
#ifndef MEMBER_WATCH_H
#define MEMBER_WATCH_H

#include "member/blame.h"
#include "member/mesh/mesh.h"

enum presence { PRESENT, LEFT, DEAD };

/* A rank has left if it destroyed its handle or its process ended in good order. All that a rank
 * sent is visible once this says that it is gone. */
enum presence watch_presence(const struct member *member, int rank);

/* Has the record of a rank on another host brought up to date, by and by. */
void watch_ask(const struct member *member, int rank);

/* Asks a rank for a sign of life, and gives for how long that question has been open by pulse_now.
 * A live rank's may stay open for a PULSE_PERIOD, and a dead one's for ever. Ranks of this process
 * and those that have left give 0. Thread-safe, and it waits for nobody. */
int64_t watch_silence(const struct member *member, int rank);

/* Where a rank is, relative to a collective. */
enum standing { STANDING_BEFORE, STANDING_INSIDE, STANDING_PAST };

/* One call's wait. The waiter fills in the first part and zeroes the rest. */
struct stall {
    const struct signature *signature;
    int64_t timeout, warn_after; /* durations */
    int peer;                    /* whom it needs right now, or -1 */
    bool wants_room;             /* it needs that peer to read, and not to send */
    bool blocks;                 /* a caller waits for it */
    uint64_t moves;              /* changes whenever the call gets any further */
    /* What a wait for a signal looks at, if the host can read it. */
    const _Atomic uint64_t *counter;
    /* For a call that the histories do not follow to its end, or else NULL. */
    enum standing (*standing)(const struct stall *stall, int rank);

    int64_t since, due; /* of the first look, and of the next */
    bool warned;
    bool excused; /* its deadline has been put off, since this process stood still */
    bool shown;   /* in the rank's record, until blame_withdraw */
    int next_probe;
    int passed; /* 1 + a peer that had finished this call at the last look */
    uint64_t moves_then;
    struct inquiry inquiry;
};

/* A rank of another host gets the benefit of the doubt. */
bool watch_has_entered(const struct member *member, int rank, const struct stall *stall);

/* Among the ranks that a collective, or a receive from anyone, may still need. It asks nobody, and
 * sets `rank` unless it gives 0. */
int64_t watch_longest_silence(const struct member *member, const struct stall *stall, int *rank);

/* How often a wait is worth a look. */
int64_t watch_interval(const struct member *member);

/* Looks at a collective that cannot go on, unless `stall->due` is still to come. The caller tries
 * the call again between two looks. Gives the communicator's status. */
covey_status watch_collective(struct member *member, struct stall *stall, int64_t now);

/* Listens for the silence of any rank, for a receive from anyone. One such stall does for all. */
void watch_anyone(struct member *member, struct stall *stall, int64_t now);

/* Keeps a message's deadline, and listens for its peer. Gives the communicator's status. */
covey_status watch_message(struct member *member, struct stall *stall, int64_t now);

/* "allreduce #7 (...) cannot finish: rank 2 (...) has died" */
void watch_describe_loss(struct text *text, const struct member *member,
                         const struct signature *signature, int rank, enum presence presence);

#endif
