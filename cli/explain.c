/* `covey explain`: what the library would do for one call, and why. It starts no rank. */
#include <stdio.h>
#include <stdlib.h>

#include "algo/algorithm.h"
#include "algo/tuner.h"
#include "base/error.h"
#include "base/parse.h"
#include "base/types.h"
#include "commands.h"
#include "exec/engine.h"
#include "options.h"
#include "plan/print.h"
#include "plan/verify.h"

/* The verifier holds all ranks' plans, which grow with the square of the ranks. */
#define MOST_VERIFIED_RANKS 256

struct question {
    enum call_kind kind;
    int ranks, rank, root, cores;
    size_t bytes;
    covey_dtype dtype;
    covey_op op;
};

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

static void check_question(const struct usage *usage, const struct question *q)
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
}

static struct question read_question(int argc, char **argv)
{
    struct question q = {.ranks = 4, .bytes = MIB, .dtype = COVEY_FLOAT32, .op = COVEY_SUM};
    const struct option_spec options[] = {
        {'n', "ranks", OPTION_INTEGER, &q.ranks, "how many ranks (4)", 1, HOST_MAX_RANKS},
        {'b', "bytes", OPTION_BYTES, &q.bytes,
         .help = "the call's count as a size; of one block, where there are several (1MiB)"},
        {'d', "dtype", OPTION_DTYPE, &q.dtype, .help = "the type of the elements (float32)"},
        {'o', "op", OPTION_OP, &q.op, .help = "the operator of a reduction (sum)"},
        {'r', "root", OPTION_INTEGER, &q.root, "the call's root (0)", 0, HOST_MAX_RANKS - 1},
        {0, "rank", OPTION_INTEGER, &q.rank, "whose plan to show (0)", 0, HOST_MAX_RANKS - 1},
        {0, "cores", OPTION_INTEGER, &q.cores, "the cores that the ranks share (this machine's)", 1,
         CPU_SETSIZE},
    };
    const struct usage usage = {
        .command = "explain",
        .synopsis = "OPERATION [OPTION]...",
        .about = "Shows the algorithm that a collective on host memory would use, why, one rank's\n"
                 "plan, and the verifier's verdict on all ranks' plans. COVEY_* variables apply.",
        .examples = "  covey explain allreduce -n 8 --bytes 1MiB --dtype bf16\n"
                    "  COVEY_ALGO=tree covey explain reduce -n 6 --root 2 --rank 2\n",
        .options = options,
        .option_count = LENGTH(options),
    };
    int first = options_read(&usage, argc, argv);
    q.kind = read_kind(&usage, argc - first, argv + first);
    check_question(&usage, &q);
    return q;
}

static struct signature signature_of(const struct question *q)
{
    bool counted = !kind_is(q->kind, KIND_NO_DATA | KIND_PAIRWISE);
    return (struct signature){.kind = q->kind,
                              .count = counted ? q->bytes / dtype_size(q->dtype) : 0,
                              .root = kind_is(q->kind, KIND_ROOTED) ? q->root : 0,
                              .dtype = kind_is(q->kind, KIND_NO_DATA) ? 0 : q->dtype,
                              .op = kind_is(q->kind, KIND_REDUCES) ? q->op : 0};
}

/* As if every rank were started like this process. */
static struct topo topo_of(const struct question *q)
{
    static struct topo_local locals[HOST_MAX_RANKS];
    topo_probe(&locals[0]);
    for (int rank = 1; rank < q->ranks; rank++)
        locals[rank] = locals[0];
    struct topo topo;
    (void)topo_merge(locals, q->ranks, &topo);
    if (q->cores) {
        topo.cores = q->cores;
        topo.crowded = q->cores < q->ranks;
    }
    return topo;
}

static void print_call(const struct question *q)
{
    printf("call       %s", kind_name(q->kind));
    if (!kind_is(q->kind, KIND_NO_DATA))
        printf(" of %zu x %s", q->bytes / dtype_size(q->dtype), dtype_table[q->dtype].name);
    if (kind_is(q->kind, KIND_REDUCES))
        printf(", %s", op_table[q->op].name);
    if (kind_is(q->kind, KIND_ROOTED))
        printf(", root %d", q->root);
    putchar('\n');
}

static void print_slicing(const struct question *q, const struct choice *choice,
                          const struct plan *plan)
{
    if (kind_is(q->kind, KIND_NO_DATA))
        return;
    size_t count = q->bytes / dtype_size(q->dtype);
    struct layout layout = plan_layout(plan, (struct layout){.total = count, .stride = count});
    size_t longest = layout_chunk(&layout, 0).count;
    printf("slices     %zu, of up to %zu elements of each chunk, with a window of %u\n",
           divide_up(longest, choice->slice), choice->slice, choice->window);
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
           kind_is(shape.kind, KIND_REDUCES) && algorithm->canonical ? "; the order is canonical"
                                                                     : "");
    return COVEY_OK;
}

static covey_status answer(const struct question *q, struct tuner *tuner)
{
    char reasons[ERROR_MAX];
    struct text why = TEXT(reasons);
    struct signature signature = signature_of(q);
    struct choice choice = tuner_choose(tuner, &signature, &why);
    const struct plan *plan = NULL;
    TRY(tuner_plan(tuner, &choice, &signature, &plan));

    print_call(q);
    printf("algorithm  %s: %s\nwhy        %s\n", choice.name, choice.algorithm->help, reasons);
    print_slicing(q, &choice, plan);
    printf("\nplan of rank %d: ", q->rank);
    plan_print(stdout, plan);
    putchar('\n');
    return print_verdict(choice.algorithm, shape_of(&signature, &tuner->topo));
}

static covey_status explain(const struct question *q)
{
    struct params params;
    struct tuner tuner;
    struct topo topo = topo_of(q);
    TRY(params_read(&params));
    TRY(tuner_init(&tuner, &topo, &params, engine_limits(), q->rank));
    covey_status status = answer(q, &tuner);
    tuner_destroy(&tuner);
    return status;
}

int explain_main(int argc, char **argv)
{
    struct question question = read_question(argc, argv);
    if (explain(&question) == COVEY_OK)
        return EXIT_SUCCESS;
    fprintf(stderr, "covey explain: %s\n", covey_last_error());
    return EXIT_FAILURE;
}
