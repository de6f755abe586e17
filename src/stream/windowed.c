#include "stream/windowed.h"

#include "stream/berth.h"
#include "stream/lower.h"

/* Below these, staging costs less than the second meeting, which on `turns` is a context switch. */
#define LEAST_BYTES (256 * KIB)
#define LEAST_BYTES_FOR_A_TURN (64 * MIB)

/* Own buffers, and then the output's chunks. */
enum { OWN_INPUT, OWN_OUTPUT, FIRST_CHUNK };

int windowed_worker(const struct seat *seat, const struct signature *signature)
{
    bool has_one = seat->path == PATH_TURNS && signature->kind == CALL_ALLREDUCE;
    return has_one ? (int)(signature->sequence % (uint64_t)seat->trace->size) : EVERY_RANK;
}

bool stream_stages(const struct seat *seat)
{
    return seat->path == PATH_HOST;
}

/* Threads that meet need no window to skip the staging. */
bool stream_pays_on_window(const struct seat *seat, const struct signature *signature)
{
    size_t bytes = signature_bytes(signature);
    if (!windowed_is_possible(signature, seat->trace->size))
        return false;
    if (seat->path == PATH_PEER || windowed_worker(seat, signature) != EVERY_RANK)
        return bytes >= LEAST_BYTES;
    return seat->path == PATH_TURNS && bytes * (size_t)seat->trace->size >= LEAST_BYTES_FOR_A_TURN;
}

struct writer {
    struct script *script;
    struct script_round end; /* how many there are so far; `waits` counts all transfers */
    uint8_t n_operands;
};

/* ---- Rounds ---- */

static void add_transfers(struct writer *w, int peers, int side)
{
    for (int rank = 0; rank < w->script->ranks; rank++)
        if (rank != w->script->rank && (peers == EVERY_RANK || peers == rank))
            w->script->transfers[w->end.waits++] =
                (struct script_transfer){.box = (uint8_t)(2 * rank + side)};
}

/* With this rank's own number, it waits for nobody. */
static void begin_round(struct writer *w, int peers, int side)
{
    struct script_round *round = &w->script->rounds[w->script->n_rounds++];
    *round = w->end;
    add_transfers(w, peers, side);
    round->signals = w->end.waits;
}

/* ---- Combines ---- */

static void add_operand(struct writer *w, int index, unsigned traits)
{
    w->script->operands[w->n_operands++] = (struct script_operand){(uint8_t)index, (uint8_t)traits};
}

/* `which` is OWN_INPUT or OWN_OUTPUT. Gives how many it has added. */
static uint8_t add_buffers(struct writer *w, int ranks, int which)
{
    uint8_t before = w->n_operands;
    for (int rank = 0; rank < w->script->ranks; rank++) {
        bool is_own = rank == w->script->rank;
        if (ranks == EVERY_RANK || ranks == rank)
            add_operand(w, is_own ? which : SCRIPT_RANKS + 2 * rank + which,
                        is_own ? 0 : TRAIT_SLOT);
    }
    return (uint8_t)(w->n_operands - before);
}

/* Its destinations are added next. */
static struct script_combine *add_combine(struct writer *w, int sources)
{
    struct script_combine *combine = &w->script->combines[w->end.combines++];
    *combine = (struct script_combine){
        .traits = sources == EVERY_RANK ? TRAIT_REDUCES | TRAIT_FINISHES : 0,
        .m = 1,
        .operands = w->n_operands};
    combine->k = add_buffers(w, sources, OWN_INPUT);
    return combine;
}

static void add_work(struct writer *w, const struct call *call)
{
    struct script *script = w->script;
    enum call_kind kind = call->signature.kind;
    for (int rank = 0; kind == CALL_ALLTOALL && rank < script->ranks; rank++) {
        script->addresses[FIRST_CHUNK + rank] =
            (char *)call->output + (size_t)rank * call->signature.count * script->width;
        add_combine(w, rank);
        add_operand(w, FIRST_CHUNK + rank, 0);
    }
    if (kind == CALL_ALLTOALL)
        return;
    struct script_combine *combine =
        add_combine(w, kind == CALL_ALLGATHER   ? script->rank
                       : kind == CALL_BROADCAST ? signature_root(&call->signature)
                                                : EVERY_RANK);
    combine->m = add_buffers(
        w, windowed_buffers(kind) & WINDOWED_OUTPUT ? EVERY_RANK : script->rank, OWN_OUTPUT);
}

/* ---- Addresses ---- */

/* What this rank works on, in the buffers that lie in the window. */
static struct extent share_of(const struct call *call, int worker, int rank, int ranks)
{
    size_t count = call->signature.count;
    if (call->signature.kind == CALL_BROADCAST || worker != EVERY_RANK)
        return (struct extent){0, count};
    if (call->signature.kind != CALL_ALLREDUCE)
        return (struct extent){(size_t)rank * count, count};
    size_t stride = round_up(divide_up(count, (size_t)ranks), PLAN_SHARE_UNIT);
    return layout_chunk(&(struct layout){count, stride, NULL}, (size_t)rank);
}

static void bind_buffers(struct script *script, const struct call *call, struct extent share)
{
    const struct covey_device_part *parts = call->window->berth->parts;
    unsigned shared = windowed_buffers(call->signature.kind);
    size_t shift = share.offset * script->width;
    struct extent none = {0, 0};
    script->windowed = true;
    script->beacon_stride = sizeof(struct station);
    script->card = (struct script_card){
        call->window->serial,
        {exposure_offset(call->window, call->input), exposure_offset(call->window, call->output)}};
    script->pieces[0] = share.count;
    script->addresses[OWN_INPUT] =
        lower_address(call->input, shared & WINDOWED_INPUT ? share : none, script->width);
    script->addresses[OWN_OUTPUT] =
        lower_address(call->output, shared & WINDOWED_OUTPUT ? share : none, script->width);
    for (int rank = 0; rank < script->ranks; rank++)
        script->addresses[SCRIPT_PARTS + rank] = parts[rank].base + shift;
}

size_t windowed_lower(struct script *script, const struct call *call, int worker, int side)
{
    struct writer w = {script, {0}, 0};
    int me = script->rank, first = worker == EVERY_RANK ? 0 : side;
    int second = worker == EVERY_RANK ? 1 : side;
    bind_buffers(script, call, share_of(call, worker, me, script->ranks));
    if (worker != me) {
        begin_round(&w, me, first);
        add_transfers(&w, worker, first);
    }
    if (worker == me || worker == EVERY_RANK) {
        begin_round(&w, EVERY_RANK, first);
        add_work(&w, call);
        add_transfers(&w, EVERY_RANK, second);
    }
    if (worker != me)
        begin_round(&w, worker, second);
    script->rounds[script->n_rounds] = w.end;
    return share_of(call, worker, 0, script->ranks).count;
}
