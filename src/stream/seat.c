#include "stream/seat.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"

#define FLUSH_GRACE SECOND
#define PROBE_INTERVAL (100 * MILLISECOND)

static pthread_mutex_t listing = PTHREAD_MUTEX_INITIALIZER;
static struct list crews = LIST_INIT(crews);

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

size_t stream_area_bytes(int ranks)
{
    return ranks > SCRIPT_RANKS ? 0 : round_up(commons_bytes(ranks), page_bytes());
}

/* ---- Crews ---- */

static void seat_empty(struct seat *seat)
{
    struct device_scope scope = device_enter(seat->device);
    pools_free(&seat->pools);
    pantry_free(&seat->pantry);
    if (seat->commons)
        device_unview(seat->commons, seat->commons_bytes);
    if (seat->status_page)
        device_unview(seat->status_page, page_bytes());
    chain_free(&seat->chain);
    chain_free(&seat->crew->chain);
    device_event_destroy(seat->probe);
    device_event_destroy(seat->spare_event);
    device_stream_destroy(seat->side);
    device_stream_destroy(seat->copier);
    device_leave(scope);
    device_close(seat->device);
    tuner_destroy(&seat->tuner);
}

static void crew_free(struct crew *crew)
{
    pthread_mutex_lock(&listing);
    list_remove(&crew->listed);
    pthread_mutex_unlock(&listing);
    list_each (struct seat, seat, &crew->seats, in_crew) {
        seat_empty(seat);
        if (seat->engine)
            engine_drop(seat->engine);
        else
            free(seat);
    }
    free(crew);
    pollers_drop();
}

static enum pace bid_farewell(struct task *task, int64_t now)
{
    (void)now;
    crew_free(CONTAINER(task, struct crew, farewell));
    return PACE_DONE;
}

static bool crew_try_hold(struct crew *crew)
{
    int holds = atomic_load(&crew->holds);
    while (holds && !atomic_compare_exchange_weak(&crew->holds, &holds, holds + 1))
        ;
    return holds;
}

static struct crew *crew_find(const void *key)
{
    list_each (struct crew, crew, &crews, listed)
        if (crew->key == key && crew_try_hold(crew))
            return crew;
    struct crew *crew = malloc(sizeof *crew);
    if (!crew)
        return NULL;
    *crew = (struct crew){.key = key,
                          .holds = 1,
                          .seats = LIST_INIT(crew->seats),
                          .farewell.poll = bid_farewell,
                          .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
    for (size_t rank = 0; rank < LENGTH(crew->tickets); rank++)
        list_init(&crew->tickets[rank]);
    list_append(&crews, &crew->listed);
    return crew;
}

/* Each crew has one hold on the pollers. */
static covey_status crew_join(struct seat *seat, const void *key)
{
    TRY(pollers_hold());
    pthread_mutex_lock(&listing);
    struct crew *crew = seat->crew = crew_find(key);
    bool founded = crew && list_empty(&crew->seats);
    if (crew)
        list_append(&crew->seats, &seat->in_crew);
    pthread_mutex_unlock(&listing);
    if (!founded)
        pollers_drop();
    return crew ? COVEY_OK : error_no_memory();
}

static void drop_here(struct seat *seat)
{
    struct crew *crew = seat->crew;
    if (atomic_fetch_sub(&crew->holds, 1) == 1)
        crew_free(crew);
}

void seat_drop(struct seat *seat)
{
    struct crew *crew = seat->crew;
    if (atomic_fetch_sub(&crew->holds, 1) == 1)
        poller_add(HELPER, &crew->farewell);
}

void seat_hold(struct seat *seat)
{
    atomic_fetch_add(&seat->crew->holds, 1);
}

bool seat_try_hold(struct seat *seat)
{
    pthread_mutex_lock(&seat->lock);
    bool open = !seat->closed;
    if (open)
        seat_hold(seat);
    pthread_mutex_unlock(&seat->lock);
    return open;
}

void seat_owe(struct seat *seat, _Atomic int *counter)
{
    seat_hold(seat);
    ++*counter;
}

/* Both at once, so that the hold of whoever closes the seat is the last. */
void seat_settle(struct seat *seat, _Atomic int *counter)
{
    pthread_mutex_lock(&seat->lock);
    --*counter;
    seat_drop(seat);
    pthread_mutex_unlock(&seat->lock);
}

static bool owes(struct seat *seat)
{
    pthread_mutex_lock(&seat->lock);
    bool any = seat->unsettled || seat->afloat;
    pthread_mutex_unlock(&seat->lock);
    return any;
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

void seat_abandon(struct seat *seat)
{
    engine_drop(seat->engine);
    seat->engine = NULL;
    drop_here(seat);
}

covey_status stream_visit(struct engine *engine, const struct params *params, int ordinal,
                          struct seat **out)
{
    TRY(seat_open(engine, params, ordinal, NULL, out));
    log_info("comm \"%s\", rank %d: stages through pinned memory, since this rank is on the host "
             "but was given memory or a stream of cuda:%d",
             engine->trace->name, engine->trace->rank, ordinal);
    return COVEY_OK;
}

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL);
}

static bool is_busy(const struct seat *seat)
{
    return chain_is_busy(&seat->chain) ||
           (seat->path == PATH_MEET && chain_is_busy(&seat->crew->chain));
}

void stream_flush(struct seat *seat)
{
    struct device_scope scope = device_enter(seat->device);
    int64_t deadline = clock_now() + FLUSH_GRACE;
    while ((is_busy(seat) || seat->afloat) && seat->unsettled == 0 &&
           trace_status(seat->trace) == COVEY_OK && clock_now() < deadline)
        nap();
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
    drop_here(seat);
}

void stream_free(struct seat *seat)
{
    free(seat);
}

/* ---- Graphs ---- */

struct keepsake {
    struct task task;
    struct seat *seat;
    void *stream;
};

static enum pace keepsake_free(struct task *task, int64_t now)
{
    (void)now;
    struct keepsake *keepsake = CONTAINER(task, struct keepsake, task);
    struct device_scope scope = device_enter(keepsake->seat->device);
    device_stream_destroy(keepsake->stream);
    device_leave(scope);
    seat_drop(keepsake->seat);
    free(keepsake);
    return PACE_DONE;
}

static void keepsake_release(void *keepsake)
{
    poller_add(HELPER, &((struct keepsake *)keepsake)->task);
}

covey_status seat_keep(struct seat *seat, const struct capture *capture, void *stream)
{
    struct keepsake *keepsake = malloc(sizeof *keepsake);
    if (!keepsake)
        return error_no_memory();
    *keepsake = (struct keepsake){.task.poll = keepsake_free, .seat = seat, .stream = stream};
    seat_hold(seat);
    return device_attach(capture, keepsake_release, keepsake);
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
        covey_status status = device_view(word - offset, page_bytes(), &view);
        page = status_page(seat, view);
        if (view && view != page)
            device_unview(view, page_bytes());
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
    size_t bytes = signature->count * dtype_size(signature->dtype);
    uint64_t size_class = (uint64_t)1 << (63 - __builtin_clzll(bytes | 1));
    return !(atomic_fetch_or(&seat->logged[signature->kind], size_class) & size_class);
}

void seat_log(const struct seat *seat, const struct signature *signature, const char *how)
{
    char call[160];
    struct text text = TEXT(call);
    signature_describe(&text, signature);
    log_info("comm \"%s\", rank %d: %s on cuda:%d %s", seat->trace->name, seat->trace->rank, call,
             seat->device->ordinal, how);
}
