/* `covey explain`: what the library would do for one call, and why. It starts no rank. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "algo/algorithm.h"
#include "algo/profile.h"
#include "algo/tuner.h"
#include "base/error.h"
#include "base/parse.h"
#include "base/types.h"
#include "bench/operation.h"
#include "comm/check.h"
#include "commands.h"
#include "exec/engine.h"
#include "options.h"
#include "plan/print.h"
#include "plan/verify.h"
#include "topo/sketch.h"

/* The verifier holds all ranks' plans, which grow with the square of the ranks. */
#define MOST_VERIFIED_RANKS 256
#define DEFAULT_RANKS 4

static struct profile profile;

struct question {
    enum call_kind kind;
    int ranks, rank, root, cores;
    size_t bytes, count; /* of the larger buffer, and of one block */
    covey_dtype dtype, wire;
    covey_op op;
    const char *hosts; /* or NULL */
    bool reproducible;
    struct signature signature;
    struct params params;
    struct topo topo;
};

static int report_failure(void)
{
    fprintf(stderr, "covey explain: %s\n", covey_last_error());
    return EXIT_FAILURE;
}

/* The kinds before CALL_SPLIT are the collectives that programs call. */
static enum call_kind read_kind(const struct usage *usage, int operands, char **operand)
{
    char names[256];
    struct text text = TEXT(names);
    for (int kind = 0; kind < CALL_SPLIT; kind++)
        text_add(&text, kind ? " %s" : "%s", kind_name(kind));
    if (operands == 0)
        options_refuse(usage, "name an operation: %s", names);
    if (operands > 1)
        options_refuse(usage, "it takes one operation, so \"%s\" is one too many", operand[1]);
    int kind = 0;
    if (parse_choice("the operation", operand[0], names, &kind) != COVEY_OK)
        options_refuse(usage, "%s", covey_last_error());
    return kind;
}

static struct signature signature_of(const struct question *q)
{
    bool counted = !kind_is(q->kind, KIND_NO_DATA | KIND_PAIRWISE);
    return (struct signature){.kind = q->kind,
                              .count = counted ? q->count : 0,
                              .root = kind_is(q->kind, KIND_ROOTED) ? q->root : 0,
                              .dtype = kind_is(q->kind, KIND_NO_DATA) ? 0 : q->dtype,
                              .op = kind_is(q->kind, KIND_REDUCES) ? q->op : 0};
}

static void check_question(const struct usage *usage, struct question *q)
{
    const char *type = dtype_table[q->dtype].name;
    if (q->rank >= q->ranks)
        options_refuse(usage, "--rank is %d, but the last rank is %d", q->rank, q->ranks - 1);
    if (q->root >= q->ranks)
        options_refuse(usage, "--root is %d, but the last rank is %d", q->root, q->ranks - 1);
    if (q->bytes % dtype_size(q->dtype) && !kind_is(q->kind, KIND_NO_DATA))
        options_refuse(usage, "--bytes is %zu, but must be a multiple of %zu, the size of %s",
                       q->bytes, dtype_size(q->dtype), type);
    if (kind_is(q->kind, KIND_REDUCES) && !op_applies(q->op, q->dtype))
        options_refuse(usage, "--op %s does not apply to %s", op_table[q->op].name, type);
    q->count = operation_count(operation_of(q->kind), q->bytes, q->dtype, q->ranks);
    q->signature = signature_of(q);
    if (q->wire && check_wire(&q->signature, COVEY_OPTS(.wire = q->wire), q->ranks) != COVEY_OK)
        options_refuse(usage, "--wire: %s", covey_last_error());
}

/* As if every rank were started like this process. */
static covey_status probe_machine(int ranks, bool apart, struct topo *out)
{
    static struct topo_local locals[HOST_MAX_RANKS];
    topo_probe(&locals[0]);
    for (int rank = 1; rank < ranks; rank++) {
        locals[rank] = locals[0];
        locals[rank].host = apart ? rank : 0;
    }
    return topo_merge(locals, ranks, out);
}

static void place_ranks(const struct usage *usage, struct question *q)
{
    bool apart = links_keep_apart(q->params.links);
    covey_status status = q->hosts
                              ? topo_sketch("--hosts", q->hosts, apart, &q->topo)
                              : probe_machine(q->ranks ? q->ranks : DEFAULT_RANKS, apart, &q->topo);
    if (status != COVEY_OK)
        options_refuse(usage, "%s", covey_last_error());
    if (q->hosts && q->topo.machines == 1 && !strpbrk(q->hosts, "xX*"))
        options_refuse(usage,
                       "--hosts is \"%.60s\", which means one machine: write 4x1 for four machines "
                       "of one rank, 8+8 for two of eight, or use --ranks",
                       q->hosts);
    if (q->ranks && q->ranks != q->topo.ranks)
        options_refuse(usage, "--ranks is %d, but --hosts has %d", q->ranks, q->topo.ranks);
    q->ranks = q->topo.ranks;
    q->topo.profile = &profile;
    q->topo.threads = q->params.threads ? q->params.threads : 1;
    if (q->cores) {
        q->topo.cores = q->cores;
        q->topo.crowded = q->cores * q->topo.machines < q->ranks;
    }
}

static struct question read_question(int argc, char **argv)
{
    struct question q = {.bytes = MIB, .dtype = COVEY_FLOAT32, .op = COVEY_SUM};
    const struct option_spec options[] = {
        {'n', "ranks", OPTION_INTEGER, &q.ranks, "how many ranks, on one machine (4)", 1,
         HOST_MAX_RANKS},
        {0, "hosts", OPTION_TEXT, (void *)&q.hosts,
         .help = "the ranks' machines instead: 3+1+2, 16x8, or one for each as in 0,1,0,1"},
        {0, "reproducible", OPTION_SWITCH, &q.reproducible,
         .help = "keep the canonical order across machines"},
        {'b', "bytes", OPTION_BYTES, &q.bytes, .help = "the size of the larger buffer (1MiB)"},
        {'d', "dtype", OPTION_DTYPE, &q.dtype, .help = "such as bf16 or int64 (float32)"},
        {0, "wire", OPTION_DTYPE, &q.wire, .help = "a narrower type to travel in (none)"},
        {'o', "op", OPTION_OP, &q.op, .help = "such as max or avg (sum)"},
        {'r', "root", OPTION_INTEGER, &q.root, "for operations that have one (0)", 0,
         MAX_RANKS - 1},
        {0, "rank", OPTION_INTEGER, &q.rank, "whose plan to show (0)", 0, MAX_RANKS - 1},
        {0, "cores", OPTION_INTEGER, &q.cores,
         "the cores of a machine (this one's; with --hosts, enough)", 1, CPU_SETSIZE},
    };
    const struct usage usage = {
        .command = "explain",
        .synopsis = "OPERATION [OPTION]...",
        .about = "Shows the algorithm that a collective on host memory would use, why, one rank's\n"
                 "plan, and the verifier's verdict on all ranks' plans. COVEY_* variables apply.",
        .examples = "  covey explain allreduce -n 8 --bytes 1MiB --dtype bf16\n"
                    "  covey explain allgather --hosts 3+1+2 --bytes 64KiB\n"
                    "  COVEY_ALGO=tree covey explain reduce -n 6 --root 2 --rank 2\n",
        .options = options,
        .option_count = LENGTH(options),
    };
    int first = options_read(&usage, argc, argv);
    q.kind = read_kind(&usage, argc - first, argv + first);
    if (params_read(&q.params) != COVEY_OK || profile_load(&q.params, &profile) != COVEY_OK)
        exit(report_failure());
    q.params.reproducible |= q.reproducible;
    place_ranks(&usage, &q);
    check_question(&usage, &q);
    return q;
}

static void print_call(const struct question *q)
{
    printf("call       %s", kind_name(q->kind));
    if (!kind_is(q->kind, KIND_NO_DATA))
        printf(" of %zu x %s", q->count, dtype_table[q->dtype].name);
    if (kind_is(q->kind, KIND_REDUCES))
        printf(", %s", op_table[q->op].name);
    if (kind_is(q->kind, KIND_ROOTED))
        printf(", root %d", q->root);
    if (q->signature.wire)
        printf(", wire %s", dtype_table[q->wire].name);
    putchar('\n');
}

static void print_slicing(const struct question *q, const struct choice *choice,
                          const struct plan *plan)
{
    if (kind_is(q->kind, KIND_NO_DATA))
        return;
    struct layout layout =
        plan_layout(plan, (struct layout){.total = q->count, .stride = q->count});
    size_t longest = layout_chunk(&layout, 0).count;
    printf("slices     %zu, of up to %zu elements of each chunk, with a window of %u\n",
           divide_up(longest, choice->slice), choice->slice, choice->window);
}

static void print_candidate(const struct tuner *tuner, enum call_kind kind,
                            const struct candidate *candidate)
{
    char name[80], time[32], bytes[32];
    struct text name_text = TEXT(name), time_text = TEXT(time), bytes_text = TEXT(bytes);
    const struct forecast *forecast = &candidate->forecast;
    survey_name(&name_text, &tuner->topo, kind, &candidate->choice);
    text_add_duration(&time_text, (int64_t)min_size(forecast->nanoseconds, INT64_MAX));
    text_add_bytes(&bytes_text, forecast->bytes);
    printf("%10s %6d %7" PRIu64 " %9" PRIu64 " %10s %6d  %s", time, candidate->cost.hops,
           forecast->slices, forecast->messages, bytes, candidate->cost.peers, name);
    puts(candidate->flaw == FLAW_FLAT    ? " (no hierarchy)"
         : candidate->flaw == FLAW_PEERS ? " (too many peers)"
                                         : "");
}

static void print_candidates(const struct tuner *tuner, const struct signature *signature)
{
    struct candidate candidates[SURVEY_MOST];
    size_t count = tuner_survey(tuner, signature, candidates);
    if (!candidates[0].choice.algorithm->cost || kind_is(signature->kind, KIND_PAIRWISE))
        return;
    printf("\nthe model, for the busiest rank:\n%10s %6s %7s %9s %10s %6s  algorithm\n", "time",
           "hops", "slices", "messages", "bytes", "peers");
    for (size_t i = 0; i < count; i++)
        print_candidate(tuner, signature->kind, &candidates[i]);
}

static void print_traffic(const struct question *q, const struct plan *plan)
{
    static bool is_peer[MAX_RANKS];
    int sent = 0, received = 0, peers = 0;
    for (const struct step *step = plan->steps; step < plan->steps + plan->n_steps; step++) {
        if ((step->kind != STEP_RESERVE && step->kind != STEP_WAIT) || step->flags & STEP_FANOUT ||
            topo_together(&q->topo, q->rank, step->peer))
            continue;
        ++*(step->kind == STEP_RESERVE ? &sent : &received);
        peers += !is_peer[step->peer];
        is_peer[step->peer] = true;
    }
    printf("network    in each slice rank %d sends %d and receives %d messages, with %d peer%s\n",
           q->rank, sent, received, peers, peers == 1 ? "" : "s");
}

static void print_plan(const struct question *q, const struct plan *plan)
{
    printf("\nplan of rank %d: ", q->rank);
    if (q->ranks <= HOST_MAX_RANKS)
        plan_print(stdout, plan);
    else
        plan_print_sizes(stdout, plan);
    putchar('\n');
}

static covey_status print_verdict(const struct algorithm *algorithm, struct shape shape)
{
    if (shape.topo->ranks > MOST_VERIFIED_RANKS) {
        printf("verifier   skipped: this command runs it for at most %d ranks\n",
               MOST_VERIFIED_RANKS);
        return COVEY_OK;
    }
    covey_status status = algorithm_verify(algorithm, shape);
    if (status != COVEY_OK)
        return error_set(status, "the verifier did not pass the plans: %s", covey_last_error());
    printf("verifier   passed every rank's plan, with windows of 1 to %d%s\n", VERIFY_MOST_WINDOW,
           kind_is(shape.kind, KIND_REDUCES) && algorithm_is_canonical(algorithm, shape)
               ? "; the order is canonical"
               : "");
    return COVEY_OK;
}

static covey_status answer(const struct question *q, struct tuner *tuner)
{
    char reasons[ERROR_MAX];
    struct text why = TEXT(reasons);
    struct signature signature = q->signature;
    struct choice choice = tuner_choose(tuner, &signature, &why);
    const struct plan *plan = NULL;
    TRY(tuner_plan(tuner, &choice, &signature, &plan));

    print_call(q);
    printf("algorithm  %s: %s\nwhy        %s\n", choice.name, choice.algorithm->help, reasons);
    print_slicing(q, &choice, plan);
    if (q->topo.hosts > 1)
        print_candidates(tuner, &signature);
    print_plan(q, plan);
    if (q->topo.hosts > 1)
        print_traffic(q, plan);
    return print_verdict(choice.algorithm, tuner_shape(tuner, &choice, &signature));
}

static covey_status explain(const struct question *q)
{
    struct tuner tuner;
    covey_status status =
        tuner_init(&tuner, &q->topo, &q->params, engine_limits(&q->topo), q->rank);
    if (status == COVEY_OK)
        status = answer(q, &tuner);
    tuner_destroy(&tuner);
    return status;
}

int explain_main(int argc, char **argv)
{
    struct question question = read_question(argc, argv);
    covey_status status = explain(&question);
    topo_destroy(&question.topo);
    return status == COVEY_OK ? EXIT_SUCCESS : report_failure();
}
