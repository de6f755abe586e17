#include "algo/circle.h"

struct way {
    int sign, hops;
    struct operand sum; /* the message that came last */
};

/* The member that is `distance` places along the way. */
static int along(const struct level *l, const struct way *way, int distance)
{
    return team_ahead(l->team, l->team.size + way->sign * distance);
}

static struct operand wait_for_sum(struct builder *b, const struct level *l, const struct way *way,
                                   int round)
{
    struct owners owner = only(along(l, way, way->hops - round));
    return level_wait(b, l, along(l, way, -1), owner, round == 1 ? l->form : FORM_PARTIAL);
}

static void add_and_pass_on(struct builder *b, const struct level *l, const struct way *way,
                            int round)
{
    struct owners owner = only(along(l, way, way->hops - round));
    struct operand theirs = wait_for_sum(b, l, way, round);
    struct operand sum = level_reserve(b, l, along(l, way, 1), owner, FORM_PARTIAL);
    EACH_PART (at, l, owner) {
        plan_from(b, part_of(theirs, at));
        plan_from(b, l->held[at.part]);
        plan_to(b, part_of(sum, at));
        plan_reduce(b, level_piece(b, l, at.part));
    }
    plan_signal(b, sum);
    plan_release(b, theirs);
}

void circle_reduce_scatter(struct builder *b, const struct level *l, int ahead)
{
    struct way ways[] = {{.sign = 1, .hops = ahead},
                         {.sign = -1, .hops = l->team.size - 1 - ahead}};
    struct way *end = ways + (ways[1].hops ? 2 : 1);
    for (const struct way *way = ways; way < end; way++)
        level_send(b, l, along(l, way, 1), only(along(l, way, way->hops)));
    for (int round = 1; round < ahead; round++)
        for (const struct way *way = ways; way < end && round < way->hops; way++)
            add_and_pass_on(b, l, way, round);
    for (struct way *way = ways; way < end; way++)
        way->sum = wait_for_sum(b, l, way, way->hops);
    EACH_PART (at, l, only(l->team.me)) {
        for (const struct way *way = ways; way < end; way++)
            plan_from(b, part_of(way->sum, at));
        plan_from(b, l->held[at.part]);
        level_keep(b, l, at.part, true);
    }
    plan_settle(b);
}

/* Each way sends again as soon as it has received, while the other's message is still under way. */
void circle_allgather(struct builder *b, const struct level *l, int ahead)
{
    const struct way ways[] = {{.sign = 1, .hops = ahead},
                               {.sign = -1, .hops = l->team.size - 1 - ahead}};
    for (int round = 0; round <= ahead; round++)
        for (const struct way *way = ways; way < ways + LENGTH(ways); way++) {
            struct owners owner = only(along(l, way, -round));
            if (round > 0 && round <= way->hops)
                level_recv(b, l, along(l, way, -1), owner);
            if (round < way->hops)
                level_send(b, l, along(l, way, 1), owner);
        }
}

struct cost circle_cost(enum call_kind kind, int members, int ahead)
{
    int reduces = kind_is(kind, KIND_REDUCES), gathers = kind != CALL_REDUCE_SCATTER;
    int ways = ahead < members - 1 ? 2 : 1;
    return (struct cost){.shares = members,
                         .hops = (reduces + gathers) * ahead,
                         .messages = (reduces + gathers) * (members - 1),
                         .peers = members > 2 ? 2 : 1,
                         .terms = reduces * ways,
                         .sums = reduces * (members - 1 - ways),
                         .results = gathers * (members - 1)};
}
