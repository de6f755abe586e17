#include "plan/builder.h"

#include <stdlib.h>

#include "base/error.h"

/* Returns `array` with room for one more item, or as it was if the builder has failed. */
static void *grow(struct builder *b, void *array, uint32_t used, uint32_t *room, size_t item_size)
{
    if (b->failed || used < *room)
        return array;
    uint32_t wanted = *room ? 2 * *room : 16;
    void *larger = realloc(array, wanted * item_size);
    if (!larger) {
        b->failed = true;
        return array;
    }
    *room = wanted;
    return larger;
}

#define APPEND(b, array, used, room, item)                           \
    do {                                                             \
        (array) = grow(b, array, used, &(room), sizeof((array)[0])); \
        if (!(b)->failed)                                            \
            (array)[(used)++] = (item);                              \
    } while (0)

static void add_step(struct builder *b, struct step step)
{
    APPEND(b, b->plan.steps, b->plan.n_steps, b->steps_room, step);
    if (!b->failed)
        b->plan.lanes[b->plan.n_lanes - 1].end = b->plan.n_steps;
}

static void add_operand(struct builder *b, struct operand operand)
{
    APPEND(b, b->plan.operands, b->plan.n_operands, b->operands_room, operand);
    b->plan.has_partials |= operand.form == FORM_PARTIAL;
    if (operand.region == REGION_SCRATCH && operand.index >= b->plan.n_scratch)
        b->plan.n_scratch = operand.index + 1;
}

/* ---- Lanes ---- */

static void drop_empty_lane(struct plan *plan)
{
    if (plan->n_lanes && plan->lanes[plan->n_lanes - 1].first == plan->n_steps)
        plan->n_lanes--;
}

static void add_lane(struct builder *b, uint32_t trails)
{
    drop_empty_lane(&b->plan);
    struct lane lane = {b->plan.n_steps, b->plan.n_steps, trails};
    APPEND(b, b->plan.lanes, b->plan.n_lanes, b->lanes_room, lane);
}

void plan_lane(struct builder *b)
{
    add_lane(b, LANE_NONE);
}

void plan_trailing_lane(struct builder *b)
{
    if (b->failed)
        return;
    uint32_t current = b->plan.n_lanes - 1;
    const struct lane *lane = &b->plan.lanes[current];
    add_lane(b, lane->first == lane->end ? lane->trails : current);
}

/* ---- The plan as a whole ---- */

void builder_start(struct builder *b, struct shape shape, int rank)
{
    *b = (struct builder){.kind = shape.kind, .topo = shape.topo, .rank = rank, .plan.shares = 1};
    plan_lane(b);
}

covey_status builder_finish(struct builder *b, struct plan **out)
{
    drop_empty_lane(&b->plan);
    b->plan.pool = plan_pool_use(&b->plan, b->topo, b->rank);
    struct plan *plan = b->failed ? NULL : plan_clone(&b->plan);
    free(b->plan.lanes);
    free(b->plan.steps);
    free(b->plan.operands);
    free(b->slots);
    for (void **table; (table = b->tables); free((void *)table))
        b->tables = (void **)*table;
    if (!plan)
        return error_no_memory();
    *out = plan;
    return COVEY_OK;
}

void *plan_table(struct builder *b, size_t items, size_t item_size)
{
    void **table = b->failed ? NULL : (void **)calloc(1, sizeof(void *) + items * item_size);
    b->failed = !table;
    if (!table)
        return NULL;
    *table = (void *)b->tables;
    b->tables = table;
    return (void *)(table + 1);
}

enum form plan_form(const struct builder *b, struct operand operand)
{
    bool term = operand.region == REGION_INPUT && kind_is(b->kind, KIND_REDUCES);
    return term ? FORM_TERM : operand.form;
}

void plan_shares(struct builder *b, int shares)
{
    b->plan.shares = (uint32_t)shares;
}

/* ---- Slots ---- */

static struct operand open_slot(struct builder *b, enum step_kind kind, uint8_t flags, int peer,
                                enum form form, struct operand piece)
{
    struct operand slot = {REGION_SLOT, (uint8_t)form, b->plan.n_slots};
    struct opening opening = {.step = b->plan.n_steps};
    APPEND(b, b->slots, b->plan.n_slots, b->slots_room, opening);
    add_step(b, (struct step){(uint8_t)kind, flags, .peer = peer, .slot = slot, .piece = piece});
    b->message = slot.index;
    b->plan.has_partials |= form == FORM_PARTIAL;
    return slot;
}

/* A step of `kind` that is otherwise like the one that opened the slot. */
static struct step closing(struct builder *b, uint32_t slot, enum step_kind kind)
{
    if (b->failed)
        return (struct step){0};
    b->slots[slot].closed = true;
    struct step step = b->plan.steps[b->slots[slot].step];
    step.kind = (uint8_t)kind;
    return step;
}

struct operand plan_reserve(struct builder *b, int peer, enum form form, struct operand piece)
{
    return open_slot(b, STEP_RESERVE, 0, peer, form, piece);
}

struct operand plan_reserve_loan(struct builder *b, int peer, enum form form, struct operand piece)
{
    return open_slot(b, STEP_RESERVE, STEP_LOAN, peer, form, piece);
}

struct operand plan_wait(struct builder *b, int peer, enum form form, struct operand piece)
{
    return open_slot(b, STEP_WAIT, 0, peer, form, piece);
}

struct operand plan_wait_loan(struct builder *b, int peer, enum form form, struct operand piece)
{
    return open_slot(b, STEP_WAIT, STEP_LOAN, peer, form, piece);
}

struct operand plan_part(struct builder *b, struct operand piece)
{
    if (b->failed)
        return (struct operand){REGION_SLOT, FORM_PLAIN, 0};
    struct step *opener = &b->plan.steps[b->slots[b->message].step];
    struct step part = {STEP_PART, opener->flags, .peer = opener->peer, .slot = opener->slot,
                        .piece = piece};
    part.slot.index = b->plan.n_slots;
    opener->parts++;
    struct opening opening = {.step = b->plan.n_steps, .closed = true};
    APPEND(b, b->slots, b->plan.n_slots, b->slots_room, opening);
    add_step(b, part);
    return part.slot;
}

void plan_signal(struct builder *b, struct operand slot)
{
    add_step(b, closing(b, slot.index, STEP_SIGNAL));
}

void plan_relay(struct builder *b, struct operand loan, int peer)
{
    struct step step = closing(b, loan.index, STEP_SIGNAL);
    step.flags |= STEP_RELAY;
    step.peer = peer;
    add_step(b, step);
}

void plan_release(struct builder *b, struct operand slot)
{
    add_step(b, closing(b, slot.index, STEP_RELEASE));
}

static void close_all(struct builder *b, enum step_kind opened_by, enum step_kind closed_by)
{
    for (uint32_t slot = b->first_open; slot < b->plan.n_slots && !b->failed; slot++)
        if (!b->slots[slot].closed && b->plan.steps[b->slots[slot].step].kind == opened_by)
            add_step(b, closing(b, slot, closed_by));
}

void plan_settle(struct builder *b)
{
    close_all(b, STEP_RESERVE, STEP_SIGNAL);
    close_all(b, STEP_WAIT, STEP_RELEASE);
    b->first_open = b->plan.n_slots;
}

bool plan_has_near(const struct builder *b, struct team team)
{
    if (team.has_host)
        return topo_host_size(b->topo, topo_host(b->topo, b->rank)) > 1;
    for (int distance = 1; distance < team.size; distance++)
        if (plan_is_near(b, team_rank(team, team_ahead(team, distance))))
            return true;
    return false;
}

void plan_reserve_near(struct builder *b, struct team team, enum form form, struct operand piece)
{
    if (team.has_host && plan_has_near(b, team))
        open_slot(b, STEP_RESERVE, STEP_FANOUT, ANY_PEER, form, piece);
    for (int distance = 1; distance < team.size && !team.has_host; distance++) {
        int peer = team_rank(team, team_ahead(team, distance));
        if (plan_is_near(b, peer))
            plan_reserve(b, peer, form, piece);
    }
}

void plan_send_far(struct builder *b, struct team team, struct operand from, struct operand piece)
{
    for (int distance = 1; distance < team.size; distance++) {
        int peer = team_rank(team, team_ahead(team, distance));
        if (!plan_is_near(b, peer))
            plan_send_piece(b, from, peer, piece);
    }
}

void plan_to_near(struct builder *b, struct team team, enum form form, struct operand piece)
{
    uint32_t first = b->plan.n_slots;
    plan_reserve_near(b, team, form, piece);
    for (uint32_t slot = first; slot < b->plan.n_slots; slot++)
        plan_to(b, (struct operand){REGION_SLOT, (uint8_t)form, slot});
}

struct operand plan_hear(struct builder *b, struct team team, int member, enum form form,
                         struct operand piece)
{
    int peer = team_rank(team, member);
    uint8_t flags = team.has_host && plan_is_near(b, peer) ? STEP_FANOUT : 0;
    return open_slot(b, STEP_WAIT, flags, peer, form, piece);
}

/* ---- Combining ---- */

void plan_from(struct builder *b, struct operand source)
{
    assert(b->combine.m == 0);
    add_operand(b, source);
    b->combine.k++;
}

void plan_to(struct builder *b, struct operand destination)
{
    add_operand(b, destination);
    b->combine.m++;
}

void plan_move(struct builder *b, struct operand piece)
{
    b->combine.kind = STEP_COMBINE;
    b->combine.piece = piece;
    add_step(b, b->combine);
    b->combine = (struct step){.operands = b->plan.n_operands};
}

void plan_reduce(struct builder *b, struct operand piece)
{
    if (!b->failed && b->plan.operands[b->plan.n_operands - 1].form == FORM_PLAIN)
        b->combine.flags = STEP_FINISH;
    plan_move(b, piece);
}

/* ---- Whole transfers ---- */

void plan_copy_piece(struct builder *b, struct operand from, struct operand to,
                     struct operand piece)
{
    plan_from(b, from);
    plan_to(b, to);
    plan_move(b, piece);
}

void plan_copy(struct builder *b, struct operand from, struct operand to)
{
    plan_copy_piece(b, from, to,
                    from.region == REGION_INPUT || from.region == REGION_OUTPUT ? from : to);
}

void plan_send_piece(struct builder *b, struct operand from, int peer, struct operand piece)
{
    struct operand slot = plan_reserve(b, peer, plan_form(b, from), piece);
    plan_copy_piece(b, from, slot, piece);
    plan_signal(b, slot);
}

void plan_send(struct builder *b, struct operand from, int peer)
{
    plan_send_piece(b, from, peer, from);
}

static void unload(struct builder *b, struct operand slot, struct operand to)
{
    plan_copy(b, slot, to);
    plan_release(b, slot);
}

void plan_recv(struct builder *b, int peer, struct operand to)
{
    unload(b, plan_wait(b, peer, FORM_PLAIN, to), to);
}

void plan_recv_shared(struct builder *b, struct team team, int member, struct operand to)
{
    unload(b, plan_hear(b, team, member, FORM_PLAIN, to), to);
}
