#include "stream/seat.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "stream/berth.h"

#define FLUSH_GRACE SECOND
#define RELEASE_GRACE (250 * MILLISECOND)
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

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL);
}

static bool owes(struct seat *seat)
{
    pthread_mutex_lock(&seat->lock);
    bool any = seat->unsettled || seat->afloat;
    pthread_mutex_unlock(&seat->lock);
    return any;
}

static bool is_busy(const struct seat *seat)
{
    return chain_is_busy(&seat->chain) ||
           (seat->path == PATH_MEET && chain_is_busy(&seat->crew->chain));
}

static bool has_collectives(const struct seat *seat)
{
    return seat->in_flight || is_busy(seat);
}

void stream_drain(struct seat *seat)
{
    if (!seat_try_hold(seat))
        return;
    struct device_scope scope = device_enter(seat->device);
    for (; has_collectives(seat) && engine_status(seat->engine) == COVEY_OK; nap())
        if (interrupt_requested(clock_now()))
            trace_revoke(seat->trace, TRACE_INTERRUPTED);
    poller_wake(WATCHER);
    for (int64_t limit = clock_now() + RELEASE_GRACE; has_collectives(seat) && clock_now() < limit;)
        nap();
    device_leave(scope);
    seat_drop(seat);
}

static bool last_detached_is_pending(const struct seat *seat)
{
    return seat->last_detached &&
           SHARED_LOAD(seat_station(seat)->beacon.outcome.ended) < seat->last_detached;
}

void stream_usage(const struct seat *seat, covey_usage *usage)
{
    const struct pools *pools = &seat->pools;
    bool inside = seat->commons && SHARED_LOAD(seat_station(seat)->beacon.phase.part.inside);
    usage->busy |= inside || seat->unsettled || seat->afloat || last_detached_is_pending(seat);
    usage->captured = seat->is_in_a_graph;
    usage->device_bytes = pools->held;
}

const char *stream_apartness(const struct seat *seat)
{
    return seat->apart;
}

/* Whether some work has no request that could tell of its being cut short. */
static bool has_detached_work(struct seat *seat)
{
    return seat->afloat || berths_have_mail(seat) ||
           ((seat->has_graphs || last_detached_is_pending(seat)) && chain_is_busy(&seat->chain));
}

static bool all_have_made(const struct trace *trace, uint64_t sequence)
{
    for (int rank = 0; rank < trace->size; rank++)
        if (trace_record_of(trace, rank)->history.entered < sequence)
            return false;
    return true;
}

/* False while the work waits only for what is already on streams. */
static bool may_need_a_call(const struct seat *seat)
{
    if (seat->stalled || (seat->afloat && poller_is_caller(HELPER)))
        return true;
    if (last_detached_is_pending(seat) && all_have_made(seat->trace, seat->last_detached))
        return false;
    return engine_has_work(seat->engine) ||
           (seat->commons && SHARED_LOAD(seat_station(seat)->beacon.phase.part.inside));
}

/* Changes when a call ends. */
static uint64_t progress_mark(const struct seat *seat)
{
    uint64_t on_host = seat->trace->mine->history.finished - (uint64_t)seat->afloat;
    return on_host +
           (seat->commons ? SHARED_LOAD(seat_station(seat)->beacon.phase.part.finished) : 0);
}

/* False if it gave up. */
static bool await_detached_work(struct seat *seat)
{
    int64_t moved = clock_now();
    uint64_t mark = progress_mark(seat);
    for (; has_detached_work(seat) && trace_status(seat->trace) == COVEY_OK; nap()) {
        uint64_t before = mark;
        mark = progress_mark(seat);
        if (mark != before || !may_need_a_call(seat))
            moved = clock_now();
        else if (clock_now() - moved > FLUSH_GRACE)
            return false;
    }
    return true;
}

void stream_flush(struct seat *seat)
{
    struct device_scope scope = device_enter(seat->device);
    if (!await_detached_work(seat))
        log_rank(LOG_WARN, seat->trace, "%s",
                 "destroyed while calls on a stream wait for a peer; their outputs are undefined");
    device_leave(scope);
}

/* These waits need only the caller's own earlier work, since the engine has closed. */
void stream_close(struct seat *seat)
{
    pthread_mutex_lock(&seat->lock);
    seat->closed = true;
    pthread_mutex_unlock(&seat->lock);
    bell_ring(&seat->trace->mine->bell);
    poller_wake(WATCHER);
    struct device_scope scope = device_enter(seat->device);
    while (is_busy(seat) || (owes(seat) && !poller_is_caller(HELPER)))
        nap();
    device_leave(scope);
    while (seat->commons && !watchdog_dismiss(&seat->watchdog))
        nap();
    seat_drop_here(seat);
}

void stream_free(struct seat *seat)
{
    free(seat);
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
