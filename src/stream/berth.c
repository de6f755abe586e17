#include "stream/berth.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

/* The write that closes a part may share a hardware queue with a stream that waits for a peer. */
#define CLOSING_PATIENCE (100 * MILLISECOND)
#define TABLE_OFFSET round_up(sizeof(struct covey_device_panel), CACHE_PAIR)

size_t berth_device_bytes(int ranks)
{
    return TABLE_OFFSET + sizeof(struct covey_device_window) +
           (size_t)ranks * sizeof(struct covey_device_part);
}

size_t berth_shared_bytes(void)
{
    return round_up(sizeof(struct bureau), (size_t)getpagesize());
}

/* ---- Freeing ---- */

static void berth_free(struct litter *litter)
{
    struct berth *berth = CONTAINER(litter, struct berth, litter);
    struct device_scope scope = device_enter(berth->seat->device);
    for (int rank = 0; rank < berth->window.ranks; rank++) {
        device_event_destroy(berth->latest[rank]);
        if (berth->parts[rank].desk && rank != berth->window.rank)
            device_unpin(berth->parts[rank].desk, berth_shared_bytes());
    }
    if (berth->bureau)
        device_unpin(berth->bureau, berth_shared_bytes());
    postman_free(&berth->postman);
    device_leave(scope);
    seat_drop(berth->seat);
    free(berth->latest);
    free(berth->parts);
    free(berth);
}

static void discard(struct berth *berth)
{
    struct seat *seat = berth->seat;
    pthread_mutex_lock(&seat->lock);
    list_remove(&berth->in_seat);
    pthread_mutex_unlock(&seat->lock);
    berth->litter = (struct litter){.bytes = berth_shared_bytes(), .free = berth_free};
    litter_add(&berth->litter);
}

void berth_drop(struct berth *berth)
{
    berth->seat->unwatched -= berth->is_unwatched;
    if (berth->is_open)
        berth->is_dropped = true;
    else
        discard(berth);
}

static covey_status mark_closed(const struct berth *berth, void **event)
{
    struct covey_device_panel *panel = berth->parts[berth->window.rank].panel;
    TRY(device_copy(berth->seat->copier, &panel->closed, &berth->bureau->one,
                    sizeof panel->closed));
    TRY(device_event_make(event));
    return device_record(berth->seat->copier, *event, false);
}

void berth_close(struct berth *berth)
{
    void *event = NULL;
    if (!berth->is_open)
        return;
    struct device_scope scope = device_enter(berth->seat->device);
    int64_t limit = clock_now() + CLOSING_PATIENCE;
    if (mark_closed(berth, &event) == COVEY_OK)
        while (device_event_test(event) == COVEY_PENDING && clock_now() < limit)
            sched_yield();
    device_event_destroy(event);
    device_leave(scope);
    berth->postman.is_closed = true;
}

/* The sentries open the gates. They would write this word too, but later than the next launch. */
void stream_retire_windows(struct seat *seat)
{
    if (!seat_try_hold(seat))
        return;
    pthread_mutex_lock(&seat->lock);
    list_each (struct berth, berth, &seat->berths, in_seat)
        SHARED_STORE(berth->bureau->desk.stopped, COVEY_ERR_STALE);
    pthread_mutex_unlock(&seat->lock);
    poller_wake(WATCHER);
    seat_drop(seat);
}

static void let_go(void *exposure)
{
    exposure_drop(exposure);
}

covey_status berth_keep(struct berth *berth, const struct capture *capture)
{
    exposure_hold(berth->exposure);
    return device_attach(capture, let_go, berth->exposure);
}

/* ---- Making ---- */

static enum pace keep_watch(struct task *task, int64_t now)
{
    struct berth *berth = CONTAINER(task, struct berth, task);
    enum pace pace = postman_advance(berth);
    if (!berth->is_dropped) {
        sentry_look(berth, now);
        return pace;
    }
    sentry_retire(berth);
    discard(berth);
    return PACE_DONE;
}

/* A group may make several windows at once. */
static covey_status find_courier(struct seat *seat)
{
    pthread_mutex_lock(&seat->crew->lock);
    covey_status status = seat->courier ? COVEY_OK : device_stream_make(&seat->courier);
    pthread_mutex_unlock(&seat->crew->lock);
    return status;
}

covey_status berth_new(struct seat *seat, struct exposure *exposure, int64_t timeout)
{
    const volatile uint32_t *status = NULL;
    TRY(find_courier(seat));
    TRY(stream_status_word(seat, &status));
    size_t ranks = (size_t)seat->trace->size;
    struct berth *berth = malloc(sizeof *berth);
    struct covey_device_part *parts = calloc(ranks, sizeof *parts);
    void **latest = calloc(ranks, sizeof *latest);
    if (!berth || !parts || !latest) {
        free(berth);
        free(parts);
        free(latest);
        return error_no_memory();
    }
    *berth = (struct berth){.seat = seat,
                            .in_seat = LIST_INIT(berth->in_seat),
                            .exposure = exposure,
                            .window = {.struct_size = sizeof berth->window,
                                       .rank = seat->trace->rank,
                                       .ranks = seat->trace->size,
                                       .bytes = exposure->bytes,
                                       .timeout = timeout,
                                       .status = (const unsigned *)status},
                            .parts = parts,
                            .has_gates = seat->takes_turns,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .latest = latest,
                            .task.poll = keep_watch,
                            .sentry = SENTRY_INIT(berth->sentry)};
    seat_hold(seat);
    seat->has_windows = true;
    exposure->berth = berth;
    exposure->door = &berth->postman.door;
    return COVEY_OK;
}

covey_status berth_enter(struct berth *berth, int rank, char *base, void *panel, void *shared)
{
    void *view = NULL;
    if (shared || rank == berth->window.rank)
        TRY(device_pin_view(shared, berth_shared_bytes(), &view));
    berth->parts[rank] = (struct covey_device_part){base, panel, view};
    if (rank != berth->window.rank)
        return COVEY_OK;
    berth->bureau = view;
    berth->bureau->one = berth->bureau->desk.question = 1;
    berth->parts[rank].desk = berth->has_gates ? view : NULL;
    berth->handle = (struct covey_device_window *)(void *)((char *)panel + TABLE_OFFSET);
    berth->window.desk = view;
    berth->window.parts = (const struct covey_device_part *)(berth->handle + 1);
    return device_zero(berth->seat->copier, panel, TABLE_OFFSET);
}

static covey_status upload(struct berth *berth)
{
    void *stream = berth->seat->copier;
    if (!berth->exposure->is_common)
        TRY(postman_open(berth));
    TRY(device_copy(stream, berth->handle, &berth->window, sizeof berth->window));
    TRY(device_copy(stream, berth->handle + 1, berth->parts,
                    (size_t)berth->window.ranks * sizeof *berth->parts));
    return device_stream_drain(stream);
}

covey_status berth_open(struct berth *berth)
{
    struct seat *seat = berth->seat;
    struct device_scope scope = device_enter(seat->device);
    covey_status status = upload(berth);
    device_leave(scope);
    TRY(status);
    if (berth->window.inbox)
        postman_start(berth);
    pthread_mutex_lock(&seat->lock);
    list_append(&seat->berths, &berth->in_seat);
    pthread_mutex_unlock(&seat->lock);
    berth->is_open = true;
    poller_add(WATCHER, &berth->task);
    return COVEY_OK;
}

/* ---- Asking ---- */

/* A sweep that is under way would wait for the next kernel too, which may wait for the sweeper. */
void berth_unwatch(struct berth *berth)
{
    if (!atomic_exchange(&berth->is_unwatched, true))
        berth->seat->unwatched++;
    if (berth->seat->has_housemates)
        berth->seat->has_waited_at_home = true;
    crews_ban_sweeps();
    crews_lift_ban();
}

const struct covey_device_window *berth_handle(struct berth *berth)
{
    berth_unwatch(berth);
    return berth->handle;
}

bool berths_have_mail(struct seat *seat)
{
    bool any = false;
    pthread_mutex_lock(&seat->lock);
    list_each (struct berth, berth, &seat->berths, in_seat)
        any |= postman_has_mail(berth);
    pthread_mutex_unlock(&seat->lock);
    return any;
}
