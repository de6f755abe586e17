#include "plan/verify/format.h"

#include <stdlib.h>

#include "plan/print.h"

/* This rank's end of a channel. */
struct end {
    uint32_t lane;
    uint32_t opened, closed; /* slots, which must close in the order of their opening */
};

struct slot {
    const struct step *opener; /* NULL before it is reserved or waited for */
    uint32_t turn;             /* on its channel */
    uint32_t message;          /* the slot itself, or the one that it is a part of */
    bool closed;
};

/* One pass through a plan, lane by lane. */
struct reading {
    const struct subject *subject;
    const struct plan *plan;
    int rank;
    uint32_t lane;
    struct slot *slots;
    struct end (*ends)[2][2]; /* by peer, fan-out or not, outbound or not */
    uint32_t parts_due;       /* of the message that was opened last */
    bool partials;
};

static bool same_operand(struct operand a, struct operand b)
{
    return a.region == b.region && a.form == b.form && a.index == b.index;
}

/* ---- Operands ---- */

static covey_status check_chunk(const struct reading *r, struct operand chunk, bool accessed)
{
    const char *name = region_name(chunk.region);
    REQUIRE(chunk.index < subject_chunks(r->subject, chunk.region), "the %s has no chunk %u", name,
            chunk.index);
    REQUIRE(chunk.form == FORM_PLAIN, "the %s holds only plain data", name);
    REQUIRE(subject_uses(r->subject, r->rank, chunk.region) ||
                (!accessed && kind_has_shares(r->subject->shape.kind)),
            "only the root has an %s", name);
    return COVEY_OK;
}

static covey_status check_operand(struct reading *r, struct operand operand)
{
    REQUIRE(operand.region <= REGION_SLOT && operand.form < FORM_END, "an operand is malformed");
    REQUIRE(operand.form == FORM_PLAIN || kind_is(r->subject->shape.kind, KIND_REDUCES),
            "only a reduction has the form %s", form_name(operand.form));
    r->partials |= operand.form == FORM_PARTIAL;
    if (operand.region <= REGION_OUTPUT)
        return check_chunk(r, operand, true);
    uint32_t count = operand.region == REGION_SLOT ? r->plan->n_slots : r->plan->n_scratch;
    REQUIRE(operand.index < count, "the plan has no %s %u", region_name(operand.region),
            operand.index);
    return COVEY_OK;
}

static covey_status check_held(const struct reading *r, uint32_t slot)
{
    REQUIRE(r->slots[slot].opener, "slot %u is used before it is reserved or waited for", slot);
    REQUIRE(!r->slots[r->slots[slot].message].closed,
            "slot %u is used after it was signalled or released", slot);
    return COVEY_OK;
}

/* ---- Combining ---- */

static covey_status check_destination(const struct reading *r, struct operand to, bool last)
{
    REQUIRE(to.region != REGION_INPUT, "the input is written");
    REQUIRE(to.region != REGION_OUTPUT || last, "an output must be the last destination");
    if (to.region != REGION_SLOT)
        return COVEY_OK;
    const struct step *opener = r->slots[to.index].opener;
    REQUIRE(opener->kind == STEP_RESERVE || opener->flags & STEP_LOAN,
            "slot %u is written by its reader, but is not a loan", to.index);
    REQUIRE(to.form <= opener->slot.form, "slot %u is too narrow for the form %s", to.index,
            form_name(to.form));
    return COVEY_OK;
}

static covey_status check_combine(struct reading *r, const struct step *step)
{
    uint32_t count = (uint32_t)step->k + step->m;
    REQUIRE(step->k >= 1 && step->k <= HOST_MAX_RANKS && step->m >= 1 && step->m <= HOST_MAX_RANKS,
            "a combine has %d sources and %d destinations", step->k, step->m);
    REQUIRE((size_t)step->operands + count <= r->plan->n_operands, "its operands are out of range");
    REQUIRE(!(step->flags & ~STEP_FINISH), "a combine has a channel's flag");
    REQUIRE((step->k == 1 && !step->flags) || kind_is(r->subject->shape.kind, KIND_REDUCES),
            "it reduces in a call that only moves data");
    for (uint32_t i = 0; i < count; i++) {
        struct operand operand = r->plan->operands[step->operands + i];
        TRY(check_operand(r, operand));
        if (operand.region == REGION_SLOT)
            TRY(check_held(r, operand.index));
        if (i >= step->k)
            TRY(check_destination(r, operand, i + 1 == count));
    }
    return COVEY_OK;
}

/* ---- Channels ---- */

static bool outbound(const struct step *step)
{
    return step->kind == STEP_RESERVE || step->kind == STEP_SIGNAL;
}

static bool has_peer(const struct step *step)
{
    return !(step->flags & STEP_FANOUT && outbound(step));
}

static struct end *end_of(const struct reading *r, const struct step *step)
{
    int peer = has_peer(step) ? step->peer : r->rank;
    return &r->ends[peer][!!(step->flags & STEP_FANOUT)][outbound(step)];
}

static covey_status take_turn(const struct reading *r, const struct step *step, uint32_t *turn)
{
    struct end *end = end_of(r, step);
    REQUIRE(!end->opened || end->lane == r->lane, "lanes %u and %u share a channel", end->lane,
            r->lane);
    end->lane = r->lane;
    *turn = end->opened++;
    return COVEY_OK;
}

static covey_status end_turn(const struct reading *r, const struct step *step, uint32_t turn)
{
    REQUIRE(end_of(r, step)->closed++ == turn, "slot %u is %s out of its channel's order",
            step->slot.index, outbound(step) ? "signalled" : "given back");
    return COVEY_OK;
}

static covey_status open_slot(struct reading *r, const struct step *step)
{
    struct slot *slot = &r->slots[step->slot.index];
    REQUIRE(!slot->opener, "slot %u is taken twice", step->slot.index);
    slot->opener = step;
    slot->message = step->slot.index;
    r->parts_due = step->parts;
    REQUIRE(!step->parts || !(step->flags & STEP_LOAN), "a loan has parts");
    return take_turn(r, step, &slot->turn);
}

static covey_status add_part(struct reading *r, const struct step *step)
{
    const struct step *before = step - 1;
    REQUIRE(step->slot.region == REGION_SLOT && step->slot.form == before->slot.form,
            "a part has another form than its message");
    TRY(check_operand(r, step->slot));
    REQUIRE(!r->slots[step->slot.index].opener, "slot %u is taken twice", step->slot.index);
    r->slots[step->slot.index] = r->slots[before->slot.index];
    r->parts_due--;
    return COVEY_OK;
}

/* Whether `step` is a way to give up the slot that `opener` took. */
static covey_status check_closes(const struct step *opener, const struct step *step)
{
    uint32_t slot = step->slot.index;
    bool relay = step->flags & STEP_RELAY;
    REQUIRE(outbound(opener) == (outbound(step) && !relay),
            "slot %u must be signalled if it was reserved, and else released or relayed", slot);
    REQUIRE(!relay || opener->flags & STEP_LOAN, "slot %u is relayed, but is not a loan", slot);
    REQUIRE((step->flags & ~STEP_RELAY) == opener->flags && step->parts == opener->parts &&
                (relay || !has_peer(step) || step->peer == opener->peer) &&
                same_operand(step->slot, opener->slot) && same_operand(step->piece, opener->piece),
            "slot %u was taken with another peer, flag, form or piece", slot);
    return COVEY_OK;
}

static covey_status close_slot(struct reading *r, const struct step *step)
{
    struct slot *slot = &r->slots[step->slot.index];
    TRY(check_held(r, step->slot.index));
    TRY(check_closes(slot->opener, step));
    TRY(end_turn(r, slot->opener, slot->turn));
    slot->closed = true;
    if (!(step->flags & STEP_RELAY))
        return COVEY_OK;
    TRY(take_turn(r, step, &slot->turn));
    return end_turn(r, step, slot->turn);
}

static covey_status check_transfer(struct reading *r, const struct step *step)
{
    const struct topo *topo = r->subject->shape.topo;
    int ranks = topo->ranks;
    unsigned allowed = STEP_FANOUT | STEP_LOAN | (step->kind == STEP_SIGNAL ? STEP_RELAY : 0);
    REQUIRE(!(step->flags & ~allowed), "it has a flag of another kind of step");
    REQUIRE(!(step->flags & STEP_FANOUT && step->flags & STEP_LOAN), "a loan fans out");
    REQUIRE(!has_peer(step) || (step->peer >= 0 && step->peer < ranks && step->peer != r->rank),
            "its peer, %d, is not another rank", step->peer);
    REQUIRE(has_peer(step) || topo_host_size(topo, topo_host(topo, r->rank)) > 1,
            "it fans out, but its host has no other rank");
    REQUIRE(!(step->flags & (STEP_FANOUT | STEP_LOAN)) ||
                subject_is_near(r->subject, r->rank, step),
            "a %s does not reach rank %d, which is on another host",
            step->flags & STEP_LOAN ? "loan" : "fan-out", step->peer);
    REQUIRE(step->slot.region == REGION_SLOT, "it names no slot");
    TRY(check_operand(r, step->slot));
    bool opens = step->kind == STEP_RESERVE || step->kind == STEP_WAIT;
    return opens ? open_slot(r, step) : close_slot(r, step);
}

/* ---- Lanes ---- */

static covey_status check_step(struct reading *r, const struct step *step)
{
    const struct step *first = &r->plan->steps[r->plan->lanes[r->lane].first];
    REQUIRE(step->kind <= STEP_PART, "it is of no known kind");
    REQUIRE((step->kind == STEP_PART) == (r->parts_due > 0),
            "a message has another number of parts than it declares");
    REQUIRE(step->piece.region <= REGION_OUTPUT, "its piece is not of the input or output");
    TRY(check_chunk(r, step->piece, false));
    REQUIRE(!kind_is(r->subject->shape.kind, KIND_PAIRWISE) ||
                same_operand(step->piece, first->piece),
            "a lane of a pairwise call works on two pieces");
    REQUIRE(!kind_is(r->subject->shape.kind, KIND_PAIRWISE) || step->kind != STEP_PART,
            "a message of a pairwise call has parts");
    if (step->kind == STEP_PART)
        return add_part(r, step);
    return step->kind == STEP_COMBINE ? check_combine(r, step) : check_transfer(r, step);
}

static covey_status check_no_leak(const struct reading *r, const struct step *step)
{
    REQUIRE(step->kind == STEP_COMBINE || step->kind == STEP_PART ||
                r->slots[step->slot.index].closed,
            "slot %u leaks: its lane does not signal or release it", step->slot.index);
    return COVEY_OK;
}

static covey_status check_lane(struct reading *r)
{
    const struct lane *lane = &r->plan->lanes[r->lane];
    uint32_t first = r->lane ? lane[-1].end : 0;
    REQUIRE(lane->first == first && lane->end > first && lane->end <= r->plan->n_steps,
            "rank %d: lane %u is empty, or does not hold the next steps", r->rank, r->lane);
    REQUIRE(lane->trails == LANE_NONE || lane->trails < r->lane,
            "rank %d: lane %u trails one that is not earlier", r->rank, r->lane);
    for (uint32_t i = first; i < lane->end; i++)
        TRY(fault_at(check_step(r, &r->plan->steps[i]), r->rank, i));
    for (uint32_t i = first; i < lane->end; i++)
        TRY(fault_at(check_no_leak(r, &r->plan->steps[i]), r->rank, i));
    return COVEY_OK;
}

static covey_status check_lanes(struct reading *r)
{
    const struct plan *plan = r->plan;
    for (r->lane = 0; r->lane < plan->n_lanes; r->lane++)
        TRY(check_lane(r));
    REQUIRE(plan->n_lanes && plan->lanes[plan->n_lanes - 1].end == plan->n_steps,
            "rank %d has no lane, or steps outside its lanes", r->rank);
    struct pool_use use = plan_pool_use(plan, r->subject->shape.topo, r->rank);
    REQUIRE(use.slots == plan->pool.slots, "rank %d reserves %u slots, but declares %u", r->rank,
            use.slots, plan->pool.slots);
    REQUIRE(use.parts == plan->pool.parts && use.most_parts == plan->pool.most_parts &&
                use.one_channel == plan->pool.one_channel,
            "rank %d declares its use of the pool wrongly", r->rank);
    REQUIRE(r->partials == plan->has_partials, "rank %d declares has_partials wrongly", r->rank);
    return COVEY_OK;
}

static covey_status check_sizes(const struct subject *subject, int rank)
{
    const struct plan *plan = subject->plans[rank];
    REQUIRE(plan->shares == 1 || (plan->shares > 1 && kind_has_shares(subject->shape.kind)),
            "rank %d has %u shares, which this call cannot", rank, plan->shares);
    REQUIRE(plan->shares == subject->plans[0]->shares, "rank %d has %u shares, but rank 0 has %u",
            rank, plan->shares, subject->plans[0]->shares);
    return COVEY_OK;
}

covey_status format_check(const struct subject *subject, int rank)
{
    TRY(check_sizes(subject, rank));
    struct reading r = {.subject = subject, .plan = subject->plans[rank], .rank = rank};
    r.slots = calloc(r.plan->n_slots + 1, sizeof *r.slots);
    r.ends = calloc((size_t)subject->shape.topo->ranks, sizeof *r.ends);
    covey_status status = r.slots && r.ends ? check_lanes(&r) : error_no_memory();
    free(r.slots);
    free(r.ends);
    return status;
}
