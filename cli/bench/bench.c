/* `covey bench`: the command line, and the sweep over operations and sizes. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/params.h"
#include "base/parse.h"
#include "base/types.h"
#include "bench/report.h"
#include "commands.h"
#include "options.h"
#include "run/launch.h"

#define NO_SIZE SIZE_MAX

struct sweep {
    struct bench bench;
    struct launch launch;
    bool chosen[OPERATION_COUNT];
    size_t smallest, largest;
    int factor, device;
    bool json;
};

/* ---- The command line ---- */

static covey_status try_wire(const struct bench *bench, const struct operation *operation)
{
    return operation_check_wire(operation, bench->dtype, bench->op, bench->wire);
}

/* `all` leaves out those that have no wire, if there is to be one. */
static void choose_operation(struct sweep *sweep, const struct usage *usage, const char *name)
{
    char names[256];
    struct text text = TEXT(names);
    for (int i = 0; i < OPERATION_COUNT; i++)
        text_add(&text, "%s ", operations[i].name);
    text_add(&text, "all");
    int index = 0;
    if (parse_choice("the operation", name, names, &index) != COVEY_OK)
        options_refuse(usage, "%s", covey_last_error());
    for (int i = 0; i < OPERATION_COUNT; i++)
        sweep->chosen[i] |=
            index == i || (index == OPERATION_COUNT &&
                           try_wire(&sweep->bench, &operations[i]) != COVEY_ERR_UNSUPPORTED);
}

static void settle_sizes(struct sweep *sweep, const struct usage *usage)
{
    if (sweep->smallest == NO_SIZE)
        sweep->smallest = min_size(8, sweep->largest);
    if (sweep->largest == NO_SIZE)
        sweep->largest = max_size(32 * MIB, sweep->smallest);
    if (sweep->smallest > sweep->largest)
        options_refuse(usage, "the first size (-b %zu) is above the last (-e %zu)", sweep->smallest,
                       sweep->largest);
}

static void check_sweep(const struct sweep *sweep, const struct usage *usage)
{
    const struct bench *bench = &sweep->bench;
    int ranks = sweep->launch.ranks;
    if (!op_applies(bench->op, bench->dtype))
        options_refuse(usage, "--op %s does not apply to %s", op_table[bench->op].name,
                       dtype_table[bench->dtype].name);
    if (ranks && bench->root >= ranks)
        options_refuse(usage, "--root is %d, but the last rank is %d", bench->root, ranks - 1);
    for (int i = 0; i < OPERATION_COUNT; i++)
        if (sweep->chosen[i] && try_wire(bench, &operations[i]) != COVEY_OK)
            options_refuse(usage, "--wire: %s", covey_last_error());
    launch_check_options(&sweep->launch, usage, "--iterations sets the number of calls");
}

static void read_sweep(struct sweep *sweep, int argc, char **argv)
{
    struct bench *bench = &sweep->bench;
    const struct option_spec options[] = {
        LAUNCH_OPTIONS(sweep->launch, 1),
        {'b', "minbytes", OPTION_BYTES, &sweep->smallest, .help = "the first size (8)"},
        {'e', "maxbytes", OPTION_BYTES, &sweep->largest, .help = "the last size (32MiB)"},
        {'f', "stepfactor", OPTION_INTEGER, &sweep->factor, "from one size to the next (2)", 2,
         1 << 30},
        {'i', "iterations", OPTION_INTEGER, &bench->iterations,
         "timed calls per size (as many as take 20 ms)", 1, INT_MAX},
        {'w', "warmup", OPTION_INTEGER, &bench->warmup, "calls before those (3)", 0, INT_MAX},
        {'d', "dtype", OPTION_DTYPE, &bench->dtype, .help = "such as bf16 or int64 (float32)"},
        {0, "wire", OPTION_DTYPE, &bench->wire, .help = "a narrower type to travel in (none)"},
        {'o', "op", OPTION_OP, &bench->op, .help = "such as max or avg (sum)"},
        {'r', "root", OPTION_INTEGER, &bench->root, "for operations that have one (0)", 0,
         MAX_RANKS - 1},
        {0, "device", OPTION_DEVICE, &sweep->device,
         .help = "host or " GPU_WORD ":N (COVEY_DEVICE)"},
        {0, "json", OPTION_SWITCH, &sweep->json, .help = "print one JSON document"},
    };
    const struct usage usage = {
        .command = "bench",
        .synopsis = "[OPERATION]... [OPTION]...",
        .about =
            "Times operations over a range of sizes, and fails if a result is wrong. OPERATION is\n"
            "allreduce (the default), reduce, broadcast, reduce_scatter, allgather, gather,\n"
            "scatter, alltoall, one of the last five with a v, barrier, sendrecv, or all.\n"
            "A size is that of the larger buffer.",
        .examples = "  covey bench -n 4\n"
                    "  covey bench allgather alltoall -n 8 -b 1k -e 64M -f 4 -d bf16 --json\n"
                    "  covey bench -n 4 -o avg --wire e4m3\n"
                    "  covey run -n 4 --no-prefix -- covey bench all\n",
        .options = options,
        .option_count = LENGTH(options),
    };
    int first = options_read(&usage, argc, argv);
    sweep->chosen[0] = first == argc;
    for (int i = first; i < argc; i++)
        choose_operation(sweep, &usage, argv[i]);
    settle_sizes(sweep, &usage);
    check_sweep(sweep, &usage);
    if (bench->wire == bench->dtype)
        bench->wire = 0;
}

/* ---- One rank ---- */

static covey_status allocate_buffers(struct sweep *sweep)
{
    struct bench *bench = &sweep->bench;
    size_t ranks = (size_t)covey_size(bench->comm);
    size_t bytes = max_size(sweep->largest, ranks * dtype_size(bench->dtype));
    size_t most = bench->memory->capacity() / ranks / LENGTH(bench->buffers);
    if (bytes > most)
        return error_set(COVEY_ERR_NO_MEMORY,
                         "%zu ranks with two buffers each do not fit in %s memory: "
                         "keep the last size (-e) well below %zuM",
                         ranks, bench->memory->name, most / MIB);
    TRY(bench->memory->allocate(bytes, &bench->buffers[0]));
    return bench->memory->allocate(bytes, &bench->buffers[1]);
}

/* `report` is NULL on all ranks but one. */
static covey_status sweep_operation(const struct sweep *sweep, const struct operation *operation,
                                    struct report *report)
{
    size_t last = NO_SIZE, factor = (size_t)sweep->factor;
    for (size_t bytes = sweep->smallest;; bytes = max_size(bytes * factor, 1)) {
        struct measurement measurement = measurement_of(&sweep->bench, operation, bytes);
        if (measurement.bytes != last) {
            TRY(measure(&sweep->bench, &measurement));
            if (report)
                report_add(report, &measurement);
        }
        last = measurement.bytes;
        if (bytes == sweep->largest || bytes > sweep->largest / factor)
            return COVEY_OK;
    }
}

static covey_status sweep_all(struct sweep *sweep)
{
    TRY(allocate_buffers(sweep));
    struct report own = {.bench = &sweep->bench, .json = sweep->json};
    struct report *report = covey_rank(sweep->bench.comm) == 0 ? &own : NULL;
    if (report)
        report_begin(report);
    covey_status status = COVEY_OK;
    for (int i = 0; i < OPERATION_COUNT && status == COVEY_OK; i++)
        if (sweep->chosen[i])
            status = sweep_operation(sweep, &operations[i], report);
    if (report)
        report_end(report, status == COVEY_OK);
    if (status == COVEY_OK && own.wrong)
        return error_set(COVEY_ERR_MISMATCH, "%llu elements were wrong",
                         (unsigned long long)own.wrong);
    return status;
}

static covey_status join(struct bench *bench, int device)
{
    struct params params;
    TRY(params_read(&params));
    device = device ? device : params.device;
    TRY(covey_comm_from_env(COVEY_CONFIG(.name = "bench", .device = device), &bench->comm));
    return device == COVEY_HOST ? COVEY_OK : gpu_memory_open(device, &bench->memory);
}

static int run_as_rank(struct sweep *sweep)
{
    struct bench *bench = &sweep->bench;
    covey_status status = join(bench, sweep->device);
    if (status == COVEY_OK)
        status = sweep_all(sweep);
    if (status != COVEY_OK)
        fprintf(stderr, "covey bench: %s\n", covey_last_error());
    covey_comm_destroy(bench->comm);
    for (size_t i = 0; i < LENGTH(bench->buffers); i++)
        bench->memory->release(bench->buffers[i]);
    return status == COVEY_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

int bench_main(int argc, char **argv)
{
    struct sweep sweep = {
        .bench = {.memory = &host_memory, .dtype = COVEY_FLOAT32, .op = COVEY_SUM, .warmup = 3},
        .launch = launch_default("covey bench"),
        .smallest = NO_SIZE,
        .largest = NO_SIZE,
        .factor = 2,
    };
    read_sweep(&sweep, argc, argv);
    if (launch_is_due(&sweep.launch))
        return launch_self(sweep.launch, argc, argv);
    return run_as_rank(&sweep);
}
