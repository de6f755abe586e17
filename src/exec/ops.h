/* What each op does. Only run.c includes this, and inlines it once for a whole call and once for a
 * slice. */
#ifndef EXEC_OPS_H
#define EXEC_OPS_H

#include "base/cpu.h"
#include "exec/run.h"

/* In place of a slice's first element: the only slice, which holds every chunk whole. */
#define WHOLE SIZE_MAX

/* The elements of the op's chunk that fall into the slice which starts at `first`. */
static ALWAYS_INLINE size_t piece_length(const struct program *program, const struct op *op,
                                         size_t first)
{
    if (first == WHOLE)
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
        run->program.copy(&(void *){slot.data}, 1, address_of(op[1].references), bytes,
                          slot.is_far ? COMBINE_STREAM_LAST : 0);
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

static COLD void fail_mismatch(struct run *run, const struct op *op, int peer,
                               const struct signature *seen)
{
    run_fail_mismatch(run, header_of(run, op), peer, seen);
}

static ALWAYS_INLINE bool op_wait(struct run *run, const struct op *op, unsigned spins)
{
    if (op->leads && spins)
        settle_stores();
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
    for (unsigned at = 0; at < op->fetches; at += CACHE_LINE)
        __builtin_prefetch(op->slot->data + at);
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
 * of the lane, for WHOLE of the last lane, or one that has to wait. */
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
                program_copy(program, op, gather_addresses(program, op), count);
            break;
        case OP_REDUCE:
            if ((count = piece_length(program, op, first)))
                op_reduce(program, op, count);
            break;
        case OP_GENERAL:
            if ((count = piece_length(program, op, first)))
                op_general(run, op, first == WHOLE ? 0 : first, count);
            break;
        case OP_SHARED:
            if ((count = piece_length(program, op, first)) && gather_addresses(program, op))
                program_share(program, op, run->call, count);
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
            if (first != WHOLE || op->finish)
                return op;
            break;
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

#endif
