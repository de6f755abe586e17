#include "exec/run.h"

#include "base/error.h"
#include "exec/ops.h"
#include "exec/run_log.h"

/* A message of another call shows that the two ranks differed in the earlier of the two. */
void run_fail_mismatch(struct run *run, struct signature mine, int peer,
                       const struct signature *seen)
{
    struct signature theirs = *seen;
    if (theirs.sequence < mine.sequence)
        history_find(&run->trace->mine->history, theirs.sequence, &mine);
    else if (theirs.sequence > mine.sequence)
        history_find(&trace_record_of(run->trace, peer)->history, mine.sequence, &theirs);
    if (signature_equal(&mine, &theirs))
        theirs = *seen;
    trace_mismatch(run->trace, &mine, peer, &theirs);
}

/* ---- Lanes ---- */

static bool may_run(const struct cursor *cursor, size_t horizon)
{
    return cursor->slice < horizon && (!cursor->trails || cursor->trails->slice > cursor->slice);
}

/* A buffer that this rank does not use may be NULL. */
static char *moved_by(const void *buffer, size_t bytes)
{
    return buffer ? (char *)buffer + bytes : NULL;
}

/* Takes the lane to the end of its slice at most, so that lanes take turns. */
static bool advance_lane(struct run *run, struct cursor *cursor)
{
    struct program *program = &run->program;
    size_t slice = cursor->slice, first = slice * program->slice;
    size_t offset =
        run->staged ? batches_offset(&run->batches, first, program->width) : first * program->width;
    program->regions[REGION_INPUT] = moved_by(run->batches.input, offset);
    program->regions[REGION_OUTPUT] = moved_by(run->batches.output, offset);
    if (program->scratch_stride)
        program->regions[REGION_SCRATCH] =
            program->scratch + slice % program->window * program->scratch_stride;
    const struct op *before = cursor->op;
    cursor->op = run_ops(run, before, first, 0);
    if (cursor->op->code != OP_END_OF_LANE)
        return cursor->op != before;
    cursor->op = cursor->first;
    cursor->slice = slice + 1 < cursor->slices ? slice + 1 : CURSOR_FINISHED;
    return true;
}

static size_t oldest_slice(const struct program *program)
{
    size_t oldest = CURSOR_FINISHED;
    for (const struct cursor *cursor = program->cursors; cursor < program->cursors_end; cursor++)
        oldest = min_size(oldest, cursor->slice);
    return oldest;
}

static size_t horizon_of(const struct run *run, size_t oldest)
{
    return min_size(oldest + run->program.window, run->batch_end);
}

static bool advance_lanes(struct run *run, size_t horizon)
{
    bool moved = false;
    for (struct cursor *cursor = run->program.cursors; cursor < run->program.cursors_end; cursor++)
        if (may_run(cursor, horizon))
            moved |= advance_lane(run, cursor);
    return moved;
}

/* Part of a message counts as progress. A call ends only once the kernel has all that it sent. */
static bool advance_with_network(struct run *run, size_t horizon)
{
    struct remote *remote = run->program.remote;
    uint64_t moves = remote->moves;
    remote_flush(remote);
    return advance_lanes(run, horizon) || remote->moves != moves;
}

static COLD void look_at_stage(struct run *run, size_t oldest)
{
    struct program *program = &run->program;
    bool first = !run->batches.count;
    run->batches = run->call->stage->look(run->call->stage, oldest * program->slice);
    if (first)
        program_restride(program, run->batches.stride);
    assert(run->batches.count % program->slice == 0);
    if (__builtin_mul_overflow(run->batches.ready, run->batches.count / program->slice,
                               &run->batch_end))
        run->batch_end = SIZE_MAX;
}

covey_status run_advance(struct run *run, unsigned spins, unsigned passes)
{
    const struct program *program = &run->program;
    if (run->call->window)
        return windowed_advance(run, spins, passes);
    for (unsigned idle = 0;;) {
        size_t oldest = oldest_slice(program);
        bool finished = oldest == CURSOR_FINISHED, remote = program->has_remote_ops;
        if (finished && (!remote || remote_first_backlogged(program->remote) < 0))
            return run_finish(run);
        if (passes == 0)
            return COVEY_PENDING;
        if (run->staged && !finished)
            look_at_stage(run, oldest);
        if ((remote ? advance_with_network : advance_lanes)(run, horizon_of(run, oldest))) {
            run->moves++;
            passes--;
            idle = 0;
        } else if (trace_status(run->trace) != COVEY_OK) {
            return trace_status(run->trace);
        } else if (idle++ < spins) {
            spin_pause();
        } else {
            return COVEY_PENDING;
        }
    }
}

static bool reserves(const struct op *op)
{
    return op->code == OP_RESERVE || op->code == OP_SEND || op->code == OP_RELAY;
}

int run_awaited(const struct run *run, bool *wants_room)
{
    const struct program *program = &run->program;
    if (run->call->window)
        return windowed_awaited(run, wants_room);
    size_t horizon = horizon_of(run, oldest_slice(program));
    int awaited = remote_first_backlogged(program->remote);
    *wants_room = false;
    for (const struct cursor *cursor = program->cursors; cursor < program->cursors_end; cursor++) {
        if (!may_run(cursor, horizon))
            continue;
        if (cursor->op->code == OP_WAIT)
            return cursor->op->in->peer;
        if (cursor->op->code == OP_REMOTE_WAIT || cursor->op->code == OP_REMOTE_RECEIVE)
            return cursor->op->channel->peer;
        if (awaited < 0 && cursor->op->code > OP_END_OF_LANE)
            awaited = cursor->op->channel->peer;
        if (awaited < 0 && reserves(cursor->op))
            awaited = link_awaited(program->link, cursor->op->out);
    }
    *wants_room = true;
    return awaited;
}

/* A rank releases all of a call's messages before it finishes the call, so its history is read
 * before the link is asked. */
static void check_taken(struct run *run, struct link_out *out)
{
    const struct link *link = run->program.link;
    int peer = link_awaited(link, out);
    if (peer < 0)
        return;
    const struct history *history = &trace_record_of(run->trace, peer)->history;
    if (atomic_load(&history->entered) < run->call->signature.sequence)
        return;
    uint64_t finished = atomic_load(&history->finished);
    const struct signature *sent = link_awaited_header(link, out);
    if (!sent || sent->sequence > finished || link_awaited(link, out) != peer)
        return;
    struct signature theirs;
    bool known = history_find(history, sent->sequence, &theirs);
    trace_mismatch(run->trace, sent, peer, known ? &theirs : NULL);
}

void run_check_taken(struct run *run)
{
    const struct program *program = &run->program;
    if (run->call->window)
        return;
    for (const struct cursor *cursor = program->cursors; cursor < program->cursors_end; cursor++)
        if (reserves(cursor->op))
            check_taken(run, cursor->op->out);
}

/* ---- Starting ---- */

/* Where a call has waited for this many polls, one more read of the time does not show. */
#define BRIEF_SPINS 64

/* The lane of `op` resumes there, and those before it are done. */
static __attribute__((noinline)) covey_status run_lanes(struct run *run, const struct op *op,
                                                        unsigned spins, unsigned passes)
{
    const struct call *call = run->call;
    struct program *program = &run->program;
    if (!run->was_queued) /* a request comes here at its first wait, however short */
        run_begin_timing(run);
    run->batches.input = call->input;
    run->batches.output = call->output;
    run->batches.count = 0;
    run->staged = call->stage && program->has_elements;
    run->batch_end = run->staged ? 0 : SIZE_MAX;
    for (struct cursor *cursor = program->cursors; cursor < program->cursors_end; cursor++) {
        bool is_done = cursor + 1 < program->cursors_end && cursor[1].first <= op;
        cursor->op = is_done || cursor->first > op ? cursor->first : op;
        cursor->slice = is_done ? CURSOR_FINISHED : 0;
    }
    return run_advance(run, spins, passes);
}

/* Peers are waiting for a leading send, so it goes out before anything else is done. */
static ALWAYS_INLINE covey_status run_straight(struct run *run, const struct call *call,
                                               unsigned spins, unsigned passes)
{
    struct program *program = &run->program;
    const struct op *op = program->ops;
    program->regions[REGION_INPUT] = (char *)call->input;
    program->regions[REGION_OUTPUT] = call->output;
    if (op->code == OP_SEND && op_send(run, op, piece_bytes(program, op, WHOLE)))
        op += FUSED_OPS;
    run_enter(run, program->meter, program->bytes);
    unsigned spent = run->is_timed || spins < BRIEF_SPINS ? spins : BRIEF_SPINS;
    op = run_ops(run, op, WHOLE, spent);
    if (UNLIKELY(op->code != OP_END_OF_LANE))
        return run_lanes(run, op, op->code == OP_WAIT && spins > spent ? spins - spent : spins,
                         passes);
    return run_finish(run);
}

/* Gives COVEY_PENDING if there is a program to run. */
static __attribute__((noinline)) covey_status rebind(struct run *run)
{
    if (signature_is_empty(&run->call->signature)) {
        run_enter_as(run, "none");
        return run_finish(run);
    }
    struct program *program = &run->program;
    covey_status status = shelf_fetch(&run->shelf, program, run->call);
    if (status != COVEY_OK) {
        run->flight = run->was_queued ? run->flight : NULL;
        run->meter = NO_METER;
        return trace_fail(run->trace, status, covey_last_error());
    }
    program->meter =
        recorder_meter(run->recorder, run->call->signature.kind, program->algorithm, run->link);
    program->bytes = call_bytes(run->call, run->trace->size);
    return COVEY_PENDING;
}

static __attribute__((noinline)) covey_status run_on_window(struct run *run, unsigned spins,
                                                            unsigned passes)
{
    run_enter_as(run, "windowed");
    run_begin_timing(run);
    covey_status status = windowed_start(run);
    return status == COVEY_PENDING ? windowed_advance(run, spins, passes) : status;
}

covey_status run_start(struct run *run, const struct call *call, unsigned spins, unsigned passes)
{
    run->call = call;
    if (UNLIKELY(!program_serves(&run->program, call) || call->stage)) {
        if (call->window)
            return run_on_window(run, spins, passes);
        covey_status status = rebind(run);
        if (status != COVEY_PENDING)
            return status;
    }
    if (LIKELY(run->program.straight && !call->stage))
        return run_straight(run, call, spins, passes);
    run_enter(run, run->program.meter, run->program.bytes);
    return run_lanes(run, run->program.ops, spins, passes);
}
