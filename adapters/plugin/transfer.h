/* The inside of a channel, all of which is under its lock. What goes over its tie is the business
 * of its *manner*. */
#ifndef PLUGIN_TRANSFER_H
#define PLUGIN_TRANSFER_H

#include "plugin/channel.h"
#include "plugin/tie.h"

/* One buffer of a transfer. */
struct slot {
    struct depot *depot; /* NULL if it has no bytes */
    size_t offset, bytes;
    int tag;
};

struct transfer {
    struct list node;
    struct list queued; /* a send until it has gone out, a receive until all its slots are taken */
    struct channel *channel;
    bool is_flush;
    int count;
    struct slot slots[NCCL_GROUPED_MOST];
    unsigned taken;   /* a bit for each of a receive's slots, whose bytes are then the message's */
    uint64_t awaited; /* cargo, or for a flush landings */

    uint32_t number;    /* of the offer */
    int slot;           /* of a send, in that */
    bool is_labelled;   /* a send's label has gone out */
    struct cargo cargo; /* what is still to load */
};

struct channel {
    pthread_mutex_t lock;
    const struct manner *manner;
    struct tie *tie;
    bool sends;
    bool is_spoiled; /* no transfer goes on, not even with what has arrived */
    struct list enrolled, transfers, spare;
    struct list queue; /* in the order of the calls */
    void *state;       /* the manner's; it starts as zeroes */
};

struct manner {
    size_t state_bytes;
    void (*open)(struct channel *channel);
    void (*close)(struct channel *channel); /* it may be NULL */
    /* Goes on with the queue. Only with `polls` does it look for news. */
    covey_status (*send)(struct channel *channel, bool polls);
    /* The same. It stops once `awaited` has left the queue, and polls only if that is not NULL. */
    covey_status (*receive)(struct channel *channel, const struct transfer *awaited);
    /* Ends for good all that goes on without a call, and may give up the lock for that. Or NULL. */
    void (*halt)(struct channel *channel);
};

/* Over a plain connection, and over a braid. */
extern const struct manner manner_plain, manner_offering;

static inline char *slot_start(const struct slot *slot)
{
    return slot->depot ? depot_memory(slot->depot)->start + slot->offset : NULL;
}

/* Notes a whole message of that length. */
void transfer_take_slot(struct transfer *receive, int slot, size_t bytes);
/* Only sets the last error. */
covey_status channel_report_too_long(const struct channel *channel, size_t sent, size_t room);

#endif
