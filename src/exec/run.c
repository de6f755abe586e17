#include "exec/run.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/spin.h"
#include "exec/bind.h"

#define FINISHED SIZE_MAX

covey_status run_init(struct run *run, struct trace *trace, struct link *link, struct tuner *tuner,
                      const struct reducer *reducer)
{
    size_t ranks = (size_t)trace->size, operands = 2 * ranks + 4;
    *run = (struct run){
        .trace = trace,
        .link = link,
        .tuner = tuner,
        .reducer = reducer,
        .binding.shape.kind = CALL_KIND_END,
        .cursors = calloc(2 * ranks + 4, sizeof *run->cursors),
        .slots = calloc(4 * ranks + 8, sizeof *run->slots),
        .addresses = calloc(operands, sizeof *run->addresses),
        .traits = calloc(operands, sizeof *run->traits),
        .scratch = aligned_alloc(CACHE_PAIR, RUN_SCRATCH_BYTES),
    };
    if (run->cursors && run->slots && run->addresses && run->traits && run->scratch)
        return COVEY_OK;
    run_destroy(run);
    return error_no_memory();
}

void run_destroy(struct run *run)
{
    free(run->cursors);
    free(run->slots);
    free(run->addresses);
    free(run->traits);
    free(run->scratch);
    *run = (struct run){.trace = NULL};
}

/* ---- Operands ---- */

static ALWAYS_INLINE size_t chunk_length(const struct run *run, struct operand chunk)
{
    return layout_chunk(&run->pieces[chunk.region], chunk.index).count;
}

/* The elements of a chunk that fall into a slice. */
static ALWAYS_INLINE size_t piece_length(const struct run *run, struct operand chunk, size_t slice)
{
    size_t length = chunk_length(run, chunk), first = slice * run->binding.slice;
    return length > first ? min_size(length - first, run->binding.slice) : 0;
}

static char *scratch_address(const struct run *run, struct operand operand, size_t slice)
{
    const struct binding *binding = &run->binding;
    size_t chunk = slice % binding->window * binding->plan->n_scratch + operand.index;
    return run->scratch + chunk * binding->slice * binding->width[FORM_PARTIAL];
}

static ALWAYS_INLINE char *address_of(const struct run *run, struct operand operand, size_t slice)
{
    if (operand.region == REGION_SLOT)
        return run->slots[operand.index].data;
    if (operand.region == REGION_SCRATCH)
        return scratch_address(run, operand, slice);
    const struct view *view = &run->views[operand.region];
    size_t element = layout_chunk(&view->layout, operand.index).offset +
                     (slice * run->binding.slice - run->origin);
    return view->base + element * run->binding.width[FORM_PLAIN];
}

static uint8_t traits_of(const struct run *run, struct operand operand)
{
    const struct binding *binding = &run->binding;
    if (operand.region == REGION_INPUT)
        return binding->shape.op == COVEY_PREMUL_SUM ? OPERAND_SCALED : 0;
    return binding->width[operand.form] != binding->width[FORM_PLAIN] ? OPERAND_WIDE : 0;
}

/* ---- Steps ---- */

/* False if this step's operands are all alike, so that the common kernels do. */
static bool combine_general(struct run *run, const struct step *step, size_t count, unsigned hints)
{
    const struct signature *shape = &run->binding.shape;
    const struct operand *operands = run->binding.plan->operands + step->operands;
    bool divides = shape->op == COVEY_AVG && (step->flags & STEP_FINISH);
    uint8_t any = 0;
    for (int i = 0; i < step->k + step->m; i++)
        any |= run->traits[i] = traits_of(run, operands[i]);
    if (!any && !divides)
        return false;
    reduce_combine(run->reducer, &(struct combine){
                                     .dtype = shape->dtype,
                                     .op = shape->op,
                                     .k = step->k,
                                     .m = step->m,
                                     .sources = (const void *const *)run->addresses,
                                     .destinations = run->addresses + step->k,
                                     .source_traits = run->traits,
                                     .destination_traits = run->traits + step->k,
                                     .count = count,
                                     .scale = run->call->scale,
                                     .divisor = divides ? run->trace->size : 1,
                                     .hints = hints,
                                 });
    return true;
}

static ALWAYS_INLINE void step_combine(struct run *run, const struct step *step, size_t slice)
{
    size_t count = piece_length(run, step->piece, slice);
    if (count == 0)
        return;
    const struct binding *binding = &run->binding;
    const struct operand *operands = binding->plan->operands + step->operands;
    int k = step->k, m = step->m;
    void **sources = run->addresses, **destinations = sources + k;
    for (int i = 0; i < k + m; i++)
        sources[i] = address_of(run, operands[i], slice);
    unsigned hints = operands[k + m - 1].region == REGION_OUTPUT ? binding->hints : 0;

    if (UNLIKELY(binding->general) && combine_general(run, step, count, hints))
        return;
    if (k > 1 || (step->flags & STEP_FINISH))
        binding->kernel(destinations, m, (const void *const *)sources, k, count, hints);
    else if (destinations[m - 1] != sources[0])
        run->reducer->copy(destinations, m, sources[0], count * binding->width[FORM_PLAIN], hints);
    else if (m > 1) /* in place, the output holds it already */
        run->reducer->copy(destinations, m - 1, sources[0], count * binding->width[FORM_PLAIN], 0);
}

static ALWAYS_INLINE struct link_out *channel_out(const struct run *run, const struct step *step)
{
    return step->flags & STEP_FANOUT ? &run->link->fanout
                                     : &run->link->peers[step->peer].direct_out;
}

static ALWAYS_INLINE struct link_in *channel_in(const struct run *run, const struct step *step)
{
    struct link_peer *peer = &run->link->peers[step->peer];
    return step->flags & STEP_FANOUT ? &peer->fanout_in : &peer->direct_in;
}

static ALWAYS_INLINE struct signature header_of(const struct run *run, const struct step *step)
{
    struct signature header = run->call->signature;
    if (UNLIKELY(run->binding.pairwise))
        header.count = chunk_length(run, step->piece);
    return header;
}

static ALWAYS_INLINE bool step_reserve(struct run *run, const struct step *step, size_t slice)
{
    size_t bytes = piece_length(run, step->piece, slice) * run->binding.width[step->slot.form];
    return link_reserve(run->link, channel_out(run, step), bytes, step->flags & STEP_LOAN,
                        &run->slots[step->slot.index]);
}

static ALWAYS_INLINE bool step_signal(struct run *run, const struct step *step)
{
    struct link_out *out = channel_out(run, step);
    struct link_slot *slot = &run->slots[step->slot.index];
    if (step->flags & STEP_RELAY) {
        if (!link_reserve_relay(run->link, out, slot))
            return false;
        link_release(slot->channel);
    }
    struct signature header = header_of(run, step);
    link_publish(run->link, out, slot, &header);
    return true;
}

static COLD void fail_mismatch(struct run *run, const struct step *step,
                               const struct signature *seen)
{
    /* A message from an earlier call shows that the two ranks differed back there. */
    struct signature mine = header_of(run, step), theirs = *seen;
    if (theirs.sequence < mine.sequence)
        history_find(&run->trace->mine->history, theirs.sequence, &mine);
    else if (theirs.sequence > mine.sequence)
        history_find(&run->trace->records[step->peer].history, mine.sequence, &theirs);
    if (signature_equal(&mine, &theirs))
        theirs = *seen;
    trace_mismatch(run->trace, &mine, step->peer, &theirs);
}

static ALWAYS_INLINE bool step_wait(struct run *run, const struct step *step)
{
    struct link_in *in = channel_in(run, step);
    const struct link_cell *cell = link_peek(in);
    if (!cell)
        return false;
    struct signature header = header_of(run, step);
    if (UNLIKELY(!signature_equal(&cell->signature, &header))) {
        fail_mismatch(run, step, &cell->signature);
        return false;
    }
    run->slots[step->slot.index] = link_take(run->link, in, cell);
    return true;
}

static ALWAYS_INLINE void step_release(struct run *run, const struct step *step)
{
    const struct link_slot *slot = &run->slots[step->slot.index];
    if (step->flags & STEP_LOAN)
        link_return(run->link, slot);
    link_release(slot->channel);
}

static ALWAYS_INLINE bool step_try(struct run *run, const struct step *step, size_t slice)
{
    switch ((enum step_kind)step->kind) {
    case STEP_COMBINE:
        step_combine(run, step, slice);
        return true;
    case STEP_SIGNAL:
        return step_signal(run, step);
    case STEP_WAIT:
        return step_wait(run, step);
    case STEP_RESERVE:
        return step_reserve(run, step, slice);
    case STEP_RELEASE:
        step_release(run, step);
        return true;
    }
    __builtin_unreachable();
}

/* ---- Lanes ---- */

static bool lane_may_run(const struct run *run, uint32_t lane, size_t horizon)
{
    uint32_t trails = run->binding.plan->lanes[lane].trails;
    size_t slice = run->cursors[lane].slice;
    return slice < horizon && (trails == LANE_NONE || run->cursors[trails].slice > slice);
}

/* Takes the lane to the end of its slice at most, so that lanes take turns. */
static ALWAYS_INLINE bool lane_advance(struct run *run, const struct lane *lane,
                                       struct cursor *cursor)
{
    const struct step *steps = run->binding.plan->steps, *end = steps + lane->end;
    const struct step *step = cursor->step, *before = step;
    size_t slice = cursor->slice;
    for (; step != end; step++)
        if (!step_try(run, step, slice)) {
            cursor->step = step;
            return step != before;
        }
    cursor->step = steps + lane->first;
    cursor->slice = slice + 1 < cursor->slices ? slice + 1 : FINISHED;
    return true;
}

static ALWAYS_INLINE size_t oldest_slice(const struct run *run)
{
    size_t oldest = FINISHED;
    for (uint32_t lane = 0; lane < run->binding.plan->n_lanes; lane++)
        oldest = min_size(oldest, run->cursors[lane].slice);
    return oldest;
}

static size_t horizon_of(const struct run *run, size_t oldest)
{
    return min_size(oldest + run->binding.window, run->batch_end);
}

static COLD bool next_batch(struct run *run)
{
    size_t slice = run->binding.slice, first = run->batch_end * slice;
    struct cutting cutting = {run->pieces[REGION_INPUT], run->pieces[REGION_OUTPUT], slice};
    struct batch batch;
    if (!run->call->stage->next(run->call->stage, &cutting, first, &batch))
        return false;
    struct layout spaced = {.total = SIZE_MAX, .stride = batch.stride};
    run->views[REGION_INPUT] = (struct view){(char *)batch.input, spaced};
    run->views[REGION_OUTPUT] = (struct view){batch.output, spaced};
    run->origin = first;
    run->batch_end += divide_up(batch.count, slice);
    return true;
}

covey_status run_advance(struct run *run, unsigned idle_passes, unsigned busy_passes)
{
    const struct plan *plan = run->binding.plan;
    for (unsigned idle = 0;;) {
        size_t oldest = oldest_slice(run);
        if (oldest == FINISHED) {
            history_finish(&run->trace->mine->history, run->call->signature.sequence);
            return COVEY_OK;
        }
        if (UNLIKELY(busy_passes == 0 || (oldest >= run->batch_end && !next_batch(run))))
            return COVEY_PENDING;

        bool moved = false;
        size_t horizon = horizon_of(run, oldest);
        for (uint32_t lane = 0; lane < plan->n_lanes; lane++)
            if (lane_may_run(run, lane, horizon))
                moved |= lane_advance(run, &plan->lanes[lane], &run->cursors[lane]);
        if (moved) {
            run->moves++;
            busy_passes--;
            idle = 0;
            continue;
        }
        if (UNLIKELY(trace_status(run->trace) != COVEY_OK))
            return trace_status(run->trace);
        if (idle++ >= idle_passes)
            return COVEY_PENDING;
        spin_pause();
    }
}

int run_awaited(const struct run *run)
{
    size_t horizon = horizon_of(run, oldest_slice(run));
    int awaited = -1;
    for (uint32_t lane = 0; lane < run->binding.plan->n_lanes; lane++) {
        const struct step *step = run->cursors[lane].step;
        if (!lane_may_run(run, lane, horizon))
            continue;
        if (step->kind == STEP_WAIT)
            return step->peer;
        if (awaited < 0 && (step->kind == STEP_RESERVE || step->kind == STEP_SIGNAL))
            awaited = link_awaited(run->link, channel_out(run, step));
    }
    return awaited;
}

/* ---- Starting ---- */

static ALWAYS_INLINE bool has_nothing_to_do(const struct signature *signature)
{
    return signature->count == 0 && signature->kind != CALL_BARRIER &&
           !kind_is(signature->kind, KIND_PAIRWISE);
}

static ALWAYS_INLINE bool same_shape(const struct signature *shape,
                                     const struct signature *signature)
{
    size_t skip = sizeof shape->sequence;
    return memcmp((const char *)shape + skip, (const char *)signature + skip,
                  sizeof *shape - skip) == 0;
}

static ALWAYS_INLINE void place_region(struct run *run, enum region region, const void *base,
                                       struct layout layout)
{
    if (run->binding.stride)
        layout.stride = run->binding.stride;
    run->pieces[region] = layout;
    run->views[region] = (struct view){(char *)base, layout};
}

/* Whether any element moves on this rank, and so whether a stage has anything to lend. */
static bool count_own_slices(struct run *run)
{
    const struct plan *plan = run->binding.plan;
    bool any = false;
    for (uint32_t lane = 0; lane < plan->n_lanes; lane++) {
        struct cursor *cursor = &run->cursors[lane];
        size_t length = chunk_length(run, cursor->step->piece);
        cursor->slices = max_size(divide_up(length, run->binding.slice), 1);
        any |= length > 0;
    }
    return any;
}

static COLD covey_status fail_to_start(struct run *run)
{
    return trace_fail(run->trace, COVEY_ERR_NO_MEMORY, covey_last_error());
}

covey_status run_start(struct run *run, const struct call *call)
{
    const struct signature *signature = &call->signature;
    history_enter(&run->trace->mine->history, signature);
    if (UNLIKELY(has_nothing_to_do(signature))) {
        history_finish(&run->trace->mine->history, signature->sequence);
        return COVEY_OK;
    }
    if (UNLIKELY(!same_shape(&run->binding.shape, signature)) && bind_call(run, call) != COVEY_OK)
        return fail_to_start(run);

    run->call = call;
    place_region(run, REGION_INPUT, call->input, call->input_layout);
    place_region(run, REGION_OUTPUT, call->output, call->output_layout);
    const struct plan *plan = run->binding.plan;
    for (uint32_t lane = 0; lane < plan->n_lanes; lane++)
        run->cursors[lane] =
            (struct cursor){plan->steps + plan->lanes[lane].first, 0, run->binding.slices};
    bool has_elements =
        UNLIKELY(run->binding.pairwise) ? count_own_slices(run) : signature->count > 0;
    run->origin = 0;
    run->batch_end = call->stage && has_elements ? 0 : SIZE_MAX;
    return COVEY_PENDING;
}
