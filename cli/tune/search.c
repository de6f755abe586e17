#include "tune/search.h"

#include <math.h>
#include <stdlib.h>
#include <wchar.h>

#include "base/clock.h"
#include "base/error.h"
#include "bench/operation.h"
#include "comm/comm.h"

#define SMALLEST_BYTES 256
#define SIZE_FACTOR 4
#define ROUNDS 7
#define ROUND_MICROSECONDS 500
#define MARGIN 1.04 /* by which a rule has to win, twice; less is noise */
#define MOST_RIVALS 16
#define LEAST_MESSAGE (8 * KIB)
#define MOST_MESSAGE (512 * KIB)
#define STEADY_BYTES (16 * MIB) /* what wins here wins at any larger size */
#define LEAST_STREAMED (128 * KIB)

static const struct subject_call {
    enum call_kind kind;
    enum profile_types types;
} subjects[] = {
    {CALL_ALLREDUCE, TYPES_WIDE},      {CALL_ALLREDUCE, TYPES_NARROW},
    {CALL_REDUCE_SCATTER, TYPES_WIDE}, {CALL_REDUCE_SCATTER, TYPES_NARROW},
    {CALL_REDUCE, TYPES_WIDE},         {CALL_BROADCAST, TYPES_ALL},
    {CALL_ALLGATHER, TYPES_ALL},       {CALL_ALLTOALL, TYPES_ALL},
};

/* One call, and the rules that race for it. The first is the one to beat. */
struct contest {
    const struct operation *operation;
    struct arguments arguments;
    size_t block_bytes, input_bytes;
    int calls; /* in a round */
    struct profile_rule rivals[MOST_RIVALS];
    double times[MOST_RIVALS];
    size_t count;
};

/* ---- Timing ---- */

/* As in a program, the input is written before each call, and a root moves on. */
static covey_status make_calls(struct contest *contest, int calls)
{
    struct arguments *a = &contest->arguments;
    for (int i = 0; i < calls; i++) {
        a->root = (a->root + 1) % covey_size(a->comm);
        if (!(contest->operation->traits & ROOT_SENDS) || a->root == covey_rank(a->comm))
            wmemset(a->send, (wchar_t)0x3f803f80, contest->input_bytes / sizeof(wchar_t));
        TRY(operation_call(contest->operation, a));
    }
    return COVEY_OK;
}

static void apply(covey_comm *comm, const struct profile_rule *rule)
{
    static struct profile profile = {.count = 1};
    profile.crowded = comm->topo.crowded;
    profile.rules[0] = *rule;
    engine_retune(&comm->engine, &profile);
}

/* Microseconds per call, on the slowest rank. */
static covey_status time_round(struct contest *contest, const struct profile_rule *rule,
                               double *out)
{
    covey_comm *comm = contest->arguments.comm;
    apply(comm, rule);
    TRY(make_calls(contest, contest->calls > 1 ? (contest->calls + 3) / 4 : 0));
    TRY(covey_barrier(comm, NULL));
    int64_t start = clock_now();
    TRY(make_calls(contest, contest->calls));
    *out = (double)(clock_now() - start) / MICROSECOND / contest->calls;
    engine_retune(&comm->engine, NULL);
    return covey_allreduce(comm, out, out, 1, COVEY_FLOAT64, COVEY_MAX, NULL);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double values[ROUNDS])
{
    qsort(values, ROUNDS, sizeof *values, ascending);
    return values[ROUNDS / 2];
}

/* The rivals take turns, and each is compared with the first in the same round, since a machine may
 * change its speed. Gives the winner. */
static covey_status race(struct contest *contest, size_t *winner)
{
    double times[MOST_RIVALS][ROUNDS] = {{0}};
    *winner = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t turn = 0; turn < contest->count; turn++) {
            size_t i = (round + turn) % contest->count;
            TRY(time_round(contest, &contest->rivals[i], &times[i][round]));
        }
        for (size_t i = 1; i < contest->count; i++)
            times[i][round] /= times[0][round];
    }
    contest->times[0] = median(times[0]);
    for (size_t i = 1; i < contest->count; i++) {
        contest->times[i] = contest->times[0] * median(times[i]);
        if (contest->times[i] * MARGIN < contest->times[0] &&
            contest->times[i] < contest->times[*winner])
            *winner = i;
    }
    return COVEY_OK;
}

/* ---- One call ---- */

static bool is_same_way(const struct profile_rule *a, const struct profile_rule *b)
{
    return a->algorithm == b->algorithm && a->message_bytes == b->message_bytes &&
           a->streaming == b->streaming;
}

static struct profile_rule *add_rival(struct contest *contest)
{
    assert(contest->count < MOST_RIVALS);
    contest->rivals[contest->count] = contest->rivals[0];
    return &contest->rivals[contest->count++];
}

static covey_status keep_winner(struct contest *contest)
{
    size_t winner = 0;
    if (contest->count > 1)
        TRY(race(contest, &winner));
    contest->rivals[0] = contest->rivals[winner];
    contest->count = 1;
    return COVEY_OK;
}

static struct choice choice_for(const struct contest *contest, const struct profile_rule *rule)
{
    const struct arguments *a = &contest->arguments;
    struct signature signature = {.count = a->count,
                                  .manner = signature_manner(rule->kind, a->dtype, 0, 0)};
    apply(a->comm, rule);
    return tuner_choose(&a->comm->engine.tuner, &signature, NULL);
}

/* Those that slice the call as an earlier rival does could only win by chance. */
static void add_messages(struct contest *contest)
{
    size_t count = contest->arguments.count;
    size_t usual = min_size(choice_for(contest, contest->rivals).slice, count), last = 0;
    for (size_t bytes = LEAST_MESSAGE; bytes <= MOST_MESSAGE; bytes *= 2) {
        struct profile_rule *rival = add_rival(contest);
        rival->message_bytes = bytes;
        size_t slice = min_size(choice_for(contest, rival).slice, count);
        contest->count -= slice == usual || slice == last;
        last = slice;
    }
}

/* Algorithms in which one rank does all the work, or all do, would only waste time on long calls.
 */
static void add_algorithms(struct contest *contest)
{
    const struct profile_rule *rule = contest->rivals;
    const struct algorithm *usual = choice_for(contest, rule).algorithm;
    bool is_long = rule->kind == CALL_ALLREDUCE && contest->block_bytes * (size_t)rule->ranks > MIB;
    for (const struct algorithm *const *next = algorithms; *next; next++)
        if (*next != usual && profile_allows(*next, rule->kind, rule->ranks) &&
            !(is_long && (*next)->direct))
            add_rival(contest)->algorithm = *next;
}

/* One choice after the other, and then the outcome against the defaults once more. */
static covey_status improve(struct contest *contest, struct finding *finding)
{
    struct profile_rule usual = contest->rivals[0] = finding->rule;
    for (int pass = 0; pass < 2; pass++) {
        TRY(time_round(contest, &usual, &finding->usual));
        contest->calls = (int)ceil(ROUND_MICROSECONDS / fmax(finding->usual, 0.1));
    }
    add_algorithms(contest);
    TRY(keep_winner(contest));
    add_messages(contest);
    TRY(keep_winner(contest));
    if (finding->bytes >= LEAST_STREAMED) {
        add_rival(contest)->streaming = STREAMING_ON;
        add_rival(contest)->streaming = STREAMING_OFF;
    }
    TRY(keep_winner(contest));

    size_t winner = 0;
    finding->tuned = finding->usual;
    if (is_same_way(contest->rivals, &usual))
        return COVEY_OK;
    add_rival(contest);
    contest->rivals[0] = usual;
    TRY(race(contest, &winner));
    finding->rule = contest->rivals[winner];
    finding->usual = contest->times[0];
    finding->tuned = contest->times[winner];
    return COVEY_OK;
}

static covey_status find(covey_comm *comm, void *const buffers[2], struct finding *finding)
{
    const struct operation *operation = operation_of(finding->rule.kind);
    size_t ranks = (size_t)covey_size(comm);
    size_t block_bytes =
        sizeof(float) * operation_count(operation, finding->bytes, COVEY_FLOAT32, (int)ranks);
    covey_dtype dtype = finding->rule.types == TYPES_NARROW ? COVEY_BFLOAT16 : COVEY_FLOAT32;
    struct contest contest = {
        .operation = operation,
        .arguments = {.comm = comm,
                      .send = buffers[0],
                      .recv = buffers[1],
                      .count = block_bytes / dtype_size(dtype),
                      .dtype = dtype,
                      .op = COVEY_SUM},
        .block_bytes = block_bytes,
        .input_bytes = block_bytes * (operation->traits & SEND_PER_RANK ? ranks : 1),
        .calls = 1,
        .count = 1,
    };
    finding->rule.most_bytes = 2 * block_bytes; /* half way to the next size */
    return improve(&contest, finding);
}

/* ---- All calls ---- */

/* `first` is where this call's rules begin. The defaults need one only below another rule. */
static void add_rule(struct profile *profile, size_t first, struct profile_rule rule, bool is_last)
{
    if (profile->count > first && is_same_way(&profile->rules[profile->count - 1], &rule))
        profile->count--;
    if (!is_last || !is_same_way(&rule, &(struct profile_rule){0}))
        profile->rules[profile->count++] = rule;
}

/* Short calls take their rounds' time, and long ones their own. */
static double effort_of(size_t bytes)
{
    return 1 + (double)bytes / MIB;
}

static covey_status search_all(const struct search *search, void *const buffers[2],
                               struct profile *out)
{
    double done = 0, all = 0;
    for (size_t bytes = SMALLEST_BYTES; bytes <= search->largest; bytes *= SIZE_FACTOR)
        for (size_t i = 0; i < LENGTH(subjects); i++)
            all += effort_of(bytes);
    for (const struct subject_call *call = subjects; call < subjects + LENGTH(subjects); call++)
        for (size_t bytes = SMALLEST_BYTES, first = out->count; bytes <= search->largest;
             bytes *= SIZE_FACTOR) {
            struct finding finding = {.rule = {.kind = call->kind,
                                               .ranks = covey_size(search->comm),
                                               .types = call->types},
                                      .bytes = bytes};
            TRY(find(search->comm, buffers, &finding));
            bool is_last = bytes * SIZE_FACTOR > search->largest;
            if (is_last && bytes >= STEADY_BYTES)
                finding.rule.most_bytes = SIZE_MAX;
            add_rule(out, first, finding.rule, is_last);
            search->tell(&finding, (done += effort_of(bytes)) / all);
        }
    return COVEY_OK;
}

covey_status search_rules(const struct search *search, struct profile *out)
{
    size_t bytes = round_up(search->largest + sizeof(float) * HOST_MAX_RANKS, CACHE_LINE);
    void *buffers[] = {aligned_alloc(CACHE_LINE, bytes), aligned_alloc(CACHE_LINE, bytes)};
    covey_status status = buffers[0] && buffers[1] ? COVEY_OK : error_no_memory();
    for (size_t i = 0; i < LENGTH(buffers) && status == COVEY_OK; i++)
        memset(buffers[i], 0, bytes);
    out->crowded = search->comm->topo.crowded;
    if (status == COVEY_OK)
        status = search_all(search, buffers, out);
    free(buffers[0]);
    free(buffers[1]);
    return status;
}
