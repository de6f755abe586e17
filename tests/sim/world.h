/* A simulated job: the library's councils, over a clock and a network that only the seed decides.
 * Nothing in it reads the real time or starts a thread, so a seed replays exactly. */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include "base/clock.h"
#include "member/council/council.h"
#include "sim/schedule.h"

struct event {
    int64_t at;
    uint64_t order;
    /* False if a freeze or a cut holds it up. It comes again when any of those has ended. */
    bool (*happen)(void *subject);
    void *subject;
};

struct events {
    struct event *all;
    size_t count, room;
};

/* One version of a round's decree. */
struct version {
    struct version *next;     /* among all */
    struct version *previous; /* of the round before */
    uint64_t round;
    struct roll *decree;
    int holders; /* who have taken it and go on */
};

/* What a rank's program is doing. */
struct caller {
    enum { RESTS, VOTES, BUILDS, DONE } doing;
    int agrees;       /* that it has yet to make before it shrinks */
    struct vote vote; /* that it casts now or next */
    int64_t began;    /* the call, by its own clock */
    int64_t due;      /* the end of a rest or a build */
    uint64_t changes; /* of the world, when the call began */
    int vain_calls;   /* in a row, with nothing amiss */
    bool woken, lapsed;
};

struct node {
    struct council council;
    struct peer *peers; /* its list */
    int n_peers;
    struct peer **by_rank; /* in place of the world's buckets, once it has MANY_PEERS */
    struct caller caller;
    enum { RUNS, DEAD, LEFT } fate;
    bool epitaph;    /* it has left, but its port stays open */
    bool heir;       /* it has got the successor, in which it lives on */
    bool out;        /* it was told that the others have gone on */
    bool excludable; /* somebody has excluded it, or will */
    bool beats;
    int freezes, lags; /* that last */
    int64_t frozen_at, time_lost;
    uint32_t sides; /* a bit for each cut that it is beyond */
    struct version *taken;
    uint64_t answers; /* a digest of the agrees that have succeeded for it */
    int n_votes, room_for_votes;
    struct cast_vote {
        uint64_t round;
        struct vote vote;
    } * votes;
};

/* What a run has met with. */
#define SIGHTS(X)                                      \
    X(CRASH, "ranks crashed")                          \
    X(FREEZE, "freezes")                               \
    X(CUT, "partitions")                               \
    X(LAG, "spells of delay")                          \
    X(RESET, "resets of connections")                  \
    X(LEAVE, "ranks left early")                       \
    X(DECREE, "decrees")                               \
    X(STRAY, "decrees that left a silent rank behind") \
    X(REBUILD, "builds thrown away")                   \
    X(SUCCESSOR, "successors")                         \
    X(DENIAL, "calls without a quorum")                \
    X(TIMEOUT, "calls timed out")                      \
    X(OUT, "ranks told that the others have gone on")  \
    X(LETTER, "letters")

enum sighting {
#define SIGHT_ENUMERATOR(id, words) SAW_##id,
    SIGHTS(SIGHT_ENUMERATOR) SIGHTINGS
};

struct world {
    struct schedule schedule;
    uint64_t dice;
    bool tells; /* its story */
    int64_t now;
    uint64_t order;
    struct events heap, held_up;
    struct node *nodes;
    struct peer **buckets; /* by both ranks */
    size_t n_buckets;
    uint64_t connections;
    int epitaphs;

    int troubles;     /* freezes, cuts and lags that last */
    uint64_t changes; /* counts each fault's beginning and end */
    struct version *versions;
    uint64_t saw[SIGHTINGS];
    uint64_t digest;     /* of all that has happened */
    char violation[200]; /* the first broken promise, or empty */
};

extern struct world world;

/* ---- world.c ---- */

/* Plays the schedule to its end or to the first violation, and frees all that it took. */
void world_run(const struct schedule *schedule, bool tells);

void *allocate(size_t count, size_t bytes);
void *reallocate(void *old, size_t count, size_t bytes);
int roll(int sides);
/* From 0 to `most`. */
int64_t roll_time(int64_t most);
void later(int64_t delay, bool (*happen)(void *subject), void *subject);
void release_held_up(void);
/* A line of the story, about a rank or with NULL about none. */
__attribute__((format(printf, 2, 3))) void tell(const struct node *node, const char *format, ...);

static inline int rank_of(const struct node *node)
{
    return node->council.rank;
}

/* Like the library's, it stands still in a freeze. */
static inline int64_t clock_of(const struct node *node)
{
    return world.now - node->time_lost;
}

/* ---- network.c ---- */

extern const struct council_host network_host;

/* Makes the connections that a new communicator has. */
void network_open(void);
void network_free(void);
/* Ends the connections of a rank that has left or died. */
void network_unplug(struct node *node);
/* Breaks some of its connections, which loses part of what is on its way. */
void network_reset(struct node *node);

/* ---- caller.c ---- */

void caller_start(struct node *node);
/* Comes after every call into the rank's council. */
void caller_follow(struct node *node);
void caller_leave(struct node *node);

/* ---- faults.c ---- */

/* Lets fall the faults that wait for this letter, which is about to be sent. */
void faults_before(struct node *sender, const struct letter *letter);

/* ---- judge.c ---- */

__attribute__((format(printf, 1, 2))) void judge_object(const char *format, ...);
void judge_cast(struct node *node, const struct vote *vote);
/* The rank's caller has been given its council's decree. */
void judge_take(struct node *node);
/* The rank has died, or has left with no successor. */
void judge_lose(struct node *node);
/* Whether some rank goes on that has taken a decree which this one has not. */
bool judge_is_overtaken(const struct node *node);
void judge_end(void);
void judge_free(void);

#endif
