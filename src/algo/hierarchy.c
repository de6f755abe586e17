#include "algo/hierarchy.h"

#include "algo/direct.h"

/* ---- Groups ---- */

/* The ranks of an aligned block, or 0 if the groups are hosts. */
static int block_of(struct shape shape)
{
    return shape.topo->hosts == 1 ? 1 : shape.grouping.block;
}

static int rails_of(struct shape shape)
{
    return shape.grouping.rails > 1 ? shape.grouping.rails : 1;
}

static int ceiling(int value, int unit)
{
    return (value + unit - 1) / unit;
}

int hierarchy_most_rails(enum call_kind kind, const struct topo *topo)
{
    return topo->hosts == 1 || kind_is(kind, KIND_ROOTED | KIND_NO_DATA) ? 1 : topo->least_per_host;
}

int hierarchy_groups(struct shape shape)
{
    return block_of(shape) ? ceiling(shape.topo->ranks, block_of(shape)) : shape.topo->hosts;
}

bool hierarchy_is_aligned(struct shape shape)
{
    return block_of(shape) || shape.topo->hosts == ceiling(shape.topo->ranks, shape.topo->block);
}

static int group_number(struct shape shape, int rank)
{
    return block_of(shape) ? rank / block_of(shape) : topo_host(shape.topo, rank);
}

/* With no `me` or `root` yet. */
static struct team group_at(struct shape shape, int number)
{
    const struct topo *topo = shape.topo;
    int block = block_of(shape), first = number * block;
    if (block)
        return (struct team){.size = first + block < topo->ranks ? block : topo->ranks - first,
                             .first = first,
                             .stride = 1};
    return (struct team){.size = topo_host_size(topo, number),
                         .first = topo->host_start[number],
                         .stride = 1,
                         .ranks = topo->residents,
                         .has_host = true};
}

static int member_of(struct team team, int rank)
{
    int member = 0;
    while (team_rank(team, member) != rank)
        member++;
    return member;
}

/* ---- Rails ---- */

struct hierarchy {
    struct builder *b;
    struct shape shape;
    const struct algorithm *algorithm;
    int groups, rails;
    int shares; /* of each rail, or 0 where each rank has a chunk */
    bool flat;  /* every group is a single rank */
    struct team group;
    int rail;           /* whose steward this rank is, or NO_RAIL */
    struct level level; /* of that rail */
};

#define NO_RAIL (-1)

/* Which member of a group is a rail's steward. A call's root speaks for its own group. */
static int steward(const struct hierarchy *h, int number, int rail)
{
    struct shape shape = h->shape;
    bool rooted = kind_is(shape.kind, KIND_ROOTED) && number == group_number(shape, shape.root);
    return rooted ? member_of(group_at(shape, number), shape.root) : rail;
}

/* A share belongs to rail share % rails, and a rank's chunk to the rail of its place in its group.
 * Each chunk comes with its rail, and a rail's come in the order of its parts. */
struct errand {
    int chunk, rail;
    int group, member; /* where each rank has a chunk: whose */
};

static bool next_errand(const struct hierarchy *h, struct errand *e)
{
    if (h->shares) {
        e->rail = ++e->chunk % h->rails;
        e->group = e->chunk / h->rails;
        return e->group < h->shares;
    }
    if (++e->member == group_at(h->shape, e->group).size) {
        e->member = 0;
        if (++e->group == h->groups)
            return false;
    }
    e->chunk = team_rank(group_at(h->shape, e->group), e->member);
    e->rail = e->member % h->rails;
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `e` is a name */
#define EACH_ERRAND(e, h) for (struct errand e = {.chunk = -1, .member = -1}; next_errand(h, &e);)
/* NOLINTEND(bugprone-macro-parentheses) */

static int own_steward(const struct hierarchy *h, int rail)
{
    return h->rails == 1 ? h->group.root : rail;
}

static int parts_of(const struct hierarchy *h)
{
    return h->level.first[h->level.owners];
}

static bool lay_rail(struct hierarchy *h)
{
    struct builder *b = h->b;
    size_t most_parts = (size_t)(h->shares ? h->shares : h->shape.topo->ranks);
    int *stewards = plan_table(b, (size_t)h->groups, sizeof(int));
    int *first = plan_table(b, most_parts + 1, sizeof(int));
    int *chunks = plan_table(b, most_parts, sizeof(int));
    struct operand *held = plan_table(b, most_parts, sizeof *held);
    if (!stewards || !first || !chunks || !held)
        return false;
    for (int number = 0; number < h->groups; number++)
        stewards[number] = team_rank(group_at(h->shape, number), steward(h, number, h->rail));
    int parts = 0;
    EACH_ERRAND (e, h) {
        if (e.rail != h->rail)
            continue;
        held[parts] = kind_is(b->kind, KIND_REDUCES) ? input(e.chunk) : output(e.chunk);
        chunks[parts] = e.chunk;
        first[e.group + 1] = ++parts;
    }
    struct team team = {.size = h->groups,
                        .me = group_number(h->shape, b->rank),
                        .root = group_number(h->shape, h->shape.root),
                        .stride = 1,
                        .ranks = stewards};
    h->level = (struct level){team, h->shares ? h->shares : h->groups, first, chunks,
                              held, h->flat ? FORM_TERM : FORM_PARTIAL};
    return true;
}

/* ---- Stages ---- */

static void next_stage(const struct hierarchy *h)
{
    if (!h->flat)
        plan_trailing_lane(h->b);
}

static void cross(const struct hierarchy *h)
{
    if (h->rail != NO_RAIL)
        h->algorithm->level[kind_family(h->shape.kind)](h->b, &h->level);
}

/* Each rank hands each of its terms to that rail's steward, who then holds the group's sums. */
static void sum_up(const struct hierarchy *h)
{
    if (h->flat)
        return;
    EACH_ERRAND (e, h)
        if (e.rail != h->rail)
            plan_send(h->b, input(e.chunk), team_rank(h->group, own_steward(h, e.rail)));
    plan_lane(h->b);
    for (int part = 0; h->rail != NO_RAIL && part < parts_of(h); part++) {
        direct_collect(h->b, h->group, h->level.held[part], h->level.held[part]);
        level_keep(h->b, &h->level, part, false);
        plan_settle(h->b);
    }
    next_stage(h);
}

/* Each steward shares its rail's outputs with its group. */
static void hand_out(const struct hierarchy *h)
{
    if (h->flat)
        return;
    if (h->rail != NO_RAIL) {
        next_stage(h);
        for (int part = 0; part < parts_of(h); part++)
            direct_share(h->b, h->group, h->level.held[part], h->level.held[part]);
        plan_lane(h->b);
    }
    EACH_ERRAND (e, h)
        if (e.rail != h->rail)
            plan_recv_shared(h->b, h->group, own_steward(h, e.rail), output(e.chunk));
}

/* ---- Collectives ---- */

static void allreduce(const struct hierarchy *h)
{
    sum_up(h);
    cross(h);
    hand_out(h);
}

static void reduce(const struct hierarchy *h)
{
    sum_up(h);
    cross(h);
}

static void broadcast(const struct hierarchy *h)
{
    for (int share = 0; h->b->rank == h->shape.root && share < h->shares; share++)
        plan_copy(h->b, input(share), output(share));
    cross(h);
    hand_out(h);
}

/* A steward's first part is its own chunk, and the others are those of the members that it serves.
 */
static void reduce_scatter(const struct hierarchy *h)
{
    const struct level *l = &h->level;
    sum_up(h);
    if (h->rail == NO_RAIL) {
        plan_recv(h->b, team_rank(h->group, h->group.me % h->rails), output(0));
        return;
    }
    cross(h);
    next_stage(h);
    for (int part = l->first[l->team.me] + 1; part < l->first[l->team.me + 1]; part++)
        plan_send_piece(h->b, l->held[part], l->chunks[part], input(l->chunks[part]));
}

static void allgather(const struct hierarchy *h)
{
    const struct level *l = &h->level;
    if (h->rail == NO_RAIL) {
        plan_send(h->b, input(0), team_rank(h->group, h->group.me % h->rails));
    } else {
        plan_copy(h->b, input(0), output(h->b->rank));
        for (int part = l->first[l->team.me] + 1; part < l->first[l->team.me + 1]; part++)
            plan_recv(h->b, l->chunks[part], l->held[part]);
    }
    next_stage(h);
    cross(h);
    hand_out(h);
}

static void barrier(const struct hierarchy *h)
{
    struct builder *b = h->b;
    if (h->rail == NO_RAIL) {
        plan_signal(b, plan_reserve(b, team_rank(h->group, 0), FORM_PLAIN, input(0)));
        plan_release(b, plan_hear(b, h->group, 0, FORM_PLAIN, input(0)));
        return;
    }
    for (int member = 1; member < h->group.size; member++)
        plan_release(b, plan_wait(b, team_rank(h->group, member), FORM_PLAIN, input(0)));
    cross(h);
    plan_reserve_near(b, h->group, FORM_PLAIN, input(0));
    plan_settle(b);
}

void hierarchy_build(struct builder *b, struct shape shape, const struct algorithm *algorithm)
{
    static void (*const collectives[CALL_KIND_END])(const struct hierarchy *) = {
        [CALL_ALLREDUCE] = allreduce, [CALL_REDUCE] = reduce,
        [CALL_BROADCAST] = broadcast, [CALL_REDUCE_SCATTER] = reduce_scatter,
        [CALL_ALLGATHER] = allgather, [CALL_BARRIER] = barrier};
    struct hierarchy h = {b, shape, algorithm, .groups = hierarchy_groups(shape),
                          .rails = rails_of(shape)};
    assert(h.rails <= (block_of(shape) ? 1 : hierarchy_most_rails(shape.kind, shape.topo)));
    if (kind_has_shares(shape.kind) || shape.kind == CALL_BARRIER) {
        h.shares = algorithm->cost(shape.kind, h.groups).shares;
        plan_shares(b, h.rails * h.shares);
    }
    int number = group_number(shape, b->rank);
    h.flat = h.groups == shape.topo->ranks;
    h.group = group_at(shape, number);
    h.group.me = member_of(h.group, b->rank);
    h.group.root = steward(&h, number, 0);
    h.rail = h.group.me == h.group.root            ? 0
             : h.rails > 1 && h.group.me < h.rails ? h.group.me
                                                   : NO_RAIL;
    if (h.rail == NO_RAIL || lay_rail(&h))
        collectives[kind_family(shape.kind)](&h);
}

/* ---- Sizes ---- */

struct extents hierarchy_extents(struct shape shape, struct cost cost)
{
    const struct topo *topo = shape.topo;
    int group = block_of(shape) ? block_of(shape) : topo->most_per_host, rails = rails_of(shape);
    if (kind_has_shares(shape.kind) || shape.kind == CALL_BARRIER)
        return (struct extents){group, rails, cost.shares, 1, cost.shares, rails * cost.shares};
    int groups = hierarchy_groups(shape), holding = ceiling(group, rails);
    int parts = (topo->ranks + (rails - 1) * groups) / rails;
    return (struct extents){
        group,      rails, groups, holding, parts < holding * groups ? parts : holding * groups,
        topo->ranks};
}

/* With one rail, a rank that is no steward sends on one channel, as a steward of a host does that
 * only hands out. */
static struct pool_use use_within_group(struct shape shape, struct extents x)
{
    enum call_kind family = kind_family(shape.kind);
    if (x.group == 1)
        return (struct pool_use){0};
    if (x.rails > 1 && kind_is(family, KIND_REDUCES))
        return (struct pool_use){.slots = (uint32_t)(x.chunks + x.holding - 1)};
    if (family == CALL_REDUCE_SCATTER || (family == CALL_REDUCE && block_of(shape)))
        return (struct pool_use){.slots =
                                     (uint32_t)max_size((size_t)x.group - 1, PLAN_LEAST_CREDIT)};
    if (block_of(shape))
        return (struct pool_use){.slots = (uint32_t)((x.group - 1) * x.parts)};
    return (struct pool_use){.slots = (uint32_t)x.parts, .one_channel = true};
}

struct demand hierarchy_demand(struct shape shape, struct cost cost)
{
    struct extents x = hierarchy_extents(shape, cost);
    bool reduces = kind_is(shape.kind, KIND_REDUCES);
    size_t widest = min_size(max_size((size_t)cost.widest, 1) * (size_t)x.holding, (size_t)x.parts);
    size_t volume = (size_t)(cost.terms + cost.sums + cost.results) * (size_t)x.holding;
    struct demand demand = {
        .pool = use_within_group(shape, x),
        .scratch = reduces && (cost.scratch || x.group > 1) ? x.parts : 0,
        .partials = reduces && (cost.sums || cost.scratch || x.group > 1),
        .buffered = 2 * (int)min_size((size_t)cost.peers * widest, volume),
        .most_parts = (int)widest - 1,
    };
    if (hierarchy_groups(shape) > shape.topo->hosts) { /* some stewards share a host */
        demand.pool.slots += (uint32_t)cost.messages;
        demand.pool.parts = (uint32_t)(volume - (size_t)cost.messages);
        demand.pool.most_parts = (uint32_t)demand.most_parts;
    }
    return demand;
}
