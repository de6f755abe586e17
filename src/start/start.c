#include "start/start.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/log.h"
#include "net/forks.h"
#include "start/offer.h"
#include "start/pmix.h"
#include "start/store.h"
#include "start/torch.h"

static struct list queue = LIST_INIT(queue); /* with forks held */

static void enqueue(struct start *start)
{
    start->attempt = launcher_attempt();
    start->generation = forks_generation();
    forks_hold();
    list_append(&queue, &start->queued);
    forks_release();
}

void start_end(struct start *start)
{
    forks_hold();
    if (start->queued.next)
        list_remove(&start->queued);
    start->queued.next = NULL;
    forks_release();
}

static bool share_place(const struct start *a, const struct start *b)
{
    return a->generation == b->generation && a->launcher.way == b->launcher.way &&
           a->launcher.rank == b->launcher.rank && a->store.context == b->store.context &&
           a->store.get == b->store.get && strcmp(a->prefix, b->prefix) == 0 &&
           strcmp(a->launcher.address, b->launcher.address) == 0;
}

static bool is_first(const struct start *start)
{
    const struct start *first = NULL;
    forks_hold();
    list_each (struct start, other, &queue, queued)
        if (!first && share_place(other, start))
            first = other;
    forks_release();
    return first == start;
}

covey_status start_from_env(struct start *start)
{
    TRY(launcher_read(&start->launcher));
    if (start->launcher.way == WAY_TORCH)
        snprintf(start->prefix, sizeof start->prefix, "/%s", start->launcher.run);
    enqueue(start);
    return COVEY_OK;
}

covey_status start_from_store(struct start *start, const covey_store *store, const char *prefix,
                              int rank, int size)
{
    if (!store->set || !store->get)
        return error_set(COVEY_ERR_ARGUMENT, "the store's `%s` is NULL",
                         store->set ? "get" : "set");
    if (prefix && strnlen(prefix, sizeof start->prefix) == sizeof start->prefix)
        return error_set(COVEY_ERR_ARGUMENT, "the prefix is longer than %d bytes",
                         STORE_PREFIX_MAX);
    snprintf(start->prefix, sizeof start->prefix, "%s", prefix ? prefix : "");
    start->store = *store;
    start->launcher = (struct launcher){
        .way = size > 1 ? WAY_STORE : WAY_ALONE, .name = "a store", .rank = rank, .size = size};
    enqueue(start);
    return COVEY_OK;
}

static covey_status meet_at_address(struct start *start)
{
    struct venue venue;
    covey_status status =
        venue_from_address(start->launcher.address, start->params->secret, &venue);
    if (status != COVEY_OK)
        return error_set(status, "%s: %s", start->launcher.address_from, covey_last_error());
    return start->join(start, &venue, NULL);
}

/* `failure` is what rank 0 has to tell, or COVEY_OK to meet. */
static covey_status use_store(struct start *start, const covey_store *store,
                              struct patience *patience, covey_status failure)
{
    if (failure == COVEY_OK)
        return store_meet(start, store, patience);
    store_give_up(start, store, failure);
    return failure;
}

static covey_status use_torch(struct start *start, struct patience *patience, covey_status failure)
{
    struct torch torch;
    TRY(torch_open(&torch, start->launcher.address, patience));
    covey_status status = use_store(start, &torch.store, patience, failure);
    torch_close(&torch);
    return status;
}

static covey_status proceed(struct start *start, struct patience *patience, covey_status failure)
{
    switch (start->launcher.way) {
    case WAY_STORE:
        return use_store(start, &start->store, patience, failure);
    case WAY_TORCH:
        return use_torch(start, patience, failure);
    case WAY_PMIX:
        return pmix_meet(start, patience, failure);
    case WAY_ADDRESS:
        return failure ? failure : meet_at_address(start);
    default:
        return failure ? failure : start->join(start, &(struct venue){0}, NULL);
    }
}

static void log_way(const struct start *start)
{
    static const char *const ways[] = {[WAY_ADDRESS] = "at ",
                                       [WAY_TORCH] = "through its store at ",
                                       [WAY_PMIX] = "through PMIx",
                                       [WAY_STORE] = "through its callbacks"};
    const struct launcher *launcher = &start->launcher;
    if (launcher->way != WAY_ALONE)
        log_line(LOG_INFO, (struct voice){start->name, launcher->rank},
                 LOG_RANK "started by %s; the ranks meet %s%s", start->name, launcher->rank,
                 launcher->name, ways[launcher->way], launcher->address);
}

covey_status start_run(struct start *start)
{
    struct patience patience =
        patience_begin(start->name, JOINING, 1, start->params->timeout, start->params->warn_after);
    log_way(start);
    while (start->launcher.way != WAY_ALONE && !is_first(start)) {
        TRY(offer_check_clock(&patience, "this rank's previous communicator is still being made"));
        patience_pause(&patience);
    }
    return proceed(start, &patience, COVEY_OK);
}

void start_give_up(struct start *start, covey_status status)
{
    if (start->launcher.rank != 0 || !is_first(start))
        return;
    char error[ERROR_MAX];
    snprintf(error, sizeof error, "%s", covey_last_error());
    struct patience patience = patience_begin(start->name, JOINING, 1, FAREWELL_TIME, FOREVER);
    proceed(start, &patience, status);
    error_describe("%s", error);
}
