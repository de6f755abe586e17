/* Exchange, for two ranks: each lends the other the half that the other owns. The owner adds its
 * own half inside that slot, keeps the result and relays the slot back. One slot thus makes the
 * round trip, and its cache lines cross between the cores only twice. */
#include "algo/algorithm.h"

static void allreduce(struct builder *b, struct team t)
{
    int other = 1 - t.me, peer = team_rank(t, other);
    plan_shares(b, 2);

    struct operand lent = plan_reserve_loan(b, peer, FORM_TERM, input(other));
    plan_copy(b, input(other), lent);
    plan_signal(b, lent);

    struct operand borrowed = plan_wait_loan(b, peer, FORM_TERM, input(t.me));
    for (int member = 0; member < 2; member++)
        plan_from(b, member == t.me ? input(t.me) : borrowed);
    plan_to(b, as_form(borrowed, FORM_PLAIN));
    plan_to(b, output(t.me));
    plan_reduce(b, input(t.me));
    plan_relay(b, borrowed, peer);

    struct operand returned = plan_wait_loan(b, peer, FORM_TERM, output(other));
    plan_copy(b, as_form(returned, FORM_PLAIN), output(other));
    plan_release(b, returned);
}

static struct demand demand(struct shape shape)
{
    (void)shape;
    return (struct demand){.pool.slots = 1, .is_serial = true};
}

const struct algorithm algorithm_exchange = {
    .name = "exchange",
    .help = "Two ranks lend each other a half, add inside the slot and hand it back.",
    .canonical = true,
    .one_host = true,
    .least_ranks = 2,
    .most_ranks = 2,
    .demand = demand,
    .build = {[CALL_ALLREDUCE] = allreduce},
};
