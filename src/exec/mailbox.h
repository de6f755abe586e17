/* Point-to-point messages: matching by peer and tag, in order, over each peer's message channel.
 *
 * A small message travels at once, in a parcel that is kept until a receive
 * matches it. Any other is offered, and its data follows when the receiver accepts. So an unmatched
 * message takes only a note on the receiver's side, and holds up no other.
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
    size_t requests;
};

struct mailbox {
    struct member *member;
    struct post post;
    struct correspondent *peers;
    struct list active;    /* peers that some request names */
    struct list pending;   /* all requests, oldest first */
    struct list posted;    /* receives that have no message */
    struct list unmatched; /* messages that have no receive */
    struct list landing;   /* receives that hold an eager parcel */
    struct list ended;
    size_t open_receives; /* posted receives from anyone */
    uint64_t next_id;
    int64_t quiet_until; /* one warning of a long wait speaks for all until then */
    int next_source, next_probe;
};

covey_status mailbox_init(struct mailbox *mailbox, struct member *member, struct link *link,
                          const struct reducer *reducer);
void mailbox_destroy(struct mailbox *mailbox);

void mailbox_submit(struct mailbox *mailbox, covey_request *request);

/* Does what can be done without waiting. True if anything moved. */
bool mailbox_advance(struct mailbox *mailbox);

void mailbox_end(struct mailbox *mailbox, covey_request *request, covey_status status);
void mailbox_end_all(struct mailbox *mailbox, covey_status status);

/* Ends the requests whose peer has left, and fails the communicator for a death or a deadline. */
void mailbox_watch(struct mailbox *mailbox, int64_t warn_after, int64_t now);

#endif
