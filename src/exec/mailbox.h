/* Point-to-point messages: matching by peer and tag, in order, over each peer's message channel.
 *
 * A short message travels at once, in a parcel that is kept until a receive matches it. A long one,
 * or one that finds no parcel free, is offered, and its data follows when the receiver accepts. So
 * an unmatched message holds up no other. One-sided calls share the channels and the deadlines; see
 * access.h.
 *
 * The caller holds one lock around all of these. Requests that end are moved to `ended`, with their
 * status set, for the caller to finish once it has unlocked. */
#ifndef EXEC_MAILBOX_H
#define EXEC_MAILBOX_H

#include "exec/request.h"

/* The traffic with one peer. Each list is in the order of service. */
struct correspondent {
    struct list active;    /* in the mailbox's list while `requests` is not 0 */
    struct list outbox;    /* sends that the peer has not been told of */
    struct list offered;   /* sends that it has not accepted */
    struct list sending;   /* sends whose data is on its way */
    struct list flushing;  /* sends that the link has yet to pass on */
    struct list accepting; /* receives that have matched an offer, and have yet to say so */
    struct list receiving; /* receives whose data is on its way */
    size_t requests;       /* that wait for the peer, and answers that it is owed */
    bool is_starved;       /* a long packet of the peer's has stopped short */

    /* One-sided calls; see access.h. */
    struct list accesses;     /* that have yet to reach the peer's part, or its channel */
    struct list asking;       /* that wait for an answer */
    struct list answers;      /* that the peer is owed */
    uint64_t asked, answered; /* questions so far */
    uint64_t fence;           /* `asked`, as of the latest flush */
    unsigned owed;
    bool is_written; /* since the last question */
    /* The peer's latest write to a part on a GPU: that window, and the letters up to it. */
    uint32_t door_window;
    uint64_t door_letters;
};

struct mailbox {
    struct member *member;
    const struct topo *topo;
    const struct reducer *reducer;
    struct post post;
    struct correspondent *peers;
    struct list active;    /* peers that some request names */
    struct list pending;   /* all requests, oldest first */
    struct list posted;    /* receives that have no message */
    struct list unmatched; /* messages that have no receive */
    struct list landing;   /* receives that hold an eager parcel */
    struct list waiting;   /* one-sided calls that wait for a counter or for a flush's answers */
    struct list ended;
    struct list exposures;   /* the open windows, the latest to be used first */
    _Atomic bool listens;    /* as the proxy of some window */
    bool has_doors;          /* some window has been on a GPU */
    _Atomic bool is_retired; /* its windows are stale, so a wait on one is in vain */
    size_t open_receives;    /* posted receives from anyone, and waits for a signal */
    uint64_t next_id;
    int64_t quiet_until; /* one warning of a long wait speaks for all until then */
    int next_source, next_probe;
};

covey_status mailbox_init(struct mailbox *mailbox, struct member *member, struct link *link,
                          const struct topo *topo, const struct reducer *reducer);
void mailbox_destroy(struct mailbox *mailbox);

void mailbox_submit(struct mailbox *mailbox, covey_request *request);

/* Whether no request is pending, and no message waits for one. */
bool mailbox_is_idle(const struct mailbox *mailbox);
/* For a short message within a host, with no request. False if it cannot be done at once,
 * or within `spins` polls of a sender who is writing it. */
bool mailbox_send_now(struct mailbox *mailbox, const struct call *call);
bool mailbox_receive_now(struct mailbox *mailbox, const struct call *call, unsigned spins);

/* Does what can be done without waiting. True if anything moved. */
bool mailbox_advance(struct mailbox *mailbox);

/* Around whatever needs that rank's channel, or with ANY_PEER everyone's. */
void mailbox_count_in(struct mailbox *mailbox, int rank);
void mailbox_count_out(struct mailbox *mailbox, int rank);

void mailbox_end(struct mailbox *mailbox, covey_request *request, covey_status status);
void mailbox_end_all(struct mailbox *mailbox, covey_status status);

/* Ends the requests whose peer has left, and fails the communicator for a death or a deadline. */
void mailbox_watch(struct mailbox *mailbox, int64_t warn_after, int64_t now);

#endif
