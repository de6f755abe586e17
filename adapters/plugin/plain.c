/* A channel over a plain connection. A message is a label and its data, which go from the sender's
 * buffer into the socket, and from there into the receiver's. The kernel's buffers are the credit,
 * so nothing travels back, and a message costs one system call at each end. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "net/socket.h"
#include "plugin/porter.h"
#include "plugin/transfer.h"
#include "rail/ordered.h"

#define AHEAD_BYTES (4 * KIB)
#define LONG_BYTES (128 * KIB)        /* whose copying takes longer than waking a porter */
#define PARKED_BYTES_MOST (256 * MIB) /* beyond that the sender waits */

struct label {
    uint32_t number;
    int32_t tag;
    uint64_t bytes;
};

/* A message that has no buffer yet, and would hold up those with other tags. */
struct parked {
    struct list node;
    struct label label;
    char data[];
};

struct state {
    uint32_t number; /* of the next message */
    size_t moved;    /* of that, with its label */
    struct porter porter;

    struct label label;
    struct place {
        struct transfer *receive; /* with the slot; or else */
        int slot;
        struct parked *parked;
    } place;
    struct list parked;
    size_t parked_bytes;
    size_t start, end;
    char ahead[AHEAD_BYTES]; /* so that a label takes no system call of its own */
};

static void open_state(struct channel *channel)
{
    struct state *state = channel->state;
    state->number = FIRST_NUMBER;
    list_init(&state->parked);
}

static void close_state(struct channel *channel)
{
    struct state *state = channel->state;
    list_each (struct parked, parked, &state->parked, node)
        free(parked);
    free(state->place.parked);
}

/* The reason for an end comes on the control connection, and may be a moment behind. */
static size_t count_moved(struct tie *tie, ssize_t moved)
{
    if (moved > 0 && !tie->leads) /* the kernel takes data for a frozen peer too */
        tie->has_moved = true;
    if (moved == 0 || (moved < 0 && !socket_may_retry(errno)))
        tie->has_ended = true;
    return moved > 0 ? (size_t)moved : 0;
}

/* ---- Sending ---- */

static struct transfer *first_send(const struct channel *channel)
{
    return CONTAINER(channel->queue.next, struct transfer, queued);
}

/* Goes on with the first send, and gives the bytes that the socket has taken. */
static size_t write_some(struct channel *channel, bool unlocks)
{
    struct state *state = channel->state;
    struct transfer *send = first_send(channel);
    const struct slot *slot = send->slots;
    struct label label = {state->number, slot->tag, slot->bytes};
    size_t of_label = min_size(state->moved, sizeof label), of_data = state->moved - of_label;
    struct iovec parts[] = {
        {(char *)&label + of_label, sizeof label - of_label},
        {of_data ? slot_start(slot) + of_data : slot_start(slot), slot->bytes - of_data}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = LENGTH(parts)};
    struct tie *tie = channel->tie;
    if (unlocks)
        pthread_mutex_unlock(&channel->lock);
    size_t moved =
        tie_is_over(tie) ? 0 : count_moved(tie, sendmsg(tie->socket, &message, MSG_NOSIGNAL));
    if (unlocks)
        pthread_mutex_lock(&channel->lock);
    if ((state->moved += moved) == sizeof label + slot->bytes) {
        state->moved = 0;
        state->number++;
        list_remove(&send->queued);
    }
    return moved;
}

static bool write_as_porter(struct channel *channel)
{
    return write_some(channel, true);
}

static covey_status send_some(struct channel *channel, bool polls)
{
    (void)polls;
    struct state *state = channel->state;
    while (!list_empty(&channel->queue) && !state->porter.is_busy) {
        if (first_send(channel)->slots->bytes >= LONG_BYTES &&
            porter_call(&state->porter, channel, write_as_porter))
            break;
        if (!write_some(channel, false) || state->moved)
            break;
    }
    return COVEY_OK;
}

static void halt(struct channel *channel)
{
    porter_dismiss(&((struct state *)channel->state)->porter);
}

/* ---- Receiving ---- */

/* Goes on with the message, up to its byte `end`. The next belongs at `to`. True once it is there.
 */
static bool read_up_to(struct channel *channel, char *to, size_t end)
{
    struct state *state = channel->state;
    size_t bytes = min_size(end - state->moved, state->end - state->start);
    copy_in_order(to, state->ahead + state->start, bytes);
    state->start += bytes;
    if ((state->moved += bytes) == end)
        return true;
    struct iovec parts[] = {{to + bytes, end - state->moved}, {state->ahead, AHEAD_BYTES}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = LENGTH(parts)};
    size_t got = count_moved(channel->tie, recvmsg(channel->tie->socket, &message, 0));
    size_t direct = min_size(got, parts[0].iov_len);
    state->start = 0;
    state->end = got - direct;
    return (state->moved += direct) == end;
}

static struct place find_slot(struct channel *channel, int tag)
{
    const struct place *filling = &((struct state *)channel->state)->place;
    list_each (struct transfer, receive, &channel->queue, queued)
        for (int slot = 0; slot < receive->count; slot++)
            if (receive->slots[slot].tag == tag && !(receive->taken >> slot & 1) &&
                (receive != filling->receive || slot != filling->slot))
                return (struct place){receive, slot, NULL};
    return (struct place){0};
}

static covey_status check_room(const struct channel *channel, struct place place, size_t bytes)
{
    size_t room = place.receive->slots[place.slot].bytes;
    return bytes <= room ? COVEY_OK : channel_report_too_long(channel, bytes, room);
}

static covey_status unpark(struct channel *channel)
{
    struct state *state = channel->state;
    list_each (struct parked, parked, &state->parked, node) {
        struct place place = find_slot(channel, parked->label.tag);
        size_t bytes = parked->label.bytes;
        if (!place.receive)
            continue;
        TRY(check_room(channel, place, bytes));
        if (bytes)
            copy_in_order(slot_start(&place.receive->slots[place.slot]), parked->data, bytes);
        transfer_take_slot(place.receive, place.slot, bytes);
        state->parked_bytes -= sizeof *parked + bytes;
        list_remove(&parked->node);
        free(parked);
    }
    return COVEY_OK;
}

static covey_status choose_place(struct channel *channel)
{
    struct state *state = channel->state;
    size_t bytes = state->label.bytes;
    if (state->label.number != state->number || bytes > INT_MAX)
        return tie_report_nonsense(channel->tie);
    if ((state->place = find_slot(channel, state->label.tag)).receive)
        return check_room(channel, state->place, bytes);
    if (state->parked_bytes >= PARKED_BYTES_MOST)
        return COVEY_PENDING;
    if (!(state->place.parked = malloc(sizeof(struct parked) + bytes)))
        return error_no_memory();
    state->place.parked->label = state->label;
    state->parked_bytes += sizeof(struct parked) + bytes;
    return COVEY_OK;
}

/* COVEY_PENDING if the next has not come whole. */
static covey_status take_message(struct channel *channel)
{
    struct state *state = channel->state;
    struct place *place = &state->place;
    size_t head = sizeof state->label;
    if (state->moved < head && !read_up_to(channel, (char *)&state->label + state->moved, head))
        return COVEY_PENDING;
    if (!place->receive && !place->parked)
        TRY(choose_place(channel));
    assert(place->receive || place->parked);
    char *start =
        place->parked ? place->parked->data : slot_start(&place->receive->slots[place->slot]);
    if (state->label.bytes &&
        !read_up_to(channel, start + (state->moved - head), head + state->label.bytes))
        return COVEY_PENDING;
    if (place->parked)
        list_append(&state->parked, &place->parked->node);
    else
        transfer_take_slot(place->receive, place->slot, state->label.bytes);
    *place = (struct place){0};
    state->moved = 0;
    state->number++;
    return unpark(channel);
}

static covey_status receive_some(struct channel *channel, const struct transfer *awaited)
{
    covey_status status = awaited ? COVEY_OK : unpark(channel);
    while (awaited && !list_empty(&awaited->queued) && status == COVEY_OK)
        status = take_message(channel);
    return status == COVEY_PENDING ? COVEY_OK : status;
}

const struct manner manner_plain = {sizeof(struct state), open_state, close_state, send_some,
                                    receive_some,         halt};
