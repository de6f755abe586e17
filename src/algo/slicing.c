#include "algo/slicing.h"

size_t slicing_width(const struct signature *signature, struct demand demand)
{
    bool widens = demand.partials || signature->op == COVEY_PREMUL_SUM;
    return max_size(dtype_size(widens ? dtype_wide(signature->dtype) : signature->dtype), 1);
}

static bool fits_network(const struct tuner_limits *limits, struct demand demand, size_t piece)
{
    return SLICING_CHANNEL_BUFFERS * (size_t)demand.buffered * piece <= limits->network_bytes ||
           ((size_t)demand.most_parts + 1) * piece <= SLICING_SHORT_MESSAGE;
}

static bool fits_host(const struct tuner_limits *limits, struct demand demand, size_t piece,
                      size_t window)
{
    return (!demand.pool.slots || plan_pool_need(demand.pool, window, piece,
                                                 limits->slot_overhead) <= limits->pool_bytes) &&
           window * (size_t)demand.scratch * piece <= limits->scratch_bytes;
}

static size_t halved(size_t slice)
{
    return slice > PLAN_SHARE_UNIT ? slice / PLAN_SHARE_UNIT / 2 * PLAN_SHARE_UNIT : slice / 2;
}

bool slicing_fit(const struct tuner_limits *limits, const struct signature *signature,
                 struct demand demand, struct choice *choice)
{
    size_t width = slicing_width(signature, demand);
    size_t least = signature_narrow(signature) ? PLAN_SHARE_UNIT : 1;
    while (demand.buffered && !fits_network(limits, demand, choice->slice * width))
        choice->slice = halved(choice->slice);
    while (choice->slice && !fits_host(limits, demand, choice->slice * width, choice->window)) {
        if (choice->slice > PLAN_SHARE_UNIT || choice->window == 1)
            choice->slice = halved(choice->slice);
        else
            choice->window--;
    }
    return choice->slice >= least;
}
