/* Star: rank 0 reduces for all. It does all the work, but every rank has only one thing to do
 * between two waits, which is what counts where ranks take turns on one GPU. */
#include "algo/algorithm.h"
#include "algo/direct.h"

static void allreduce(struct builder *b, struct team t)
{
    if (t.me != 0) {
        plan_send(b, input(0), team_rank(t, 0));
        plan_recv_shared(b, t, 0, output(0));
        return;
    }
    direct_collect(b, t, input(0), input(0));
    plan_to_near(b, t, FORM_PLAIN, output(0));
    plan_to(b, output(0));
    plan_reduce(b, output(0));
    plan_settle(b);
    plan_send_far(b, t, output(0), output(0));
}

static struct demand demand(struct shape shape)
{
    return (struct demand){.pool.slots = 1, .buffered = 2 * (shape.topo->ranks - 1)};
}

const struct algorithm algorithm_star = {
    .name = "star",
    .help = "One rank reduces everyone's input and shares the result.",
    .canonical = true,
    .least_ranks = 2,
    .most_ranks = HOST_MAX_RANKS,
    .demand = demand,
    .build = {[CALL_ALLREDUCE] = allreduce},
};
