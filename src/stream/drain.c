/* What a seat still has under way, and the waits for that: in a flush, a shrink and a destroy. */
#include "base/clock.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "stream/berth.h"

#define FLUSH_GRACE SECOND
#define RELEASE_GRACE (250 * MILLISECOND)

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

static bool is_inside_a_call(const struct seat *seat)
{
    return seat->commons && SHARED_LOAD(seat_station(seat)->beacon.phase.part.inside);
}

static bool last_detached_is_pending(const struct seat *seat)
{
    return seat->last_detached &&
           SHARED_LOAD(seat_station(seat)->beacon.outcome.ended) < seat->last_detached;
}

void stream_usage(const struct seat *seat, covey_usage *usage)
{
    usage->busy |=
        is_inside_a_call(seat) || seat->unsettled || seat->afloat || last_detached_is_pending(seat);
    usage->captured = seat->is_in_a_graph;
    usage->device_bytes = seat->pools.held;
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
    return engine_has_work(seat->engine) || is_inside_a_call(seat);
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
