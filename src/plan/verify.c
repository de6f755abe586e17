/* Runs the lanes of all ranks, each as far as it can go, until none can.
 *
 * One such schedule speaks for all. Channels are ordered and have one lane at each end, so every
 * wait gets the same message in any schedule; memory.c refuses accesses that the plan leaves
 * unordered; and a step that can run stays so. Only the pool's order varies, and the pool has room
 * for the oldest unfinished slice in any order, so it never blocks what a window of 1 would run. */
#include "plan/verify.h"

#include <stdlib.h>

#include "plan/verify/format.h"
#include "plan/verify/wire.h"

/* Enough slices for the pool to wrap. */
#define SLICES(window) (2 * (window) + 1)
#define NOBODY (-1)

struct cursor {
    uint32_t step;
    uint32_t slice; /* a lane that has done all of its own has done all of the run's */
};

struct rank {
    struct cursor *cursors;
    struct value **slots;
    uint32_t finished[SLICES(VERIFY_MOST_WINDOW)]; /* how many lanes have finished each slice */
};

struct run {
    const struct subject *subject;
    uint32_t window, slices;
    int absent; /* a rank that never makes the call, or NOBODY */
    bool moved;
    struct rank *ranks;
    struct memory memory;
    struct wire wire;
};

/* ---- Lanes ---- */

static bool may_start(const struct run *run, int rank, uint32_t lane)
{
    const struct plan *plan = run->subject->plans[rank];
    const struct rank *state = &run->ranks[rank];
    uint32_t slice = state->cursors[lane].slice, trails = plan->lanes[lane].trails;
    return slice < run->slices && (trails == LANE_NONE || state->cursors[trails].slice > slice) &&
           (slice < run->window || state->finished[slice - run->window] == plan->n_lanes);
}

static void finish_slice(struct run *run, int rank, uint32_t lane)
{
    const struct plan *plan = run->subject->plans[rank];
    struct rank *state = &run->ranks[rank];
    struct cursor *cursor = &state->cursors[lane];
    cursor->step = plan->lanes[lane].first;
    uint32_t block = subject_block(run->subject, rank, plan->steps[cursor->step].piece);
    uint32_t own = subject_slices(run->subject, block, run->slices);
    do
        state->finished[cursor->slice++]++;
    while (cursor->slice >= own && cursor->slice < run->slices);
}

/* COVEY_PENDING means that it stopped at a step that must wait. */
static covey_status run_slice(struct run *run, int rank, uint32_t lane)
{
    const struct plan *plan = run->subject->plans[rank];
    struct cursor *cursor = &run->ranks[rank].cursors[lane];
    struct actor actor = {rank, lane, cursor->slice, run->ranks[rank].slots};
    for (; cursor->step < plan->lanes[lane].end; cursor->step++) {
        const struct step *step = &plan->steps[cursor->step];
        TRY(step->kind == STEP_COMBINE ? memory_combine(&run->memory, &actor, step)
                                       : wire_step(&run->wire, &actor, step));
        run->moved = true;
    }
    finish_slice(run, rank, lane);
    return COVEY_OK;
}

/* In a deadlock, which is `stuck`, a step that must wait is the fault. */
static covey_status run_lane(struct run *run, int rank, uint32_t lane, bool stuck)
{
    const struct cursor *cursor = &run->ranks[rank].cursors[lane];
    covey_status status = COVEY_OK;
    while (status == COVEY_OK && may_start(run, rank, lane))
        status = run_slice(run, rank, lane);
    if (status == COVEY_PENDING && stuck)
        status = fault("deadlock: it waits for %s in slice %u, with a window of %u",
                       run->wire.lacking, cursor->slice, run->window);
    return status == COVEY_PENDING ? COVEY_OK : fault_at(status, rank, cursor->step);
}

static covey_status sweep(struct run *run, bool stuck)
{
    for (int rank = 0; rank < run->subject->shape.topo->ranks; rank++) {
        uint32_t lanes = rank == run->absent ? 0 : run->subject->plans[rank]->n_lanes;
        for (uint32_t lane = 0; lane < lanes; lane++)
            TRY(run_lane(run, rank, lane, stuck));
    }
    return COVEY_OK;
}

/* ---- Runs ---- */

static covey_status run_init(struct run *run)
{
    const struct subject *subject = run->subject;
    run->ranks = calloc((size_t)subject->shape.topo->ranks, sizeof *run->ranks);
    if (!run->ranks)
        return error_no_memory();
    for (int rank = 0; rank < subject->shape.topo->ranks; rank++) {
        const struct plan *plan = subject->plans[rank];
        struct rank *state = &run->ranks[rank];
        state->cursors = calloc(plan->n_lanes, sizeof *state->cursors);
        state->slots = calloc(plan->n_slots + 1, sizeof(struct value *));
        if (!state->cursors || !state->slots)
            return error_no_memory();
        for (uint32_t lane = 0; lane < plan->n_lanes; lane++)
            state->cursors[lane].step = plan->lanes[lane].first;
    }
    TRY(memory_init(&run->memory, subject, run->slices));
    return wire_init(&run->wire, subject, run->window);
}

static void run_destroy(struct run *run)
{
    for (int rank = 0; run->ranks && rank < run->subject->shape.topo->ranks; rank++) {
        free(run->ranks[rank].cursors);
        free(run->ranks[rank].slots);
    }
    free(run->ranks);
    memory_destroy(&run->memory);
    wire_destroy(&run->wire);
}

static covey_status check_nobody_left(const struct run *run)
{
    for (int rank = 0; rank < run->subject->shape.topo->ranks; rank++)
        REQUIRE(run->ranks[rank].finished[0] < run->subject->plans[rank]->n_lanes,
                "rank %d leaves the barrier before rank %d enters it", rank, run->absent);
    return COVEY_OK;
}

static covey_status run_through(struct run *run)
{
    TRY(run_init(run));
    do {
        run->moved = false;
        TRY(sweep(run, false));
    } while (run->moved);
    if (run->absent != NOBODY)
        return check_nobody_left(run);
    TRY(sweep(run, true));
    TRY(wire_check_end(&run->wire));
    return memory_check_end(&run->memory);
}

static covey_status try_run(const struct subject *subject, uint32_t window, int absent)
{
    struct run run = {
        .subject = subject, .window = window, .slices = SLICES(window), .absent = absent};
    covey_status status = run_through(&run);
    run_destroy(&run);
    return status;
}

covey_status plan_verify(struct plan *const *plans, struct shape shape, bool canonical)
{
    assert(shape.topo->ranks >= 1 && shape.topo->ranks <= HOST_MAX_RANKS);
    struct subject subject = {plans, shape, canonical};
    for (int rank = 0; rank < shape.topo->ranks; rank++)
        TRY(format_check(&subject, rank));
    for (uint32_t window = 1; window <= VERIFY_MOST_WINDOW; window++)
        TRY(try_run(&subject, window, NOBODY));
    for (int absent = 0; shape.kind == CALL_BARRIER && absent < shape.topo->ranks; absent++)
        TRY(try_run(&subject, 1, absent));
    return COVEY_OK;
}
