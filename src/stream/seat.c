#include "stream/seat.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"

#define PROBE_INTERVAL (100 * MILLISECOND)

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

size_t stream_area_bytes(int ranks)
{
    return ranks > SCRIPT_RANKS ? 0 : round_up(commons_bytes(ranks), page_bytes());
}

/* ---- A seat's life ---- */

static covey_status furnish(struct seat *seat, const struct params *params)
{
    const struct tuner *host = &seat->engine->tuner;
    TRY(tuner_init(&seat->tuner, &host->topo, params, host->limits, host->rank));
    TRY(device_stream_make(&seat->side));
    TRY(device_stream_make(&seat->copier));
    TRY(device_event_make(&seat->probe));
    return chain_init(&seat->chain);
}

static covey_status seat_new(struct engine *engine, struct device *device, const void *key,
                             struct seat **out)
{
    struct seat *seat = malloc(sizeof *seat);
    if (!seat)
        return error_no_memory();
    *seat = (struct seat){.engine = engine,
                          .trace = engine->trace,
                          .device = device,
                          .path = PATH_HOST,
                          .berths = LIST_INIT(seat->berths),
                          .laps = LAPS_INIT,
                          .pantry = PANTRY_INIT,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .jobs = LIST_INIT(seat->jobs)};
    for (int rank = 0; rank < seat->trace->size; rank++)
        if (rank != seat->trace->rank && member_shares_process(engine->member, rank))
            seat->has_housemates = true;
    covey_status status = crew_join(seat, key ? key : seat);
    if (status == COVEY_OK)
        *out = seat;
    else
        free(seat);
    return status;
}

covey_status seat_open(struct engine *engine, const struct params *params, int ordinal,
                       const void *key, struct seat **out)
{
    struct device *device = NULL;
    struct seat *seat = NULL;
    TRY(device_open(ordinal, &device));
    covey_status status = seat_new(engine, device, key, &seat);
    if (status != COVEY_OK) {
        device_close(device);
        return status;
    }
    engine_hold(engine);
    struct device_scope scope = device_enter(device);
    status = furnish(seat, params);
    device_leave(scope);
    if (status == COVEY_OK)
        *out = seat;
    else
        seat_abandon(seat);
    return status;
}

void seat_empty(struct seat *seat)
{
    struct device_scope scope = device_enter(seat->device);
    pools_free(&seat->pools);
    pantry_free(&seat->pantry);
    if (seat->status_page)
        device_unpin(seat->status_page, page_bytes());
    chain_free(&seat->chain);
    device_event_destroy(seat->probe);
    device_event_destroy(seat->spare_event);
    device_stream_destroy(seat->side);
    device_stream_destroy(seat->copier);
    device_stream_destroy(seat->courier);
    device_leave(scope);
    device_close(seat->device);
    tuner_destroy(&seat->tuner);
    free(seat->laps.expected);
}

void seat_abandon(struct seat *seat)
{
    engine_drop(seat->engine);
    seat->engine = NULL;
    seat_drop_here(seat);
}

covey_status stream_visit(struct engine *engine, const struct params *params, int ordinal,
                          struct seat **out)
{
    TRY(seat_open(engine, params, ordinal, NULL, out));
    log_rank(LOG_INFO, engine->trace,
             "stages through pinned memory, since this rank is on the host "
             "but was given memory or a stream of " GPU_WORD ":%d",
             ordinal);
    return COVEY_OK;
}

void stream_free(struct seat *seat)
{
    free(seat);
}

const char *stream_apartness(const struct seat *seat)
{
    return seat->apart;
}

/* ---- Statuses ---- */

covey_status seat_fail(struct seat *seat, covey_status status)
{
    if (LIKELY(status == COVEY_OK))
        return status;
    if (engine_status(seat->engine) == COVEY_OK)
        trace_fail(seat->trace, status, covey_last_error());
    return engine_status(seat->engine);
}

bool seat_is_lost(struct seat *seat, int64_t now)
{
    if (seat->lost || now < seat->next_probe)
        return seat->lost;
    seat->next_probe = now + PROBE_INTERVAL;
    struct device_scope scope = device_enter(seat->device);
    seat->lost = seat_fail(seat, device_event_test(seat->probe)) != COVEY_OK;
    device_leave(scope);
    return seat->lost;
}

static void *status_page(struct seat *seat, void *offered)
{
    pthread_mutex_lock(&seat->lock);
    void *page = seat->status_page = seat->status_page ? seat->status_page : offered;
    pthread_mutex_unlock(&seat->lock);
    return page;
}

covey_status stream_status_word(struct seat *seat, const volatile uint32_t **out)
{
    char *word = (char *)&seat->trace->mine->status, *page = status_page(seat, NULL);
    size_t offset = (uintptr_t)word % page_bytes();
    if (!page) {
        void *view = NULL;
        struct device_scope scope = device_enter(seat->device);
        covey_status status = device_pin_view(word - offset, page_bytes(), &view);
        page = status_page(seat, view);
        if (view && view != page)
            device_unpin(view, page_bytes());
        device_leave(scope);
        TRY(status);
    }
    *out = (const volatile uint32_t *)(void *)(page + offset);
    return COVEY_OK;
}

bool seat_should_log(struct seat *seat, const struct signature *signature)
{
    if (LIKELY(!log_enabled(LOG_INFO)))
        return false;
    size_t bytes = signature_bytes(signature);
    uint64_t size_class = (uint64_t)1 << (63 - __builtin_clzll(bytes | 1));
    _Atomic uint64_t *logged = &seat->logged[signature->kind][signature_narrow(signature) != 0];
    return !(atomic_fetch_or(logged, size_class) & size_class);
}

void seat_log(const struct seat *seat, const struct signature *signature, const char *how)
{
    char call[160];
    struct text text = TEXT(call);
    signature_describe(&text, signature);
    log_rank(LOG_INFO, seat->trace, "%s on " GPU_WORD ":%d %s", call, seat->device->ordinal, how);
}
