#include "algo/owner.h"

#include "algo/direct.h"

void owner_allreduce(struct builder *b, struct team t)
{
    plan_shares(b, t.size);
    plan_to_near(b, t, FORM_PLAIN, output(t.me));
    plan_to(b, output(t.me));
    plan_reduce(b, output(t.me));
    plan_settle(b);
    plan_lane(b);
    direct_assemble(b, t);
}

/* The direct channels to the root belong to the first half's lanes, so results fan out. Members
 * that are not the root give them back unread. */
void owner_reduce(struct builder *b, struct team t)
{
    plan_shares(b, t.size);
    if (t.me == t.root)
        plan_to(b, output(t.me));
    else
        plan_to_near(b, t, FORM_PLAIN, input(t.me));
    plan_reduce(b, input(t.me));
    plan_settle(b);
    plan_lane(b);
    if (t.me == t.root) {
        direct_assemble(b, t);
        return;
    }
    for (int distance = 1; distance < t.size; distance++) {
        int owner = team_ahead(t, distance);
        if (owner != t.root)
            plan_release(b, plan_hear(b, t, owner, FORM_PLAIN, input(owner)));
    }
}

void owner_reduce_scatter(struct builder *b, struct team t)
{
    plan_to(b, output(0));
    plan_reduce(b, input(t.me));
    plan_settle(b);
}
