/* Finds each call its route, and starts all calls of a group before anything waits. */
#include <stdlib.h>

#include "base/error.h"
#include "exec/logbook.h"
#include "exec/nan.h"
#include "exec/submit.h"
#include "exec/waiter.h"
#include "stream/convoy.h"
#include "stream/course.h"
#include "stream/enqueue.h"
#include "stream/mirror.h"
#include "stream/scan.h"
#include "stream/trip.h"
#include "stream/vigil.h"

enum route {
    ROUTE_NONE, /* nothing is left to do for it here */
    ROUTE_MEETING,
    ROUTE_FLAGS,
    ROUTE_CONVOY,
    ROUTE_SIGNAL, /* its stream waits for a window's counter */
};

struct order {
    covey_request *request; /* the caller's, or one that stands in for it */
    struct seat *seat;      /* held, or NULL */
    void *stream;           /* the caller's, or NULL */
    struct capture capture;
    covey_request *caller, *proxy; /* if the caller waits here for a request that stands in */
    enum route route;
    void *track; /* the stream that it runs on */
    bool made_track, collective;
    struct vigil *vigil;
    struct stream_job *job;
    struct trip *trip;
    struct order *leader; /* the first of its convoy */
};

struct orders {
    struct order *first, *end;
};

#define EACH_ORDER(name, all) for (struct order *name = (all).first; name < (all).end; name++)

static bool is_on_berth(const struct call *call)
{
    return kind_is(call->signature.kind, KIND_ACCESS) && call->window->berth;
}

static bool runs_on_host(const struct seat *seat, const struct call *call)
{
    enum call_kind kind = call->signature.kind;
    if (is_on_berth(call))
        return false;
    return seat->path == PATH_HOST || kind_is(kind, KIND_MESSAGE | KIND_MARK) ||
           kind_is_exchange(kind);
}

static covey_status check_capture(const struct seat *seat, const covey_request *request,
                                  struct capture *out)
{
    const struct call *call = &request->call;
    if (request->stream)
        TRY(device_capture(request->stream, out));
    if (out->id && mirror_is_needed(seat, call, runs_on_host(seat, call)))
        return error_set(COVEY_ERR_ARGUMENT,
                         "a captured call needs its buffers on " GPU_WORD ":%d or in pinned memory",
                         seat->device->ordinal);
    return COVEY_OK;
}

static covey_status check_operand(const struct seat *seat, const char *name, const void *address)
{
    struct location location = device_locate(address);
    if (location.kind != MEMORY_DEVICE || location.ordinal == seat->device->ordinal)
        return COVEY_OK;
    return error_set(COVEY_ERR_ARGUMENT,
                     "the %s is on " GPU_WORD ":%d, but this rank uses " GPU_WORD ":%d", name,
                     location.ordinal, seat->device->ordinal);
}

covey_status stream_check(struct seat *seat, const covey_request *request)
{
    if (is_on_berth(&request->call))
        TRY(course_check(&request->call));
    if (!seat_try_hold(seat))
        return COVEY_OK;
    struct device_scope scope = device_enter(seat->device);
    covey_status status = check_operand(seat, "scale", request->far_scale);
    if (status == COVEY_OK)
        status = check_operand(seat, "seed_offset", request->far_offset);
    if (status == COVEY_OK)
        status = check_capture(seat, request, &(struct capture){0});
    device_leave(scope);
    seat_drop(seat);
    return status;
}

/* ---- Admitting: all that must happen in the order of issue ---- */

static covey_status wait_here(struct order *order)
{
    if (!(order->proxy = request_copy(order->request)))
        return error_no_memory();
    request_begin(order->proxy);
    order->caller = order->request;
    order->request = order->proxy;
    return COVEY_OK;
}

static bool touches_device(const covey_request *request)
{
    return request->far_scale || request->far_offset ||
           device_owns(call_last_input(&request->call)) ||
           device_owns(call_last_output(&request->call));
}

/* The stream whose earlier work a driven job follows, or NULL. */
static covey_status find_start(const struct order *order, void **out)
{
    struct seat *seat = order->seat;
    bool follows_graphs = order->collective && seat->has_graphs;
    if (order->stream) {
        *out = order->stream;
        return follows_graphs ? chain_follow(&seat->chain, *out, 0) : COVEY_OK;
    }
    *out = touches_device(order->request) ? GPU_LEGACY_STREAM : NULL;
    if (!order->collective || !(*out || follows_graphs))
        return COVEY_OK;
    TRY(chain_streams(*out ? *out : seat->side, seat->side));
    *out = seat->side;
    return chain_follow(&seat->chain, seat->side, 0);
}

/* A later replay must not start first, or it would take this job's sequence number. */
static void drive(const struct order *order, void *start)
{
    struct seat *seat = order->seat;
    convoy_drive(order->job, start);
    if (start == seat->side)
        seat_fail(seat, chain_extend(&seat->chain, start, 0));
}

static covey_status admit_on_host(struct order *order)
{
    covey_request *request = order->request;
    struct seat *seat = order->seat;
    bool held = order->stream && !order->proxy;
    if (!order->stream && !touches_device(request) && !job_must_queue(seat, &request->call)) {
        submit_on_host(request);
        return COVEY_OK;
    }
    void *start = NULL;
    if (!held)
        TRY(find_start(order, &start));
    TRY(job_new(seat, request, &order->job));
    if (request->detached || order->capture.id)
        request_finish(request, COVEY_OK);
    else
        order->job->outer = request;
    if (!order->capture.id)
        job_enqueue(order->job, false);
    if (held) {
        order->route = ROUTE_CONVOY;
        seat->has_held_jobs = true;
    } else {
        drive(order, start);
    }
    return COVEY_OK;
}

/* A meeting can be captured only into a graph that has every rank in it. */
static bool is_whole(const struct order *order, struct orders all)
{
    uint64_t present = 0;
    EACH_ORDER (other, all)
        if (other->seat && other->seat->crew == order->seat->crew && other->collective &&
            other->capture.id == order->capture.id)
            present |= (uint64_t)1 << other->seat->trace->rank;
    return __builtin_popcountll(present) == order->seat->trace->size;
}

static covey_status admit_on_device(struct order *order, struct orders all)
{
    covey_request *request = order->request;
    struct seat *seat = order->seat;
    struct signature *signature = &request->call.signature;
    signature->sequence = ++seat->engine->sequence;
    history_enter(&seat->trace->mine->history, signature);
    if (signature_is_empty(signature)) {
        logbook_open_on_gpu(request, "none", order->capture.id);
        request_finish(request, COVEY_OK);
        return COVEY_OK;
    }
    bool meets = seat->path == PATH_MEET && (!order->capture.id || is_whole(order, all));
    if (order->capture.id)
        TRY(seat_keep(seat, &order->capture, NULL));
    if (order->capture.id && request->call.window)
        TRY(berth_keep(request->call.window->berth, &order->capture));
    if (!(order->vigil = vigil_new(seat, request, meets)))
        return error_no_memory();
    order->route = meets ? ROUTE_MEETING : ROUTE_FLAGS;
    if (meets || order->capture.id)
        logbook_open_on_gpu(request, meets ? "meeting" : enqueue_algorithm(seat, signature),
                            order->capture.id);
    else
        laps_expect(seat, request);
    if (meets)
        meeting_arrive(&order->vigil->ticket, order->capture.id);
    else if (request->detached && !order->capture.id)
        seat->last_detached = signature->sequence;
    return COVEY_OK;
}

/* Only a stream that the caller gave may wait. A group's other calls go first. */
static covey_status admit_on_berth(struct order *order)
{
    struct trip *trip = NULL;
    TRY(trip_new(order->request, &order->capture, &trip));
    logbook_open_on_gpu(order->request, "kernel", order->capture.id);
    if (!trip_waits(&order->request->call)) {
        trip_enqueue(trip, order->stream);
        trip_follow(trip);
    } else if (!order->stream || order->proxy) {
        trip_drive(trip, order->stream);
    } else {
        order->trip = trip;
        order->route = ROUTE_SIGNAL;
    }
    return COVEY_OK;
}

/* A stream that waited for another rank of this process could be in that rank's way, since streams
 * share hardware queues. So there the caller waits instead. */
static covey_status admit(struct order *order, struct orders all)
{
    struct seat *seat = order->seat;
    TRY(engine_status(seat->engine));
    if (order->capture.id)
        seat->is_in_a_graph = true;
    const struct call *call = &order->request->call;
    bool on_host = runs_on_host(seat, call), on_berth = is_on_berth(call);
    bool mirrored = !order->capture.id && mirror_is_needed(seat, call, on_host);
    bool waits = on_berth ? trip_waits(call) : on_host;
    if (UNLIKELY(seat->engine->checks_nan))
        TRY(scan_input(seat, order->request, !on_host && !order->capture.id));
    if (order->stream && !order->capture.id && (mirrored || (waits && seat->has_housemates)))
        TRY(wait_here(order));
    if (mirrored)
        TRY(mirror_wrap(seat, order->request, &order->request));
    if (on_berth)
        return admit_on_berth(order);
    return on_host ? admit_on_host(order) : admit_on_device(order, all);
}

/* ---- Running: on the caller's stream if it can be, or else beside it ---- */

static bool travel_together(const struct order *a, const struct order *b)
{
    if (a->route != b->route || a->capture.id != b->capture.id)
        return false;
    if (a->route == ROUTE_SIGNAL && (trip_signals(a->trip) || trip_signals(b->trip)))
        return false;
    return a->route == ROUTE_CONVOY ? a->seat->device == b->seat->device : a->seat == b->seat;
}

static bool waits_on_stream(const struct order *order)
{
    return order->route == ROUTE_FLAGS || order->route == ROUTE_CONVOY ||
           order->route == ROUTE_SIGNAL;
}

static covey_status find_track(struct order *order, struct orders all)
{
    bool taken = false;
    order->leader = order;
    order->track = order->stream ? order->stream : order->seat->side;
    for (struct order *earlier = all.first; earlier < order; earlier++) {
        if (!waits_on_stream(earlier))
            continue;
        if (order->route == ROUTE_CONVOY && travel_together(order, earlier)) {
            order->leader = earlier;
            order->track = earlier->track;
            return COVEY_OK;
        }
        taken |= earlier->track == order->track && !travel_together(order, earlier);
    }
    if (!taken)
        return COVEY_OK;
    void *track = NULL;
    TRY(device_stream_make(&track));
    if (order->capture.id)
        TRY(seat_keep(order->seat, &order->capture, track));
    order->track = track;
    order->made_track = !order->capture.id;
    return COVEY_OK;
}

static void fork_order(struct order *order, struct orders all)
{
    struct seat *seat = order->seat;
    seat_fail(seat, find_track(order, all));
    seat_fail(seat, chain_streams(order->stream ? order->stream : GPU_LEGACY_STREAM, order->track));
    if (order->capture.id && order->collective)
        seat->has_graphs = true;
    if (order->route == ROUTE_CONVOY && order->collective)
        seat_fail(seat, chain_follow(&seat->chain, order->track, order->capture.id));
}

static void run_convoy(struct order *leader, struct orders all)
{
    struct list jobs = LIST_INIT(jobs);
    EACH_ORDER (order, all)
        if (order->route == ROUTE_CONVOY && order->leader == leader)
            list_append(&jobs, &order->job->aboard);
    convoy_hold(&jobs, leader->track, &leader->capture);
}

static void run_order(struct order *order, struct orders all)
{
    struct seat *seat = order->seat;
    if (order->route == ROUTE_CONVOY && order->leader == order)
        run_convoy(order, all);
    if (order->route == ROUTE_SIGNAL)
        trip_enqueue(order->trip, order->track);
    if (order->route == ROUTE_FLAGS &&
        seat_fail(seat, enqueue_collective(seat, order->request, order->track, order->capture.id)))
        order->vigil->ticket.state = TICKET_VOID;
}

static void join_order(struct order *order, struct orders all)
{
    (void)all;
    struct seat *seat = order->seat;
    if (order->route == ROUTE_CONVOY && order->collective)
        seat_fail(seat, chain_extend(&seat->chain, order->track, order->capture.id));
    if (order->stream)
        seat_fail(seat, chain_streams(order->track, order->stream));
}

/* ---- Concluding ---- */

/* In a capture nothing runs, so the request ends at once. Otherwise it keeps its window mapped. */
static void conclude(struct order *order, struct orders all)
{
    (void)all;
    if (order->made_track)
        device_stream_destroy(order->track);
    if (order->trip)
        trip_follow(order->trip);
    if (order->route == ROUTE_MEETING && order->stream)
        seat_fail(order->seat, meeting_await(&order->vigil->ticket, order->capture.id));
    if (order->vigil &&
        ((order->request->detached && !order->request->call.window) || order->capture.id))
        vigil_end(order->vigil, engine_status(order->seat->engine));
    else if (order->vigil)
        vigil_keep(order->vigil);
}

static void release(struct order *order)
{
    if (order->proxy) {
        waiter_wait(order->proxy);
        order->caller->left_peer = order->proxy->left_peer;
        request_finish(order->caller, order->proxy->status);
        request_delete(order->proxy);
    }
    if (order->seat)
        seat_drop(order->seat);
}

/* ---- The phases ---- */

static void open_order(struct order *order, covey_request *request)
{
    const struct call *call = &request->call;
    *order = (struct order){.request = request,
                            .stream = request->stream,
                            .collective = !kind_is(call->signature.kind, KIND_MESSAGE)};
    if (!request->seat || !seat_try_hold(request->seat))
        return;
    order->seat = request->seat;
    struct device_scope scope = device_enter(order->seat->device);
    seat_fail(order->seat, check_capture(order->seat, request, &order->capture));
    device_leave(scope);
}

static void admit_order(struct order *order, struct orders all)
{
    if (!order->seat) {
        if (!order->request->seat)
            nan_check(order->request->engine, &order->request->call);
        submit_on_host(order->request);
        return;
    }
    struct device_scope scope = device_enter(order->seat->device);
    covey_status status = seat_fail(order->seat, admit(order, all));
    device_leave(scope);
    if (status != COVEY_OK)
        request_finish(order->request, status);
}

static void phase(struct orders all, bool meetings, void (*step)(struct order *, struct orders))
{
    EACH_ORDER (order, all) {
        if (!waits_on_stream(order) && !(meetings && order->route == ROUTE_MEETING))
            continue;
        struct device_scope scope = device_enter(order->seat->device);
        step(order, all);
        device_leave(scope);
    }
}

static void enqueue_waits(struct orders all)
{
    bool bans = false;
    EACH_ORDER (order, all) {
        bans |= order->route == ROUTE_SIGNAL;
        if (!waits_on_stream(order) || !order->seat->has_housemates)
            continue;
        order->seat->has_waited_at_home = true;
        bans = true;
    }
    if (bans)
        crews_ban_sweeps();
    phase(all, false, fork_order);
    phase(all, false, run_order);
    phase(all, false, join_order);
    if (bans)
        crews_lift_ban();
}

static void launch_orders(struct orders all, covey_request *const *requests)
{
    EACH_ORDER (order, all)
        open_order(order, requests[order - all.first]);
    EACH_ORDER (order, all)
        admit_order(order, all);
    enqueue_waits(all);
    phase(all, true, conclude);
    EACH_ORDER (order, all)
        release(order);
}

void stream_launch(covey_request *const *requests, size_t count)
{
    struct order few[4], *orders = count <= LENGTH(few) ? few : malloc(count * sizeof *orders);
    if (orders)
        launch_orders((struct orders){orders, orders + count}, requests);
    for (size_t i = 0; !orders && i < count; i++) {
        trace_fail(requests[i]->engine->trace, COVEY_ERR_NO_MEMORY, "out of memory in a group");
        submit_on_host(requests[i]);
    }
    if (orders != few)
        free(orders);
}
