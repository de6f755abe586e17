#include "stream/trip.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "stream/course.h"

/* Between two tries, and between two looks at a call that nobody waits for. */
#define LONGEST_PAUSE MILLISECOND

struct trip {
    struct task task;
    struct berth *berth; /* its exposure is held */
    covey_request *request;
    uint64_t capture;
    _Atomic int *debt; /* the seat's counter that it is in, unless it is captured */
    void *event;       /* after all that it has launched, or has to follow */
    int64_t due;

    /* If the helper drives it. */
    struct course course;
    int step;
    bool only_tries;
    int64_t since;  /* of the step's first try, or 0 */
    bool is_doomed; /* the latest try came after a loss or a shrink */
    struct inquest inquest;
};

bool trip_waits(const struct call *call)
{
    enum call_kind kind = call->signature.kind;
    return call_awaits_signal(call) || kind == CALL_WINDOW_BARRIER || kind == CALL_WINDOW_ALLTOALLV;
}

bool trip_signals(const struct trip *trip)
{
    return !call_awaits_signal(&trip->request->call);
}

/* ---- A trip's life ---- */

covey_status trip_new(covey_request *request, const struct capture *capture, struct trip **out)
{
    struct exposure *exposure = request->call.window;
    struct seat *seat = exposure->berth->seat;
    void *event = NULL;
    if (capture->id) {
        TRY(berth_keep(exposure->berth, capture));
        berth_unwatch(exposure->berth);
    } else {
        TRY(device_event_make(&event));
    }
    struct trip *trip = malloc(sizeof *trip);
    if (!trip) {
        device_event_destroy(event);
        return error_no_memory();
    }
    *trip = (struct trip){.berth = exposure->berth,
                          .request = request,
                          .capture = capture->id,
                          .debt = request->detached ? &seat->afloat : &seat->unsettled,
                          .event = event};
    exposure_hold(exposure);
    seat_owe(seat, trip->debt);
    *out = trip;
    return COVEY_OK;
}

/* The debt is settled last, so that closing waits for the request's notice. */
static void end(struct trip *trip, covey_status status)
{
    struct seat *seat = trip->berth->seat;
    device_event_destroy(trip->event);
    exposure_drop(trip->berth->exposure);
    request_finish(trip->request, status);
    seat_settle(seat, trip->debt);
    free(trip);
}

/* ---- Order ---- */

static covey_status follow_earlier(const struct berth *berth, int peer, void *stream)
{
    int end = peer == ANY_PEER ? berth->window.ranks : peer + 1;
    for (int rank = peer == ANY_PEER ? 0 : peer; rank < end; rank++)
        if (berth->latest[rank])
            TRY(device_await(stream, berth->latest[rank], false));
    return COVEY_OK;
}

static covey_status lead_later(struct berth *berth, int peer, void *stream)
{
    if (!berth->latest[peer])
        TRY(device_event_make(&berth->latest[peer]));
    return device_record(stream, berth->latest[peer], false);
}

/* ---- On a stream ---- */

/* A kernel that spun would waste the time slice of a process that shares its GPU. But where there
 * is an inbox, a waiting kernel may have to serve it. */
static bool sleeps_at_gates(const struct berth *berth)
{
    return berth->has_gates && !berth->window.inbox;
}

static covey_status launch_step(const struct trip *trip, struct stint step, void *stream)
{
    const struct call *call = &trip->request->call;
    struct chore chore = course_chore(call, step);
    if (step.verb == CHORE_WAIT && sleeps_at_gates(trip->berth)) {
        unsigned *gate = &trip->berth->bureau->desk.notices[step.signal].gate;
        chore.verb = CHORE_SLEEP;
        TRY(course_launch(call, &chore, stream));
        TRY(device_flags(stream, &(struct flag_step){FLAG_AWAIT, gate, 0}, 1));
        chore.verb = CHORE_WAKE;
    }
    return course_launch(call, &chore, stream);
}

static covey_status launch_all(struct trip *trip, void *stream)
{
    const struct call *call = &trip->request->call;
    bool is_ordered = !trip->capture && !call_awaits_signal(call);
    if (is_ordered)
        TRY(follow_earlier(trip->berth, call->peer, stream));
    course_plan(&trip->course, call, !sleeps_at_gates(trip->berth));
    for (int i = 0; i < trip->course.count; i++)
        TRY(launch_step(trip, trip->course.steps[i], stream));
    if (is_ordered && !kind_is(call->signature.kind, KIND_NO_DATA))
        TRY(lead_later(trip->berth, call->peer, stream));
    return trip->capture ? COVEY_OK : device_record(stream, trip->event, false);
}

static void log_trip(const struct trip *trip, const char *how)
{
    struct seat *seat = trip->berth->seat;
    if (seat_should_log(seat, &trip->request->call.signature))
        seat_log(seat, &trip->request->call.signature, how);
}

void trip_enqueue(struct trip *trip, void *stream)
{
    struct berth *berth = trip->berth;
    struct seat *seat = berth->seat;
    log_trip(trip, trip_waits(&trip->request->call) && sleeps_at_gates(berth)
                       ? "sleeps at a gate, since processes take turns on the GPU"
                       : "runs as a kernel");
    pthread_mutex_lock(&berth->lock);
    if (!stream)
        seat_fail(seat, chain_streams(GPU_LEGACY_STREAM, seat->courier));
    seat_fail(seat, launch_all(trip, stream ? stream : seat->courier));
    pthread_mutex_unlock(&berth->lock);
    if (berth->window.outbox)
        poller_wake(WATCHER);
}

/* False while the GPU is at it. */
static bool has_passed(const struct trip *trip)
{
    covey_status status = device_event_test(trip->event);
    if (status != COVEY_PENDING)
        seat_fail(trip->berth->seat, status);
    return status != COVEY_PENDING;
}

/* A kernel that gave up on its own is ahead of the failure that it causes. A shrink may have cut
 * short any kernel but a try, and the tries of a wait give up by themselves. */
static covey_status verdict(const struct trip *trip)
{
    unsigned stopped = SHARED_LOAD(trip->berth->bureau->desk.stopped);
    TRY(engine_status(trip->berth->seat->engine));
    if (stopped == COVEY_ERR_STALE)
        return trip->only_tries ? COVEY_OK : COVEY_ERR_STALE;
    return stopped ? COVEY_PENDING : COVEY_OK;
}

static enum pace see_through(struct task *task, int64_t now)
{
    struct trip *trip = CONTAINER(task, struct trip, task);
    if (now < trip->due)
        return PACE_WAITING;
    trip->due = trip->request->detached ? now + LONGEST_PAUSE : 0;
    struct device_scope scope = device_enter(trip->berth->seat->device);
    covey_status status = has_passed(trip) ? verdict(trip) : COVEY_PENDING;
    if (status != COVEY_PENDING)
        end(trip, status);
    device_leave(scope);
    return status == COVEY_PENDING ? PACE_WAITING : PACE_DONE;
}

/* In a capture nothing runs, so the request ends at once. */
void trip_follow(struct trip *trip)
{
    if (trip->capture) {
        end(trip, engine_status(trip->berth->seat->engine));
        return;
    }
    trip->due = trip->request->detached ? clock_now() + LONGEST_PAUSE : 0;
    trip->task.poll = see_through;
    poller_add(HELPER, &trip->task);
}

/* ---- On the helper ---- */

/* The tries go where nothing waits for a peer. */
static covey_status launch_try(struct trip *trip, int64_t now)
{
    struct berth *berth = trip->berth;
    const struct call *call = &trip->request->call;
    struct chore chore = course_chore(call, trip->course.steps[trip->step]);
    if (!trip->since) {
        trip->since = now;
        inquest_init(&trip->inquest, berth->seat->engine, chore.signal, chore.how, chore.amount);
        trip->inquest.stall.timeout = call->timeout;
    }
    trip->is_doomed = trip->inquest.loss.rank >= 0 || berth->seat->engine->mailbox.is_retired;
    berth->trying = trip;
    chore.verb = CHORE_TRY;
    TRY(course_launch(call, &chore, berth->seat->copier));
    return device_record(berth->seat->copier, trip->event, false);
}

static covey_status launch_other(struct trip *trip)
{
    void *stream = trip->berth->seat->courier;
    TRY(launch_step(trip, trip->course.steps[trip->step++], stream));
    return device_record(stream, trip->event, false);
}

/* A clean leave fails the request alone, if it has a caller to tell. */
static covey_status give_up(struct trip *trip)
{
    covey_request *request = trip->request;
    struct loss loss = trip->inquest.loss;
    if (loss.rank < 0)
        return COVEY_ERR_STALE;
    if (loss.presence == LEFT && !request->stream &&
        trace_adopt(request->engine->trace, loss.rank) == COVEY_OK) {
        request->left_peer = loss.rank;
        return COVEY_ERR_PEER_LOST;
    }
    sentry_fail(request->engine, &request->call.signature, loss);
    return engine_status(request->engine);
}

static covey_status read_receipt(struct trip *trip, int64_t now)
{
    struct stall *stall = &trip->inquest.stall;
    if (SHARED_LOAD(trip->berth->bureau->receipt) == RECEIPT_DONE) {
        trip->step++;
        trip->since = 0;
        return COVEY_OK;
    }
    if (trip->is_doomed)
        return give_up(trip);
    stall->blocks = trip->request->blocks;
    if (now >= stall->due)
        inquest_look(&trip->inquest, trip->request->engine, now);
    trip->due = now + clock_earlier((now - trip->since) / 8, LONGEST_PAUSE) + 1;
    return COVEY_OK;
}

/* COVEY_PENDING until the trip is over. `moved` says that it has come to another step. */
static covey_status take_step(struct trip *trip, int64_t now, bool *moved)
{
    struct berth *berth = trip->berth;
    bool has_tried = berth->trying == trip;
    if (!has_passed(trip))
        return !has_tried && engine_status(berth->seat->engine) ? verdict(trip) : COVEY_PENDING;
    berth->trying = has_tried ? NULL : berth->trying;
    TRY(verdict(trip));
    if (has_tried)
        TRY(read_receipt(trip, now));
    *moved = !trip->since;
    if (trip->step == trip->course.count)
        return COVEY_OK;
    if (trip->course.steps[trip->step].verb != CHORE_WAIT)
        seat_fail(berth->seat, launch_other(trip));
    else if (!berth->trying && now >= trip->due)
        seat_fail(berth->seat, launch_try(trip, now));
    return COVEY_PENDING;
}

static enum pace drive(struct task *task, int64_t now)
{
    struct trip *trip = CONTAINER(task, struct trip, task);
    bool moved = false;
    if (now < trip->due)
        return PACE_WAITING;
    struct device_scope scope = device_enter(trip->berth->seat->device);
    covey_status status = take_step(trip, now, &moved);
    if (status != COVEY_PENDING)
        end(trip, status);
    device_leave(scope);
    return status != COVEY_PENDING ? PACE_DONE : moved ? PACE_MOVED : PACE_WAITING;
}

/* Which calls are earlier is settled here. The helper would find later ones too, and those may be
 * waiting for this one. */
void trip_drive(struct trip *trip, void *stream)
{
    struct berth *berth = trip->berth;
    struct seat *seat = berth->seat;
    log_trip(trip, "is tried again and again, so that no stream waits for it");
    if (trip_signals(trip)) {
        pthread_mutex_lock(&berth->lock);
        seat_fail(seat, follow_earlier(berth, ANY_PEER, seat->courier));
        pthread_mutex_unlock(&berth->lock);
    }
    seat_fail(seat, device_record(stream ? stream : GPU_LEGACY_STREAM, trip->event, false));
    course_plan(&trip->course, &trip->request->call, false);
    trip->only_tries = !trip_signals(trip);
    trip->task.poll = drive;
    poller_add(HELPER, &trip->task);
}
