/* The inside of a team, all of which is under its lock. A *side* is its end of one tie.
 *
 * Data goes as cargo, straight into the window. Everything else is an *order* in the stream,
 * which says how much cargo must have landed before it is obeyed. */
#ifndef PLUGIN_SIDE_H
#define PLUGIN_SIDE_H

#include "base/buffer.h"
#include "plugin/team.h"
#include "plugin/tie.h"
#include "rail/ids.h"

/* What a rank tells of its part of a window. All zeroes tell that it has failed. */
struct pane_part {
    uint64_t pane, depot, bytes;
};

struct pane {
    uint64_t name; /* its lowest 16 bits are its id in the team */
    struct depot *depot;
    struct pane_part parts[];
};

struct order {
    enum order_kind { ORDER_NONE, ORDER_SIGNAL, ORDER_GET, ORDER_GOT, ORDER_PART } kind;
    uint32_t number;
    uint64_t cargo_end;
    union {
        struct {
            uint64_t pane, offset, amount; /* what a signal adds, or the bytes of a get */
            uint64_t to, to_offset;        /* a get's destination, by its depot */
        };
        struct pane_part part;
    };
};

struct errand {
    struct list node;
    struct list queued; /* until it has gone out, and a get again until its answer */
    struct side *side;
    struct cargo cargo;
    struct order order;
    const struct depot *depot; /* that it reads or fills, or NULL */
    uint64_t awaited;          /* cargo */
    bool is_ours;              /* no caller holds it */
};

struct side {
    struct team *team;
    struct tie *tie;
    struct list errands, outgoing, unanswered;
    uint64_t loaded, read;
    uint32_t next_out, next_in;
    struct buffer parts; /* that the peer has told of */
    bool is_spoiled;     /* nothing more is done on it */
    bool is_mourned;     /* its loss has been logged */

    struct order order; /* the latest, if it `is_due` */
    bool is_due, is_settling;
    uint64_t landings, settled; /* the second is of cargo */
};

struct team {
    pthread_mutex_t lock;
    struct station *station;
    int size, rank;
    struct ids panes;
    uint64_t panes_made;
    pthread_t server;
    bool is_served, is_driven; /* by NCCL, since the server last looked */
    bool is_closing, has_lost;
    struct side sides[]; /* by rank, and then the other end of this rank's own */
};

void side_open(struct side *side, struct team *team, struct tie *tie);
/* Accepts one that is zeroes. */
void side_close(struct side *side);

/* Queues a copy. NULL if memory is short. One that `is_ours` may be gone at once. */
struct errand *side_add(struct side *side, struct errand fresh);
/* Does what can be done with what has arrived. True if it waits for a NIC's flush, which rings no
 * bell. */
bool side_advance(struct side *side);

bool errand_is_done(const struct errand *errand);
void errand_free(struct errand *errand);

/* If an errand still needs that depot, the side fails. */
void side_give_up(struct side *side, const struct depot *depot);

#endif
