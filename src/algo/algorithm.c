#include "algo/algorithm.h"

#include "base/error.h"
#include "base/parse.h"
#include "plan/verify.h"

#define ALGORITHM_ROW(name) &algorithm_##name,
const struct algorithm *const algorithms[] = {ALGORITHMS(ALGORITHM_ROW) NULL};

covey_status algorithm_find(const char *name, const struct algorithm **out)
{
#define ALGORITHM_NAME(name) " " #name
    int index = 0;
    if (!parse_is_blank(name))
        TRY(parse_choice("COVEY_ALGO", name, "auto" ALGORITHMS(ALGORITHM_NAME), &index));
    *out = index ? algorithms[index - 1] : NULL;
    return COVEY_OK;
}

covey_status algorithm_plan(const struct algorithm *algorithm, struct shape shape, int rank,
                            struct plan **out)
{
    assert(algorithm_serves(algorithm, shape.kind, shape.topo->ranks));
    struct team everyone = {
        .size = shape.topo->ranks, .me = rank, .root = shape.root, .stride = 1, .has_host = true};
    struct builder builder;
    builder_start(&builder, shape, rank);
    algorithm->build[shape.kind](&builder, everyone);
    return builder_finish(&builder, out);
}

static covey_status check_demand(const struct plan *plan, struct demand demand, int rank)
{
    if (plan->n_reserves <= (uint32_t)demand.reserves &&
        plan->n_scratch <= (uint32_t)demand.scratch && (demand.partials || !plan->has_partials))
        return COVEY_OK;
    return error_set(COVEY_ERR_MISMATCH, "rank %d takes more than the algorithm's demand", rank);
}

static covey_status build_and_verify(const struct algorithm *algorithm, struct shape shape,
                                     struct plan **plans)
{
    for (int rank = 0; rank < shape.topo->ranks; rank++) {
        TRY(algorithm_plan(algorithm, shape, rank, &plans[rank]));
        TRY(check_demand(plans[rank], algorithm->demand(shape), rank));
    }
    return plan_verify(plans, shape, algorithm->canonical);
}

covey_status algorithm_verify(const struct algorithm *algorithm, struct shape shape)
{
    struct plan *plans[HOST_MAX_RANKS] = {0};
    covey_status status = build_and_verify(algorithm, shape, plans);
    for (int rank = 0; rank < shape.topo->ranks; rank++)
        plan_free(plans[rank]);
    return status;
}
