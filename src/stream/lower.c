/* A kernel has one cursor where a plan has one per lane. So each lane goes as far as it can without
 * waiting, and only when all must wait does the first of them do so. */
#include "stream/lower.h"

#include "base/types.h"
#include "plan/narrow.h"

struct lowering {
    struct script *script;
    const struct plan *plan;
    struct script_round end; /* how many there are so far; `waits` counts all transfers */
    uint8_t n_operands, n_reserves;
    uint8_t slots[SCRIPT_RANKS + SCRIPT_BOXES]; /* the script's number for each of the plan's */
    uint32_t cursors[2 * SCRIPT_RANKS];
};

void lower_begin(struct script *script, const struct call *call, int rank, int ranks)
{
    const struct signature *signature = &call->signature;
    memset(script, 0, offsetof(struct script, combines));
    script->dtype = signature->dtype;
    script->op = signature->op;
    script->width = (uint8_t)max_size(dtype_size(signature->dtype), 1);
    script->wire = (uint8_t)signature_narrow(signature);
    script->result_grid = (uint8_t)narrow_result(signature);
    script->noise_stride = narrow_stride(call, NULL);
    script->rank = (uint8_t)rank;
    script->ranks = (uint8_t)ranks;
    script->block_counts = kind_is(signature->kind, KIND_BLOCK_COUNTS);
    script->pairwise = kind_is(signature->kind, KIND_PAIRWISE);
    script->timeout = call->timeout;
    memcpy(script->signature, signature, sizeof script->signature);
}

void lower_scale(struct script *script, int source, const covey_request *request)
{
    if (request->far_scale) {
        script->far_scales |= 1U << source;
        script->narrow_scales |= (uint32_t)dtype_narrow(request->scale_dtype) << source;
        script->scales[source].address = request->far_scale;
    } else {
        script->scales[source].value = request->call.scale;
    }
}

static uint8_t chunk_index(struct operand chunk)
{
    assert(chunk.region == REGION_INPUT || chunk.region == REGION_OUTPUT);
    return (uint8_t)((chunk.region == REGION_OUTPUT ? SCRIPT_RANKS : 0) + chunk.index);
}

static struct script_operand lower_operand(const struct lowering *l, struct operand operand)
{
    bool premul = l->script->op == COVEY_PREMUL_SUM;
    if (operand.region != REGION_SLOT)
        return (struct script_operand){chunk_index(operand),
                                       premul && operand.region == REGION_INPUT ? TRAIT_SCALED : 0};
    assert(!l->script->wire || operand.form != FORM_PARTIAL);
    if (l->script->wire)
        return (struct script_operand){l->slots[operand.index], TRAIT_SLOT | TRAIT_CODED};
    bool wide = form_is_wide(operand.form, l->script->op);
    return (struct script_operand){l->slots[operand.index], TRAIT_SLOT | (wide ? TRAIT_WIDE : 0)};
}

static void add_combine(struct lowering *l, const struct step *step)
{
    struct script *script = l->script;
    assert(l->end.combines < SCRIPT_COMBINES);
    assert(l->n_operands + step->k + step->m <= SCRIPT_OPERANDS);
    struct script_operand *operands = &script->operands[l->n_operands];
    for (int i = 0; i < step->k + step->m; i++)
        operands[i] = lower_operand(l, l->plan->operands[step->operands + i]);
    bool finishes = step->flags & STEP_FINISH;
    bool reduces = step->k > 1 || finishes || operands[0].traits & TRAIT_SCALED;
    script->combines[l->end.combines++] = (struct script_combine){
        .piece = chunk_index(step->piece),
        .traits = (reduces ? TRAIT_REDUCES : 0) | (finishes ? TRAIT_FINISHES : 0),
        .k = (uint8_t)step->k,
        .m = (uint8_t)step->m,
        .operands = l->n_operands,
        .rank = step->k > 1 ? 0 : script->rank,
        .chunk = (uint8_t)step->piece.index,
    };
    l->n_operands += step->k + step->m;
}

static uint8_t box_of(const struct step *step, int peer)
{
    return (uint8_t)(2 * peer + !!(step->flags & STEP_FANOUT));
}

static void add_transfer(struct lowering *l, const struct step *step, int peer)
{
    assert(l->end.waits < SCRIPT_TRANSFERS);
    l->script->transfers[l->end.waits++] = (struct script_transfer){
        box_of(step, peer), l->slots[step->slot.index], chunk_index(step->piece)};
}

/* A wait moves to the start of its round, so it must not pass a signal. */
static void add_wait(struct lowering *l, const struct step *step)
{
    struct script *script = l->script;
    if (script->rounds[script->n_rounds - 1].signals != l->end.waits) {
        assert(script->n_rounds < SCRIPT_ROUNDS);
        script->rounds[script->n_rounds++] = l->end;
    }
    l->slots[step->slot.index] = SCRIPT_RANKS + box_of(step, step->peer);
    add_transfer(l, step, step->peer);
    script->rounds[script->n_rounds - 1].signals = l->end.waits;
}

static void add_signal(struct lowering *l, const struct step *step)
{
    for (int peer = 0; peer < l->script->ranks; peer++)
        if (step->flags & STEP_FANOUT ? peer != l->script->rank : peer == step->peer)
            add_transfer(l, step, peer);
}

/* All slots are free when a slice starts, and a round releases its own when it ends. */
static void add_step(struct lowering *l, const struct step *step)
{
    assert(!(step->flags & STEP_LOAN));
    if (step->kind == STEP_COMBINE)
        add_combine(l, step);
    else if (step->kind == STEP_RESERVE)
        l->slots[step->slot.index] = l->n_reserves++;
    else if (step->kind == STEP_WAIT)
        add_wait(l, step);
    else if (step->kind == STEP_SIGNAL)
        add_signal(l, step);
}

static bool has_ended(const struct lowering *l, uint32_t lane)
{
    return l->cursors[lane] == l->plan->lanes[lane].end;
}

/* Takes the lanes in order, and lets them wait until one has signalled. False once all have ended.
 */
static bool advance_lanes(struct lowering *l, bool may_wait)
{
    bool ended = true;
    for (uint32_t lane = 0; lane < l->plan->n_lanes; lane++) {
        uint32_t trails = l->plan->lanes[lane].trails;
        while (!has_ended(l, lane) && (trails == LANE_NONE || has_ended(l, trails))) {
            const struct step *step = &l->plan->steps[l->cursors[lane]];
            if (step->kind == STEP_WAIT && !may_wait)
                break;
            may_wait &= step->kind != STEP_SIGNAL;
            add_step(l, step);
            l->cursors[lane]++;
        }
        ended &= has_ended(l, lane);
    }
    return !ended;
}

static size_t bind_buffer(struct script *script, int first, const void *buffer,
                          struct layout layout)
{
    size_t longest = 0;
    for (int i = 0; i < script->ranks; i++) {
        struct extent chunk = layout_chunk(&layout, (size_t)i);
        script->addresses[first + i] = lower_address(buffer, chunk, script->width);
        script->pieces[first + i] = chunk.count;
        longest = max_size(longest, chunk.count);
    }
    return longest;
}

size_t lower_plan(struct script *script, const struct plan *plan, const covey_request *request)
{
    struct lowering l = {.script = script, .plan = plan};
    assert(plan->n_lanes <= LENGTH(l.cursors) && plan->n_slots <= LENGTH(l.slots));
    for (uint32_t lane = 0; lane < plan->n_lanes; lane++)
        l.cursors[lane] = plan->lanes[lane].first;
    script->n_rounds = 1;
    for (bool may_wait = false; advance_lanes(&l, may_wait);)
        may_wait = true;
    script->rounds[script->n_rounds] = l.end;

    const struct call *call = &request->call;
    script->seed = lower_seed(request);
    script->noise_stride = narrow_stride(call, plan);
    for (int source = 0; source < script->ranks; source++)
        lower_scale(script, source, request);
    return max_size(
        bind_buffer(script, 0, call->input, plan_layout(plan, call->input_layout)),
        bind_buffer(script, SCRIPT_RANKS, call->output, plan_layout(plan, call->output_layout)));
}

void lower_to_side(struct script *script, int side)
{
    _Static_assert(SCRIPT_RANKS % 2 == 0, "an operand that names a box has that box's parity");
    const struct script_round *end = &script->rounds[script->n_rounds];
    for (int i = 0; i < end->waits; i++)
        script->transfers[i].box = (uint8_t)(script->transfers[i].box / 2 * 2 + side);
    for (const struct script_combine *c = script->combines; c < script->combines + end->combines;
         c++)
        for (int i = c->operands; i < c->operands + c->k + c->m; i++) {
            struct script_operand *operand = &script->operands[i];
            if (operand->traits & TRAIT_SLOT && operand->index >= SCRIPT_RANKS)
                operand->index = (uint8_t)(operand->index / 2 * 2 + side);
        }
    for (int rank = 0; rank < script->ranks; rank++)
        script->pools[rank] += (size_t)side * script->block_bytes;
}

/* ---- Snippets ---- */

static char *first_address(const struct script *script, struct script_operand operand)
{
    if (!(operand.traits & TRAIT_SLOT))
        return script->addresses[operand.index];
    int owner = operand.index < SCRIPT_RANKS ? script->rank : (operand.index - SCRIPT_RANKS) / 2;
    return script->pools[owner];
}

static bool bind_combine(struct snippet *snippet, const struct script *script,
                         struct script_combine c)
{
    size_t bytes = script->pieces[c.piece] * script->width;
    if (bytes > SNIPPET_BYTES || bytes % 4 || c.k + c.m > SNIPPET_OPERANDS)
        return false;
    for (int i = 0; i < c.k + c.m; i++) {
        struct script_operand operand = script->operands[c.operands + i];
        snippet->operands[i] = first_address(script, operand);
        if (operand.traits & (TRAIT_WIDE | TRAIT_SCALED) || (uintptr_t)snippet->operands[i] % 4)
            return false;
    }
    snippet->k = c.k;
    snippet->m = c.m;
    snippet->reduces = c.traits & TRAIT_REDUCES;
    snippet->divisor = script_divisor(script, c);
    snippet->count = (uint16_t)script->pieces[c.piece];
    snippet->words = (uint16_t)(bytes / 4);
    return true;
}

static struct snippet_link bind_link(const struct script *script, struct script_transfer t,
                                     bool waits)
{
    int peer = t.box / 2, far = script_far_box(script, t);
    struct rack *mine = script->racks[script->rank], *theirs = script->racks[peer];
    return waits ? (struct snippet_link){&mine->boxes[t.box], &theirs->lent[far], peer}
                 : (struct snippet_link){&theirs->boxes[far], &mine->lent[t.box], peer};
}

bool lower_snippet(struct snippet *snippet, const struct script *script, int number)
{
    const struct script_round *round = &script->rounds[number];
    int combines = round[1].combines - round->combines, links = round[1].waits - round->waits;
    bool is_plain = script->style == SCRIPT_STEPWISE && !script->windowed && !script->wire &&
                    !script->block_counts && !script->pairwise;
    bool has_one_slot = script->slot_bytes == script->block_bytes;
    if (!is_plain || !has_one_slot || script->slices > 1 || combines > 1 || links > SNIPPET_LINKS)
        return false;
    *snippet = (struct snippet){
        .dtype = script->dtype,
        .op = script_op(script),
        .waits = (uint8_t)(round->signals - round->waits),
        .n_links = (uint8_t)links,
        .announces = script->overtakes && number == 0 && !script->last,
        .first = number == 0,
        .last = script->last,
        .timeout = script->timeout,
        .beacon = script->beacon,
        .tally = script->tally,
        .outcome = script->outcome,
    };
    memcpy(snippet->signature, script->signature, sizeof snippet->signature);
    for (int i = 0; i < links; i++)
        snippet->links[i] =
            bind_link(script, script->transfers[round->waits + i], i < snippet->waits);
    return !combines || bind_combine(snippet, script, script->combines[round->combines]);
}
