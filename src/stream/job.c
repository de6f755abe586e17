#include "stream/job.h"

#include <stdlib.h>

#include "base/error.h"
#include "exec/progress.h"
#include "exec/submit.h"

/* A message keeps its memory until it is matched, so only the first few get much. */
#define MESSAGE_BYTES MIB
#define FRUGAL_MESSAGE_BYTES (64 * KIB)
#define MESSAGES_ALLOWANCE (2 * MIB)

static bool is_message(const struct call *call)
{
    return kind_is(call->signature.kind, KIND_MESSAGE);
}

static size_t width_of(const struct stream_job *job)
{
    return max_size(dtype_size(job->inner->call.signature.dtype), 1);
}

/* ---- The queue ---- */

/* Whether the order of two calls matters. */
static bool compete(const struct call *a, const struct call *b)
{
    if (!is_message(a) || !is_message(b))
        return is_message(a) == is_message(b);
    return a->signature.kind == b->signature.kind && a->signature.root == b->signature.root &&
           (a->peer == b->peer || a->peer == ANY_PEER || b->peer == ANY_PEER);
}

static bool has_rival_ahead(struct seat *seat, const struct call *call)
{
    bool found = false;
    pthread_mutex_lock(&seat->lock);
    list_each (struct stream_job, job, &seat->jobs, queued) {
        if (found || &job->inner->call == call)
            break;
        found = compete(&job->inner->call, call);
    }
    pthread_mutex_unlock(&seat->lock);
    return found;
}

bool job_must_queue(struct seat *seat, const struct call *call)
{
    bool replays = seat->has_graphs && seat->path == PATH_HOST && !is_message(call);
    return replays || has_rival_ahead(seat, call);
}

/* Whether `job` is a rival that its stream has come to. */
static bool precedes(const struct stream_job *job, const struct stream_job *replay)
{
    const struct errand *errand = job->errand;
    return errand && SHARED_LOAD(errand->state) != ERRAND_AWAY &&
           compete(&job->inner->call, &replay->inner->call);
}

void job_enqueue(struct stream_job *job, bool replay)
{
    struct seat *seat = job->seat;
    job->state = JOB_QUEUED;
    job->wanted = job->granted = job->loaded = 0;
    pthread_mutex_lock(&seat->lock);
    struct list *successor = &seat->jobs;
    while (replay && successor->previous != &seat->jobs &&
           !precedes(CONTAINER(successor->previous, struct stream_job, queued), job))
        successor = successor->previous;
    list_append(successor, &job->queued);
    pthread_mutex_unlock(&seat->lock);
}

static void dequeue(struct stream_job *job)
{
    pthread_mutex_lock(&job->seat->lock);
    list_remove(&job->queued);
    pthread_mutex_unlock(&job->seat->lock);
}

/* ---- Making ---- */

static bool lend_batch(struct stage *stage, const struct cutting *cutting, size_t first,
                       struct batch *out)
{
    struct stream_job *job = CONTAINER(stage, struct stream_job, stage);
    assert(job->batch % cutting->slice == 0);
    if (job->granted != first + 1) {
        if (atomic_exchange(&job->wanted, first + 1) != first + 1)
            poller_wake(job->poller);
        return false;
    }
    *out = (struct batch){job->input.staged, job->output.staged, job->stride, job->batch};
    return true;
}

static void lay_out(struct stream_job *job, struct job_side *side, const void *buffer,
                    const void *first, struct layout layout)
{
    *side = (struct job_side){(char *)buffer, layout,
                              .far = device_locate(first).kind >= MEMORY_MANAGED};
    if (first)
        side->chunks =
            layout.table ? (size_t)job->seat->trace->size : divide_up(layout.total, layout.stride);
    for (size_t i = 0; i < side->chunks; i++)
        job->longest = max_size(job->longest, layout_chunk(&layout, i).count);
}

/* Foresees how the executor will cut the call, since a stream needs its errands in advance. */
static covey_status cut(struct stream_job *job, size_t *slice)
{
    const struct call *call = &job->inner->call;
    const struct plan *plan = &(struct plan){.shares = 1};
    *slice = MESSAGE_SLICE_BYTES / width_of(job);
    if (!is_message(call) && (call_last_input(call) || call_last_output(call))) {
        struct choice choice = tuner_choose(&job->seat->tuner, &call->signature, NULL);
        TRY(tuner_plan(&job->seat->tuner, &choice, &call->signature, &plan));
        *slice = choice.slice;
    }
    lay_out(job, &job->input, call->input, call_last_input(call),
            plan_layout(plan, call->input_layout));
    lay_out(job, &job->output, call->output, call_last_output(call),
            plan_layout(plan, call->output_layout));
    return COVEY_OK;
}

static covey_status find_memory(struct stream_job *job, size_t slice)
{
    struct pantry *pantry = &job->seat->pantry;
    bool message = is_message(&job->inner->call);
    size_t room = !message                                                ? PANTRY_COMMON_BYTES
                  : pantry->lent + MESSAGE_BYTES / 2 < MESSAGES_ALLOWANCE ? MESSAGE_BYTES
                                                                          : FRUGAL_MESSAGE_BYTES;
    size_t row = (job->input.chunks + job->output.chunks) * width_of(job);
    assert(row > 0 && slice > 0);
    job->batch = max_size(room / row / slice, 1) * slice;
    job->stride = min_size(job->batch, round_up(job->longest, PLAN_SHARE_UNIT));
    struct jar *jar = NULL;
    if (message || row * job->stride > room) {
        TRY(pantry_take(pantry, row * job->stride, &job->jar));
        jar = job->jar;
    } else {
        TRY(pantry_common(pantry, &jar));
    }
    job->input.staged = jar->memory;
    job->output.staged = jar->memory + job->input.chunks * job->stride * width_of(job);
    job->inner->call.stage = &job->stage;
    return COVEY_OK;
}

static void log_job(struct stream_job *job)
{
    char how[160];
    struct text text = TEXT(how);
    text_add(&text, "runs on the host executor, through pinned memory in batches of ");
    text_add_bytes(&text, job->stride * width_of(job));
    seat_log(job->seat, &job->inner->call.signature, how);
}

static covey_status prepare(struct stream_job *job)
{
    size_t slice = 0;
    TRY(progress_serve(job->seat->engine));
    TRY(cut(job, &slice));
    if (!job->input.far && !job->output.far)
        return COVEY_OK;
    TRY(find_memory(job, slice));
    if (seat_should_log(job->seat, &job->inner->call.signature))
        log_job(job);
    return COVEY_OK;
}

covey_status job_new(struct seat *seat, const covey_request *request, struct stream_job **out)
{
    struct stream_job *job = calloc(1, sizeof *job);
    if (!job || !(job->inner = request_copy(request))) {
        free(job);
        return error_no_memory();
    }
    job->stage.next = lend_batch;
    job->seat = seat;
    job->state = JOB_DONE;
    list_init(&job->queued);
    seat_hold(seat);
    covey_status status = prepare(job);
    if (status == COVEY_OK)
        *out = job;
    else
        job_free(job);
    return status;
}

void job_free(struct stream_job *job)
{
    dequeue(job);
    pantry_give(&job->seat->pantry, job->jar);
    request_delete(job->inner);
    seat_drop(job->seat);
    free(job);
}

size_t job_errands(const struct stream_job *job)
{
    size_t batches = job->batch ? divide_up(job->longest, job->batch) : 0;
    return batches + (job->input.far && job->output.far) + (job->inner->far_scale != NULL);
}

size_t job_copies(const struct stream_job *job)
{
    return max_size(job->input.chunks + job->output.chunks, 1);
}

/* ---- Running ---- */

static void add_copy(struct errand *errand, void *to, const void *from, size_t bytes)
{
    errand->copies[errand->n_copies++] = (struct errand_copy){to, from, bytes};
}

/* Moves one side's part of the batch that starts at `first`. */
static void move_batch(const struct stream_job *job, const struct job_side *side, size_t first,
                       struct errand *errand)
{
    size_t width = width_of(job);
    for (size_t i = 0; i < side->chunks; i++) {
        struct extent chunk = layout_chunk(&side->layout, i);
        if (first >= chunk.count)
            continue;
        char *real = side->buffer + (chunk.offset + first) * width;
        char *staged = side->staged + i * job->stride * width;
        char *to = side == &job->input ? staged : real, *from = side == &job->input ? real : staged;
        size_t bytes = min_size(job->batch, chunk.count - first) * width;
        if (side->far)
            add_copy(errand, to, from, bytes);
        else
            memcpy(to, from, bytes);
    }
}

static bool hand_over(struct stream_job *job)
{
    request_begin(job->inner);
    submit_on_host(job->inner);
    bell_ring(&job->seat->trace->mine->bell); /* for a caller who already sleeps on the engine */
    dequeue(job);
    job->state = JOB_RUNNING;
    return true;
}

static bool take_turn(struct stream_job *job, struct errand *errand)
{
    const covey_request *inner = job->inner;
    if ((job->status = engine_status(inner->engine)) != COVEY_OK) {
        dequeue(job);
        job->state = JOB_DONE;
        return true;
    }
    if (has_rival_ahead(job->seat, &inner->call))
        return false;
    if (!inner->far_scale)
        return hand_over(job);
    add_copy(errand, job->scale, inner->far_scale,
             dtype_size(dtype_wide(inner->call.signature.dtype)));
    job->state = JOB_SCALING;
    return true;
}

/* Only the communicator's status can tell of a call on a stream. */
static void conclude(struct stream_job *job, struct errand *errand)
{
    const covey_request *inner = job->inner;
    job->status = inner->status;
    job->state = JOB_FLUSHING;
    if (job->status == COVEY_OK && job->loaded)
        move_batch(job, &job->output, job->loaded - 1, errand);
    if (inner->left_peer < 0 || !inner->stream)
        return;
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    watch_describe_loss(&text, inner->engine->member, &inner->call.signature, inner->left_peer,
                        LEFT);
    trace_fail_alone(job->seat->trace, job->status, cause);
}

static bool serve(struct stream_job *job, struct errand *errand)
{
    size_t wanted = job->wanted;
    if (job->granted != job->loaded) {
        job->granted = job->loaded;
        bell_ring(&job->seat->trace->mine->bell);
        return true;
    }
    if (!request_running(job->inner)) {
        conclude(job, errand);
        return true;
    }
    if (wanted == job->loaded)
        return false;
    if (!job->jar && !job->borrows && atomic_exchange(&job->seat->pantry.common_in_use, true))
        return false;
    job->borrows = !job->jar;
    if (job->loaded)
        move_batch(job, &job->output, job->loaded - 1, errand);
    move_batch(job, &job->input, wanted - 1, errand);
    job->loaded = wanted;
    return true;
}

bool job_advance(struct stream_job *job, struct errand *errand)
{
    switch (job->state) {
    case JOB_QUEUED:
        return take_turn(job, errand);
    case JOB_SCALING:
        call_read_scale(&job->inner->call, job->scale);
        return hand_over(job);
    case JOB_RUNNING:
        return serve(job, errand);
    case JOB_FLUSHING:
        if (job->borrows)
            job->seat->pantry.common_in_use = false;
        job->borrows = false;
        job->state = JOB_DONE;
        return true;
    default:
        return false;
    }
}
