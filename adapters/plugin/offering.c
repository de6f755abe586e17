/* A channel over a braid. The receiver *offers* each of its receives to the sender, and a send
 * takes the first free slot with its tag in the oldest offer, or else waits for a later one. A
 * *label* in the stream tells the receiver of it. Light data follows there, and other data goes as
 * cargo. */
#include "base/error.h"
#include "plugin/transfer.h"

struct offer {
    uint32_t number, count;
    struct offered {
        uint64_t depot, offset, bytes;
        int32_t tag;
        uint32_t is_on_gpu;
    } slots[NCCL_GROUPED_MOST];
};

struct label {
    uint32_t number; /* of the offer */
    uint16_t slot, is_light;
    uint64_t bytes;
    uint64_t cargo_end; /* how much cargo there is, up to this message's */
};

struct state {
    uint32_t number; /* of the next offer */
    size_t have;     /* of the piece that is being read */
    /* Sends that have a slot, or receives that are offered. They have left the channel's queue. */
    struct list matched;

    struct offer offer; /* a sender's oldest, if it has `free_slots` */
    unsigned free_slots;
    uint64_t loaded;

    struct label label; /* a receiver's latest, if its data `is_due` */
    bool is_due;
    char light[LIGHT_BYTES_MOST];
};

static void open_state(struct channel *channel)
{
    struct state *state = channel->state;
    state->number = FIRST_NUMBER;
    list_init(&state->matched);
}

/* Goes on reading a piece. True once it is whole. */
static bool fill(struct channel *channel, void *piece, size_t bytes)
{
    struct state *state = channel->state;
    state->have += braid_read(channel->tie->braid,
                              &(struct iovec){(char *)piece + state->have, bytes - state->have}, 1);
    bool is_whole = state->have == bytes;
    state->have = is_whole ? 0 : state->have;
    return is_whole;
}

static bool is_on_gpu(const struct slot *slot)
{
    return slot->depot && depot_memory(slot->depot)->is_on_gpu;
}

static void note_match(struct state *state, struct transfer *transfer, uint32_t number)
{
    transfer->number = number;
    list_remove(&transfer->queued);
    list_append(&state->matched, &transfer->queued);
}

/* ---- Sending ---- */

static covey_status take(struct channel *channel, struct transfer *send, int number)
{
    struct state *state = channel->state;
    const struct offered *there = &state->offer.slots[number];
    const struct slot *here = send->slots;
    if (here->bytes > there->bytes)
        return channel_report_too_long(channel, here->bytes, there->bytes);
    if (here->bytes && (here->bytes > rails_light_bytes(channel->tie->station->rails) ||
                        there->is_on_gpu || is_on_gpu(here))) {
        send->cargo =
            (struct cargo){here->depot, here->offset, here->bytes, there->depot, there->offset};
        send->awaited = state->loaded += here->bytes;
    }
    send->slot = number;
    state->free_slots &= ~(1U << number);
    note_match(state, send, state->offer.number);
    return COVEY_OK;
}

static covey_status match(struct channel *channel, struct transfer *send)
{
    const struct state *state = channel->state;
    for (int number = 0; number < NCCL_GROUPED_MOST; number++)
        if (state->free_slots >> number & 1 && state->offer.slots[number].tag == send->slots[0].tag)
            return take(channel, send, number);
    return COVEY_OK;
}

static covey_status match_all(struct channel *channel)
{
    struct state *state = channel->state;
    struct offer *offer = &state->offer;
    for (;;) {
        list_each (struct transfer, send, &channel->queue, queued)
            TRY(match(channel, send));
        if (state->free_slots || list_empty(&channel->queue) ||
            !fill(channel, offer, sizeof *offer))
            return COVEY_OK;
        if (offer->number != state->number++ || offer->count - 1 >= NCCL_GROUPED_MOST)
            return tie_report_nonsense(channel->tie);
        state->free_slots = (1U << offer->count) - 1;
    }
}

static bool dispatch(struct braid *braid, struct transfer *send)
{
    const struct slot *slot = send->slots;
    struct label label = {send->number, (uint16_t)send->slot, !send->awaited, slot->bytes,
                          send->awaited};
    struct iovec parts[] = {{&label, sizeof label},
                            {slot_start(slot), label.is_light ? slot->bytes : 0}};
    send->is_labelled = send->is_labelled || braid_write(braid, parts, LENGTH(parts));
    return send->is_labelled && (label.is_light || braid_load(braid, &send->cargo));
}

static covey_status send_some(struct channel *channel, bool polls)
{
    struct state *state = channel->state;
    if (polls)
        rails_pump(channel->tie->station->rails);
    TRY(match_all(channel));
    list_each (struct transfer, send, &state->matched, queued) {
        if (!dispatch(channel->tie->braid, send))
            break;
        list_remove(&send->queued);
    }
    return COVEY_OK;
}

/* ---- Receiving ---- */

static bool offer(struct channel *channel, struct transfer *receive)
{
    struct state *state = channel->state;
    struct offer offer = {.number = state->number, .count = (uint32_t)receive->count};
    for (int i = 0; i < receive->count; i++) {
        const struct slot *slot = &receive->slots[i];
        offer.slots[i] = (struct offered){slot->depot ? depot_name(slot->depot) : 0, slot->offset,
                                          slot->bytes, slot->tag, is_on_gpu(slot)};
    }
    if (!braid_write(channel->tie->braid, &(struct iovec){&offer, sizeof offer}, 1))
        return false;
    note_match(state, receive, state->number++);
    return true;
}

static bool fits(const struct label *label, const struct transfer *receive)
{
    return label->number == receive->number && label->slot < receive->count &&
           !(receive->taken >> label->slot & 1) &&
           label->bytes <= receive->slots[label->slot].bytes &&
           (!label->is_light || label->bytes <= LIGHT_BYTES_MOST);
}

/* COVEY_PENDING if the next has not come. */
static covey_status take_message(struct channel *channel, struct transfer *receive)
{
    struct state *state = channel->state;
    const struct label *label = &state->label;
    if (!(state->is_due = state->is_due || fill(channel, &state->label, sizeof *label)))
        return COVEY_PENDING;
    if (!fits(label, receive))
        return tie_report_nonsense(channel->tie);
    if (label->is_light && label->bytes) {
        const struct slot *slot = &receive->slots[label->slot];
        if (!fill(channel, state->light, label->bytes))
            return COVEY_PENDING;
        TRY(depot_write(slot->depot, slot->offset, state->light, label->bytes));
    }
    state->is_due = false;
    receive->awaited = max_size(receive->awaited, label->cargo_end);
    transfer_take_slot(receive, label->slot, label->bytes);
    return COVEY_OK;
}

static covey_status receive_some(struct channel *channel, const struct transfer *awaited)
{
    struct state *state = channel->state;
    covey_status status = COVEY_OK;
    list_each (struct transfer, receive, &channel->queue, queued)
        if (!offer(channel, receive))
            break;
    if (awaited && list_empty(&awaited->queued))
        rails_pump(channel->tie->station->rails);
    while (awaited && !list_empty(&awaited->queued) && !list_empty(&state->matched) &&
           status == COVEY_OK)
        status = take_message(channel, CONTAINER(state->matched.next, struct transfer, queued));
    return status == COVEY_PENDING ? COVEY_OK : status;
}

const struct manner manner_offering = {sizeof(struct state), open_state, NULL, send_some,
                                       receive_some,         NULL};
