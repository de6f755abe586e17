/* Set-up: the ranks show each other their GPUs, pick a path, and try it. If any rank's trial fails,
 * all take the host's path. */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/log.h"
#include "stream/seat.h"

#define MOST_LANES 32
#define FUSED_POOL_BYTES (8 * MIB)
#define STEPWISE_POOL_BYTES (2 * MIB)

/* What a rank shows the others. It is filled in, and shown again, step by step. */
struct card {
    int processors; /* 0 on a CPU */
    struct device_id gpu;
    struct pool_offer pool;
    char trouble[120]; /* why its trial failed, if it did */
};

struct joining {
    struct member *member;
    const struct params *params;
    struct seat *seat; /* NULL on a CPU */
    struct card mine, *cards;
    char why[300];
};

static covey_status show_cards(struct joining *j)
{
    return member_allgather(j->member, &j->mine, sizeof j->mine, j->cards);
}

/* ---- Choosing ---- */

static int ranks_on(const struct joining *j, const struct device_id *gpu)
{
    int count = 0;
    for (int rank = 0; rank < j->member->trace.size; rank++)
        count += memcmp(&j->cards[rank].gpu, gpu, sizeof *gpu) == 0;
    return count;
}

#define BECAUSE(path, ...) (snprintf(j->why, sizeof j->why, __VA_ARGS__), path)

static enum path choose_path(struct joining *j)
{
    int size = j->member->trace.size, crowd = 1;
    bool one_process = true;
    if (j->member->mesh)
        return BECAUSE(PATH_HOST, "some ranks are reached over the network");
    if (size > SCRIPT_RANKS)
        return BECAUSE(PATH_HOST, "kernels serve at most %d ranks", SCRIPT_RANKS);
    for (int rank = 0; rank < size; rank++) {
        if (!j->cards[rank].processors)
            return BECAUSE(PATH_HOST, "rank %d is on a CPU", rank);
        crowd = (int)max_size((size_t)crowd, (size_t)ranks_on(j, &j->cards[rank].gpu));
        one_process &= member_shares_process(j->member, rank);
    }
    if (size == 1)
        return BECAUSE(PATH_MEET, "there is only one rank");
    if (j->params->gpu_path != PATH_AUTO)
        return BECAUSE((enum path)j->params->gpu_path, "COVEY_GPU_PATH says so");
    if (crowd == 1)
        return BECAUSE(PATH_PEER, "each rank has a GPU of its own");
    if (crowd == size && one_process)
        return BECAUSE(PATH_MEET, "all %d ranks are threads on one GPU", size);
    return BECAUSE(PATH_TURNS, "%d ranks share a GPU, and not all are in one process", crowd);
}

static void note_neighbours(const struct joining *j)
{
    struct seat *seat = j->seat;
    for (int rank = j->member->trace.size; rank-- > 0;) {
        const struct card *card = &j->cards[rank];
        if (!card->processors)
            snprintf(seat->apart, sizeof seat->apart, "rank %d is on a CPU", rank);
        else if (memcmp(&card->gpu, &j->mine.gpu, sizeof card->gpu) == 0)
            seat->takes_turns |=
                !member_shares_process(j->member, rank) && j->params->gpu_path != PATH_PEER;
    }
}

/* The blocks of all ranks on a GPU must fit on it at once. */
static size_t count_lanes(const struct joining *j)
{
    size_t lanes = MOST_LANES;
    for (int rank = 0; rank < j->member->trace.size; rank++) {
        const struct card *card = &j->cards[rank];
        lanes = min_size(lanes, (size_t)(card->processors / ranks_on(j, &card->gpu)));
    }
    return max_size(lanes, 1);
}

/* ---- Trying ---- */

/* The commons lie at the end of rank 0's area. */
static covey_status furnish_crew(struct crew *crew, const struct member *member)
{
    void *view = NULL;
    crew->commons_bytes = stream_area_bytes(member->trace.size);
    TRY(device_pin_view(member->areas + member->area_bytes - crew->commons_bytes,
                        crew->commons_bytes, &view));
    crew->commons = view;
    return chain_init(&crew->chain);
}

static covey_status open_commons(struct joining *j)
{
    struct seat *seat = j->seat;
    struct crew *crew = seat->crew;
    pthread_mutex_lock(&crew->lock);
    covey_status status = crew->commons ? COVEY_OK : furnish_crew(crew, j->member);
    seat->commons = crew->commons;
    pthread_mutex_unlock(&crew->lock);
    TRY(status);
    struct beacon *beacon = &seat_station(seat)->beacon;
    struct flag_step steps[] = {{FLAG_AWAIT, &beacon->stopped, 0},
                                {FLAG_WRITE_64, &beacon->timeout, 0}};
    return device_flags(seat->copier, steps, LENGTH(steps));
}

static covey_status make_pool(struct joining *j)
{
    struct seat *seat = j->seat;
    struct pools *pools = &seat->pools;
    bool stepwise = seat->path == PATH_TURNS;
    pools->lanes = stepwise ? 0 : count_lanes(j);
    pools->small.bytes = stepwise ? STEPWISE_POOL_BYTES : FUSED_POOL_BYTES;
    pools->large.bytes = stepwise ? j->params->gpu_staging : 0;
    TRY(pool_make(seat, &pools->small, &j->mine.pool));
    /* Streams that two threads first use at the same moment can end up in one hardware queue. */
    pthread_mutex_lock(&seat->crew->lock);
    covey_status status = device_zero(seat->side, j->mine.pool.address, pools_header_bytes(pools));
    pthread_mutex_unlock(&seat->crew->lock);
    TRY(status);
    return device_stream_drain(seat->side);
}

static covey_status offer(struct joining *j)
{
    struct seat *seat = j->seat;
    TRY(open_commons(j));
    if (seat->trace->size > 1)
        TRY(make_pool(j));
    return device_stream_drain(seat->copier);
}

static covey_status map_offers(struct joining *j)
{
    for (int rank = 0; rank < j->member->trace.size; rank++)
        if (rank != j->member->trace.rank)
            TRY(pool_map(j->seat, &j->seat->pools.small, rank, &j->cards[rank].pool));
    return COVEY_OK;
}

static covey_status try_step(struct joining *j, covey_status (*step)(struct joining *))
{
    if (j->seat->path == PATH_HOST)
        return COVEY_OK;
    struct device_scope scope = device_enter(j->seat->device);
    if (step(j) != COVEY_OK)
        snprintf(j->mine.trouble, sizeof j->mine.trouble, "%s", covey_last_error());
    device_leave(scope);
    TRY(show_cards(j));
    for (int rank = j->member->trace.size; rank-- > 0;)
        if (j->cards[rank].trouble[0])
            j->seat->path = BECAUSE(PATH_HOST, "on rank %d, %s", rank, j->cards[rank].trouble);
    if (j->seat->path == PATH_HOST)
        snprintf(j->seat->apart, sizeof j->seat->apart, "%.159s", j->why);
    if (j->seat->path == PATH_HOST && j->member->trace.rank == 0)
        log_warn("comm \"%s\": GPU memory will travel through the host, since %s",
                 j->member->trace.name, j->why);
    return COVEY_OK;
}

static void log_path(const struct joining *j)
{
    static const char *const ways[] = {
        [PATH_HOST] = "host (collectives run on the host executor, through pinned memory)",
        [PATH_TURNS] = "turns (streams wait for flags between kernels)",
        [PATH_PEER] = "peer (one kernel per call polls flags in the peers' memory)",
        [PATH_MEET] = "meet (ranks meet on the host, and the last launches one kernel)",
    };
    const struct seat *seat = j->seat;
    log_rank(LOG_INFO, seat->trace, GPU_WORD ":%d (%s); path %s, since %s", seat->device->ordinal,
             seat->device->name, ways[seat->path], j->why);
}

static covey_status agree(struct joining *j)
{
    struct seat *seat = j->seat;
    if (seat)
        j->mine = (struct card){.processors = seat->device->processors, .gpu = seat->device->id};
    TRY(show_cards(j));
    if (!seat)
        return COVEY_OK;
    note_neighbours(j);
    seat->path = choose_path(j);
    TRY(try_step(j, offer));
    TRY(try_step(j, map_offers));
    if (seat->commons)
        watchdog_start(&seat->watchdog);
    log_path(j);
    return COVEY_OK;
}

/* The others would wait for a rank that has no GPU, so it tells them. */
static covey_status take_seat(struct joining *j, struct engine *engine)
{
    int ordinal = gpu_ordinal(j->params->device);
    covey_status status = seat_open(engine, j->params, ordinal, j->member->areas, &j->seat);
    if (status == COVEY_OK)
        return status;
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    text_add(&text, "rank %d cannot use " GPU_WORD ":%d: %s", engine->trace->rank, ordinal,
             covey_last_error());
    trace_fail(engine->trace, status, cause);
    return trace_report(engine->trace);
}

covey_status stream_join(struct engine *engine, const struct params *params, struct seat **out)
{
    struct joining j = {.member = engine->member, .params = params};
    crews_sweep(false); /* a kernel may be waiting for the shrink that this is part of */
    if (params->device != COVEY_HOST)
        TRY(take_seat(&j, engine));
    j.cards = malloc((size_t)engine->trace->size * sizeof *j.cards);
    covey_status status = j.cards ? agree(&j) : error_no_memory();
    free(j.cards);
    if (status == COVEY_OK)
        *out = j.seat;
    else if (j.seat)
        seat_abandon(j.seat);
    return status;
}
