/* Loops over peers start at the next member, so that no member is everyone's first. */
#include "algo/direct.h"

void direct_share(struct builder *b, struct team t, struct operand from, struct operand piece)
{
    plan_send_far(b, t, from, piece);
    if (!plan_has_near(b, t))
        return;
    plan_from(b, from);
    plan_to_near(b, t, plan_form(b, from), piece);
    plan_move(b, piece);
    plan_settle(b);
}

void direct_collect(struct builder *b, struct team t, struct operand own, struct operand piece)
{
    enum form form = plan_form(b, own);
    for (int member = 0; member < t.size; member++)
        plan_from(b, member == t.me ? own : plan_wait(b, team_rank(t, member), form, piece));
}

void direct_reduce(struct builder *b, struct team t, struct operand from, struct operand to)
{
    if (t.me != t.root) {
        plan_send_piece(b, from, team_rank(t, t.root), input(0));
        return;
    }
    direct_collect(b, t, from, input(0));
    plan_to(b, to);
    plan_reduce(b, input(0));
    plan_settle(b);
}

void direct_allreduce(struct builder *b, struct team t, struct operand from, struct operand to)
{
    enum form form = plan_form(b, from);
    direct_share(b, t, from, input(0));
    for (int member = 0; member < t.size; member++)
        plan_from(b, member == t.me ? from : plan_hear(b, t, member, form, input(0)));
    plan_to(b, to);
    plan_reduce(b, input(0));
    plan_settle(b);
}

void direct_deal(struct builder *b, struct team t)
{
    for (int distance = 1; distance < t.size; distance++) {
        int member = team_ahead(t, distance);
        plan_send(b, input(member), team_rank(t, member));
    }
}

void direct_assemble(struct builder *b, struct team t)
{
    for (int distance = 1; distance < t.size; distance++) {
        int member = team_ahead(t, distance);
        plan_recv_shared(b, t, member, output(member));
    }
}
