#include "stream/job.h"

#include <stdlib.h>

#include "base/error.h"
#include "exec/progress.h"
#include "exec/submit.h"
#include "reduce/reduce.h"

/* Processes that share a GPU pay context switches for each batch. But a message keeps its memory
 * until it is matched, so the later ones of many get less. */
static const struct room {
    size_t lent, bytes; /* until so much is lent, a batch may have so much */
    bool overlaps, overlaps_on_network;
} message_rooms[] = {{24 * MIB, 4 * MIB, true, true},
                     {64 * MIB, MIB, false, true},
                     {SIZE_MAX, 64 * KIB, false, false}};
static const struct room collective_room = {SIZE_MAX, PANTRY_COMMON_BYTES, false, true};

/* The executor straddles two batches, while the device empties and refills a third. */
#define PIPELINE_DEPTH 3

static bool is_message(const struct call *call)
{
    return kind_is(call->signature.kind, KIND_MESSAGE);
}

bool job_is_collective(const struct stream_job *job)
{
    return !is_message(&job->inner->call);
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
    if (a->window || b->window)
        return a->window == b->window && !call_awaits_signal(a) && !call_awaits_signal(b) &&
               (a->peer == b->peer || a->peer == ANY_PEER || b->peer == ANY_PEER);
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
    job->inner->call.is_replay = replay;
    job->passed = job->granted = job->loaded = job->unloaded = 0;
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

static struct batches lend_batches(struct stage *stage, size_t done)
{
    struct stream_job *job = CONTAINER(stage, struct stream_job, stage);
    size_t passed = 1 + done / job->batch;
    if (job->passed != passed) {
        job->passed = passed;
        poller_wake(job->poller);
    }
    return (struct batches){job->input.staged, job->output.staged, job->stride, job->batch,
                            job->depth,        job->gap,           job->granted};
}

static void lay_out(struct stream_job *job, struct job_side *side, const void *buffer,
                    const void *first, struct layout layout)
{
    *side = (struct job_side){(char *)buffer, layout, .far = device_owns(first)};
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

static const struct room *message_room(const struct pantry *pantry)
{
    size_t lent = pantry->lent, i = 0;
    while (lent >= message_rooms[i].lent)
        i++;
    return &message_rooms[i];
}

static covey_status find_memory(struct stream_job *job, size_t slice)
{
    struct pantry *pantry = &job->seat->pantry;
    bool message = is_message(&job->inner->call);
    const struct room *room = message ? message_room(pantry) : &collective_room;
    size_t row = (job->input.chunks + job->output.chunks) * width_of(job);
    assert(row > 0 && slice > 0);
    job->batch = max_size(room->bytes / row / slice, 1) * slice;
    job->stride = min_size(job->batch, round_up(job->longest, PLAN_SHARE_UNIT));
    bool overlaps = job->seat->engine->member->mesh ? room->overlaps_on_network : room->overlaps;
    size_t depth = overlaps ? PIPELINE_DEPTH : 1;
    job->batches = max_size(divide_up(job->longest, job->batch), 1);
    job->depth = min_size(depth, job->batches);
    job->gap = row * job->stride;
    struct jar *jar = NULL;
    if (message || job->gap > room->bytes) {
        TRY(pantry_take(pantry, job->depth * job->gap, &job->jar));
        jar = job->jar;
    } else {
        TRY(pantry_common(pantry, depth * room->bytes, &jar));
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
    if (job->depth > 1)
        text_add(&text, ", %zu at a time", job->depth);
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
    job->stage.look = lend_batches;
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

/* The first errand fills every place. Each later one empties the oldest and fills it again. */
size_t job_errands(const struct stream_job *job)
{
    size_t later = job->output.far ? job->batches : job->batches - job->depth;
    return job->input.far + later + (job->inner->far_scale || job->inner->far_offset);
}

size_t job_copies(const struct stream_job *job)
{
    return max_size(max_size(job->depth, 1) * job->input.chunks + job->output.chunks, JOB_FETCHES);
}

/* ---- Running ---- */

static void add_copy(struct errand *errand, void *to, const void *from, size_t bytes)
{
    errand->copies[errand->n_copies++] = (struct errand_copy){to, from, bytes};
}

/* Moves one side's part of a batch. */
static void move_batch(const struct stream_job *job, const struct job_side *side, size_t batch,
                       struct errand *errand)
{
    size_t width = width_of(job), first = batch * job->batch;
    for (size_t i = 0; i < side->chunks; i++) {
        struct extent chunk = layout_chunk(&side->layout, i);
        if (first >= chunk.count)
            continue;
        char *real = side->buffer + (chunk.offset + first) * width;
        char *staged = side->staged + batch % job->depth * job->gap + i * job->stride * width;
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
    if (!inner->far_scale && !inner->far_offset)
        return hand_over(job);
    if (inner->far_scale)
        add_copy(errand, &job->fetched->scale, inner->far_scale, dtype_size(inner->scale_dtype));
    if (inner->far_offset)
        add_copy(errand, &job->fetched->seed_offset, inner->far_offset, sizeof(uint64_t));
    job->state = JOB_FETCHING;
    return true;
}

static bool take_fetched(struct stream_job *job)
{
    covey_request *inner = job->inner;
    if (inner->far_scale)
        inner->call.scale = reduce_read_scale(inner->scale_dtype, &job->fetched->scale);
    if (inner->far_offset)
        inner->call.seed = inner->seed + job->fetched->seed_offset;
    return hand_over(job);
}

/* Only the communicator's status can tell of a call on a stream. */
static void conclude(struct stream_job *job)
{
    const covey_request *inner = job->inner;
    job->status = inner->status;
    job->state = JOB_DONE;
    if (job->borrows)
        job->seat->pantry.common_in_use = false;
    job->borrows = false;
    if (inner->left_peer < 0 || !inner->stream)
        return;
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    watch_describe_loss(&text, inner->engine->member, &inner->call.signature, inner->left_peer,
                        LEFT);
    trace_fail_alone(job->seat->trace, job->status, cause);
}

static bool fill_all_places(struct stream_job *job, struct errand *errand)
{
    if (!job->jar && atomic_exchange(&job->seat->pantry.common_in_use, true))
        return false;
    job->borrows = !job->jar;
    while (job->loaded < job->depth)
        move_batch(job, &job->input, job->loaded++, errand);
    return true;
}

static bool serve(struct stream_job *job, struct errand *errand)
{
    size_t ready = job->loaded && job->loaded == job->batches ? SIZE_MAX : job->loaded;
    /* After a failure the copies may not have run, and no peer must get what lies there. */
    if (job->granted != ready && engine_status(job->seat->engine) == COVEY_OK) {
        job->granted = ready;
        bell_ring(&job->seat->trace->mine->bell);
        return true;
    }
    bool ended = !request_running(job->inner), emptied = job->unloaded == job->loaded;
    if (ended && (emptied || job->inner->status != COVEY_OK)) {
        conclude(job);
        return true;
    }
    if (!job->loaded)
        return job->passed && fill_all_places(job, errand);
    if (!ended && (emptied || job->unloaded + 1 >= job->passed))
        return false;
    move_batch(job, &job->output, job->unloaded++, errand);
    if (!ended && job->loaded < job->batches)
        move_batch(job, &job->input, job->loaded++, errand);
    return true;
}

bool job_advance(struct stream_job *job, struct errand *errand)
{
    switch (job->state) {
    case JOB_QUEUED:
        return take_turn(job, errand);
    case JOB_FETCHING:
        return take_fetched(job);
    case JOB_RUNNING:
        return serve(job, errand);
    default:
        return false;
    }
}
