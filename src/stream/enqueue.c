#include "stream/enqueue.h"

#include "algo/algorithm.h"
#include "base/error.h"
#include "stream/lower.h"
#include "stream/windowed.h"

#define SLOT_ALIGNMENT 256
#define ONE_SHOT_BYTES (256 * KIB)
#define BYTES_PER_TURN (96 * MIB) /* the extra reading that one context switch less pays for */

size_t enqueue_blocks(const struct device *device, size_t bytes)
{
    return min_size(max_size(divide_up(bytes, SCRIPT_BLOCK_BYTES), 1),
                    SCRIPT_RESIDENT_BLOCKS * (size_t)device->processors);
}

/* ---- The algorithm ---- */

struct pick {
    const struct algorithm *algorithm;
    const char *reason;
};

static bool suits_kernels(const struct algorithm *algorithm)
{
    return algorithm == &algorithm_one_shot || algorithm == &algorithm_two_shot ||
           algorithm == &algorithm_star;
}

static struct pick pick_algorithm(const struct seat *seat, const struct signature *signature)
{
    const struct algorithm *forced = seat->tuner.forced;
    enum call_kind kind = signature->kind;
    int ranks = seat->trace->size;
    if (suits_kernels(forced) && algorithm_serves(forced, kind, ranks) &&
        algorithm_carries(forced, signature, ranks))
        return (struct pick){forced, "COVEY_ALGO names it"};
    if (!algorithm_carries(&algorithm_one_shot, signature, ranks))
        return (struct pick){seat->path == PATH_TURNS ? &algorithm_star : &algorithm_two_shot,
                             "on a narrow wire one rank rounds each result"};
    size_t bytes = signature_bytes(signature);
    if (seat->path == PATH_TURNS && algorithm_serves(&algorithm_star, kind, ranks) &&
        bytes * (size_t)(ranks * (ranks - 1)) > BYTES_PER_TURN)
        return (struct pick){&algorithm_star, "each rank then needs the GPU once per slice"};
    if (seat->path != PATH_TURNS && ranks > 2 &&
        algorithm_serves(&algorithm_two_shot, kind, ranks) && bytes > ONE_SHOT_BYTES)
        return (struct pick){&algorithm_two_shot, "bandwidth decides, so all reduce a share"};
    return (struct pick){&algorithm_one_shot, "one hop is the fewest"};
}

const char *enqueue_algorithm(const struct seat *seat, const struct signature *signature)
{
    return signature->wire & WIRE_WINDOW ? "windowed"
                                         : pick_algorithm(seat, signature).algorithm->name;
}

/* ---- The slicing, which like the algorithm follows from what all ranks agree on ---- */

/* Cuts each lane's part of the pool into slots, and makes a slice as long as they allow. */
static void use_pool(struct script *script, const struct pool *pool, size_t header, size_t lanes,
                     size_t slots)
{
    size_t widest =
        script->op == COVEY_PREMUL_SUM ? dtype_size(dtype_wide(script->dtype)) : script->width;
    script->block_bytes = (pool->bytes - header) / lanes / SLOT_ALIGNMENT * SLOT_ALIGNMENT;
    script->slot_bytes = script->block_bytes / slots / SLOT_ALIGNMENT * SLOT_ALIGNMENT;
    script->slice = script->slot_bytes / widest;
    for (int rank = 0; rank < script->ranks; rank++)
        script->pools[rank] = pool->bases[rank] + header;
}

/* True if the call has been given a half of the pool, which takes it in one slice. */
static bool cut_stepwise(struct seat *seat, struct script *script, size_t slots, size_t longest,
                         bool may_alternate)
{
    struct pools *pools = &seat->pools;
    const struct pool *pool = &pools->small;
    size_t header = pools_header_bytes(pools), parts = may_alternate ? 2 : 1;
    script->style = SCRIPT_STEPWISE;
    use_pool(script, pool, header, parts, slots);
    if ((script->pairwise || longest > script->slice) && pools->large.bytes > pool->bytes &&
        pools_grow(seat, script->signature[0]))
        use_pool(script, pool = &pools->large, header = 0, parts, slots);
    for (int rank = 0; rank < script->ranks; rank++)
        script->racks[rank] = &seat->commons->stations[rank].rack;
    if (may_alternate && longest <= script->slice)
        return true;
    use_pool(script, pool, header, 1, slots);
    return false;
}

/* Calls in which all hear from all alternate between two sides, each with a half of the pool and a
 * box per peer. The last rank to come to a call can then end it and send its part of the next in
 * the same turn on the GPU, so that n ranks need n - 1 turns for each. */
static bool may_alternate(const struct seat *seat, const struct signature *signature,
                          struct pick pick)
{
    return pick.algorithm == &algorithm_one_shot && !seat->tuner.forced_slice &&
           !kind_is(signature->kind, KIND_ROOTED | KIND_PAIRWISE);
}

static int side_of(const struct script *script)
{
    return (int)(script->signature[0] % 2);
}

static void cut_fused(const struct seat *seat, struct script *script, size_t slots, size_t longest)
{
    const struct pools *pools = &seat->pools;
    script->style = SCRIPT_FUSED;
    use_pool(script, &pools->small, pools_header_bytes(pools), pools->lanes, slots);
    size_t even = round_up(divide_up(longest, pools->lanes), SCRIPT_BLOCK_BYTES / script->width);
    if (!script->pairwise && even)
        script->slice = min_size(script->slice, even);
    for (int rank = 0; rank < script->ranks; rank++)
        script->racks[rank] = (struct rack *)(void *)(pools->small.bases[rank] + TALLY_BYTES);
}

/* True if the call keeps to one side. */
static bool cut(struct seat *seat, struct script *script, const struct signature *signature,
                struct pick pick, size_t longest)
{
    size_t slots =
        (size_t)pick.algorithm->demand(shape_of(signature, &seat->tuner.topo)).pool.slots;
    bool sided = false;
    if (seat->path == PATH_TURNS)
        sided = cut_stepwise(seat, script, slots, longest, may_alternate(seat, signature, pick));
    else
        cut_fused(seat, script, slots, longest);
    size_t forced = seat->tuner.forced_slice / script->width;
    if (seat->tuner.forced_slice)
        script->slice = min_size(script->slice, round_up(max_size(forced, 1), PLAN_SHARE_UNIT));
    script->slices = max_size(divide_up(longest, script->slice), 1);
    if (sided)
        lower_to_side(script, side_of(script));
    return sided;
}

static void log_choice(struct seat *seat, const struct signature *signature, struct pick pick,
                       const struct script *script, bool sided)
{
    char how[240];
    struct text text = TEXT(how);
    text_add(&text, "runs %s %s, in slices of ", pick.algorithm ? pick.algorithm->name : "windowed",
             script->style == SCRIPT_FUSED ? "in one kernel" : "between stream waits");
    text_add_bytes(&text, script->slice * script->width);
    for (int round = 0; round < script->n_rounds; round++)
        if (lower_snippet(&(struct snippet){0}, script, round))
            text_add(&text, ", round %d as a snippet", round);
    text_add(&text, "%s: %s", sided ? ", on alternate sides" : "", pick.reason);
    seat_log(seat, signature, how);
}

/* ---- Stepwise ---- */

struct flags {
    size_t count;
    struct flag_step steps[DEVICE_FLAG_STEPS];
};

static void add_flag(struct flags *flags, enum flag_verb verb, void *word, uint64_t value)
{
    flags->steps[flags->count++] = (struct flag_step){verb, word, value};
}

/* Not by a kernel, which would cost this rank a turn on the GPU. */
static void announce(struct flags *flags, const struct script *script)
{
    struct beacon *beacon = script->beacon;
    for (int i = 0; i < SIGNATURE_WORDS; i++)
        add_flag(flags, FLAG_WRITE_64, &beacon->signature[i], script->signature[i]);
    add_flag(flags, FLAG_WRITE_64, &beacon->timeout, (uint64_t)script->timeout);
    add_flag(flags, FLAG_WRITE, &beacon->phase.part.inside, 1);
}

/* All that the round's kernel would otherwise spin for. */
static covey_status await_round(const struct script *script, void *stream)
{
    struct flags flags;
    struct rack *rack = script->racks[script->rank];
    const struct script_round *round = &script->rounds[script->round];
    flags.count = 0;
    if (script->round == 0 && script->overtakes)
        return COVEY_OK;
    if (script->round == 0 && script->first_slice == 0)
        announce(&flags, script);
    for (int box = 0; script->round == 0 && box < 2 * script->ranks; box++)
        if (box / 2 != script->rank)
            add_flag(&flags, FLAG_AWAIT, &rack->lent[box], 0);
    for (int i = round->waits; i < round->signals; i++)
        if (script_is_due(script, script->first_slice, script->transfers[i]))
            add_flag(&flags, FLAG_AWAIT, &rack->boxes[script->transfers[i].box].full, 1);
    return device_flags(stream, flags.steps, flags.count);
}

static covey_status run_round(const struct device *device, const struct script *script,
                              void *stream, size_t bytes)
{
    const struct script_round *round = &script->rounds[script->round];
    size_t combines = (size_t)(round[1].combines - round->combines);
    struct snippet snippet;
    return lower_snippet(&snippet, script, script->round)
               ? device_run_snippet(device, stream, &snippet)
               : device_run(device, stream, script, enqueue_blocks(device, bytes * combines));
}

static covey_status run_stepwise(const struct device *device, struct script *script, void *stream,
                                 size_t longest)
{
    for (uint64_t slice = 0; slice < script->slices; slice++) {
        size_t bytes = min_size(script->slice, longest) * script->width;
        script->first_slice = slice;
        for (script->round = 0; script->round < script->n_rounds; script->round++) {
            script->last = slice + 1 == script->slices && script->round + 1 == script->n_rounds;
            TRY(await_round(script, stream));
            TRY(run_round(device, script, stream, bytes));
        }
    }
    return COVEY_OK;
}

/* ---- Both ---- */

/* What the lowering of a call has found, beside the script. */
struct lowered {
    struct pick pick;
    size_t longest;
    bool sided, waits_first;
};

static covey_status lower_staged(struct seat *seat, struct script *script,
                                 const covey_request *request, struct lowered *out)
{
    const struct signature *signature = &request->call.signature;
    struct pick pick = pick_algorithm(seat, signature);
    const struct plan *plan = NULL;
    TRY(tuner_plan(&seat->tuner, &(struct choice){.algorithm = pick.algorithm}, signature, &plan));
    size_t longest = lower_plan(script, plan, request);
    *out = (struct lowered){pick, longest, cut(seat, script, signature, pick, longest), false};
    return COVEY_OK;
}

/* A slot holds only a card, so each lane takes its part in one slice. */
static struct lowered lower_windowed(struct seat *seat, struct script *script,
                                     const struct call *call)
{
    int worker = windowed_worker(seat, &call->signature);
    size_t longest = windowed_lower(script, call, worker, side_of(script)), lanes = 1;
    bool sided = worker != EVERY_RANK;
    if (seat->path == PATH_TURNS) {
        cut_stepwise(seat, script, 1, 0, true);
    } else {
        cut_fused(seat, script, 1, 0);
        lanes = seat->pools.lanes;
    }
    for (int rank = 0; sided && rank < script->ranks; rank++)
        script->pools[rank] += (size_t)side_of(script) * script->block_bytes;
    script->slice = round_up(divide_up(longest, lanes), SCRIPT_BLOCK_BYTES / script->width);
    script->slices = divide_up(longest, script->slice);
    struct pick pick = {.reason = sided ? "one rank works for all, so none needs a second turn"
                                        : "every rank has mapped the window"};
    return (struct lowered){pick, longest, sided, worker == script->rank};
}

covey_status enqueue_collective(struct seat *seat, const covey_request *request, void *stream,
                                uint64_t capture)
{
    const struct signature *signature = &request->call.signature;
    const struct trace *trace = seat->trace;
    struct script script;
    struct lowered lowered;
    lower_begin(&script, &request->call, trace->rank, trace->size);
    if (request->call.window)
        lowered = lower_windowed(seat, &script, &request->call);
    else
        TRY(lower_staged(seat, &script, request, &lowered));
    /* Whoever took part in the other side's call has released all earlier slots, but a replay may
     * come in between. */
    script.overtakes = lowered.sided && !lowered.waits_first &&
                       seat->free_side == 1 + side_of(&script) && !seat->has_graphs;
    seat->free_side = lowered.sided ? 2 - side_of(&script) : 0;
    script.beacon = &seat_station(seat)->beacon;
    script.outcome = capture ? NULL : &script.beacon->outcome;
    script.tally = (struct tally *)(void *)seat->pools.small.bases[trace->rank];
    script.last = true;
    script.wary = capture || seat->has_held_jobs; /* a replay may follow a later message */
    if (seat_should_log(seat, signature))
        log_choice(seat, signature, lowered.pick, &script, lowered.sided);

    if (capture && seat->path == PATH_MEET)
        TRY(device_await(stream, seat->crew->chain.order, true));
    TRY(chain_follow(&seat->chain, stream, capture));
    TRY(script.style == SCRIPT_STEPWISE
            ? run_stepwise(seat->device, &script, stream, lowered.longest)
            : device_run(seat->device, stream, &script,
                         min_size(script.slices, seat->pools.lanes)));
    return chain_extend(&seat->chain, stream, capture);
}
