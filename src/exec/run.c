#include "exec/run.h"

#include "base/cpu.h"
#include "base/error.h"
#include "exec/run_log.h"

/* ---- Ops ---- */

/* In place of a slice's first element: the only slice, which holds every chunk whole. */
#define WHOLE SIZE_MAX

/* The elements of the op's chunk that fall into the slice which starts at `first`. */
static ALWAYS_INLINE size_t piece_length(const struct program *program, const struct op *op,
                                         size_t first)
{
    if (__builtin_constant_p(first) && first == WHOLE)
        return op->length;
    return op->length > first ? min_size(op->length - first, program->slice) : 0;
}

static ALWAYS_INLINE size_t piece_bytes(const struct program *program, const struct op *op,
                                        size_t first)
{
    return weighed_bytes(piece_length(program, op, first), op->weight);
}

static __attribute__((noinline)) size_t bundle_bytes(const struct program *program,
                                                     const struct op *op, size_t first)
{
    const struct op *part = op - (op->bundle - 1);
    size_t bytes = 0;
    do
        bytes += piece_bytes(program, part, first == WHOLE ? 0 : first);
    while ((++part)->code == OP_PART);
    return bytes;
}

/* Of the whole message that the op works on. */
static ALWAYS_INLINE size_t message_bytes(const struct program *program, const struct op *op,
                                          size_t first)
{
    return UNLIKELY(op->bundle) ? bundle_bytes(program, op, first)
                                : piece_bytes(program, op, first);
}

static ALWAYS_INLINE void *address_of(const struct reference *reference)
{
    return *reference->base + reference->offset;
}

static ALWAYS_INLINE void **gather_addresses(const struct program *program, const struct op *op)
{
    void **addresses = program->addresses;
    const struct reference *references = op->references;
    for (size_t i = 0, operands = (size_t)op->k + op->m; i < operands; i++)
        addresses[i] = address_of(&references[i]);
    return addresses;
}

static ALWAYS_INLINE void op_copy(const struct program *program, const struct op *op, size_t count)
{
    void **addresses = gather_addresses(program, op);
    if (addresses[op->m] != addresses[0])
        program->copy(addresses + 1, op->m, addresses[0], weighed_bytes(count, op->weight),
                      op->hints);
    else if (op->m > 1) /* in place, the output holds it already */
        program->copy(addresses + 1, op->m - 1, addresses[0], weighed_bytes(count, op->weight), 0);
}

static ALWAYS_INLINE void op_reduce(const struct program *program, const struct op *op,
                                    size_t count)
{
    void **addresses = gather_addresses(program, op);
    program->kernel(addresses + op->k, op->m, (const void *const *)addresses, op->k, count,
                    op->hints);
}

static __attribute__((noinline)) void op_general(const struct run *run, const struct op *op,
                                                 size_t first, size_t count)
{
    program_combine(&run->program, op, run->call, gather_addresses(&run->program, op), first,
                    count);
}

static ALWAYS_INLINE struct signature header_of(const struct run *run, const struct op *op)
{
    const struct signature *call = &run->call->signature;
    return (struct signature){
        .sequence = call->sequence, .count = op->header_count, .manner = call->manner};
}

static ALWAYS_INLINE void publish(const struct run *run, const struct op *op,
                                  const struct link_slot *slot)
{
    struct signature header = header_of(run, op);
    link_publish(run->program.link, op->out, slot, &header);
}

/* op[1] is the copy. A call would cost more than the copying of a scalar or two. */
static ALWAYS_INLINE bool op_send(const struct run *run, const struct op *op, size_t bytes)
{
    struct link_slot slot;
    if (!link_reserve(run->program.link, op->out, bytes, op->loan, &slot))
        return false;
    if (bytes == 8)
        memcpy(slot.data, address_of(op[1].references), 8);
    else if (bytes == 4)
        memcpy(slot.data, address_of(op[1].references), 4);
    else if (bytes)
        run->program.copy(&(void *){slot.data}, 1, address_of(op[1].references), bytes, 0);
    publish(run, op, &slot);
    return true;
}

static ALWAYS_INLINE bool op_relay(const struct run *run, const struct op *op)
{
    if (!link_reserve_relay(run->program.link, op->out, op->slot))
        return false;
    publish(run, op, op->slot);
    link_release(op->slot->channel);
    return true;
}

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

static COLD void fail_mismatch(struct run *run, const struct op *op, int peer,
                               const struct signature *seen)
{
    run_fail_mismatch(run, header_of(run, op), peer, seen);
}

static ALWAYS_INLINE bool op_wait(struct run *run, const struct op *op, unsigned spins)
{
    const struct link_cell *cell = link_peek(op->in, spins);
    if (!cell)
        return false;
    /* Once one peer is there the others mostly are too, and their cells can be fetched together. */
    for (unsigned i = 1; i <= op->more_waits; i++)
        __builtin_prefetch(link_next_cell(op[i].in));
    struct signature header = header_of(run, op);
    if (UNLIKELY(!signature_equal(&cell->signature, &header))) {
        fail_mismatch(run, op, op->in->peer, &cell->signature);
        return false;
    }
    link_take(run->program.link, op->in, cell, op->slot);
    return true;
}

static bool has_arrived(struct run *run, const struct op *op, enum arrival arrival)
{
    if (arrival == ARRIVAL_OTHER)
        fail_mismatch(run, op, op->channel->peer, &op->channel->header.signature);
    return arrival == ARRIVAL_WHOLE;
}

/* Gives how many ops it has done, which is none if it has to wait. Beside a system call, a function
 * call costs nothing, and it keeps all this out of the shared-memory path. */
static __attribute__((noinline)) size_t op_remote(struct run *run, const struct op *op,
                                                  size_t bytes)
{
    struct remote_channel *channel = op->channel;
    struct signature header = header_of(run, op);
    switch (op->code) {
    case OP_REMOTE_RESERVE:
        return (op->slot->data = remote_reserve(channel, bytes)) != NULL;
    case OP_REMOTE_SIGNAL:
        remote_publish(channel, op->slot->data, &header, bytes);
        return 1;
    case OP_REMOTE_SEND:
        return remote_send(channel, &header, bytes ? address_of(&op[1].references[0]) : NULL, bytes)
                   ? FUSED_OPS
                   : 0;
    case OP_REMOTE_WAIT:
        return has_arrived(run, op, remote_wait(channel, &header, bytes, &op->slot->data));
    case OP_REMOTE_RECEIVE:
        return has_arrived(run, op,
                           remote_receive(channel, &header,
                                          bytes ? address_of(&op[1].references[1]) : NULL, bytes))
                   ? FUSED_OPS
                   : 0;
    default:
        remote_release(channel->remote, op->slot->data);
        return 1;
    }
}

/* Runs ops on the slice that starts at element `first`. Gives the one at which it stopped: the end
 * of the lane, or one that has to wait. */
static ALWAYS_INLINE const struct op *run_ops(struct run *run, const struct op *op, size_t first,
                                              unsigned spins)
{
    const struct program *program = &run->program;
    for (size_t count;; op++) {
        switch ((enum opcode)op->code) {
        case OP_RESERVE:
            if (!link_reserve(program->link, op->out, message_bytes(program, op, first), op->loan,
                              op->slot))
                return op;
            break;
        case OP_COPY:
            if ((count = piece_length(program, op, first)))
                op_copy(program, op, count);
            break;
        case OP_REDUCE:
            if ((count = piece_length(program, op, first)))
                op_reduce(program, op, count);
            break;
        case OP_GENERAL:
            if ((count = piece_length(program, op, first)))
                op_general(run, op, first == WHOLE ? 0 : first, count);
            break;
        case OP_SIGNAL:
            publish(run, op, op->slot);
            break;
        case OP_RELAY:
            if (!op_relay(run, op))
                return op;
            break;
        case OP_SEND:
            if (!op_send(run, op, piece_bytes(program, op, first)))
                return op;
            op += FUSED_OPS - 1;
            break;
        case OP_WAIT:
            if (!op_wait(run, op, spins))
                return op;
            break;
        case OP_RETURN:
            link_return(program->link, op->slot);
            link_release(op->in);
            break;
        case OP_RELEASE:
            link_release(op->in);
            break;
        case OP_PART:
            op->slot->data = op[-1].slot->data + piece_bytes(program, op - 1, first);
            break;
        case OP_END_OF_LANE:
            return op;
        case OP_REMOTE_RESERVE:
        case OP_REMOTE_SIGNAL:
        case OP_REMOTE_SEND:
        case OP_REMOTE_WAIT:
        case OP_REMOTE_RELEASE:
        case OP_REMOTE_RECEIVE:
            if (!(count = op_remote(run, op, message_bytes(program, op, first))))
                return op;
            op += count - 1;
            break;
        default:
            __builtin_unreachable();
        }
    }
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

/* The first lane resumes at `op`. */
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
        cursor->op = cursor->first;
        cursor->slice = 0;
    }
    program->cursors->op = op;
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
    if (spins && op->code == OP_WAIT)
        settle_stores();
    unsigned spent = run->is_timed || spins < BRIEF_SPINS ? spins : BRIEF_SPINS;
    op = run_ops(run, op, WHOLE, spent);
    if (LIKELY(op->code == OP_END_OF_LANE))
        return run_finish(run);
    return run_lanes(run, op, op->code == OP_WAIT ? spins - spent : spins, passes);
}

/* Gives COVEY_PENDING if there is a program to run. */
static __attribute__((noinline)) covey_status rebind(struct run *run)
{
    if (signature_is_empty(&run->call->signature)) {
        run_enter_as(run, "none");
        return run_finish(run);
    }
    struct program *program = &run->program;
    covey_status status = program_bind(program, run->call);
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
    if (UNLIKELY(!program_serves(&run->program, call))) {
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
