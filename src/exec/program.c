#include "exec/program.h"

#include <stdlib.h>

#include "base/error.h"
#include "exec/caching.h"
#include "plan/narrow.h"

#define SMALL_BYTES (4 * KIB) /* whose lines a core can ask for at once */

static const struct signature no_shape = {.kind = CALL_KIND_END};

/* What the binding of each step needs to know of the call. */
struct binder {
    struct program *program;
    const struct signature *signature;
    size_t wide;           /* the bytes of a partial sum */
    uint64_t noise_stride; /* from one chunk to the next */
    unsigned output_hints;
    bool is_long; /* enough for helpers */
};

covey_status program_init(struct program *program, struct link *link, struct remote *remote,
                          struct tuner *tuner, const struct reducer *reducer)
{
    *program = (struct program){
        .shape = no_shape,
        .copy = reducer->copy,
        .scratch = aligned_alloc(CACHE_PAIR, tuner->limits.scratch_bytes),
        .logged = calloc(CALL_KIND_END, sizeof *program->logged),
        .link = link,
        .remote = remote,
        .tuner = tuner,
        .reducer = reducer,
    };
    return program->scratch && program->logged ? COVEY_OK : error_no_memory();
}

void program_destroy(struct program *program)
{
    free(program->logged);
    free(program->scratch);
    *program = (struct program){.shape = no_shape};
}

void program_forget(struct program *program)
{
    program->shape = no_shape;
}

/* ---- Memory ---- */

static void *carve(char **next, size_t bytes)
{
    void *start = *next;
    *next += bytes;
    return start;
}

/* The spares are used again, so a steady run of calls allocates nothing. */
static covey_status make_room(struct program *program, struct spares *spares)
{
    const struct plan *plan = program->plan;
    size_t cursors = plan->n_lanes * sizeof(struct cursor);
    size_t ops = (plan->n_steps + plan->n_lanes) * sizeof(struct op);
    size_t references = plan->n_operands * sizeof(struct reference);
    size_t slots = plan->n_slots * sizeof(struct link_slot);
    size_t addresses = plan->n_operands * sizeof(void *);
    size_t bytes = cursors + ops + references + slots + addresses + plan->n_operands;
    struct workspace *workspace = bytes <= WORKSPACE_SMALL ? &spares->small : &spares->large;
    if (bytes > workspace->bytes) {
        free(workspace->start);
        workspace->start = aligned_alloc(CACHE_PAIR, round_up(bytes, CACHE_PAIR));
        workspace->bytes = workspace->start ? bytes : 0;
        if (!workspace->start)
            return error_no_memory();
    }
    program->workspace = *workspace;
    char *next = workspace->start;
    program->cursors = carve(&next, cursors);
    program->cursors_end = program->cursors + plan->n_lanes;
    program->ops = carve(&next, ops);
    program->references = carve(&next, references);
    program->slots = carve(&next, slots);
    program->addresses = carve(&next, addresses);
    program->traits = carve(&next, plan->n_operands);
    return COVEY_OK;
}

/* ---- Operands ---- */

static struct reference refer(const struct binder *binder, struct operand operand)
{
    struct program *program = binder->program;
    if (operand.region == REGION_SLOT)
        return (struct reference){&program->slots[operand.index].data, 0};
    size_t offset = operand.region == REGION_SCRATCH
                        ? operand.index * program->slice * binder->wide
                        : layout_chunk(&program->layouts[operand.region], operand.index).offset *
                              program->width;
    return (struct reference){&program->regions[operand.region], offset};
}

static size_t weight_of(const struct binder *binder, enum form form)
{
    return slot_weight(binder->signature, form, binder->program->tuner->canonical);
}

static uint8_t traits_of(const struct binder *binder, struct operand operand)
{
    const struct signature *signature = binder->signature;
    bool is_scaled = signature->op == COVEY_PREMUL_SUM;
    if (operand.region == REGION_INPUT)
        return (is_scaled ? OPERAND_SCALED : 0) |
               (signature_narrow(signature) ? OPERAND_ROUNDED : 0);
    if (operand.region == REGION_SLOT &&
        narrow_codes(signature, operand.form, binder->program->tuner->canonical))
        return OPERAND_CODED | (narrow_shrinks(signature, operand.form) ? OPERAND_SHRUNK : 0);
    return form_is_wide(operand.form, signature->op) && dtype_narrow(signature->dtype)
               ? OPERAND_WIDE
               : 0;
}

static void bind_operands(const struct binder *binder)
{
    struct program *program = binder->program;
    const struct plan *plan = program->plan;
    for (uint32_t i = 0; i < plan->n_operands; i++) {
        program->references[i] = refer(binder, plan->operands[i]);
        program->traits[i] = traits_of(binder, plan->operands[i]);
    }
}

void program_restride(struct program *program, size_t stride)
{
    const struct plan *plan = program->plan;
    for (uint32_t i = 0; i < plan->n_operands; i++)
        if (plan->operands[i].region <= REGION_OUTPUT)
            program->references[i].offset = plan->operands[i].index * stride * program->width;
    program->shape = no_shape;
}

/* ---- Steps ---- */

static size_t length_of(const struct program *program, const struct step *step)
{
    return layout_chunk(&program->layouts[step->piece.region], step->piece.index).count;
}

/* A lone term is rounded as the result, which can then go straight into a slot. */
static void bind_rounding(const struct binder *binder, const struct step *step, struct op *op)
{
    const struct operand *operands = binder->program->plan->operands + step->operands;
    uint8_t *traits = binder->program->traits + step->operands;
    uint32_t chunk = step->piece.index;
    int coded = 0;
    for (int i = 0; i < step->k; i++)
        chunk = operands[i].region == REGION_INPUT ? operands[i].index : chunk;
    for (int i = step->k; i < step->k + step->m; i++)
        coded += !!(traits[i] & OPERAND_CODED);
    op->first_index = chunk * binder->noise_stride;
    bool is_on_grid = traits[0] & OPERAND_CODED || operands[0].region == REGION_OUTPUT;
    if (op->finish) {
        op->rounding = narrow_result(binder->signature) ? ROUND_RESULT : ROUND_NOTHING;
    } else if (step->k == 1 && traits[0] & OPERAND_ROUNDED) {
        traits[0] &= ~OPERAND_ROUNDED;
        op->rounding = ROUND_TERM;
    } else if (coded && (step->k > 1 || !is_on_grid)) {
        op->rounding = ROUND_SUM;
    } else if (coded == step->m && traits[0] == traits[1]) {
        op->code = OP_COPY;
        op->weight = (uint8_t)wire_weight(signature_narrow(binder->signature));
    }
    op->code = op->rounding ? OP_GENERAL : op->code;
}

static void bind_combine(const struct binder *binder, const struct step *step, struct op *op)
{
    const struct program *program = binder->program;
    uint32_t end = step->operands + step->k + step->m;
    op->k = step->k;
    op->m = step->m;
    op->weight = (uint8_t)(GRID_BLOCK * program->width);
    op->finish = step->flags & STEP_FINISH;
    const struct operand *operands = program->plan->operands, *first = &operands[end - step->m];
    op->hints = operands[end - 1].region == REGION_OUTPUT ? binder->output_hints : 0;
    op->slot = first->region == REGION_SLOT ? &program->slots[first->index] : NULL;
    op->references = program->references + step->operands;
    bool general = op->finish && binder->signature->op == COVEY_AVG;
    for (uint32_t i = step->operands; i < end; i++)
        general |= program->traits[i] != 0;
    op->code = general ? OP_GENERAL : step->k > 1 || op->finish ? OP_REDUCE : OP_COPY;
    if (signature_narrow(binder->signature))
        bind_rounding(binder, step, op);
    else if (program->helpers && binder->is_long && step->k + step->m <= SHARED_MOST_OPERANDS) {
        op->work = op->code;
        op->code = OP_SHARED;
    }
}

/* program_bind has made the channel. */
static void bind_remote(struct program *program, const struct step *step, struct op *op)
{
    static const uint8_t codes[] = {[STEP_RESERVE] = OP_REMOTE_RESERVE,
                                    [STEP_SIGNAL] = OP_REMOTE_SIGNAL,
                                    [STEP_WAIT] = OP_REMOTE_WAIT,
                                    [STEP_RELEASE] = OP_REMOTE_RELEASE};
    op->code = codes[step->kind];
    op->channel = program->remote->channels[step->peer];
}

static bool is_remote(const struct program *program, const struct step *step)
{
    return step->kind != STEP_COMBINE && step->kind != STEP_PART && !(step->flags & STEP_FANOUT) &&
           !trace_is_mate(program->link->trace, step->peer);
}

static void bind_transfer(const struct binder *binder, const struct step *step, struct op *op)
{
    struct link *link = binder->program->link;
    bool fanout = step->flags & STEP_FANOUT;
    op->loan = step->flags & STEP_LOAN;
    op->weight = (uint8_t)weight_of(binder, step->slot.form);
    op->slot = &binder->program->slots[step->slot.index];
    op->slot->is_far = false;
    op->header_count =
        kind_is(binder->signature->kind, KIND_BLOCK_COUNTS) ? op->length : binder->signature->count;
    if (step->kind == STEP_PART) {
        op->code = OP_PART;
    } else if (is_remote(binder->program, step)) {
        bind_remote(binder->program, step, op);
    } else if (step->kind == STEP_WAIT || step->kind == STEP_RELEASE) {
        struct link_peer *peer = link_peer(link, step->peer);
        op->in = fanout ? &peer->fanout_in : &peer->direct_in;
        op->code = step->kind == STEP_WAIT ? OP_WAIT : op->loan ? OP_RETURN : OP_RELEASE;
    } else {
        op->out = fanout ? &link->fanout : &link_peer(link, step->peer)->direct_out;
        op->code = step->kind == STEP_RESERVE ? OP_RESERVE
                   : step->flags & STEP_RELAY ? OP_RELAY
                                              : OP_SIGNAL;
    }
}

/* In an uneven call, the count in the signature is that of all parts together. */
static void bind_bundle(const struct binder *binder, const struct step *step, struct op *op)
{
    const struct step *opener = step;
    while ((opener->kind != STEP_RESERVE && opener->kind != STEP_WAIT) ||
           opener->slot.index != step->slot.index)
        opener--;
    op->bundle = 1 + (unsigned)(step - opener);
    for (uint32_t i = 1; kind_is(binder->signature->kind, KIND_BLOCK_COUNTS) && i <= step->parts;
         i++)
        op->header_count += length_of(binder->program, &opener[i]);
}

static void bind_step(const struct binder *binder, const struct step *step, struct op *op)
{
    struct program *program = binder->program;
    *op = (struct op){.length = length_of(program, step)};
    program->has_elements |= op->length > 0;
    if (step->kind == STEP_COMBINE)
        bind_combine(binder, step, op);
    else
        bind_transfer(binder, step, op);
    if (UNLIKELY(step->kind != STEP_COMBINE && step->parts))
        bind_bundle(binder, step, op);
}

/* Whether the ops are `first`, a copy whose operand number `side` is that op's slot, and `last`. */
static bool only_copies(const struct op *op, enum opcode first, size_t side, enum opcode last)
{
    return op[0].code == first && op[1].code == OP_COPY && op[1].m == 1 &&
           op[1].references[side].base == &op->slot->data && op[1].length == op->length &&
           op[2].code == last && op[2].slot == op->slot;
}

static void specialise(struct op *op)
{
    for (; op->code != OP_END_OF_LANE; op++) {
        if (only_copies(op, OP_RESERVE, 1, OP_SIGNAL))
            op->code = OP_SEND;
        else if (only_copies(op, OP_REMOTE_RESERVE, 1, OP_REMOTE_SIGNAL))
            op->code = OP_REMOTE_SEND;
        else if (only_copies(op, OP_REMOTE_WAIT, 0, OP_REMOTE_RELEASE))
            op->code = OP_REMOTE_RECEIVE;
        for (struct op *first = op; first->code == OP_WAIT && op[1].code == OP_WAIT; op++)
            first->more_waits++;
    }
}

static void bind_lanes(const struct binder *binder, size_t longest)
{
    struct program *program = binder->program;
    const struct plan *plan = program->plan;
    bool pairwise = kind_is(binder->signature->kind, KIND_PAIRWISE);
    struct op *op = program->ops;
    for (uint32_t i = 0; i < plan->n_lanes; i++) {
        const struct lane *lane = &plan->lanes[i];
        struct op *first = op;
        for (uint32_t step = lane->first; step < lane->end; step++)
            bind_step(binder, &plan->steps[step], op++);
        *op++ = (struct op){.code = OP_END_OF_LANE, .finish = i + 1 == plan->n_lanes};
        specialise(first);
        size_t length = pairwise ? first->length : longest;
        program->cursors[i] = (struct cursor){
            .first = first,
            .slices = length > program->slice ? divide_up(length, program->slice) : 1,
            .trails = lane->trails == LANE_NONE ? NULL : &program->cursors[lane->trails],
        };
    }
}

/* For a straight program. A narrow type's kernel is too long for its loads to overlap by
 * themselves. */
static void prepare_waits(struct op *op, bool is_narrow)
{
    for (bool has_sent = false, has_waited = false; op->code != OP_END_OF_LANE || !op->finish;
         op++) {
        has_sent |= op->code == OP_SEND || op->code == OP_SIGNAL;
        if (op->code != OP_WAIT)
            continue;
        size_t bytes = weighed_bytes(op->length, op->weight);
        op->fetches =
            is_narrow && bytes > LINK_INLINE_BYTES && bytes <= SMALL_BYTES ? (uint16_t)bytes : 0;
        op->leads = has_sent && !has_waited;
        has_waited = true;
    }
}

/* ---- The call ---- */

static void bind_plan(struct program *program, const struct call *call, unsigned output_hints)
{
    const struct plan *plan = program->plan;
    const struct signature *signature = &call->signature;
    program->layouts[REGION_INPUT] = plan_layout(plan, call->input_layout);
    program->layouts[REGION_OUTPUT] = plan_layout(plan, call->output_layout);
    program->width = dtype_size(signature->dtype);
    struct binder binder = {
        .program = program,
        .signature = signature,
        .wide = dtype_size(dtype_wide(signature->dtype)),
        .noise_stride = narrow_stride(call, plan),
        .output_hints = output_hints,
        .is_long = signature_bytes(signature) >= TUNER_SHARED_BYTES,
    };
    program->scratch_stride = plan->n_scratch * program->slice * binder.wide;
    program->regions[REGION_SCRATCH] = program->scratch;
    program->kernel = program->reducer->kernels[signature->dtype][signature->op];
    program->has_elements = false;
    size_t longest = plan->shares > 1 ? layout_chunk(&program->layouts[REGION_INPUT], 0).count
                                      : signature->count;
    bind_operands(&binder);
    bind_lanes(&binder, longest);
    program->straight = program->cursors->slices == 1 && !program->has_remote_ops &&
                        (plan->n_lanes == 1 || !kind_is(signature->kind, KIND_PAIRWISE));
    if (program->straight)
        prepare_waits(program->ops,
                      kind_is(signature->kind, KIND_REDUCES) && dtype_narrow(signature->dtype));

    size_t piece = kind_is(signature->kind, KIND_PAIRWISE) ? program->slice
                                                           : min_size(program->slice, longest);
    size_t slot_bytes = weighed_bytes(
        piece, max_size(weight_of(&binder, plan->has_partials ? FORM_PARTIAL : FORM_TERM),
                        weight_of(&binder, FORM_PLAIN)));
    program->footprint =
        plan_pool_span(plan->pool, program->window, slot_bytes, LINK_SLOT_OVERHEAD);
    link_set_footprint(program->link, program->footprint);
}

static covey_status make_channels(struct program *program)
{
    const struct plan *plan = program->plan;
    program->has_remote_ops = false;
    for (uint32_t i = 0; program->remote->mesh && i < plan->n_steps; i++) {
        if (!is_remote(program, &plan->steps[i]))
            continue;
        program->has_remote_ops = true;
        if (!remote_channel(program->remote, plan->steps[i].peer))
            return error_no_memory();
    }
    return COVEY_OK;
}

covey_status program_bind(struct program *program, const struct call *call, struct spares *spares)
{
    const struct signature *signature = &call->signature;
    program->shape = no_shape;
    struct choice choice = tuner_choose(program->tuner, signature, NULL);
    TRY(tuner_plan(program->tuner, &choice, signature, &program->plan));
    TRY(make_room(program, spares));
    TRY(make_channels(program));
    program_log(program, signature);
    program->algorithm = choice.name;
    program->slice = choice.slice;
    program->window = choice.window;
    struct output_hints hints = caching_hints(&program->tuner->topo, call, choice.streaming);
    bind_plan(program, call, caching_pick(hints, call));
    /* The signature does not tell where uneven blocks lie, or whether a call is in place. */
    if (!kind_is(signature->kind, KIND_BLOCK_COUNTS) && hints.apart == hints.in_place)
        program->shape = *signature;
    return COVEY_OK;
}
