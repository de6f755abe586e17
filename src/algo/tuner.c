#include "algo/tuner.h"

#include <stdlib.h>

#include "algo/profile.h"
#include "algo/reasons.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/types.h"
#include "plan/cache.h"

/* ---- On one host, measurements decide ---- */

#define WINDOW 2
#define MESSAGE_BYTES (32 * KIB)
#define THREAD_BYTES (64 * KIB) /* of a message that threads share */
#define SHORT_MESSAGE_BYTES (8 * KIB)
#define LONG_MESSAGE_BYTES (128 * KIB)

/* The facts that a rule may ask for. */
enum fact {
    CROWDED = 1 << 0,
    FEW_RANKS = 1 << 1, /* at most 8 */
    TWO_RANKS = 1 << 2,
    WIDE_TYPE = 1 << 3, /* partial results are no larger than the elements */
    ALLREDUCE = 1 << 4,
    REDUCE = 1 << 5,
    SCATTERS = 1 << 6,
    MANY_RANKS = 1 << 7,
    SOME_RANKS = 1 << 8, /* more than 2 */
};

/* The first rule wins whose facts all hold, whose size fits and whose algorithm serves the call.
 * Sizes are those of the signature: per rank, where the buffers differ. */
static const struct rule {
    unsigned facts;
    size_t least_bytes, most_bytes;
    const struct algorithm *algorithm;
    const char *reason;
} rules[] = {
    {ALLREDUCE, 0, KIB / 2, &algorithm_one_shot, "latency decides, and one hop is the fewest"},
    {ALLREDUCE | WIDE_TYPE, 0, KIB, &algorithm_one_shot,
     "latency decides, and one hop is the fewest"},
    {ALLREDUCE | FEW_RANKS, 0, 2 * KIB, &algorithm_one_shot,
     "reading so few inputs whole costs less than a second hop"},
    {ALLREDUCE | CROWDED, 0, 8 * KIB, &algorithm_one_shot,
     "a second hop would cost every rank another turn on a core"},
    {ALLREDUCE | CROWDED | FEW_RANKS | SOME_RANKS, 0, 32 * KIB, &algorithm_star,
     "only one rank has to wait for the others, which saves turns on the cores"},
    {REDUCE | CROWDED | FEW_RANKS, 0, SIZE_MAX, &algorithm_one_shot,
     "the others need no further turn on a core once they have sent"},
    {REDUCE, 0, 2 * KIB, &algorithm_one_shot, "latency decides, and one hop is the fewest"},
    {REDUCE | FEW_RANKS, 0, 8 * KIB, &algorithm_one_shot,
     "the root reduces all inputs in less time than a second hop takes"},
    {REDUCE | TWO_RANKS, 0, SIZE_MAX, &algorithm_one_shot,
     "one rank copies while the other reduces, which is already an even split"},
    {TWO_RANKS, 0, SIZE_MAX, &algorithm_exchange,
     "two ranks move the fewest cache lines by adding inside each other's slots"},
    {WIDE_TYPE, 64 * KIB, SIZE_MAX, &algorithm_pairs,
     "bandwidth decides, and adding inside the slots halves the copying"},
    {WIDE_TYPE | MANY_RANKS | SCATTERS, 4 * KIB, SIZE_MAX, &algorithm_pairs,
     "with so many inputs, adding inside the slots pays early"},
    {0, 0, SIZE_MAX, &algorithm_two_shot, "every rank reduces one share, in only two hops"},
    {0, 0, SIZE_MAX, &algorithm_one_shot,
     "nothing is gained by a detour, so data goes straight to the ranks that need it"},
};

static unsigned facts_of(const struct topo *topo, const struct signature *signature)
{
    return (topo->crowded ? CROWDED : 0) | (topo->ranks <= 8 ? FEW_RANKS : MANY_RANKS) |
           (topo->ranks == 2 ? TWO_RANKS : SOME_RANKS) |
           (dtype_narrow(signature->dtype) || signature_narrow(signature) ? 0 : WIDE_TYPE) |
           (signature->kind == CALL_ALLREDUCE ? ALLREDUCE : 0) |
           (signature->kind == CALL_REDUCE ? REDUCE : 0) |
           (signature->kind == CALL_REDUCE_SCATTER ? SCATTERS : 0);
}

static const struct rule *find_rule(const struct topo *topo, const struct signature *signature)
{
    unsigned facts = facts_of(topo, signature);
    size_t bytes = signature_bytes(signature);
    const struct rule *rule = rules, *last = &rules[LENGTH(rules) - 1];
    while (rule < last &&
           ((rule->facts & ~facts) || bytes < rule->least_bytes || bytes > rule->most_bytes ||
            !algorithm_serves(rule->algorithm, signature->kind, topo->ranks) ||
            !algorithm_carries(rule->algorithm, signature, topo->ranks)))
        rule++;
    return rule;
}

/* Long messages cost fewer notices, as long as a slice of them all fits in cache. Where the data
 * goes one way, its reader has to wait for the whole of the first. */
static size_t usual_bytes(const struct topo *topo, const struct signature *signature)
{
    size_t bytes = signature_bytes(signature);
    if (topo->crowded) /* each may cost a turn on the core */
        return LONG_MESSAGE_BYTES;
    if (signature->kind == CALL_BROADCAST || (signature->kind == CALL_REDUCE && topo->ranks == 2))
        return bytes > 2 * MESSAGE_BYTES
                   ? min_size(max_size(bytes / 4, MESSAGE_BYTES), LONG_MESSAGE_BYTES)
                   : max_size(bytes / 2, SHORT_MESSAGE_BYTES);
    return topo->ranks == 2 ? LONG_MESSAGE_BYTES : MESSAGE_BYTES;
}

/* Each of a rank's threads gets a part of its own, once the call is worth waking them. */
static size_t wanted_bytes(const struct tuner *tuner, const struct signature *signature,
                           const struct profile_rule *tuned)
{
    const struct topo *topo = &tuner->topo;
    if (tuner->forced_slice)
        return min_size(tuner->forced_slice, tuner->limits.pool_bytes);
    if (tuned && tuned->message_bytes)
        return tuned->message_bytes;
    bool is_shared = topo->threads > 1 && !signature_narrow(signature) &&
                     signature_bytes(signature) >= TUNER_SHARED_BYTES;
    return max_size(usual_bytes(topo, signature),
                    is_shared ? THREAD_BYTES * (size_t)topo->threads : 0);
}

/* Among many ranks a slice has so many slots that a second in flight only crowds the cache. */
static uint32_t window_for(const struct topo *topo, struct demand demand, enum call_kind kind)
{
    if (demand.is_serial && topo->threads > 1) /* whose long messages need the room */
        return 1;
    bool crowds = demand.crowds || kind == CALL_ALLTOALL;
    return crowds && topo->ranks >= 8 && !topo->crowded ? 1 : WINDOW;
}

/* `algorithm` is NULL unless it is forced. */
static struct choice choose_on_host(const struct tuner *tuner, const struct algorithm *algorithm,
                                    const struct signature *signature)
{
    const struct profile_rule *tuned = profile_find(&tuner->topo, signature);
    if (!algorithm)
        algorithm = tuned && tuned->algorithm ? tuned->algorithm
                                              : find_rule(&tuner->topo, signature)->algorithm;
    struct demand demand = algorithm_demand(algorithm, shape_of(signature, &tuner->topo));
    size_t width = slicing_width(signature, demand);
    size_t piece = wanted_bytes(tuner, signature, tuned) / (demand.pool.most_parts + 1);
    struct choice choice = {algorithm, algorithm->name, .slice = slicing_elements(piece, width),
                            .window = window_for(&tuner->topo, demand, signature->kind),
                            .streaming = tuned ? tuned->streaming : STREAMING_AUTO};
    bool fits = slicing_fit(&tuner->limits, signature, demand, &choice);
    assert(fits);
    (void)fits;
    return choice;
}

/* ---- COVEY_ALGO ---- */

static struct terms terms_of(const struct tuner *tuner)
{
    return (struct terms){&tuner->topo,     &tuner->limits, tuner->network,
                          tuner->canonical, tuner->forced,  tuner->forced_slice};
}

/* Why the forced algorithm cannot take the call, or NULL if nothing but its size may stop it. */
static const char *objection(const struct tuner *tuner, const struct signature *signature)
{
    const struct algorithm *forced = tuner->forced;
    struct shape shape = shape_of(signature, &tuner->topo);
    struct terms terms = terms_of(tuner);
    shape.grouping.block = survey_block(&terms, shape.kind);
    if (!algorithm_knows(forced, shape.kind))
        return "does not serve this operation";
    if (forced->one_host && tuner->topo.hosts > 1)
        return "does not cross hosts";
    if (!algorithm_carries(forced, signature, tuner->topo.ranks))
        return "does not serve a narrow wire";
    if (!algorithm_suits(forced, shape))
        return tuner->topo.hosts > 1 ? "does not serve this layout"
                                     : "does not serve this number of ranks";
    if (kind_is(shape.kind, KIND_REDUCES) && tuner->canonical && !forced->canonical)
        return "would not keep the canonical order";
    return NULL;
}

static bool is_forced(const struct tuner *tuner, const struct signature *signature)
{
    return tuner->forced && !objection(tuner, signature);
}

/* ---- On several hosts, the model decides ---- */

static size_t survey_on(struct terms terms, bool forced, const struct signature *signature,
                        struct candidate out[SURVEY_MOST])
{
    size_t count = forced ? survey(&terms, signature, out) : 0;
    terms.only = NULL;
    count = count ? count : survey(&terms, signature, out);
    assert(count > 0);
    return count;
}

static bool is_same_plan(const struct choice *a, const struct choice *b)
{
    return a->algorithm == b->algorithm && a->grouping.block == b->grouping.block &&
           a->grouping.rails == b->grouping.rails;
}

/* Which partial sums a narrow wire rounds depends on the plan. So that neither COVEY_SLICE nor a
 * GPU's staging changes the bits, the plan is the one that would win without them. They only set
 * the slice from which the fitting starts, so that plan is always in the list. */
static void settle_plan(struct terms terms, bool forced, const struct signature *signature,
                        struct candidate *list, size_t count)
{
    struct candidate usual[SURVEY_MOST];
    struct tuner_limits limits = *terms.limits;
    limits.stage_bytes = terms.message_bytes = 0;
    terms.limits = &limits;
    survey_on(terms, forced, signature, usual);
    size_t place = 0;
    while (place + 1 < count && !is_same_plan(&list[place].choice, &usual[0].choice))
        place++;
    struct candidate found = list[place];
    assert(is_same_plan(&found.choice, &usual[0].choice));
    memmove(list + 1, list, place * sizeof *list);
    list[0] = found;
}

size_t tuner_survey(const struct tuner *tuner, const struct signature *signature,
                    struct candidate out[SURVEY_MOST])
{
    struct terms terms = terms_of(tuner);
    bool forced = is_forced(tuner, signature);
    size_t count = survey_on(terms, forced, signature, out);
    if (signature_narrow(signature) && !terms.canonical &&
        (terms.message_bytes || terms.limits->stage_bytes))
        settle_plan(terms, forced, signature, out, count);
    return count;
}

/* A program makes the same few calls over and over. */
#define MEMO_BITS 7

struct tuner_memo {
    uint64_t count, manner;
    struct choice choice;
};

static struct choice recall(const struct tuner *tuner, const struct signature *signature)
{
    uint64_t manner = signature_manner(signature->kind, signature->dtype, signature->op, 0) |
                      signature_narrow(signature);
    struct tuner_memo *memo = &tuner->memos[digest_place(signature->count + manner, MEMO_BITS)];
    if (!memo->choice.algorithm || memo->count != signature->count || memo->manner != manner) {
        struct candidate candidates[SURVEY_MOST];
        tuner_survey(tuner, signature, candidates);
        *memo = (struct tuner_memo){signature->count, manner, candidates[0].choice};
    }
    return memo->choice;
}

/* ---- The tuner ---- */

covey_status tuner_init(struct tuner *tuner, const struct topo *topo, const struct params *params,
                        struct tuner_limits limits, int rank)
{
    *tuner = (struct tuner){.topo = *topo,
                            .limits = limits,
                            .rank = rank,
                            .forced_slice = params->slice,
                            .network = model_network(topo, params),
                            .canonical = params->reproducible || topo->machines == 1};
    TRY(algorithm_find("COVEY_ALGO", params->algo, &tuner->forced));
    if (topo->hosts > 1 && !(tuner->memos = calloc(1 << MEMO_BITS, sizeof *tuner->memos)))
        return error_no_memory();
    return plan_cache_make(PLAN_CACHE_BYTES, &tuner->cache);
}

void tuner_destroy(struct tuner *tuner)
{
    plan_cache_free(tuner->cache);
    free(tuner->memos);
    tuner->cache = NULL;
    tuner->memos = NULL;
}

COLD static void explain(struct text *why, const struct tuner *tuner,
                         const struct signature *signature, const struct choice *choice)
{
    struct grounds grounds = {0};
    if (tuner->forced && !(grounds.objection = objection(tuner, signature)) &&
        choice->algorithm != tuner->forced)
        grounds.objection = "has no plan that fits";
    if (tuner->topo.hosts > 1) {
        grounds.count = tuner_survey(tuner, signature, grounds.candidates);
    } else {
        const struct profile_rule *tuned = profile_find(&tuner->topo, signature);
        grounds.rule =
            tuned ? "COVEY_PROFILE has a rule for it" : find_rule(&tuner->topo, signature)->reason;
        grounds.wanted_bytes = wanted_bytes(tuner, signature, tuned);
    }
    reasons_give(why, tuner, signature, choice, &grounds);
}

struct choice tuner_choose(const struct tuner *tuner, const struct signature *signature,
                           struct text *why)
{
    struct choice choice;
    if (tuner->topo.hosts > 1)
        choice = recall(tuner, signature);
    else
        choice =
            choose_on_host(tuner, is_forced(tuner, signature) ? tuner->forced : NULL, signature);
    if (UNLIKELY(why))
        explain(why, tuner, signature, &choice);
    return choice;
}

covey_status tuner_plan(struct tuner *tuner, const struct choice *choice,
                        const struct signature *signature, const struct plan **out)
{
    struct shape shape = tuner_shape(tuner, choice, signature);
    struct plan_key key = {choice->algorithm, shape.kind, shape.root, shape.grouping};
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
