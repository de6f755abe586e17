/* One-sided calls: the part of a mailbox that makes them, and the proxy that serves other ranks'.
 *
 * The calls to one peer stand in one queue. A call on a mapped part does its work when it comes to
 * the front. Any other goes as packets on the message channel, which the peer's proxy obeys in
 * order; that is why a signal cannot overtake data. A packet that is a question gets an answer, in
 * order too. Everything here is under the mailbox's lock. */
#ifndef EXEC_ACCESS_H
#define EXEC_ACCESS_H

#include "base/cpu.h"
#include "exec/exposure.h"
#include "exec/mailbox.h"

/* Unanswered, from one rank to another. It bounds what a proxy has to remember. */
#define MOST_QUESTIONS 64

enum access_verb {
    /* `amount` bytes, which may be none, and then `signal` unless that is NO_SIGNAL. A barrier's
     * round has no bytes, and its seal for an offset. */
    VERB_PUT,
    VERB_ADD,
    VERB_FETCH_ADD, /* this and the next two are questions */
    VERB_GET,
    VERB_FLUSH,
    VERB_ANSWER, /* `amount` is a number */
    VERB_SLICE,  /* of a get's answer; `amount` bytes */
    VERB_END
};

/* It travels in a signature's place, and has a signature's `kind` where that has it. */
union access_header {
    struct signature signature;
    struct {
        uint64_t offset, amount;
        uint32_t window;
        uint8_t kind, verb;
        int16_t signal;
    };
};

#define ACCESS_PACKET CALL_PUT

static_assert(offsetof(union access_header, kind) == offsetof(struct signature, kind) &&
                  sizeof(union access_header) == sizeof(struct signature),
              "a mailbox tells the two apart by their kind");

static inline enum parcel_class access_parcel(const union access_header *header)
{
    bool has_data = header->verb == VERB_PUT || header->verb == VERB_SLICE;
    return has_data && header->amount ? PARCEL_BULK : PARCEL_NONE;
}

/* False if the channel has no room. */
static inline bool access_post(struct mailbox *mailbox, int rank, union access_header header,
                               const void *data)
{
    enum parcel_class parcel_class = access_parcel(&header);
    header.kind = ACCESS_PACKET;
    return post_send(&mailbox->post, rank, &header.signature, parcel_class, data,
                     parcel_class == PARCEL_NONE ? 0 : header.amount);
}

/* The same, to the peer that the request is at and about its window. */
static inline bool access_tell(struct mailbox *mailbox, const covey_request *request,
                               union access_header header, const void *data)
{
    header.window = request->call.window->serial;
    return access_post(mailbox, request->transfer.peer, header, data);
}

/* Above the first size the C library's copy is the faster one, since it can skip fetching lines
 * that it overwrites whole. On AMD processors it does so only for pieces that fit the core's cache,
 * so from the second size on the processor is asked directly. */
#define ACCESS_OWN_COPY_BYTES (4 * KIB)
#define ACCESS_WHOLE_BYTES (128 * KIB)

/* The ranges are the same, or apart. */
static ALWAYS_INLINE void access_copy(copy_fn *copy, void *to, const void *from, size_t bytes)
{
    if (to == from || !bytes)
        return;
    if (bytes > CACHE_PAIR && bytes <= ACCESS_OWN_COPY_BYTES) {
        copy(&to, 1, from, bytes, 0);
        return;
    }
    if (bytes >= ACCESS_WHOLE_BYTES)
        copy_as_one(to, from, bytes);
    else
        memcpy(to, from, bytes);
}

/* ---- access.c ---- */

void access_submit(struct mailbox *mailbox, covey_request *request);
/* For mailbox_end. */
void access_forget(covey_request *request);
/* Takes the first call of the peer's queue a step further. False if it cannot. */
bool access_send(struct mailbox *mailbox, struct correspondent *peer);
/* Takes the rank's next packet, which is an answer. False if it has to stay. */
bool access_hear(struct mailbox *mailbox, int rank, union access_header header);
/* Looks at the calls that wait for a counter or for answers. True if any moved. */
bool access_poll(struct mailbox *mailbox);

/* Sends the request's peer a question. False if there is no room, or too many are open. */
bool access_ask(struct mailbox *mailbox, covey_request *request, enum access_verb verb);

/* Fails the communicator because `reader` has come too late to `owner`'s part. */
covey_status access_fail_closed(struct trace *trace, int reader, int owner);

/* ---- walk.c ---- */

void walk_begin(struct mailbox *mailbox, covey_request *request);
/* At the front of a peer's queue, and among those that wait. Both are false if it cannot go on. */
bool walk_send(struct mailbox *mailbox, covey_request *request, const struct part *part);
bool walk_poll(struct mailbox *mailbox, covey_request *request);

/* ---- dispatch.c ---- */

enum dealing { DEALING_STUCK, DEALING_MOVED, DEALING_DONE };

/* False if the counts have failed the communicator. */
bool dispatch_begin(struct mailbox *mailbox, covey_request *request);
/* Goes on with the peer that the request is at: this rank first, and then those ahead. */
enum dealing dispatch_deal(struct mailbox *mailbox, covey_request *request);
covey_status dispatch_end(struct mailbox *mailbox, const covey_request *request);

/* These two fail the communicator, and need no lock. */
void dispatch_fail_overflow(struct trace *trace, int peer, uint64_t rows, uint64_t capacity);
void dispatch_fail_mismatch(struct trace *trace, int peer);

/* ---- boxes.c ---- */

void boxes_step(struct mailbox *mailbox, covey_request *request);

/* ---- proxy.c ---- */

/* Takes and obeys the rank's next packet, which is no answer. False if it has to stay. */
bool proxy_obey(struct mailbox *mailbox, int rank, union access_header header);
/* Whether something that the rank has sent may still be waiting for this rank's GPU. */
bool proxy_is_behind(struct mailbox *mailbox, int rank);
/* Sends the next packet that the peer is owed. False if it cannot. */
bool proxy_answer(struct mailbox *mailbox, struct correspondent *peer);
/* Drops what the peer is still owed. */
void proxy_forget(struct correspondent *peer);

#endif
