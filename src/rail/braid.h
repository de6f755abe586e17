/* The inside of rails and braids. All of it is under the rails' lock, which comes after the loop's.
 * Strands are made and closed only with both. */
#ifndef RAIL_BRAID_H
#define RAIL_BRAID_H

#include "base/clock.h"
#include "rail/cargo.h"
#include "rail/cursor.h"
#include "rail/ids.h"
#include "rail/pace.h"
#include "rail/spans.h"
#include "rail/tcp/socket_strand.h"

#define STRIPE_BYTES (128 * KIB) /* a longer write is cut into frames of one to two of these */
#define WINDOW_BYTES (4 * MIB)   /* that a braid may have written and not yet seen read */
#define STAND_IN RAILS_MOST      /* the ply of the plain connection */
#define TICK (10 * MILLISECOND)
#define PULLS_MOST 16 /* stripes that are being read at once, on one strand */

/* What a strand carries: a frame's head, its data, and padding up to the grain. */
struct frame_head {
    /* Of the data, in the stream or the cargo. A state has the data that is done on this strand. */
    uint64_t position;
    /* How far the frame's sender has the other direction, and has read it. */
    uint64_t arrived, taken;
    uint32_t bytes, flags;
};

enum {
    FRAME_IS_STATE = 1,
    FRAME_ASKS = 2,
    FRAME_ANSWERS = 4,
    FRAME_IS_CARGO = 8,
    FRAME_IS_LENT = 16
};

/* How a state and a stripe of cargo begin.
 *
 * A state has no data. It comes before any data that is sent again, so the reader has stopped
 * reading the dead strand by the time that its source can be overwritten. Cargo's data follows
 * with no padding, unless it is lent. */
struct long_head {
    struct frame_head head;
    union {
        uint16_t buried[16]; /* by ply: the last generation that is dead */
        struct {
            uint64_t depot, offset;
            struct loan loan;
        } cargo;
    };
};

static_assert(sizeof(struct long_head) == STRAND_GRAIN && BRAID_PLIES <= 16, "it is one grain");
static_assert(2 * STRIPE_BYTES <= FETCH_BYTES_MOST, "a stripe is one read");

/* A data frame in the source, or a stripe of cargo, until it is acknowledged. */
struct record {
    struct list queued; /* on its ply, until the strand has taken all of it */
    struct ply *ply;    /* NULL while it has none */
    uint64_t mark;      /* the ply's `dealt` after it */
    uint64_t end;       /* in the stream or the cargo */
    uint32_t offset, bytes;
    bool is_repeat, is_acknowledged;
    struct cargo cargo; /* zeroes for the stream's */
};

/* A lent stripe, from its head until it has landed. */
struct pull {
    struct fetch fetch;
    struct depot *depot;
    uint64_t position, got_before;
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
    struct long_head out;
    size_t out_left;
    uint64_t cargo_mark; /* `dealt` after the last cargo */
    bool is_loading;     /* the first record is cargo, whose head is out */

    struct long_head in;
    size_t in_have, data_left, padding_left;
    uint64_t got, got_told;
    unsigned frames_untold;
    enum { CARGO_NONE, CARGO_ANNOUNCED, CARGO_COMING, CARGO_SKIPPED } cargo;

    struct strand_card theirs;
    uint64_t lender; /* their port, as this NIC's fetcher knows it */
    bool knows_lender;
    struct pull pulls[PULLS_MOST];
    unsigned first_pull, end_pull;
};

static inline struct pull *pull_at(struct splice *s, unsigned number)
{
    return &s->pulls[number % PULLS_MOST];
}

/* The data that may be acknowledged. */
static inline uint64_t splice_done(const struct splice *s)
{
    return s->first_pull == s->end_pull ? s->got : s->pulls[s->first_pull % PULLS_MOST].got_before;
}

/* A rail's place in a braid, which outlasts its strands. */
struct ply {
    struct splice now;
    struct list queue;
    struct pace pace;
    uint16_t generation, buried; /* equal while there is no strand */
    const char *name;            /* of this rank's NIC */
    int place;                   /* of that among the fabric's, or -1 on TCP */
    char *stages;                /* a stripe each way, for a GPU's cargo that is copied; or NULL */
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

    uint64_t loaded, delivered; /* of cargo */
    struct spans landings;
    char mishap[200];
    bool is_exposed; /* a closed strand's NIC may still read the source */
};

/* What a depot's name tells its senders. */
#define DEPOT_TAKES_NO_LOANS (UINT64_C(1) << 63)
#define DEPOT_IS_ON_GPU (UINT64_C(1) << 62)

struct depot {
    struct rails *rails;
    struct stretch memory;
    uint64_t name;
    unsigned uses;
    bool is_closing;
    struct enrolment {
        enum { ENROLMENT_UNTRIED, ENROLMENT_READY, ENROLMENT_REFUSED } state;
        struct registration *region;
    } enrolments[RAILS_MOST][ROLES];
};

/* What a NIC has put on GPUs, by the rails' count of landings. */
struct bus {
    uint64_t landed, flushing, settled;
    struct depot *depot; /* of the last landing, and where in it */
    char *at;
    struct fetch flush;
    const struct depot *flushed_by;
    int64_t flushed_at; /* when that was begun, or 0 if none is under way */
    unsigned renewals;  /* of its fetcher */
};

/* By a NIC's place in the survey. */
#define PORT_AT(place, role) ((size_t)(place)*ROLES + (role))

struct rails {
    pthread_mutex_t lock;
    char who[160], comm[256];
    struct voice voice;
    struct survey survey;
    struct port *ports[PORT_AT(NICS_MOST, 0)]; /* NULL until needed */
    const struct interfaces *interfaces;
    const struct braid_keeper *keeper;
    struct bell *bell;
    enum links links;
    enum crossing crossing;
    bool is_single; /* COVEY_RAILS is 1, so TCP needs no braid */
    bool is_chosen; /* its NICs are, so there are RAILS_MOST places at most */
    int64_t patience, silence;

    struct ids depots;
    uint64_t depots_made, landings;
    struct bus buses[RAILS_MOST];
    struct courier *courier; /* from the first depot on a GPU on */
    struct depot scratch;    /* a page, for sums on their way to a GPU; zeroes until it is needed */
    int adder;               /* the place of the NIC that last took one */
    bool has_warned_of_copies;
    atomic_bool has_staged;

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

/* Accepts a ply that has no strand. */
void ply_close(struct braid *braid, struct ply *ply);
/* After the ports are closed. */
void braid_free(struct braid *braid);

/* ---- rails.c ---- */

/* The port at that place in the survey, which is opened if need be. */
covey_status rails_port(struct rails *rails, int place, enum role role, struct port **out);
/* Accepts one that is not open. */
void rails_close_port(struct rails *rails, int place, enum role role);

/* ---- depot.c ---- */

/* Registers it with that port if need be. NULL if the port cannot reach it, or place is -1. */
struct port *depot_port(struct depot *depot, int place, enum role role,
                        struct registration **region);
/* NULL unless a depot that receives has that name, and those bytes. */
struct depot *depot_find(struct rails *rails, uint64_t name, uint64_t offset, uint64_t bytes);
/* That port is about to be closed. */
void depots_forget_port(struct rails *rails, int place, enum role role);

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

/* The head of a frame that is sent now. */
struct frame_head braid_head(const struct braid *braid, uint64_t position, size_t bytes);
/* Deals the next bytes of that cargo, or for NULL of the stream, whose frame the caller is to put
 * into the source. NULL if there is no room or no ply. */
struct record *braid_add_record(struct braid *braid, size_t bytes, const struct cargo *cargo);

/* Of the first stripe of so many bytes. */
static inline size_t stripe_bytes(size_t bytes)
{
    return divide_up(bytes, max_size(bytes / STRIPE_BYTES, 1));
}

static inline struct record *record_at(struct braid *braid, uint64_t number)
{
    return &braid->records[number % SPANS_MOST];
}

/* ---- load.c ---- */

/* Goes on with the cargo that is first in the ply's queue. False once the strand takes no more. */
bool ply_load(struct braid *braid, struct ply *ply, struct record *record);
/* The first mishap is kept. */
void braid_note_mishap(struct braid *braid, const char *format, ...) PRINTF(2, 3);
/* Where a stripe of a GPU's is copied. NULL if memory is short, which breaks the strand. */
char *ply_stage(struct ply *ply, bool is_incoming);

/* ---- unload.c ---- */

/* Goes on with the cargo whose head has come. False if it cannot now. */
bool ply_unload(struct braid *braid, struct ply *ply);
/* Posts the reads that are due, and counts those that have ended. */
void ply_pull(struct braid *braid, struct ply *ply);
/* Makes sure that none of the ply's reads lands from now on, and forgets them. */
void ply_fence(struct braid *braid, struct ply *ply);

/* ---- fetcher.c ---- */

/* Closes that NIC's fetcher, which ends all its reads. They are due again, on a new one. */
void rails_renew_fetcher(struct rails *rails, int place);
/* Posts a read of this process's own memory, by that NIC. `fetch` has all but its source. */
void rails_fetch_own(struct depot *from, const char *at, int place, struct fetch *fetch);
void rails_note_landing(struct rails *rails, int place, struct depot *depot, char *at);

/* ---- receive.c ---- */

size_t braid_read_strand(struct braid *braid, struct splice *s, void *data, size_t bytes);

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
