#include <stdlib.h>

#include "base/error.h"
#include "plugin/transfer.h"

struct enrolled {
    struct list node;
    struct depot *depot;
};

static struct depot *depot_of(void *registration)
{
    return registration ? ((struct enrolled *)registration)->depot : NULL;
}

void transfer_take_slot(struct transfer *receive, int slot, size_t bytes)
{
    receive->slots[slot].bytes = bytes;
    if ((receive->taken |= 1U << slot) == (1U << receive->count) - 1)
        list_remove(&receive->queued);
}

covey_status channel_report_too_long(const struct channel *channel, size_t sent, size_t room)
{
    const char *self = devices_site()->self, *peer = channel->tie->peer;
    return error_set(COVEY_ERR_MISMATCH,
                     "%s sends %zu bytes, but %s receives %zu at most; the two have made different "
                     "calls, or differ in NCCL's settings",
                     channel->sends ? self : peer, sent, channel->sends ? peer : self, room);
}

static void halt(struct channel *channel)
{
    if (channel->manner->halt)
        channel->manner->halt(channel);
}

/* With the last error. */
static covey_status spoil(struct channel *channel, covey_status status)
{
    channel->is_spoiled = true;
    halt(channel);
    return tie_fail(channel->tie, status);
}

/* `awaited` is NULL when a transfer has just been added. */
static covey_status advance(struct channel *channel, const struct transfer *awaited)
{
    if (channel->is_spoiled)
        return tie_verdict(channel->tie);
    covey_status status = channel->sends ? channel->manner->send(channel, awaited)
                                         : channel->manner->receive(channel, awaited);
    return status == COVEY_OK ? COVEY_OK : spoil(channel, status);
}

/* ---- Starting ---- */

static covey_status add(struct channel *channel, const struct transfer *fresh,
                        struct transfer **out)
{
    pthread_mutex_lock(&channel->lock);
    struct list *spare = list_pop(&channel->spare);
    struct transfer *transfer =
        spare ? CONTAINER(spare, struct transfer, node) : malloc(sizeof *transfer);
    covey_status status = transfer ? COVEY_OK : error_no_memory();
    if (transfer) {
        *transfer = *fresh;
        transfer->channel = channel;
        list_init(&transfer->queued);
        list_append(&channel->transfers, &transfer->node);
    }
    if (transfer && !transfer->is_flush) {
        list_append(&channel->queue, &transfer->queued);
        status = advance(channel, NULL);
    }
    pthread_mutex_unlock(&channel->lock);
    *out = status == COVEY_OK ? transfer : NULL;
    return status;
}

/* NCCL may name more room for a receive than it has registered, so a slot ends with its depot. */
static covey_status locate(void *registration, const void *data, size_t bytes, int tag,
                           struct slot *out)
{
    struct depot *depot = bytes ? depot_of(registration) : NULL;
    const struct stretch *memory = depot ? depot_memory(depot) : &(struct stretch){0};
    size_t offset = bytes ? (uintptr_t)data - (uintptr_t)memory->start : 0;
    if (bytes && offset >= memory->bytes)
        return error_set(COVEY_ERR_ARGUMENT,
                         "the buffer at %p is not in the memory that was registered for it", data);
    *out = (struct slot){depot, offset, min_size(min_size(bytes, INT_MAX), memory->bytes - offset),
                         tag};
    return COVEY_OK;
}

covey_status channel_send(struct channel *channel, void *data, size_t bytes, int tag,
                          void *registration, struct transfer **out)
{
    struct transfer send = {.count = 1};
    *out = NULL;
    if (!channel->sends)
        return error_set(COVEY_ERR_ARGUMENT, "this connection receives, and cannot send");
    TRY(locate(registration, data, bytes, tag, send.slots));
    if (send.slots[0].bytes < bytes)
        return error_set(COVEY_ERR_ARGUMENT, "%zu bytes cannot be sent: %s", bytes,
                         bytes > INT_MAX ? "the limit is 2 GiB"
                                         : "they go beyond the memory that was registered");
    return add(channel, &send, out);
}

covey_status channel_receive(struct channel *channel, int count, void *const *data,
                             const size_t *bytes, const int *tags, void *const *registrations,
                             struct transfer **out)
{
    struct transfer receive = {.count = count};
    *out = NULL;
    if (channel->sends)
        return error_set(COVEY_ERR_ARGUMENT, "this connection sends, and cannot receive");
    if (count < 1 || count > NCCL_GROUPED_MOST)
        return error_set(COVEY_ERR_ARGUMENT, "a receive has 1 to %d buffers, and not %d",
                         NCCL_GROUPED_MOST, count);
    for (int i = 0; i < count; i++)
        TRY(locate(registrations[i], data[i], bytes[i], tags[i], &receive.slots[i]));
    return add(channel, &receive, out);
}

covey_status channel_flush(struct channel *channel, int count, const int *bytes,
                           void *const *registrations, struct transfer **out)
{
    struct rails *rails = channel->tie->station->rails;
    struct transfer flush = {.is_flush = true, .awaited = rails_landings(rails)};
    bool is_needed = false;
    for (int i = 0; i < count; i++)
        is_needed |=
            bytes[i] && registrations[i] && depot_memory(depot_of(registrations[i]))->is_on_gpu;
    *out = NULL;
    return is_needed && !rails_settle(rails, flush.awaited) ? add(channel, &flush, out) : COVEY_OK;
}

/* ---- Ending ---- */

/* Cargo that had nowhere to go counts as landed, so a mishap spoils all that is not done yet. */
static bool is_done(const struct transfer *transfer)
{
    struct tie *tie = transfer->channel->tie;
    if (transfer->is_flush)
        return rails_settle(tie->station->rails, transfer->awaited);
    if (!list_empty(&transfer->queued) || !transfer->awaited)
        return list_empty(&transfer->queued);
    if (transfer->channel->sends)
        return tie_delivered(tie) >= transfer->awaited;
    struct cargo_tally tally = braid_tally(tie->braid);
    return tally.landed >= transfer->awaited && !tally.mishap;
}

/* A tie that ends during the look may have brought the rest, so that counts only at the next. */
static covey_status test(struct transfer *transfer, int *done)
{
    struct channel *channel = transfer->channel;
    bool was_over = tie_is_drained(channel->tie);
    if ((*done = is_done(transfer)) || transfer->is_flush)
        return COVEY_OK;
    TRY(advance(channel, transfer));
    if ((*done = is_done(transfer)))
        return COVEY_OK;
    covey_status status = tie_check(channel->tie);
    if (was_over)
        halt(channel); /* the caller may free the buffer of a request that has failed */
    return was_over ? status : COVEY_OK;
}

covey_status transfer_test(struct transfer *transfer, int *done, int *bytes)
{
    struct channel *channel = transfer->channel;
    pthread_mutex_lock(&channel->lock);
    covey_status status = test(transfer, done);
    for (int i = 0; *done && bytes && i < transfer->count; i++)
        bytes[i] = (int)transfer->slots[i].bytes;
    if (*done) {
        list_remove(&transfer->node);
        list_append(&channel->spare, &transfer->node);
    }
    pthread_mutex_unlock(&channel->lock);
    return status;
}

/* ---- Life ---- */

covey_status channel_open(struct tie *tie, bool sends, struct channel **out)
{
    const struct manner *manner = tie->braid ? &manner_offering : &manner_plain;
    struct channel *channel = *out = calloc(1, sizeof *channel + manner->state_bytes);
    if (!channel) {
        station_release(tie);
        return error_no_memory();
    }
    *channel = (struct channel){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .manner = manner,
                                .tie = tie,
                                .sends = sends,
                                .enrolled = LIST_INIT(channel->enrolled),
                                .transfers = LIST_INIT(channel->transfers),
                                .spare = LIST_INIT(channel->spare),
                                .queue = LIST_INIT(channel->queue),
                                .state = channel + 1};
    manner->open(channel);
    return COVEY_OK;
}

covey_status channel_register(struct channel *channel, void *data, size_t bytes, int type,
                              int dmabuf, uint64_t offset, void **out)
{
    struct depot *depot;
    *out = NULL;
    if (type == NCCL_PTR_CUDA && devices_site()->reach != REACH_GPU)
        return error_set(COVEY_ERR_UNSUPPORTED,
                         "this network has no GPUDirect, and takes only the host's memory");
    TRY(station_register(channel->tie->station, data, bytes, type, dmabuf, offset,
                         channel->sends ? DEPOT_SENDS : DEPOT_RECEIVES, &depot));
    struct enrolled *enrolled = *out = malloc(sizeof *enrolled);
    if (!enrolled) {
        depot_close(depot);
        return error_no_memory();
    }
    enrolled->depot = depot;
    pthread_mutex_lock(&channel->lock);
    list_append(&channel->enrolled, &enrolled->node);
    pthread_mutex_unlock(&channel->lock);
    return COVEY_OK;
}

static bool is_needed(struct channel *channel, const struct depot *depot)
{
    list_each (struct transfer, transfer, &channel->transfers, node)
        for (int i = 0; i < transfer->count; i++)
            if (transfer->slots[i].depot == depot && !is_done(transfer))
                return true;
    return false;
}

void channel_deregister(struct channel *channel, void *registration)
{
    struct enrolled *enrolled = registration;
    if (!enrolled)
        return;
    pthread_mutex_lock(&channel->lock);
    if (!channel->is_spoiled && is_needed(channel, enrolled->depot)) {
        spoil(channel, error_set(COVEY_ERR_STALE, "%s deregistered memory that a request was using",
                                 devices_site()->self));
    }
    list_remove(&enrolled->node);
    pthread_mutex_unlock(&channel->lock);
    depot_close(enrolled->depot);
    free(enrolled);
}

static void free_transfers(struct list *transfers)
{
    list_each (struct transfer, transfer, transfers, node)
        free(transfer);
}

void channel_close(struct channel *channel)
{
    if (!channel)
        return;
    list_each (struct enrolled, enrolled, &channel->enrolled, node)
        channel_deregister(channel, enrolled);
    pthread_mutex_lock(&channel->lock);
    halt(channel);
    pthread_mutex_unlock(&channel->lock);
    if (channel->manner->close)
        channel->manner->close(channel);
    station_release(channel->tie);
    free_transfers(&channel->transfers);
    free_transfers(&channel->spare);
    free(channel);
}
