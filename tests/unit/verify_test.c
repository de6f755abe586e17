/* The verifier rejects planted faults, each for the right reason. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "algo/algorithm.h"
#include "algo/direct.h"
#include "plan/verify.h"
#include "unit/shapes.h"

#define MOST_RANKS 6

/* ---- Faults in a real algorithm's plans: each edits rank 1's ---- */

/* The ranks of this member's two neighbours. */
static int team_next(struct team team)
{
    return team_rank(team, team_ahead(team, 1));
}

static int team_previous(struct team team)
{
    return team_rank(team, team_back(team, 1));
}

static struct step *nth(struct plan *plan, enum step_kind kind, int n)
{
    struct step *step = plan->steps;
    while (step->kind != kind || n-- > 0)
        assert_true(++step < plan->steps + plan->n_steps);
    return step;
}

static struct operand *operands(struct plan *plan, int combine)
{
    return &plan->operands[nth(plan, STEP_COMBINE, combine)->operands];
}

static void swap_with_next(struct step *step)
{
    struct step first = step[0];
    step[0] = step[1];
    step[1] = first;
}

static void remove_step(struct plan *plan, const struct step *step)
{
    uint32_t at = (uint32_t)(step - plan->steps);
    plan->n_steps--;
    memmove(&plan->steps[at], &plan->steps[at + 1], (plan->n_steps - at) * sizeof *step);
    for (struct lane *lane = plan->lanes; lane < plan->lanes + plan->n_lanes; lane++) {
        lane->first -= lane->first > at;
        lane->end -= lane->end > at;
    }
}

static void swap_sources(struct operand *sources, int a, int b)
{
    struct operand first = sources[a];
    sources[a] = sources[b];
    sources[b] = first;
}

/* Edits the steps that take and give up a slot, and not those that use it. */
#define EACH_TRANSFER(plan, number, edit)                                                   \
    for (struct step *step = (plan)->steps; step < (plan)->steps + (plan)->n_steps; step++) \
        if (step->kind != STEP_COMBINE && step->slot.index == (number))                     \
    edit

/* X(name, algorithm, kind, ranks, the expected reason, the edit of `p`) */
/* clang-format off */
#define EDITS(X)                                                                                   \
    X(input_counted_twice, one_shot, ALLREDUCE, 3, "repeats rank 1's input",                       \
      operands(p, 1)[2] = input(0))                                                                \
    X(input_left_out, one_shot, ALLREDUCE, 3, "lacks rank 0's input",                              \
      nth(p, STEP_COMBINE, 1)->operands++; nth(p, STEP_COMBINE, 1)->k--)                           \
    X(another_order, one_shot, ALLREDUCE, 4, "not in the canonical order",                         \
      swap_sources(operands(p, 1), 1, 2))                                                          \
    X(never_finished, one_shot, ALLREDUCE, 3, "rounded to the form plain",                         \
      nth(p, STEP_COMBINE, 1)->flags = 0)                                                          \
    X(finished_early, pairs, ALLREDUCE, 4, "a finished result is kept as partial",                 \
      nth(p, STEP_COMBINE, 2)->flags = STEP_FINISH)                                                \
    X(finished_twice, two_shot, ALLREDUCE, 2, "finished again",                                    \
      nth(p, STEP_COMBINE, 2)->flags = STEP_FINISH)                                                \
    X(partial_rounded, pairs, ALLREDUCE, 4, "rounded to the form term",                            \
      operands(p, 2)[2].form = FORM_TERM)                                                          \
    X(term_rounded, one_shot, ALLREDUCE, 2, "rounded to the form plain",                           \
      operands(p, 0)[1].form = FORM_PLAIN)                                                         \
    X(read_in_another_form, one_shot, ALLREDUCE, 2, "read as plain, but was written as term",      \
      operands(p, 1)[0].form = FORM_PLAIN)                                                         \
    X(slot_too_narrow, one_shot, ALLREDUCE, 2, "too narrow",                                       \
      operands(p, 0)[1].form = FORM_PARTIAL)                                                       \
    X(ends_differ_in_form, one_shot, ALLREDUCE, 2, "but rank 0 sent term",                         \
      EACH_TRANSFER(p, 1, step->slot.form = FORM_PLAIN))                                           \
    X(ends_differ_in_piece, one_shot, ALLGATHER, 2, "sent another piece",                          \
      EACH_TRANSFER(p, 1, step->piece = input(0)))                                                 \
    X(ends_differ_on_loan, two_shot, ALLREDUCE, 2, "takes it for a loan",                          \
      EACH_TRANSFER(p, 1, step->flags = STEP_LOAN))                                                \
    X(wrong_output_chunk, one_shot, ALLGATHER, 3, "output[0] belongs to another piece",            \
      operands(p, 1)[1] = output(0))                                                               \
    X(output_not_written, one_shot, ALLTOALL, 2, "rank 1 never writes output[1]",                  \
      remove_step(p, nth(p, STEP_COMBINE, 1)))                                                     \
    X(input_written, one_shot, ALLREDUCE, 2, "the input is written", operands(p, 1)[2] = input(0)) \
    X(output_not_last, two_shot, ALLREDUCE, 2, "last destination",                                 \
      swap_sources(operands(p, 1), 2, 3))                                                          \
    X(buffer_of_the_root, one_shot, GATHER, 2, "only the root has an output",                      \
      operands(p, 0)[0] = output(0))                                                               \
    X(piece_of_the_root, one_shot, GATHER, 2, "only the root has an output",                       \
      p->steps[0].piece = output(1))                                                               \
    X(chunk_out_of_range, two_shot, ALLREDUCE, 2, "no chunk 2", operands(p, 0)[0] = input(2))      \
    X(used_before_wait, one_shot, ALLREDUCE, 2, "before it is reserved or waited for",             \
      swap_with_next(nth(p, STEP_WAIT, 0)))                                                        \
    X(used_after_release, one_shot, ALLREDUCE, 2, "after it was signalled or released",            \
      swap_with_next(nth(p, STEP_COMBINE, 1)))                                                     \
    X(signalled_empty, one_shot, ALLREDUCE, 2, "read before it is written",                        \
      remove_step(p, nth(p, STEP_COMBINE, 0)))                                                     \
    X(slot_leaked, one_shot, ALLREDUCE, 2, "leaks", remove_step(p, nth(p, STEP_RELEASE, 0)))       \
    X(released_to_another, one_shot, ALLREDUCE, 3, "another peer",                                 \
      nth(p, STEP_RELEASE, 0)->peer = 2)                                                           \
    X(written_without_loan, exchange, ALLREDUCE, 2, "written by its reader",                       \
      nth(p, STEP_WAIT, 0)->flags = 0)                                                             \
    X(loan_fans_out, one_shot, ALLREDUCE, 2, "a loan fans out", p->steps[0].flags |= STEP_LOAN)    \
    X(sent_to_itself, one_shot, GATHER, 2, "not another rank", p->steps[0].peer = 1)               \
    X(scratch_not_ready, pairs, ALLREDUCE, 4, "scratch[0] races", p->lanes[2].trails = LANE_NONE)  \
    X(alltoall_in_place, one_shot, ALLTOALL, 3, "in place", p->lanes[1].trails = LANE_NONE)        \
    X(alltoallv_in_place, one_shot, ALLTOALLV, 3, "in place", p->lanes[1].trails = LANE_NONE)      \
    X(trails_a_later_lane, two_shot, ALLREDUCE, 2, "not earlier", p->lanes[0].trails = 1)          \
    X(two_pieces_in_a_lane, one_shot, ALLTOALLV, 2, "two pieces", p->steps[1].piece = input(1))    \
    X(shares_differ, two_shot, ALLREDUCE, 2, "3 shares", p->shares = 3)                            \
    X(reserves_understated, two_shot, ALLREDUCE, 2, "declares 1", p->pool.slots = 1)               \
    X(partials_unstated, pairs, ALLREDUCE, 4, "has_partials", p->has_partials = false)             \
    X(pool_understated, two_shot, ALLREDUCE, 2, "use of the pool", p->pool.one_channel = true)     \
    X(parts_understated, bruck, ALLGATHER, 4, "another number of parts",                           \
      nth(p, STEP_RESERVE, 1)->parts = 0)                                                          \
    X(parts_overstated, bruck, ALLGATHER, 4, "another number of parts",                            \
      nth(p, STEP_WAIT, 0)->parts = 1)                                                             \
    X(part_of_another_piece, bruck, ALLGATHER, 4, "sent another piece",                            \
      nth(p, STEP_PART, 1)->piece = output(2))                                                     \
    X(part_in_another_form, halving, ALLREDUCE, 4, "another form than its message",                \
      nth(p, STEP_PART, 0)->slot.form = FORM_PARTIAL)                                              \
    X(part_not_written, bruck, ALLGATHER, 4, "a part that was never written",                      \
      remove_step(p, nth(p, STEP_COMBINE, 4)))                                                     \
    X(part_used_after_release, bruck, ALLGATHER, 4, "after it was signalled or released",          \
      swap_with_next(nth(p, STEP_COMBINE, 6)))                                                     \
    X(blocks_passed_on_crosswise, bruck, ALLTOALL, 4, "output[",                                   \
      operands(p, 0)[0] = input(0); operands(p, 1)[0] = input(2))
/* clang-format on */

#define EDIT_FUNCTION(name, algorithm, kind, ranks, reason, ...) \
    static void name(struct plan *p)                             \
    {                                                            \
        __VA_ARGS__;                                             \
    }
EDITS(EDIT_FUNCTION)

/* ---- Algorithms that are wrong as a whole ---- */

static void everyone_receives_first(struct builder *b, struct team t)
{
    plan_recv(b, team_previous(t), output(1 - t.me));
    plan_send(b, input(0), team_next(t));
    plan_copy(b, input(0), output(t.me));
}

static void needs_more_credit(struct builder *b, struct team t)
{
    for (int i = 0; i <= PLAN_LEAST_CREDIT; i++)
        plan_send(b, input(0), team_next(t));
    for (int i = 0; i <= PLAN_LEAST_CREDIT; i++)
        plan_recv(b, team_previous(t), output(1 - t.me));
    plan_copy(b, input(0), output(t.me));
}

/* The root's fan-out has one reader fewer than it must. */
static void fan_out_ignored(struct builder *b, struct team t)
{
    if (t.me == 0) {
        plan_copy(b, input(0), output(0));
        direct_share(b, t, input(0), input(0));
        plan_send(b, input(0), 2);
    } else if (t.me == 1) {
        plan_recv_shared(b, t, 0, output(0));
    } else {
        plan_recv(b, 0, output(0));
    }
}

static void one_message_too_many(struct builder *b, struct team t)
{
    if (t.me != t.root) {
        plan_recv(b, t.root, output(0));
        return;
    }
    plan_copy(b, input(0), output(0));
    plan_send(b, input(0), 1);
    plan_send(b, input(0), 1);
}

static void lanes_share_a_channel(struct builder *b, struct team t)
{
    plan_send(b, input(0), team_next(t));
    plan_lane(b);
    plan_send(b, input(0), team_next(t));
}

static void released_out_of_order(struct builder *b, struct team t)
{
    plan_wait(b, team_next(t), FORM_PLAIN, input(0));
    plan_release(b, plan_wait(b, team_next(t), FORM_PLAIN, input(0)));
    plan_settle(b);
}

static void relayed_without_loan(struct builder *b, struct team t)
{
    plan_relay(b, plan_wait(b, team_previous(t), FORM_PLAIN, input(0)), team_next(t));
}

static void relayed_twice(struct builder *b, struct team t)
{
    plan_signal(b, plan_reserve_loan(b, team_next(t), FORM_PLAIN, input(0)));
    for (int hop = 0; hop < 2; hop++)
        plan_relay(b, plan_wait_loan(b, team_previous(t), FORM_PLAIN, input(0)), team_next(t));
    plan_release(b, plan_wait_loan(b, team_previous(t), FORM_PLAIN, input(0)));
}

static void input_read_too_late(struct builder *b, struct team t)
{
    plan_send(b, input(1 - t.me), team_next(t));
    plan_recv(b, team_next(t), output(1 - t.me));
    plan_send(b, input(1 - t.me), team_next(t));
    plan_recv(b, team_next(t), output(1 - t.me));
}

static void scratch_never_read(struct builder *b, struct team t)
{
    plan_copy(b, input(0), scratch(0));
    direct_allreduce(b, t, input(0), output(0));
}

static void own_term_first(struct builder *b, struct team t)
{
    direct_share(b, t, input(0), input(0));
    plan_from(b, input(0));
    for (int distance = 1; distance < t.size; distance++)
        plan_from(b, plan_hear(b, t, team_ahead(t, distance), FORM_TERM, input(0)));
    plan_to(b, output(0));
    plan_reduce(b, input(0));
    plan_settle(b);
}

static void barrier_of_neighbours(struct builder *b, struct team t)
{
    plan_send(b, input(0), team_next(t));
    plan_release(b, plan_wait(b, team_previous(t), FORM_PLAIN, input(0)));
}

/* X(name, kind, ranks, the expected reason) */
#define BLUNDERS(X)                                                                  \
    X(everyone_receives_first, ALLGATHER, 2, "deadlock: it waits for a message")     \
    X(needs_more_credit, ALLGATHER, 2, "deadlock: it waits for credit")              \
    X(fan_out_ignored, BROADCAST, 3, "deadlock: it waits for room in the pool")      \
    X(one_message_too_many, BROADCAST, 2, "in slice 1 it gets a message of slice 0") \
    X(lanes_share_a_channel, ALLGATHER, 2, "lanes 0 and 1 share a channel")          \
    X(released_out_of_order, BARRIER, 2, "out of its channel's order")               \
    X(relayed_without_loan, BARRIER, 3, "relayed, but is not a loan")                \
    X(relayed_twice, BARRIER, 3, "relayed twice")                                    \
    X(input_read_too_late, ALLTOALL, 2, "is read after it was overwritten")          \
    X(scratch_never_read, ALLREDUCE, 2, "never reads it")                            \
    X(own_term_first, ALLREDUCE, 3, "not the same tree on every rank")               \
    X(barrier_of_neighbours, BARRIER, 3, "rank 2 leaves the barrier before rank 0 enters")

/* ---- The tests ---- */

struct planted {
    const struct algorithm *algorithm;
    enum call_kind kind;
    int ranks;
    const char *reason;
    void (*edit)(struct plan *plan);
};

static void build_all(const struct algorithm *algorithm, struct shape shape, struct plan **plans)
{
    for (int rank = 0; rank < shape.topo->ranks; rank++)
        assert_int_equal(algorithm_plan(algorithm, shape, rank, &plans[rank]), COVEY_OK);
}

static covey_status verify_and_free(struct plan **plans, struct shape shape, bool canonical)
{
    covey_status status = plan_verify(plans, shape, canonical);
    for (int rank = 0; rank < shape.topo->ranks; rank++)
        plan_free(plans[rank]);
    return status;
}

static void is_rejected(void **state)
{
    const struct planted *fault = *state;
    struct plan *plans[MOST_RANKS] = {0};
    struct shape shape = on_one_host(fault->kind, fault->ranks, 0);
    build_all(fault->algorithm, shape, plans);
    if (fault->edit)
        fault->edit(plans[1]);
    assert_int_equal(verify_and_free(plans, shape, fault->algorithm->canonical),
                     COVEY_ERR_MISMATCH);
    if (!strstr(covey_last_error(), fault->reason))
        fail_msg("expected \"%s\" in \"%s\"", fault->reason, covey_last_error());
}

/* Plans that are right where all ranks share memory. */
static void assert_refused_on(const char *layout, const struct algorithm *algorithm,
                              const char *reason)
{
    struct topo topo = sketched(layout);
    struct plan *plans[MOST_RANKS] = {0};
    struct shape shape = on_one_host(CALL_ALLREDUCE, topo.ranks, 0);
    build_all(algorithm, shape, plans);
    shape.topo = &topo;
    assert_int_equal(verify_and_free(plans, shape, true), COVEY_ERR_MISMATCH);
    if (!strstr(covey_last_error(), reason))
        fail_msg("expected \"%s\" in \"%s\"", reason, covey_last_error());
    topo_destroy(&topo);
}

static void shared_memory_does_not_reach_another_host(void **state)
{
    (void)state;
    assert_refused_on("1+1", &algorithm_exchange, "a loan does not reach rank 1");
    assert_refused_on("2+1", &algorithm_one_shot, "a fan-out does not reach rank 2");
    assert_refused_on("1+2", &algorithm_one_shot, "its host has no other rank");
    assert_refused_on("1+1", &algorithm_doubling, "reserves 0 slots, but declares 1");
}

static void hosts_that_are_no_subtrees_are_not_canonical(void **state)
{
    (void)state;
    struct topo topo = sketched("0,1,0,1");
    struct plan *plans[MOST_RANKS] = {0};
    struct shape shape = {.kind = CALL_ALLREDUCE, .topo = &topo};
    assert_false(algorithm_is_canonical(&algorithm_doubling, shape));
    build_all(&algorithm_doubling, shape, plans);
    assert_int_equal(verify_and_free(plans, shape, true), COVEY_ERR_MISMATCH);
    assert_non_null(strstr(covey_last_error(), "not in the canonical order"));
    topo_destroy(&topo);
}

static void a_ring_is_not_canonical(void **state)
{
    (void)state;
    struct algorithm ring = algorithm_ring;
    ring.canonical = true;
    assert_int_equal(algorithm_verify(&ring, on_one_host(CALL_ALLREDUCE, 4, 0)),
                     COVEY_ERR_MISMATCH);
    assert_non_null(strstr(covey_last_error(), "not in the canonical order"));
}

static void remove_each_step(const struct algorithm *algorithm, struct shape shape, int rank)
{
    for (uint32_t at = 0, steps = 1; at < steps; at++) {
        struct plan *plans[MOST_RANKS] = {0};
        build_all(algorithm, shape, plans);
        assert(plans[rank]);
        steps = plans[rank]->n_steps;
        remove_step(plans[rank], &plans[rank]->steps[at]);
        if (verify_and_free(plans, shape, algorithm->canonical) != COVEY_ERR_MISMATCH)
            fail_msg("%s, %s on %d ranks passes without step %u of rank %d", algorithm->name,
                     kind_name(shape.kind), shape.topo->ranks, at, rank);
    }
}

static void no_step_can_be_removed_unnoticed(void **state)
{
    (void)state;
    for (const struct algorithm *const *row = algorithms; *row; row++)
        for (int kind = 0; kind < CALL_KIND_END; kind++)
            for (int ranks = 1; ranks <= MOST_RANKS; ranks++)
                for (int rank = 0; rank < ranks && algorithm_serves(*row, kind, ranks); rank++)
                    remove_each_step(*row, on_one_host(kind, ranks, 0), rank);
}

#define PLANTED(name, algorithm, kind, ranks, reason, edit) \
    {#name, is_rejected, NULL, NULL, &(struct planted){algorithm, kind, ranks, reason, edit}},
#define EDIT_TEST(name, algorithm, kind, ranks, reason, ...) \
    PLANTED(name, &algorithm_##algorithm, CALL_##kind, ranks, reason, name)
#define BLUNDER_TEST(name, kind, ranks, reason)                                           \
    PLANTED(name, (&(struct algorithm){.most_ranks = ranks, .build[CALL_##kind] = name}), \
            CALL_##kind, ranks, reason, NULL)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shared_memory_does_not_reach_another_host),
        cmocka_unit_test(hosts_that_are_no_subtrees_are_not_canonical),
        cmocka_unit_test(a_ring_is_not_canonical),
        cmocka_unit_test(no_step_can_be_removed_unnoticed),
        EDITS(EDIT_TEST) BLUNDERS(BLUNDER_TEST)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
