#include "algo/tuner.h"

#include "algo/algorithm.h"
#include "base/error.h"
#include "base/types.h"
#include "plan/cache.h"

/* ---- What measurements decide ---- */

#define WINDOW 2
#define MESSAGE_BYTES (32 * KIB)
#define NET_MESSAGE_BYTES (256 * KIB)
#define CROWDED_MESSAGE_BYTES (64 * KIB) /* each message may cost a turn on the core */

/* The facts that a rule may ask for. */
enum fact {
    CROWDED = 1 << 0,
    FEW_RANKS = 1 << 1, /* at most 8 */
    TWO_RANKS = 1 << 2,
    WIDE_TYPE = 1 << 3, /* partial results are no larger than the elements */
    ALLREDUCE = 1 << 4,
    REDUCE = 1 << 5,
};

/* The first rule wins whose facts all hold, whose size fits and whose algorithm serves the call.
 * Sizes are those of the signature: per rank, where the buffers differ. */
static const struct rule {
    unsigned facts;
    size_t least_bytes, most_bytes;
    const struct algorithm *algorithm;
    const char *reason;
} rules[] = {
    {ALLREDUCE, 0, KIB, &algorithm_one_shot, "latency decides, and one hop is the fewest"},
    {ALLREDUCE | TWO_RANKS, 0, 4 * KIB, &algorithm_one_shot,
     "reading all of one peer's input costs less than a second hop"},
    {ALLREDUCE | FEW_RANKS, 0, 2 * KIB, &algorithm_one_shot,
     "reading so few inputs whole costs less than a second hop"},
    {ALLREDUCE | CROWDED, 0, 8 * KIB, &algorithm_one_shot,
     "a second hop would cost every rank another turn on a core"},
    {REDUCE, 0, 8 * KIB, &algorithm_one_shot,
     "the root reduces all inputs in less time than a second hop takes"},
    {REDUCE | TWO_RANKS, 0, SIZE_MAX, &algorithm_one_shot,
     "one rank copies while the other reduces, which is already an even split"},
    {TWO_RANKS, 0, SIZE_MAX, &algorithm_exchange,
     "two ranks move the fewest cache lines by adding inside each other's slots"},
    {WIDE_TYPE, 64 * KIB, SIZE_MAX, &algorithm_pairs,
     "bandwidth decides, and adding inside the slots halves the copying"},
    {0, 0, SIZE_MAX, &algorithm_two_shot, "every rank reduces one share, in only two hops"},
    {0, 0, SIZE_MAX, &algorithm_one_shot,
     "nothing is gained by a detour, so data goes straight to the ranks that need it"},
};

/* ---- The algorithm ---- */

static unsigned facts_of(const struct topo *topo, const struct signature *signature)
{
    return (topo->crowded ? CROWDED : 0) | (topo->ranks <= 8 ? FEW_RANKS : 0) |
           (topo->ranks == 2 ? TWO_RANKS : 0) | (dtype_narrow(signature->dtype) ? 0 : WIDE_TYPE) |
           (signature->kind == CALL_ALLREDUCE ? ALLREDUCE : 0) |
           (signature->kind == CALL_REDUCE ? REDUCE : 0);
}

static const struct rule *find_rule(const struct topo *topo, const struct signature *signature)
{
    unsigned facts = facts_of(topo, signature);
    size_t bytes = signature->count * dtype_size(signature->dtype);
    const struct rule *rule = rules, *last = &rules[LENGTH(rules) - 1];
    if (topo->hosts > 1)
        return last;
    while (rule < last &&
           ((rule->facts & ~facts) || bytes < rule->least_bytes || bytes > rule->most_bytes ||
            !algorithm_serves(rule->algorithm, signature->kind, topo->ranks)))
        rule++;
    return rule;
}

/* Why the forced algorithm cannot take the call, or NULL if it can. */
static const char *objection(const struct tuner *tuner, enum call_kind kind)
{
    if (!tuner->forced->build[kind])
        return "does not serve this operation";
    if (!algorithm_serves(tuner->forced, kind, tuner->topo.ranks))
        return "does not serve this number of ranks";
    if (tuner->forced->one_host && tuner->topo.hosts > 1)
        return "does not cross hosts";
    if (kind_is(kind, KIND_REDUCES) && !tuner->forced->canonical)
        return "would not keep the canonical order";
    return NULL;
}

/* ---- The slicing ---- */

static size_t widest_operand(const struct signature *signature, struct demand demand)
{
    bool widens = demand.partials || signature->op == COVEY_PREMUL_SUM;
    return dtype_size(widens ? dtype_wide(signature->dtype) : signature->dtype);
}

static size_t wanted_bytes(const struct tuner *tuner)
{
    if (tuner->forced_slice)
        return min_size(tuner->forced_slice, tuner->limits.pool_bytes);
    if (tuner->topo.hosts > 1)
        return NET_MESSAGE_BYTES;
    return tuner->topo.crowded ? CROWDED_MESSAGE_BYTES : MESSAGE_BYTES;
}

static bool fits(const struct tuner_limits *limits, struct demand demand, size_t bytes,
                 size_t window)
{
    size_t slots = plan_pool_slots((size_t)demand.reserves, window);
    return slots * (bytes + limits->slot_overhead) <= limits->pool_bytes &&
           window * (size_t)demand.scratch * bytes <= limits->scratch_bytes;
}

/* Halves the slice until it fits, and gives up the overlap of slices only as a last resort. */
static struct choice cut(const struct tuner *tuner, const struct algorithm *algorithm,
                         const struct signature *signature)
{
    struct demand demand = algorithm->demand(shape_of(signature, &tuner->topo));
    size_t width = widest_operand(signature, demand);
    size_t units = max_size((wanted_bytes(tuner) >> __builtin_ctzl(width)) / PLAN_SHARE_UNIT, 1);
    uint32_t window = WINDOW;
    while (!fits(&tuner->limits, demand, units * PLAN_SHARE_UNIT * width, window)) {
        if (units > 1)
            units /= 2;
        else
            window--;
        assert(window > 0);
    }
    return (struct choice){algorithm, algorithm->name, units * PLAN_SHARE_UNIT, window};
}

/* ---- The reasons ---- */

static void explain_rule(struct text *why, const struct tuner *tuner,
                         const struct signature *signature, const struct rule *rule)
{
    if (tuner->forced)
        text_add(why, "COVEY_ALGO=%s %s; ", tuner->forced->name, objection(tuner, signature->kind));
    if (!kind_is(signature->kind, KIND_NO_DATA | KIND_PAIRWISE)) {
        text_add(why, "for ");
        text_add_bytes(why, signature->count * dtype_size(signature->dtype));
        text_add(why, " ");
    }
    const struct topo *topo = &tuner->topo;
    text_add(why, "with %d rank%s on %d core%s, %s", topo->ranks, topo->ranks == 1 ? "" : "s",
             topo->cores, topo->cores == 1 ? "" : "s",
             topo->ranks == 1 ? "there is nobody to exchange data with" : rule->reason);
}

static void explain_cut(struct text *why, const struct tuner *tuner,
                        const struct signature *signature, const struct choice *choice)
{
    struct demand demand = choice->algorithm->demand(shape_of(signature, &tuner->topo));
    size_t width = widest_operand(signature, demand), bytes = choice->slice * width;
    text_add(why, "; messages hold up to ");
    text_add_bytes(why, bytes);
    if (bytes + PLAN_SHARE_UNIT * width <= wanted_bytes(tuner))
        text_add(why, ", to fit the executor's memory");
    else if (tuner->forced_slice)
        text_add(why, ", after COVEY_SLICE");
}

/* `rule` is NULL if COVEY_ALGO decided. */
COLD static void explain(struct text *why, const struct tuner *tuner,
                         const struct signature *signature, const struct rule *rule,
                         const struct choice *choice)
{
    if (rule)
        explain_rule(why, tuner, signature, rule);
    else
        text_add(why, "COVEY_ALGO names it");
    if (!kind_is(signature->kind, KIND_NO_DATA))
        explain_cut(why, tuner, signature, choice);
}

/* ---- The tuner ---- */

covey_status tuner_init(struct tuner *tuner, const struct topo *topo, const struct params *params,
                        struct tuner_limits limits, int rank)
{
    *tuner = (struct tuner){
        .topo = *topo, .limits = limits, .rank = rank, .forced_slice = params->slice};
    TRY(algorithm_find(params->algo, &tuner->forced));
    return plan_cache_make(PLAN_CACHE_BYTES, &tuner->cache);
}

void tuner_destroy(struct tuner *tuner)
{
    plan_cache_free(tuner->cache);
    tuner->cache = NULL;
}

struct choice tuner_choose(const struct tuner *tuner, const struct signature *signature,
                           struct text *why)
{
    bool forced = tuner->forced && !objection(tuner, signature->kind);
    const struct rule *rule = forced ? NULL : find_rule(&tuner->topo, signature);
    struct choice choice = cut(tuner, forced ? tuner->forced : rule->algorithm, signature);
    if (UNLIKELY(why))
        explain(why, tuner, signature, rule, &choice);
    return choice;
}

covey_status tuner_plan(struct tuner *tuner, const struct choice *choice,
                        const struct signature *signature, const struct plan **out)
{
    struct shape shape = shape_of(signature, &tuner->topo);
    struct plan_key key = {choice->algorithm, shape.kind, shape.root};
    const struct plan *plan = plan_cache_find(tuner->cache, key);
    if (UNLIKELY(!plan)) {
        struct plan *fresh = NULL;
        TRY(algorithm_plan(choice->algorithm, shape, tuner->rank, &fresh));
        TRY(plan_cache_add(tuner->cache, key, fresh));
        plan = fresh;
    }
    *out = plan;
    return COVEY_OK;
}
