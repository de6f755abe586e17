/* Bruck: in round k every member sends to the one 2^k places away, so that any number of them are
 * done in log n rounds with log n peers on either side. */
#include "algo/algorithm.h"

/* A member holds its own holding and those of the next 2^k - 1, and passes them all back. */
static void allgather(struct builder *b, const struct level *l)
{
    struct team t = l->team;
    for (int distance = 1; distance < t.size; distance *= 2) {
        int count = distance < t.size - distance ? distance : t.size - distance;
        int ahead = team_ahead(t, distance);
        level_send(b, l, team_back(t, distance), (struct owners){t.me, count, 1});
        level_recv(b, l, ahead, (struct owners){ahead, count, 1});
    }
}

/* Dissemination: the same rounds, with no data. */
static void barrier(struct builder *b, const struct level *l)
{
    for (int distance = 1; distance < l->team.size; distance *= 2) {
        level_notify(b, l, team_back(l->team, distance));
        level_heed(b, l, team_ahead(l->team, distance));
    }
}

/* The next journey, after `journey`, that has the bit `distance`. */
static int next_with(int journey, int distance)
{
    return (journey + 1) | distance;
}

static void pass_on(struct builder *b, struct team t, struct operand *blocks, int distance)
{
    struct operand out =
        plan_reserve(b, team_rank(t, team_ahead(t, distance)), FORM_PLAIN, input(0));
    for (int journey = next_with(distance, distance); journey < t.size;
         journey = next_with(journey, distance))
        plan_part(b, input(0));
    struct operand part = out;
    for (int journey = distance; journey < t.size;
         journey = next_with(journey, distance), part.index++)
        plan_copy_piece(b, blocks[journey], part, input(0));
    plan_signal(b, out);

    blocks[distance] = plan_wait(b, team_rank(t, team_back(t, distance)), FORM_PLAIN, input(0));
    for (int journey = next_with(distance, distance); journey < t.size;
         journey = next_with(journey, distance))
        blocks[journey] = plan_part(b, input(0));
}

/* A block's journey is how many places ahead it is bound. It moves in the rounds whose bits that
 * has, and between them stays in the message that brought it. Outputs are written last, because in
 * place they lie on inputs that leave in the last round. */
static void alltoall(struct builder *b, struct team t)
{
    struct operand *blocks = plan_table(b, (size_t)t.size, sizeof *blocks);
    if (!blocks)
        return;
    for (int journey = 0; journey < t.size; journey++)
        blocks[journey] = input(team_ahead(t, journey));
    for (int distance = 1; distance < t.size; distance *= 2)
        pass_on(b, t, blocks, distance);
    for (int journey = 0; journey < t.size; journey++)
        plan_copy(b, blocks[journey], output(team_back(t, journey)));
    plan_settle(b);
}

static struct cost cost(enum call_kind kind, int members)
{
    int rounds = team_levels(members);
    return (struct cost){.shares = 1,
                         .hops = rounds,
                         .messages = rounds,
                         .peers = 2 * rounds < members ? 2 * rounds : members - 1,
                         .results = kind == CALL_ALLTOALL  ? rounds * (members / 2)
                                    : kind == CALL_BARRIER ? rounds
                                                           : members - 1,
                         .widest = kind == CALL_BARRIER ? 1 : members / 2};
}

static struct demand demand(struct shape shape)
{
    int rounds = team_levels(shape.topo->ranks), parts = shape.topo->ranks / 2 - 1;
    struct pool_use use = {(uint32_t)rounds, (uint32_t)(rounds * parts), (uint32_t)parts, false};
    return (struct demand){.pool = shape.topo->most_per_host > 1 ? use : (struct pool_use){0},
                           .buffered = 2 * rounds * (parts + 1),
                           .most_parts = parts};
}

const struct algorithm algorithm_bruck = {
    .name = "bruck",
    .help = "In round k, data moves 2^k places. Its barrier is the dissemination barrier.",
    .canonical = true,
    .least_ranks = 2,
    .most_ranks = MAX_RANKS,
    .cost = cost,
    .build = {[CALL_ALLTOALL] = alltoall},
    .demand = demand,
    .level = {[CALL_ALLGATHER] = allgather, [CALL_BARRIER] = barrier},
};
