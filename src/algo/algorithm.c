#include "algo/algorithm.h"

#include "algo/hierarchy.h"
#include "base/error.h"
#include "base/parse.h"
#include "plan/verify.h"

#define ALGORITHM_ROW(name) &algorithm_##name,
const struct algorithm *const algorithms[] = {ALGORITHMS(ALGORITHM_ROW) NULL};

covey_status algorithm_find(const char *what, const char *name, const struct algorithm **out)
{
#define ALGORITHM_NAME(name) " " #name
    int index = 0;
    if (!parse_is_blank(name))
        TRY(parse_choice(what, name, "auto" ALGORITHMS(ALGORITHM_NAME), &index));
    *out = index ? algorithms[index - 1] : NULL;
    return COVEY_OK;
}

bool algorithm_serves(const struct algorithm *algorithm, enum call_kind kind, int members)
{
    bool combines_all = algorithm->direct && kind_is(kind, KIND_REDUCES);
    return algorithm_knows(algorithm, kind) && members >= algorithm->least_ranks &&
           members <= algorithm->most_ranks && (!combines_all || members <= HOST_MAX_RANKS);
}

int algorithm_members(const struct algorithm *algorithm, struct shape shape)
{
    return algorithm_is_level(algorithm, shape.kind) ? hierarchy_groups(shape) : shape.topo->ranks;
}

bool algorithm_suits(const struct algorithm *algorithm, struct shape shape)
{
    return algorithm_serves(algorithm, shape.kind, algorithm_members(algorithm, shape)) &&
           !(algorithm->one_host && shape.topo->hosts > 1);
}

bool algorithm_is_canonical(const struct algorithm *algorithm, struct shape shape)
{
    return algorithm->canonical &&
           (!algorithm_is_level(algorithm, shape.kind) || hierarchy_is_aligned(shape));
}

struct demand algorithm_demand(const struct algorithm *algorithm, struct shape shape)
{
    if (!algorithm_is_level(algorithm, shape.kind))
        return algorithm->demand(shape);
    return hierarchy_demand(shape,
                            algorithm->cost(kind_family(shape.kind), hierarchy_groups(shape)));
}

covey_status algorithm_plan(const struct algorithm *algorithm, struct shape shape, int rank,
                            struct plan **out)
{
    assert(algorithm_suits(algorithm, shape));
    struct team everyone = {
        .size = shape.topo->ranks, .me = rank, .root = shape.root, .stride = 1, .has_host = true};
    struct builder builder;
    builder_start(&builder, shape, rank);
    if (algorithm_is_level(algorithm, shape.kind))
        hierarchy_build(&builder, shape, algorithm);
    else
        algorithm->build[shape.kind](&builder, everyone);
    return builder_finish(&builder, out);
}

/* The need is linear in the size of a piece and in the overhead, so each is tried alone. */
static bool pool_covers(struct pool_use promised, struct pool_use taken)
{
    for (size_t window = 1; window <= VERIFY_MOST_WINDOW; window++)
        for (size_t piece = 0; piece < 2; piece++)
            if (plan_pool_need(taken, window, piece, !piece) >
                plan_pool_need(promised, window, piece, !piece))
                return false;
    return true;
}

static bool parts_are_within(const struct plan *plan, const struct topo *topo, int rank, int most)
{
    for (const struct step *step = plan->steps; step < plan->steps + plan->n_steps; step++)
        if (step->kind == STEP_WAIT && !topo_together(topo, rank, step->peer) &&
            step->parts > (uint32_t)most)
            return false;
    return true;
}

covey_status algorithm_check_demand(const struct algorithm *algorithm, struct shape shape, int rank,
                                    const struct plan *plan)
{
    struct demand demand = algorithm_demand(algorithm, shape);
    const char *excess = !pool_covers(demand.pool, plan->pool)        ? "of the pool"
                         : plan->n_scratch > (uint32_t)demand.scratch ? "scratch"
                         : plan->has_partials && !demand.partials     ? "room for partial sums"
                         : !parts_are_within(plan, shape.topo, rank, demand.most_parts)
                             ? "parts in a message"
                             : NULL;
    if (!excess)
        return COVEY_OK;
    return error_set(COVEY_ERR_MISMATCH, "rank %d takes more %s than the algorithm's demand", rank,
                     excess);
}

static covey_status build_and_verify(const struct algorithm *algorithm, struct shape shape,
                                     struct plan **plans)
{
    for (int rank = 0; rank < shape.topo->ranks; rank++) {
        TRY(algorithm_plan(algorithm, shape, rank, &plans[rank]));
        TRY(algorithm_check_demand(algorithm, shape, rank, plans[rank]));
    }
    return plan_verify(plans, shape, algorithm_is_canonical(algorithm, shape));
}

covey_status algorithm_verify(const struct algorithm *algorithm, struct shape shape)
{
    assert(shape.topo->ranks <= HOST_MAX_RANKS);
    struct plan *plans[HOST_MAX_RANKS] = {0};
    covey_status status = build_and_verify(algorithm, shape, plans);
    for (int rank = 0; rank < shape.topo->ranks; rank++)
        plan_free(plans[rank]);
    return status;
}
