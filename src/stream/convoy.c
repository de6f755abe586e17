#include "stream/convoy.h"

#include <stdlib.h>

#include "base/error.h"

struct convoy {
    struct task serving, settling; /* the watcher's, if it is held; the helper's */
    struct seat *seat;             /* the first job's */
    struct list jobs;
    struct jar *jar; /* the errand, its copies, and what the jobs fetch */
    struct errand *errand;
    bool held, captured;
    bool bans_sweeps;      /* later calls on streams wait for what the helper has yet to launch */
    bool lacks_errand;     /* the device refused to enqueue one */
    size_t turns;          /* errands that the stream has enqueued; one more wait follows them */
    _Atomic bool orphaned; /* no stream will come to it any more */
    _Atomic bool served;   /* the watcher has let go */

    /* The serving thread's. */
    bool inside; /* its stream has come to it, and is not yet let go */
    bool left;   /* it has been let go at least once */
    size_t posts;
};

static void fail_jobs(struct list *jobs, covey_status status)
{
    if (status != COVEY_OK)
        list_each (struct stream_job, job, jobs, aboard)
            seat_fail(job->seat, status);
}

static void end_jobs(struct list *jobs, bool captured)
{
    list_each (struct stream_job, job, jobs, aboard) {
        struct seat *seat = job->seat;
        bool detached = !job->outer;
        if (job->outer) {
            job->outer->left_peer = job->inner->left_peer;
            request_finish(job->outer,
                           job->state == JOB_DONE ? job->status : engine_status(seat->engine));
        }
        seat->in_flight -= !captured && job_is_collective(job);
        job_free(job);
        if (!captured)
            seat_settle(seat, detached ? &seat->afloat : &seat->unsettled);
    }
}

/* ---- Serving ---- */

/* Gives PACE_DONE once all jobs are. */
static enum pace advance_jobs(struct convoy *convoy)
{
    bool moved = false, done = true;
    convoy->errand->n_copies = 0;
    list_each (struct stream_job, job, &convoy->jobs, aboard) {
        moved |= job_advance(job, convoy->errand);
        done &= job->state == JOB_DONE;
    }
    return done ? PACE_DONE : moved ? PACE_MOVED : PACE_WAITING;
}

/* With no stream to wait for, the jobs only have to learn of the failure. */
static enum pace abandon(struct convoy *convoy)
{
    return advance_jobs(convoy) == PACE_DONE ? PACE_DONE : PACE_WAITING;
}

/* What follows a failed job on its stream must not pass that job's output on. */
static void post(struct convoy *convoy)
{
    list_each (struct stream_job, job, &convoy->jobs, aboard)
        watchdog_stop_if_failed(job->seat);
    convoy->inside = convoy->posts++ < convoy->turns;
    convoy->left |= !convoy->inside;
    SHARED_STORE(convoy->errand->state, ERRAND_POSTED);
}

static void enter(struct convoy *convoy)
{
    convoy->inside = true;
    convoy->posts = 0;
    if (convoy->captured)
        list_each (struct stream_job, job, &convoy->jobs, aboard)
            job_enqueue(job, true);
}

static enum pace serve_held(struct convoy *convoy)
{
    if (convoy->orphaned)
        return abandon(convoy);
    uint32_t state = SHARED_LOAD(convoy->errand->state);
    if (state == ERRAND_AWAY && convoy->left && !convoy->captured)
        return PACE_DONE;
    if (state != ERRAND_IDLE)
        return PACE_WAITING;
    if (!convoy->inside)
        enter(convoy);
    enum pace pace = advance_jobs(convoy);
    if (pace != PACE_DONE && convoy->errand->n_copies == 0)
        return pace;
    assert(pace == PACE_DONE || convoy->posts < convoy->turns);
    post(convoy);
    return PACE_MOVED;
}

static enum pace poll_held(struct task *task, int64_t now)
{
    (void)now;
    struct convoy *convoy = CONTAINER(task, struct convoy, serving);
    enum pace pace = serve_held(convoy);
    if (pace != PACE_DONE)
        return pace;
    if (convoy->captured) {
        convoy->served = true;
        poller_add(HELPER, &convoy->settling);
    } else {
        poller_wake(HELPER);
        convoy->served = true;
    }
    return PACE_DONE;
}

static covey_status run_errand(const struct convoy *convoy, void *stream)
{
    TRY(device_run_errand(convoy->seat->device, stream, convoy->errand));
    return device_flags(stream,
                        &(struct flag_step){FLAG_WRITE, &convoy->errand->state, ERRAND_IDLE}, 1);
}

static void give_up(struct convoy *convoy, covey_status status)
{
    if (status == COVEY_OK)
        return;
    fail_jobs(&convoy->jobs, status);
    convoy->orphaned = true;
}

static enum pace serve_driven(struct convoy *convoy)
{
    if (convoy->orphaned)
        return abandon(convoy);
    if (SHARED_LOAD(convoy->errand->state) != ERRAND_IDLE)
        return PACE_WAITING;
    enum pace pace = advance_jobs(convoy);
    if (convoy->errand->n_copies) {
        SHARED_STORE(convoy->errand->state, ERRAND_POSTED);
        struct device_scope scope = device_enter(convoy->seat->device);
        give_up(convoy, run_errand(convoy, convoy->seat->copier));
        device_leave(scope);
    }
    return pace;
}

static enum pace settle(struct task *task, int64_t now)
{
    struct convoy *convoy = CONTAINER(task, struct convoy, settling);
    enum pace pace = !convoy->held    ? serve_driven(convoy)
                     : convoy->served ? PACE_DONE
                                      : PACE_WAITING;
    if (pace != PACE_DONE) {
        if (!convoy->orphaned && seat_is_lost(convoy->seat, now))
            give_up(convoy, error_set(COVEY_ERR_SYSTEM, "the GPU has failed"));
        return pace;
    }
    /* A copy that never ran is no success. */
    if (convoy->orphaned || convoy->lacks_errand)
        list_each (struct stream_job, job, &convoy->jobs, aboard)
            job->status = engine_status(job->seat->engine);
    if (convoy->bans_sweeps)
        crews_lift_ban();
    pantry_give(&convoy->seat->pantry, convoy->jar);
    end_jobs(&convoy->jobs, convoy->captured);
    free(convoy);
    return PACE_DONE;
}

/* ---- Making ---- */

static void board(struct convoy *convoy, struct list *jobs, size_t copies)
{
    struct errand *errand = convoy->errand = (struct errand *)(void *)convoy->jar->memory;
    *errand = (struct errand){.copies = (struct errand_copy *)(errand + 1)};
    struct job_fetched *fetched = (struct job_fetched *)(errand->copies + copies);
    for (struct list *node; (node = list_pop(jobs));) {
        struct stream_job *job = CONTAINER(node, struct stream_job, aboard);
        job->poller = convoy->held ? WATCHER : HELPER;
        job->fetched = fetched++;
        job->errand = errand;
        convoy->turns += job_errands(job);
        list_append(&convoy->jobs, node);
    }
}

/* A failure ends the jobs, and gives NULL. */
static struct convoy *convoy_new(struct list *jobs, bool held, bool captured)
{
    struct seat *seat = CONTAINER(jobs->next, struct stream_job, aboard)->seat;
    size_t copies = 0, bytes = sizeof(struct errand);
    list_each (struct stream_job, job, jobs, aboard) {
        copies += job_copies(job);
        bytes += job_copies(job) * sizeof(struct errand_copy) + sizeof(struct job_fetched);
        job->seat->in_flight += !captured && job_is_collective(job);
        if (!captured)
            seat_owe(job->seat, job->outer ? &job->seat->unsettled : &job->seat->afloat);
    }
    struct jar *jar = NULL;
    struct convoy *convoy = malloc(sizeof *convoy);
    covey_status status = convoy ? pantry_take(&seat->pantry, bytes, &jar) : error_no_memory();
    if (status != COVEY_OK) {
        free(convoy);
        fail_jobs(jobs, status);
        end_jobs(jobs, captured);
        return NULL;
    }
    *convoy = (struct convoy){.serving.poll = poll_held,
                              .settling.poll = settle,
                              .seat = seat,
                              .jobs = LIST_INIT(convoy->jobs),
                              .jar = jar,
                              .held = held,
                              .captured = captured};
    board(convoy, jobs, copies);
    return convoy;
}

void convoy_drive(struct stream_job *job, void *stream)
{
    struct list jobs = LIST_INIT(jobs);
    list_append(&jobs, &job->aboard);
    bool bans_sweeps = job_is_collective(job);
    if (bans_sweeps)
        crews_ban_sweeps();
    struct convoy *convoy = convoy_new(&jobs, false, false);
    if (!convoy) {
        if (bans_sweeps)
            crews_lift_ban();
        return;
    }
    convoy->bans_sweeps = bans_sweeps;
    struct flag_step arrival = {FLAG_WRITE, &convoy->errand->state, ERRAND_IDLE};
    if (stream)
        give_up(convoy, device_flags(stream, &arrival, 1));
    else
        SHARED_STORE(convoy->errand->state, ERRAND_IDLE);
    poller_add(HELPER, &convoy->settling);
}

/* A refused errand fails the jobs, but all waits still follow. The watcher then sees the stream
 * through those that it already has, before their memory is given back. */
static covey_status enqueue_turns(struct convoy *convoy, void *stream)
{
    uint32_t *state = &convoy->errand->state;
    struct flag_step steps[] = {{FLAG_WRITE, state, ERRAND_IDLE},
                                {FLAG_AWAIT, state, ERRAND_POSTED},
                                {FLAG_WRITE, state, ERRAND_AWAY}};
    for (size_t turn = 0; turn < convoy->turns; turn++) {
        TRY(device_flags(stream, steps, 2));
        if (convoy->lacks_errand)
            continue;
        covey_status status = device_run_errand(convoy->seat->device, stream, convoy->errand);
        fail_jobs(&convoy->jobs, status);
        convoy->lacks_errand = status != COVEY_OK;
    }
    return device_flags(stream, steps, 3);
}

static void orphan(void *convoy)
{
    ((struct convoy *)convoy)->orphaned = true;
}

/* The watcher starts first, since a full stream takes more only as it drains. */
void convoy_hold(struct list *jobs, void *stream, const struct capture *capture)
{
    struct convoy *convoy = convoy_new(jobs, true, capture->id);
    if (!convoy)
        return;
    if (!capture->id) {
        poller_add(WATCHER, &convoy->serving);
        give_up(convoy, enqueue_turns(convoy, stream));
        poller_add(HELPER, &convoy->settling);
        return;
    }
    /* A graph that does not keep the convoy must not have its waits, which nobody would end. */
    covey_status status = device_attach(capture, orphan, convoy);
    fail_jobs(&convoy->jobs, status == COVEY_OK ? enqueue_turns(convoy, stream) : status);
    poller_add(WATCHER, &convoy->serving);
}
