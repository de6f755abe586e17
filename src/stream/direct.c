#include "stream/direct.h"

#include "base/error.h"
#include "stream/enqueue.h"
#include "stream/lower.h"

#define EVERYONE (-1)

/* The part of a buffer that concerns `peer`: its block if there is one per rank, or else all. */
static struct extent block_of(const struct layout *layout, int peer)
{
    return layout_chunk(layout, layout->table || layout->total > layout->stride ? (size_t)peer : 0);
}

static size_t count_sent(const covey_request *from, int to)
{
    return block_of(&from->call.input_layout, to).count;
}

static size_t count_received(const covey_request *to, int from)
{
    return block_of(&to->call.output_layout, from).count;
}

/* Whether data flows from one rank to the other, in a call that is not a reduce. */
static bool flows(const struct signature *signature, int from, int to)
{
    if (!kind_is(signature->kind, KIND_ROOTED))
        return true;
    bool gathers = signature->kind == CALL_GATHER || signature->kind == CALL_GATHERV;
    return signature_root(signature) == (gathers ? to : from);
}

/* ---- Matching ---- */

static covey_status match_pair(struct trace *trace, const covey_request *const *requests, int from,
                               int to)
{
    struct signature sent = requests[from]->call.signature, received = requests[to]->call.signature;
    if (kind_is(sent.kind, KIND_BLOCK_COUNTS) && signature_equal(&sent, &received) &&
        flows(&sent, from, to)) {
        sent.count = count_sent(requests[from], to);
        received.count = count_received(requests[to], from);
    }
    if (signature_equal(&sent, &received))
        return COVEY_OK;
    struct trace senders = *trace;
    senders.rank = from;
    senders.mine = &trace->records[from];
    return trace_mismatch(&senders, &sent, to, &received);
}

covey_status direct_match(struct trace *trace, const covey_request *const *requests)
{
    int senders = kind_is(requests[0]->call.signature.kind, KIND_BLOCK_COUNTS) ? trace->size : 1;
    for (int from = 0; from < senders; from++)
        for (int to = 0; to < trace->size; to++)
            TRY(match_pair(trace, requests, from, to));
    return COVEY_OK;
}

/* ---- Combining ---- */

/* A script that is launched whenever it is full. Operand i has address i. */
struct writer {
    const struct device *device;
    void *stream;
    const covey_request *const *requests;
    const struct signature *signature;
    int ranks;
    covey_status status;
    size_t bytes;
    uint8_t n_operands;
    struct script_combine *combine; /* whose operands are being listed */
    struct script script;
};

static void flush(struct writer *w)
{
    if (w->status == COVEY_OK && w->bytes)
        w->status =
            device_run(w->device, w->stream, &w->script, enqueue_blocks(w->device, w->bytes));
    w->script.rounds[1].combines = w->n_operands = 0;
    w->bytes = 0;
}

static void begin(struct writer *w, size_t count, unsigned traits, int most_operands)
{
    if (w->script.rounds[1].combines == SCRIPT_COMBINES ||
        w->n_operands + most_operands > SCRIPT_ADDRESSES)
        flush(w);
    uint8_t number = w->script.rounds[1].combines++;
    w->combine = &w->script.combines[number];
    *w->combine = (struct script_combine){number, (uint8_t)traits, .operands = w->n_operands};
    w->script.pieces[number] = count;
    w->bytes += round_up(count * w->script.width, SCRIPT_BLOCK_BYTES);
}

static void add_operand(struct writer *w, const void *buffer, struct extent block, unsigned traits)
{
    w->script.operands[w->n_operands] = (struct script_operand){w->n_operands, (uint8_t)traits};
    w->script.addresses[w->n_operands++] = lower_address(buffer, block, w->script.width);
}

static void add_source(struct writer *w, int from, int to)
{
    const struct call *call = &w->requests[from]->call;
    add_operand(w, call->input, block_of(&call->input_layout, to),
                w->signature->op == COVEY_PREMUL_SUM ? TRAIT_SCALED : 0);
    if (w->combine->k++ == 0) {
        w->combine->rank = (uint8_t)from;
        w->combine->chunk = (uint8_t)to;
    }
}

static void add_destination(struct writer *w, int from, int to)
{
    const struct call *call = &w->requests[to]->call;
    add_operand(w, call->output, block_of(&call->output_layout, from), 0);
    w->combine->m++;
}

static void add_destinations(struct writer *w, int from, int to)
{
    for (int rank = 0; rank < w->ranks; rank++)
        if (to == EVERYONE || to == rank)
            add_destination(w, from, rank);
}

static void reduce_to(struct writer *w, int to)
{
    int block = to == EVERYONE ? 0 : to;
    begin(w, count_sent(w->requests[0], block), TRAIT_REDUCES | TRAIT_FINISHES, 2 * w->ranks);
    for (int from = 0; from < w->ranks; from++)
        add_source(w, from, block);
    add_destinations(w, 0, to);
}

static void copy(struct writer *w, int from, int to)
{
    int block = to == EVERYONE ? 0 : to;
    begin(w, count_sent(w->requests[from], block), 0, to == EVERYONE ? 1 + w->ranks : 2);
    add_source(w, from, block);
    add_destinations(w, from, to);
}

static bool is_in_place(const covey_request *request)
{
    return request->call.input == request->call.output;
}

/* In place, a block arrives where the one for its sender leaves. */
static void exchange(struct writer *w, int a, int b)
{
    size_t count = count_sent(w->requests[a], b);
    if (count != count_sent(w->requests[b], a) ||
        !(is_in_place(w->requests[a]) || is_in_place(w->requests[b]))) {
        copy(w, a, b);
        copy(w, b, a);
        return;
    }
    begin(w, count, TRAIT_EXCHANGES, 4);
    add_source(w, a, b);
    add_source(w, b, a);
    add_destination(w, a, b);
    add_destination(w, b, a);
}

/* The combines that belong to one rank. */
static void write_part(struct writer *w, int rank)
{
    int root = signature_root(w->signature);
    switch (w->signature->kind) {
    case CALL_ALLREDUCE:
    case CALL_REDUCE:
        if (rank == root)
            reduce_to(w, w->signature->kind == CALL_REDUCE ? root : EVERYONE);
        break;
    case CALL_REDUCE_SCATTER:
    case CALL_REDUCE_SCATTERV:
        reduce_to(w, rank);
        break;
    case CALL_BROADCAST:
    case CALL_ALLGATHER:
    case CALL_ALLGATHERV:
        if (flows(w->signature, rank, rank))
            copy(w, rank, EVERYONE);
        break;
    case CALL_GATHER:
    case CALL_GATHERV:
        copy(w, rank, root);
        break;
    case CALL_SCATTER:
    case CALL_SCATTERV:
        copy(w, root, rank);
        break;
    case CALL_ALLTOALL:
    case CALL_ALLTOALLV:
        copy(w, rank, rank);
        for (int other = 0; other < rank; other++)
            exchange(w, rank, other);
        break;
    default:
        break;
    }
}

covey_status direct_enqueue(const struct seat *seat, const covey_request *const *requests,
                            void *stream)
{
    struct writer w = {.device = seat->device,
                       .stream = stream,
                       .requests = requests,
                       .signature = &requests[0]->call.signature,
                       .ranks = seat->trace->size};
    lower_begin(&w.script, &requests[0]->call, 0, w.ranks);
    w.script.style = SCRIPT_DIRECT;
    w.script.slice = UINT64_MAX;
    for (int rank = 0; rank < w.ranks; rank++) {
        lower_scale(&w.script, rank, requests[rank]);
        w.script.seeds[rank] = lower_seed(requests[rank]);
    }
    for (int rank = 0; rank < w.ranks; rank++)
        write_part(&w, rank);
    flush(&w);
    return w.status;
}
