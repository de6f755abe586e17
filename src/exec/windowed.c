#include "exec/windowed.h"

#include <stdlib.h>

#include "exec/caching.h"
#include "exec/exposure.h"
#include "exec/run_log.h"

/* Below this, the extra hops cost more than the staging copy. */
#define LEAST_BYTES (16 * KIB)
/* While all of it stays in cache, adding inside the slots moves half as many lines between cores.
 */
#define LEAST_ALLREDUCE_BYTES (512 * KIB)
/* A slice is still in its maker's cache when the peers fetch it. */
#define SLICE_BYTES (128 * KIB)
#define SLICES_PER_PASS 4

/* Every notice's payload. */
struct whereabouts {
    uint64_t input, output; /* offsets in the sender's part, for those buffers that lie there */
    uint32_t window;
};

unsigned windowed_buffers(enum call_kind kind)
{
    static const uint8_t buffers[CALL_KIND_END] = {
        [CALL_ALLREDUCE] = WINDOWED_INPUT | WINDOWED_OUTPUT,
        [CALL_ALLGATHER] = WINDOWED_OUTPUT,
        [CALL_REDUCE_SCATTER] = WINDOWED_INPUT,
        [CALL_BROADCAST] = WINDOWED_INPUT,
        [CALL_ALLTOALL] = WINDOWED_INPUT,
    };
    return buffers[kind];
}

/* A rank does not know its peers' factors. */
bool windowed_is_possible(const struct signature *signature, int ranks)
{
    return windowed_buffers(signature->kind) && ranks > 1 && signature->op != COVEY_PREMUL_SUM;
}

bool windowed_pays(const struct signature *signature, int ranks)
{
    size_t least = signature->kind == CALL_ALLREDUCE ? LEAST_ALLREDUCE_BYTES : LEAST_BYTES;
    return windowed_is_possible(signature, ranks) && signature_bytes(signature) >= least;
}

/* ---- Slices ---- */

static size_t width_of(const struct run *run)
{
    return dtype_size(run->call->signature.dtype);
}

/* In bytes. An allreduce's chunks are the ranks' shares, and a broadcast has only one. */
static struct extent chunk_of(const struct run *run, int rank)
{
    const struct signature *signature = &run->call->signature;
    size_t bytes = signature->count * width_of(run), ranks = (size_t)run->trace->size;
    if (signature->kind == CALL_ALLREDUCE)
        return layout_chunk(
            &(struct layout){bytes, round_up(divide_up(bytes, ranks), CACHE_PAIR), NULL},
            (size_t)rank);
    return (struct extent){signature->kind == CALL_BROADCAST ? 0 : (size_t)rank * bytes, bytes};
}

static struct extent piece_of(const struct run *run, int rank, size_t slice)
{
    struct extent chunk = chunk_of(run, rank);
    struct extent piece = layout_chunk(&(struct layout){chunk.count, SLICE_BYTES, NULL}, slice);
    return (struct extent){chunk.offset + piece.offset, piece.count};
}

static void copy(const struct run *run, size_t offset, const char *from, size_t bytes,
                 unsigned hints)
{
    void *to = (char *)run->call->output + offset;
    if (bytes && to != from)
        run->program.copy(&to, 1, from, bytes, hints);
}

static void reduce(const struct run *run, size_t offset, struct extent piece, unsigned hints)
{
    const struct signature *signature = &run->call->signature;
    const struct windowed *w = &run->windowed;
    int ranks = run->trace->size;
    for (int rank = 0; rank < ranks; rank++)
        w->sources[rank] = w->inputs[rank] + piece.offset;
    struct combine combine = {.dtype = signature->dtype,
                              .op = signature->op,
                              .k = ranks,
                              .m = 1,
                              .sources = w->sources,
                              .destinations = &(void *){(char *)run->call->output + offset},
                              .count = piece.count / width_of(run),
                              .divisor = signature->op == COVEY_AVG ? ranks : 1,
                              .hints = hints};
    if (piece.count)
        reduce_combine(run->program.reducer, &combine);
}

/* Writes what this rank can from the inputs alone. What the peers will fetch stays in cache. */
static void make(const struct run *run, size_t slice)
{
    const struct windowed *w = &run->windowed;
    const struct signature *signature = &run->call->signature;
    int me = run->trace->rank, ranks = run->trace->size;
    struct extent own = piece_of(run, me, slice);
    size_t start = slice * SLICE_BYTES;
    if (signature->kind == CALL_ALLREDUCE)
        reduce(run, own.offset, own, 0);
    else if (signature->kind == CALL_REDUCE_SCATTER)
        reduce(run, start, own, w->hints);
    else if (signature->kind == CALL_ALLGATHER)
        copy(run, own.offset, (const char *)run->call->input + start, own.count, 0);
    else if (signature->kind == CALL_BROADCAST)
        copy(run, start, w->inputs[signature_root(signature)] + start, own.count, w->hints);
    else
        for (int i = 0, rank = me; i < ranks; i++, rank = (rank + 1) % ranks)
            copy(run, piece_of(run, rank, slice).offset, w->inputs[rank] + own.offset, own.count,
                 w->hints);
}

static void fetch(const struct run *run, int rank, size_t slice)
{
    struct extent piece = piece_of(run, rank, slice);
    copy(run, piece.offset, run->windowed.outputs[rank] + piece.offset, piece.count,
         run->windowed.hints);
}

/* ---- Notices ---- */

static struct whereabouts own_whereabouts(const struct call *call)
{
    return (struct whereabouts){exposure_offset(call->window, call->input),
                                exposure_offset(call->window, call->output), call->window->serial};
}

static void locate(struct run *run, int rank, struct whereabouts whereabouts)
{
    const char *base = exposure_part(run->call->window, rank)->base;
    run->windowed.inputs[rank] = base + whereabouts.input;
    run->windowed.outputs[rank] = base + whereabouts.output;
}

/* A rank that has given up may have changed its buffers while this one read them. Then nobody may
 * succeed, and the watch will find out why the closing notice is missing. */
static bool has_read_the_truth(const struct trace *trace)
{
    atomic_thread_fence(memory_order_acquire); /* orders the reads of data before these */
    for (int rank = 0; rank < trace->size; rank++)
        if (atomic_load(&trace->records[rank].status) != COVEY_OK ||
            atomic_load(&trace->records[rank].left))
            return false;
    return true;
}

static size_t notices_due(const struct windowed *w)
{
    bool is_done = w->made == w->slices && w->heard > w->shown;
    return 1 + min_size(w->made, w->shown) + is_done;
}

static bool tell(struct run *run)
{
    struct link *link = run->program.link;
    struct whereabouts mine = own_whereabouts(run->call);
    struct link_slot slot;
    if ((run->windowed.told > run->windowed.shown && !has_read_the_truth(run->trace)) ||
        !link_reserve(link, &link->fanout, sizeof mine, false, &slot))
        return false;
    memcpy(slot.data, &mine, sizeof mine);
    link_publish(link, &link->fanout, &slot, &run->call->signature);
    run->windowed.told++;
    return true;
}

static int next_peer(const struct run *run)
{
    return (run->trace->rank + run->windowed.distance) % run->trace->size;
}

void windowed_fail_other(struct trace *trace, const struct signature *signature, int rank)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    text_add(&text, "the calls do not match: in ");
    signature_describe(&text, signature);
    text_add(&text, ", rank %d passes another window than ", trace->rank);
    trace_describe_rank(&text, trace, rank);
    trace_fail(trace, COVEY_ERR_MISMATCH, cause);
}

static bool take_notice(struct run *run, int rank, struct whereabouts *out)
{
    struct link_in *in = &link_peer(run->program.link, rank)->fanout_in;
    const struct link_cell *cell = link_peek(in, 0);
    struct link_slot slot;
    if (!cell)
        return false;
    if (!signature_equal(&cell->signature, &run->call->signature)) {
        run_fail_mismatch(run, run->call->signature, rank, &cell->signature);
        return false;
    }
    link_take(run->program.link, in, cell, &slot);
    memcpy(out, slot.data, sizeof *out);
    if (out->window != run->call->window->serial) {
        windowed_fail_other(run->trace, &run->call->signature, rank);
        return false;
    }
    link_release(in);
    return true;
}

static bool hear(struct run *run)
{
    struct windowed *w = &run->windowed;
    struct whereabouts theirs;
    int rank = next_peer(run);
    if (!take_notice(run, rank, &theirs))
        return false;
    if (w->heard == 0)
        locate(run, rank, theirs);
    else if (w->heard <= w->shown)
        fetch(run, rank, w->heard - 1);
    if (++w->distance == run->trace->size) {
        w->distance = 1;
        w->heard++;
    }
    return true;
}

/* ---- Running ---- */

/* A rank makes one slice more than it has to before it fetches, so that it seldom waits. */
static bool step(struct run *run)
{
    struct windowed *w = &run->windowed;
    if (w->told < notices_due(w))
        return tell(run);
    if (w->heard == 0 || w->made == w->slices || (w->shown && w->made > w->heard))
        return hear(run);
    make(run, w->made++);
    return true;
}

covey_status windowed_advance(struct run *run, unsigned spins, unsigned passes)
{
    const struct windowed *w = &run->windowed;
    size_t limit = w->made + (size_t)passes * SLICES_PER_PASS;
    for (unsigned idle = 0; w->heard < w->shown + 2;) {
        if (w->made >= limit)
            return COVEY_PENDING;
        if (step(run)) {
            run->moves++;
            idle = 0;
        } else if (trace_status(run->trace) != COVEY_OK) {
            return trace_status(run->trace);
        } else if (idle++ < spins) {
            spin_pause();
        } else {
            return COVEY_PENDING;
        }
    }
    return run_finish(run);
}

covey_status windowed_start(struct run *run)
{
    struct windowed *w = &run->windowed;
    const struct call *call = run->call;
    size_t ranks = (size_t)run->trace->size;
    const char **tables = w->inputs ? w->inputs : malloc(3 * ranks * sizeof *tables);
    if (!tables)
        return trace_fail(run->trace, COVEY_ERR_NO_MEMORY, "out of memory in a collective");
    size_t slices = divide_up(chunk_of(run, 0).count, SLICE_BYTES);
    *w = (struct windowed){
        .slices = slices,
        .shown = windowed_buffers(call->signature.kind) & WINDOWED_OUTPUT ? slices : 0,
        .distance = 1,
        .hints = caching_pick(caching_hints(&run->program.tuner->topo, call, STREAMING_AUTO), call),
        .inputs = tables,
        .outputs = tables + ranks,
        .sources = (const void **)tables + 2 * ranks,
    };
    locate(run, run->trace->rank, own_whereabouts(call));
    program_log(&run->program, &call->signature);
    return COVEY_PENDING;
}

int windowed_awaited(const struct run *run, bool *wants_room)
{
    struct link *link = run->program.link;
    *wants_room = run->windowed.told < notices_due(&run->windowed);
    if (!*wants_room)
        return next_peer(run);
    return link_has_credit(link, &link->fanout) ? -1 : link_awaited(link, &link->fanout);
}

void windowed_destroy(struct windowed *windowed)
{
    free((void *)windowed->inputs);
    *windowed = (struct windowed){0};
}
