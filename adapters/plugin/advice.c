#include "plugin/advice.h"

#include <stdio.h>
#include <stdlib.h>

#include "algo/survey.h"
#include "base/clock.h"
#include "base/error.h"
#include "plugin/journal.h"
#include "topo/sketch.h"

#define SIZE_CLASSES 48 /* by powers of two; the last takes all that is larger */
#define AMPLE ((size_t)1 << 52)
#define CLEAR_LEAD 8 /* a forecast wins if the other is longer by at least this part of it */

/* Each collective for which NCCL has a logarithmic algorithm beside the ring, and Covey's like of
 * that. */
static const struct contest {
    int collective;
    const char *name;
    enum call_kind kind;
    int rival;
    const char *rival_name;
    const struct algorithm *like;
} contests[] = {
    {NCCL_ALLREDUCE, "allreduce", CALL_ALLREDUCE, NCCL_TREE, "tree", &algorithm_double_tree},
    {NCCL_ALLGATHER, "all-gather", CALL_ALLGATHER, NCCL_PAT, "PAT", &algorithm_bruck},
    {NCCL_REDUCE_SCATTER, "reduce-scatter", CALL_REDUCE_SCATTER, NCCL_PAT, "PAT",
     &algorithm_halving},
};

enum verdict_on { UNWEIGHED, TOO_CLOSE, FOR_RING, FOR_RIVAL };

struct adviser {
    struct topo topo; /* of one rank for each machine */
    struct network network;
    _Atomic unsigned char verdicts[LENGTH(contests)][SIZE_CLASSES];
};

static bool has_figures(const struct params *params)
{
    return params->net_latency && params->net_bandwidth;
}

void advice_terms(const struct params *params, char out[ADVICE_TERMS_MAX])
{
    struct text text = text_over(out, ADVICE_TERMS_MAX);
    if (!has_figures(params)) {
        text_add(&text, "no figures");
        return;
    }
    text_add(&text, "%.15g us and ", (double)params->net_latency / MICROSECOND);
    text_add_rate(&text, params->net_bandwidth);
}

/* In nanoseconds, or 0 if the model has none. NCCL counts the bytes of all ranks together. Its
 * channels overlap the slices of a long call, which is as good as not slicing. */
static uint64_t forecast(const struct adviser *adviser, const struct contest *contest,
                         const struct algorithm *algorithm, size_t bytes)
{
    static const struct tuner_limits limits = {
        .pool_bytes = AMPLE, .scratch_bytes = AMPLE, .network_bytes = AMPLE};
    struct candidate candidates[SURVEY_MOST];
    size_t shares = contest->kind == CALL_ALLREDUCE ? 1 : (size_t)adviser->topo.ranks;
    struct signature signature = {.count = divide_up(bytes, shares * sizeof(float)),
                                  .manner =
                                      signature_manner(contest->kind, COVEY_FLOAT32, COVEY_SUM, 0)};
    struct terms terms = {&adviser->topo, &limits, adviser->network, .only = algorithm};
    uint64_t sliced =
        survey(&terms, &signature, candidates) ? candidates[0].forecast.nanoseconds : 0;
    terms.message_bytes = bytes;
    return survey(&terms, &signature, candidates)
               ? min_size(sliced, candidates[0].forecast.nanoseconds)
               : sliced;
}

static enum verdict_on weigh(const struct adviser *adviser, const struct contest *contest,
                             size_t bytes)
{
    uint64_t ring = forecast(adviser, contest, &algorithm_ring, bytes),
             rival = forecast(adviser, contest, contest->like, bytes);
    uint64_t least = min_size(ring, rival);
    enum verdict_on verdict = !least || max_size(ring, rival) - least < least / CLEAR_LEAD
                                  ? TOO_CLOSE
                              : ring < rival ? FOR_RING
                                             : FOR_RIVAL;
    char size[32];
    struct text text = TEXT(size);
    text_add_bytes(&text, bytes);
    journal_note_tuning("%s of up to %s on %d machines: %s (ring %.0f us, %s %.0f us)",
                        contest->name, size, adviser->topo.ranks,
                        verdict == TOO_CLOSE  ? "left to NCCL"
                        : verdict == FOR_RING ? "ring"
                                              : contest->rival_name,
                        (double)ring / MICROSECOND, contest->rival_name,
                        (double)rival / MICROSECOND);
    return verdict;
}

/* NULL if NCCL allows none of them. */
static float *least_of(float *costs, int count)
{
    float *least = NULL;
    for (float *cost = costs; cost < costs + count; cost++)
        least = *cost >= 0 && (!least || *cost < *least) ? cost : least;
    return least;
}

/* The protocol stays NCCL's choice. So does all, if it prefers an algorithm that the model lacks.
 */
static void judge(struct adviser *adviser, const struct contest *contest, size_t bytes,
                  float *costs, int rows, int protocols)
{
    float *ring = least_of(costs + NCCL_RING * protocols, protocols),
          *rival = least_of(costs + contest->rival * protocols, protocols);
    const float *best = least_of(costs, rows * protocols);
    if (!ring || !rival || (best != ring && best != rival))
        return;
    unsigned size_class = 0;
    while (size_class < SIZE_CLASSES - 1 && (size_t)1 << size_class < bytes)
        size_class++;
    _Atomic unsigned char *verdict = &adviser->verdicts[contest - contests][size_class];
    if (*verdict == UNWEIGHED)
        *verdict = (unsigned char)weigh(adviser, contest, (size_t)1 << size_class);
    if (*verdict != TOO_CLOSE)
        *(*verdict == FOR_RING ? ring : rival) = 0;
}

static ncclResult_t advise(void *context, int collective, size_t bytes, int operations,
                           float *costs, int rows, int protocols, int is_registered, int *channels)
{
    (void)operations, (void)is_registered, (void)channels;
    for (const struct contest *contest = contests; context && contest < contests + LENGTH(contests);
         contest++)
        if (contest->collective == collective && rows > NCCL_RING && rows > contest->rival)
            judge(context, contest, bytes, costs, rows, protocols);
    return ncclSuccess;
}

static ncclResult_t finalize(void *context)
{
    struct adviser *adviser = context;
    if (adviser)
        topo_destroy(&adviser->topo);
    free(adviser);
    return ncclSuccess;
}

/* Gives NULL where it has nothing to say. */
static covey_status open_adviser(size_t nodes, nccl_logger *logger, struct adviser **out)
{
    struct params params;
    char layout[32], terms[ADVICE_TERMS_MAX];
    TRY(journal_open(logger, &params));
    if (nodes < 2 || nodes > MAX_RANKS || !has_figures(&params)) {
        journal_note_tuning("all is left to NCCL, since %s",
                            nodes < 2 ? "the ranks are on one machine"
                            : nodes > MAX_RANKS
                                ? "the machines are too many"
                                : "COVEY_NET_LATENCY and COVEY_NET_BANDWIDTH are not both set");
        return COVEY_OK;
    }
    if (!(*out = calloc(1, sizeof **out)))
        return error_no_memory();
    snprintf(layout, sizeof layout, "%zux1", nodes);
    TRY(topo_sketch("the machines", layout, false, &(*out)->topo));
    (*out)->network = model_network(&(*out)->topo, &params);
    (*out)->network.is_offloaded = true;
    advice_terms(&params, terms);
    journal_note_tuning("it advises for %zu machines with %s", nodes, terms);
    return COVEY_OK;
}

static ncclResult_t init_v4(size_t ranks, size_t nodes, nccl_logger *logger, void **context)
{
    (void)ranks;
    struct adviser *adviser = NULL;
    covey_status status = open_adviser(nodes, logger, &adviser);
    if (status != COVEY_OK)
        finalize(adviser);
    *context = status == COVEY_OK ? adviser : NULL;
    return journal_start("the tuner", status);
}

static ncclResult_t init_v5(void **context, uint64_t comm_id, size_t ranks, size_t nodes,
                            nccl_logger *logger, void *domains, void *constants)
{
    (void)comm_id, (void)domains, (void)constants;
    return init_v4(ranks, nodes, logger, context);
}

const struct nccl_tuner_v4 ncclTunerPlugin_v4 = {PLUGIN_NAME, init_v4, advise, finalize};
const struct nccl_tuner_v5 ncclTunerPlugin_v5 = {PLUGIN_NAME, init_v5, advise, finalize};
