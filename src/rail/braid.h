/* The inside of rails and braids. All of it is under the rails' lock, which comes after the loop's.
 * Strands are made and closed only with both. */
#ifndef RAIL_BRAID_H
#define RAIL_BRAID_H

#include "base/clock.h"
#include "rail/cursor.h"
#include "rail/pace.h"
#include "rail/rails.h"
#include "rail/spans.h"
#include "rail/tcp/socket_strand.h"

#define STRIPE_BYTES (128 * KIB) /* a longer write is cut into frames of one to two of these */
#define WINDOW_BYTES (4 * MIB)   /* that a braid may have written and not yet seen read */
#define STAND_IN RAILS_MOST      /* the ply of the plain connection */
#define TICK (10 * MILLISECOND)

/* What a strand carries: a frame's head, its data, and padding up to the grain. */
struct frame_head {
    uint64_t position; /* of the data in the braid; of a state, the data read on this strand */
    uint64_t arrived,
        taken; /* how far the frame's sender has the other direction, and has read it */
    uint32_t bytes, flags;
};

enum { FRAME_IS_STATE = 1, FRAME_ASKS = 2, FRAME_ANSWERS = 4 };

/* A frame that has no data. It comes before any data that is sent again, so the reader has stopped
 * reading the dead strand by the time that its source can be overwritten. */
struct state_frame {
    struct frame_head head;
    uint16_t buried[16]; /* by ply: the last generation that is dead */
};

static_assert(sizeof(struct state_frame) == STRAND_GRAIN && BRAID_PLIES <= 16, "it is one grain");

/* A data frame in the source, until it is acknowledged. */
struct record {
    struct list queued; /* on its ply, until the strand has taken all of it */
    struct ply *ply;    /* NULL while it has none */
    uint64_t mark;      /* the ply's `dealt` after it */
    uint64_t end;       /* in the braid */
    uint32_t offset, bytes;
    bool is_repeat, is_acknowledged;
};

/* A wait that counts only while the peer is known to live. Zeroes are no wait. */
struct suspense {
    int64_t since, doubted_at;
};

/* One strand, and both directions' state on it. */
struct splice {
    struct strand *strand; /* NULL if there is none */
    bool is_up;            /* it has carried a question and its answer */
    bool is_accepted;      /* the other end's card has come */
    bool is_buried;        /* its fault is a verdict on the rail, and so not the peer's end */
    bool must_state, must_ask, must_answer, has_asked;
    bool was_unfinished; /* at the last push */
    int64_t up_at;       /* when the service thread saw that it is up, or 0 */
    struct suspense suspense;

    uint64_t dealt, acknowledged; /* bytes of data */
    size_t written;               /* of the first record in the queue */
    struct state_frame out;
    size_t out_left;

    struct state_frame in;
    size_t in_have, data_left, padding_left;
    uint64_t got, got_told;
    unsigned frames_untold;
};

/* A rail's place in a braid, which outlasts its strands. */
struct ply {
    struct splice now;
    struct list queue;
    struct pace pace;
    uint16_t generation, buried; /* equal while there is no strand */
    const char *name;            /* of this rank's NIC */
    unsigned tries;              /* since a strand was last up */
    unsigned failures;           /* since one last proved sound */
    int64_t retry_at;
    bool is_missed;   /* a warning has said that it is dropped */
    int64_t broke_at; /* when it did, if that warning waits for a sign that the peer lives */
    char fault[160], cause[160]; /* of its last strand, and of the last that was up */
};

struct braid {
    struct rails *rails;
    struct list listed, stirred, tended;
    void *owner;
    char peer[120];
    bool leads, near, ended, falls_back;
    bool has_heard; /* on a strand, since it was last tended */
    struct rail_card card;
    struct endpoint endpoint;
    struct hello hello;
    unsigned char key[AUTH_BYTES];
    struct ply plies[BRAID_PLIES];
    int64_t heard_at, probed_at, called_at;
    struct suspense without_rails, without_any;
    uint64_t expected; /* or 0 */

    char *source;
    struct record records[SPANS_MOST];
    uint64_t oldest, newest; /* records */
    uint64_t written, freed, seen_arrived, seen_taken;
    unsigned turn;

    char *store; /* for what came early; position p is at (p - origin) % WINDOW_BYTES */
    struct spans arrivals;
    uint64_t origin, taken, taken_told;
};

struct rails {
    pthread_mutex_t lock;
    char who[160];
    struct survey survey;
    struct port *ports[NICS_MOST]; /* by place in the survey; NULL until needed */
    const struct interfaces *interfaces;
    const struct braid_keeper *keeper;
    struct bell *bell;
    enum links links;
    enum crossing crossing;
    bool is_single; /* COVEY_RAILS is 1, so TCP needs no braid */
    int64_t patience, silence;

    struct switchboard board;
    struct source poller;
    int waker;
    struct alarm tick;
    struct list braids, stirred, tended;
    bool is_serving;     /* from the agreement until they are closed */
    bool is_used;        /* since the service thread last looked */
    bool is_awaited;     /* by a sleeper */
    bool is_dozing;      /* the service thread will not look soon, unless it is woken */
    bool is_alerted;     /* it has been woken for something that cannot wait */
    bool is_hurried;     /* some port wants to be polled again */
    unsigned vain_wakes; /* in a row; it is under the loop's lock */
    bool must_poll;      /* some port has no descriptor */
    bool has_moved;      /* since the bell was last rung */
};

static inline bool ply_works(const struct ply *ply)
{
    return ply->now.is_up && !strand_is_broken(ply->now.strand);
}

static inline bool generation_is_after(uint16_t a, uint16_t b)
{
    return (int16_t)(a - b) > 0;
}

#define each_ply(item, braid) \
    for (struct ply *item = (braid)->plies; item < (braid)->plies + BRAID_PLIES; item++)

/* ---- braid.c ---- */

/* After the ports are closed. */
void braid_free(struct braid *braid);

/* ---- rails.c ---- */

/* The port at that place in the survey, which is opened if need be. */
covey_status rails_port(struct rails *rails, int place, struct port **out);

/* ---- pump.c ---- */

covey_status rails_start_serving(struct rails *rails);
void rails_stop_serving(struct rails *rails);
/* Has the service thread look whenever the descriptor is readable. */
bool rails_watch(struct rails *rails, int descriptor);

/* Around whatever is done with a braid. Leaving rings the bell and wakes the service thread, if
 * there is reason. */
void rails_enter(struct rails *rails);
void rails_leave(struct rails *rails);

/* Asks the kernel and the NICs for news. */
void rails_poll(struct rails *rails);
/* Moves what the stirred braids can move. Only with `stores` does data that nobody is reading at
 * the moment leave its strand, which costs a copy. */
void rails_serve(struct rails *rails, bool stores);

/* Has the service thread look after it: within a tick, or at once. */
void braid_attend(struct braid *braid);
void braid_alert(struct braid *braid);

/* ---- send.c ---- */

/* Hands the strands what they will take. */
void braid_push(struct braid *braid);
/* Heeds the head of a frame that has come on that ply. */
void braid_heed(struct braid *braid, struct ply *ply, const struct frame_head *head);
/* Takes back what the ply has not had acknowledged. */
void braid_recall(struct braid *braid, struct ply *ply);
/* Deals out such records, if there is a ply for them. */
void braid_repeat(struct braid *braid);

/* ---- receive.c ---- */

/* `sink` may be NULL. */
void braid_receive(struct braid *braid, struct iov_cursor *sink, bool stores);

/* ---- plies.c ---- */

/* At the leading end: whether that ply is to have a strand, and a try to give it one. */
bool braid_wants(const struct braid *braid, const struct ply *ply);
void braid_attempt(struct braid *braid, struct ply *ply);
/* Tells the other end that the braid exists, and which of its strands are dead. */
void braid_call(struct braid *braid);
void braid_bury(struct braid *braid, const uint16_t *buried);

/* ---- tend.c ---- */

/* The ply's latest generation is dead. */
void braid_note_failure(struct braid *braid, struct ply *ply, const char *fault, int64_t now);
/* Closes a ply's broken strand, and sends its frames again. */
void braid_drop(struct braid *braid, struct ply *ply, int64_t now);
/* Keeps the braid's deadlines. Gives the time at which to come again, or FOREVER. */
int64_t braid_tend(struct braid *braid, int64_t now);

#endif
