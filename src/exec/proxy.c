/* Serves the one-sided calls of ranks that have not mapped this rank's part. A window may be freed
 * at any moment, so it is looked up afresh for each packet. A part on a GPU is reached through its
 * door, and a peer's next packet stays until it cannot overtake what went in there. */
#include <stdlib.h>

#include "exec/access.h"
#include "exec/door.h"

/* What is left of it. */
struct answer {
    struct list node;
    union access_header header;
    uint64_t letters; /* of the door, up to the one that fills `data`; or 0 */
    char data[];
};

static const struct exposure *find(struct mailbox *mailbox, uint32_t serial)
{
    list_each (struct exposure, exposure, &mailbox->exposures, listed)
        if (exposure->serial == serial) {
            list_remove(&exposure->listed);
            list_append(mailbox->exposures.next, &exposure->listed);
            return exposure;
        }
    return NULL;
}

static void fail_closed(struct mailbox *mailbox, int reader)
{
    struct trace *trace = &mailbox->member->trace;
    access_fail_closed(trace, reader, trace->rank);
}

/* ---- Answering ---- */

/* NULL if memory is short. `room` is for what comes out of a door. */
static struct answer *owe(struct mailbox *mailbox, int rank, union access_header header,
                          size_t room)
{
    struct answer *answer = malloc(sizeof *answer + room);
    if (!answer) {
        trace_fail(&mailbox->member->trace, COVEY_ERR_NO_MEMORY,
                   "out of memory for the answer to a one-sided call");
        return NULL;
    }
    header.verb = header.verb == VERB_GET ? VERB_SLICE : VERB_ANSWER;
    answer->header = header;
    answer->letters = 0;
    list_append(&mailbox->peers[rank].answers, &answer->node);
    mailbox->peers[rank].owed++;
    mailbox_count_in(mailbox, rank);
    return answer;
}

/* NULL until the GPU has fetched it. */
static const char *find_slice(const struct exposure *exposure, struct answer *answer, size_t bytes)
{
    struct door *door = exposure->door;
    if (!door)
        return exposure_own(exposure)->base + answer->header.offset;
    if (!answer->letters && door_has_room(door))
        answer->letters = door_post(door, COVEY_LETTER_GET, answer->header.offset, bytes, NO_SIGNAL,
                                    answer->data);
    return answer->letters && door_has_served(door, answer->letters) ? answer->data : NULL;
}

/* False unless it was sent. The answer becomes what is left. */
static bool send_slice(struct mailbox *mailbox, int rank, struct answer *answer)
{
    union access_header *rest = &answer->header;
    const struct exposure *exposure = find(mailbox, rest->window);
    union access_header slice = *rest;
    slice.amount = min_size(rest->amount, MESSAGE_SLICE_BYTES);
    if (!exposure)
        fail_closed(mailbox, rank);
    const char *data = exposure ? find_slice(exposure, answer, slice.amount) : NULL;
    if (!data || !access_post(mailbox, rank, slice, data))
        return false;
    answer->letters = 0;
    rest->offset += slice.amount;
    rest->amount -= slice.amount;
    return true;
}

static bool send_number(struct mailbox *mailbox, int rank, struct answer *answer)
{
    if (answer->letters) {
        const struct exposure *exposure = find(mailbox, answer->header.window);
        if (!exposure)
            fail_closed(mailbox, rank);
        if (!exposure || !door_has_served(exposure->door, answer->letters))
            return false;
        memcpy(&answer->header.amount, answer->data, sizeof answer->header.amount);
        answer->letters = 0;
    }
    return access_post(mailbox, rank, answer->header, NULL);
}

bool proxy_answer(struct mailbox *mailbox, struct correspondent *peer)
{
    if (list_empty(&peer->answers))
        return false;
    struct answer *answer = CONTAINER(peer->answers.next, struct answer, node);
    int rank = (int)(peer - mailbox->peers);
    bool is_sliced = answer->header.verb == VERB_SLICE;
    if (!(is_sliced ? send_slice : send_number)(mailbox, rank, answer))
        return false;
    if (is_sliced && answer->header.amount)
        return true;
    free(CONTAINER(list_pop(&peer->answers), struct answer, node));
    peer->owed--;
    mailbox_count_out(mailbox, rank);
    return true;
}

void proxy_forget(struct correspondent *peer)
{
    list_each (struct answer, answer, &peer->answers, node)
        free(answer);
}

/* ---- Obeying ---- */

static bool is_round(const union access_header *header)
{
    return header->verb == VERB_PUT && header->signal >= COVEY_SIGNALS;
}

/* `exposure` may be NULL. */
static bool makes_sense(const struct correspondent *peer, const struct exposure *exposure,
                        const union access_header *header)
{
    bool adds = header->verb == VERB_ADD || header->verb == VERB_FETCH_ADD;
    size_t bytes = adds ? sizeof(uint64_t) : header->amount;
    if (header->verb >= VERB_FETCH_ADD && peer->owed == MOST_QUESTIONS)
        return false;
    if (header->verb == VERB_PUT && (bytes > MESSAGE_SLICE_BYTES || header->signal < NO_SIGNAL ||
                                     header->signal >= WINDOW_COUNTERS))
        return false;
    if (header->verb >= VERB_END || (adds && header->offset % sizeof(uint64_t)))
        return false;
    if (is_round(header))
        return !bytes;
    return !exposure || exposure_has(exposure, header->offset, bytes);
}

/* A barrier that was under way when its window was freed still needs its signals. */
static const struct part *find_freed(struct mailbox *mailbox, uint32_t serial)
{
    list_each (covey_request, request, &mailbox->pending, transfer.pending) {
        const struct exposure *exposure = request->call.window;
        if (exposure && exposure->serial == serial)
            return exposure_own(exposure);
    }
    return NULL;
}

/* `own` is NULL if the window has been freed. */
static void obey_put(struct mailbox *mailbox, const struct part *own, const struct parcel *parcel,
                     const union access_header *header)
{
    if (is_round(header)) {
        own = own ? own : find_freed(mailbox, header->window);
        if (own)
            part_signal_round(own, header->signal, header->offset);
        return;
    }
    char *to = own ? own->base + header->offset : NULL;
    if (header->amount && !post_unpack(&mailbox->post, parcel, to, header->amount))
        return;
    if (own && header->signal != NO_SIGNAL)
        part_signal(own, header->signal);
}

static void obey_in_place(struct mailbox *mailbox, int rank, const struct part *own,
                          const struct parcel *parcel, union access_header header)
{
    enum access_verb verb = header.verb;
    if (own && (verb == VERB_ADD || verb == VERB_FETCH_ADD))
        header.amount = part_add(own, header.offset, header.amount);
    if (verb == VERB_PUT)
        obey_put(mailbox, own, parcel, &header);
    else if (verb == VERB_FETCH_ADD && !own)
        fail_closed(mailbox, rank);
    else if (verb != VERB_ADD)
        owe(mailbox, rank, header, 0);
}

/* ---- Obeying through a door ---- */

static bool has_landed(struct mailbox *mailbox, struct correspondent *peer)
{
    const struct exposure *exposure = peer->door_letters ? find(mailbox, peer->door_window) : NULL;
    if (!exposure || door_has_served(exposure->door, peer->door_letters))
        peer->door_letters = 0;
    return !peer->door_letters;
}

bool proxy_is_behind(struct mailbox *mailbox, int rank)
{
    if (!mailbox->has_doors)
        return false;
    const struct signature *next = post_peek(&mailbox->post, rank, false);
    return !has_landed(mailbox, &mailbox->peers[rank]) ||
           (next && next->kind == ACCESS_PACKET &&
            ((union access_header){*next}).verb < VERB_ANSWER);
}

/* One door keeps the order itself. An answer vouches for all earlier writes, to any window. */
static bool may_obey(struct mailbox *mailbox, struct correspondent *peer, struct door *door,
                     const union access_header *header)
{
    bool follows = header->window == peer->door_window && header->verb < VERB_FETCH_ADD;
    return (follows || has_landed(mailbox, peer)) && (!door || door_has_room(door));
}

static void write_through(struct mailbox *mailbox, int rank, struct door *door,
                          const struct parcel *parcel, const union access_header *header)
{
    struct correspondent *peer = &mailbox->peers[rank];
    bool puts = header->verb == VERB_PUT;
    if (puts && header->amount &&
        !post_unpack(&mailbox->post, parcel, door_next(door)->data, header->amount))
        return;
    peer->door_window = header->window;
    peer->door_letters = door_post(door, puts ? COVEY_LETTER_PUT : COVEY_LETTER_ADD, header->offset,
                                   header->amount, header->signal, NULL);
}

static void obey_through(struct mailbox *mailbox, int rank, struct door *door,
                         const struct parcel *parcel, const union access_header *header)
{
    if (header->verb < VERB_FETCH_ADD) {
        write_through(mailbox, rank, door, parcel, header);
        return;
    }
    bool adds = header->verb == VERB_FETCH_ADD;
    struct answer *answer =
        owe(mailbox, rank, *header,
            adds ? sizeof(uint64_t) : min_size(header->amount, MESSAGE_SLICE_BYTES));
    if (answer && adds)
        answer->letters = door_post(door, COVEY_LETTER_FETCH_ADD, header->offset, header->amount,
                                    NO_SIGNAL, answer->data);
}

/* ---- Either way ---- */

bool proxy_obey(struct mailbox *mailbox, int rank, union access_header header)
{
    const struct exposure *exposure = find(mailbox, header.window);
    struct door *door = exposure ? exposure->door : NULL;
    if (!makes_sense(&mailbox->peers[rank], exposure, &header)) {
        post_refuse(&mailbox->post, rank);
        return false;
    }
    if (!may_obey(mailbox, &mailbox->peers[rank], door, &header))
        return false;
    struct parcel parcel = post_take(&mailbox->post, rank, access_parcel(&header));
    if (door)
        obey_through(mailbox, rank, door, &parcel, &header);
    else
        obey_in_place(mailbox, rank, exposure ? exposure_own(exposure) : NULL, &parcel, header);
    return true;
}
