/* How ranks that share no memory reach a decree, whoever dies, freezes or is cut off meanwhile.
 *
 * It is Paxos over a tree. The lowest rank that is not lost leads. A first wave gathers the votes,
 * and any proposal that was accepted before; a second has the proposal accepted; then the news of
 * the decision floods the mesh. A rank that finds its child lost asks that one's children.
 *
 * The dead need no majority: a wave that has heard from every live rank goes through. One that
 * leaves a silent rank behind needs more than half of all who may have voted in the round, the dead
 * among them too, since those may have let the silent ones decide before they died. A rank takes a
 * decree only if it has accepted it, so whoever has gone on is known to any later quorum.
 *
 * This is a state machine with no thread, lock, clock or socket of its own. A host gives it those:
 * the mesh in the library, and a simulator in the tests. */
#ifndef MEMBER_COUNCIL_COUNCIL_H
#define MEMBER_COUNCIL_COUNCIL_H

#include "member/council/letter.h"

/* What a council knows of one other rank. The host keeps it, and it starts as zeroes. */
struct acquaintance {
    int64_t asked_at, heard_at; /* of the open ping, or 0; and of its last letter */
    uint64_t requested;         /* the last wave that it was sent on this connection */
    uint64_t round, took_part;
    int32_t below, above;
    bool out_of_reach; /* the host's word, before council_part, that it was silent until then */
    enum ending {
        ENDING_NONE,
        ENDING_ORDERLY, /* it is gone or out, and all that it ever sent here has come */
        ENDING_ABRUPT,
        ENDING_UNHEARD /* abrupt, and it was silent until then */
    } ending;
};

struct council;

/* None of these calls back into the council. */
struct council_host {
    int64_t (*now)(struct council *council); /* above 0 */
    /* Begins to connect to the rank, if need be. NULL if memory is short. */
    struct acquaintance *(*reach)(struct council *council, int rank);
    /* After how long without an answer the rank is silent; `patience`, or less. */
    int64_t (*patience)(struct council *council, int rank);
    /* In order, to a rank or to all that are connected. Without a connection, nothing is sent. */
    void (*send)(struct council *council, int rank, const struct letter *letter);
    void (*flood)(struct council *council, const struct letter *letter);
};

enum upshot {
    UPSHOT_NONE,
    UPSHOT_DECIDED, /* see `decree` */
    UPSHOT_DENIED,  /* no quorum, and the vote has been taken back */
    UPSHOT_OUT,     /* the others have gone on without this rank, for good */
};

/* Each ancestor in the tree, and the leader. */
#define ASKERS_MAX 20

/* One rank's part in the current wave. */
struct relay {
    uint64_t wave;      /* or 0 */
    struct roll *tally; /* of its subtree; the leader's is the whole tree */
    struct roll *basis; /* in a second wave, the first one's tally */
    struct roll *prior; /* in a first wave, the latest accepted proposal that it has met */
    struct stamp prior_stamp;
    bool complete;
    int n_askers;
    int32_t askers[ASKERS_MAX];
};

struct council {
    const struct council_host *host;
    int rank, size;
    struct heading state;             /* as its letters tell it */
    struct roll *decree;              /* the last that it has taken, or NULL */
    uint64_t decree_round, decree_id; /* `state` goes on from there once the rank is out */
    struct roll *proposal;
    struct stamp accepted; /* of `proposal` */
    struct rankset *excluded;
    enum upshot upshot; /* that the caller has yet to take */

    bool cast; /* a vote stands */
    struct vote vote;
    int64_t patience, cast_at;
    uint64_t answered; /* the last first wave that has this vote */
    int64_t lead_from; /* it lets another leader finish until then */
    int64_t hope_from; /* silence is counted afresh from then */
    bool was_denied;   /* its last vote */
    int setbacks;
    struct relay relay;
};

void council_init(struct council *council, const struct council_host *host, int rank, int size);
void council_free(struct council *council);

/* ---- For the rank's caller ---- */

/* The ranks are never waited for again, by anybody; unless this one has been left behind. */
void council_exclude(struct council *council, struct rankset *ranks);
/* Does nothing while an upshot waits to be taken. */
void council_cast(struct council *council, const struct vote *vote, int64_t patience);
/* The vote may yet turn up in a decree, if a proposal has it already. */
void council_withdraw(struct council *council);
/* Only UPSHOT_OUT is given more than once. */
enum upshot council_take(struct council *council);
/* Tells all that this round will not end with a successor, so that they stop building one. */
void council_object(struct council *council);
/* From now on the rank counts as dead, though it still passes on news. */
void council_resign(struct council *council);

/* An absent rank that is known to hold up this one's vote, or -1. */
static inline int council_blocker(const struct council *council)
{
    return council->state.below >= 0 ? council->state.below : council->state.above;
}

/* ---- For the host ---- */

void council_hear(struct council *council, int sender, const struct letter *letter);
/* A new connection to the rank is open. */
void council_greet(struct council *council, int rank);
/* The rank is dead or has left. It must be true, and not a guess from its silence. */
void council_part(struct council *council, int rank, bool orderly);
/* Does what is due. While a vote stands, the host calls it once per council_beat. */
void council_think(struct council *council);
int64_t council_beat(const struct council *council);

#endif
