#include "bench/measure.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/types.h"
#include "bench/pattern.h"
#include "comm/comm.h"

#define TARGET_TIME (20 * MILLISECOND)
#define LEAST_ITERATIONS 5
#define MOST_ITERATIONS 20000

/* One form of one operation, as this rank calls it. */
struct trial {
    const struct bench *bench;
    const struct operation *operation;
    struct arguments arguments;
    int rank, ranks;
    size_t block_bytes;
};

struct measurement measurement_of(const struct bench *bench, const struct operation *operation,
                                  size_t bytes)
{
    int ranks = covey_size(bench->comm);
    size_t count = operation_count(operation, bytes, bench->dtype, ranks);
    size_t unit = dtype_size(bench->dtype) * operation_blocks(operation, ranks);
    return (struct measurement){.operation = operation, .count = count, .bytes = count * unit};
}

static bool trial_is(const struct trial *trial, unsigned trait)
{
    return trial->operation->traits & trait;
}

/* How many blocks this rank has on one side of the call. */
static int trial_blocks(const struct trial *trial, unsigned per_rank, unsigned root_only)
{
    if (trial_is(trial, root_only) && trial->rank != trial->bench->root)
        return 0;
    return trial_is(trial, per_rank) ? trial->ranks : 1;
}

static char *trial_block(const struct trial *trial, void *buffer, int block)
{
    return (char *)buffer + (size_t)block * trial->block_bytes;
}

static void trial_move_in_place(struct trial *trial)
{
    char *buffer = trial->arguments.recv, *own = trial_block(trial, buffer, trial->rank);
    bool splits = trial_is(trial, SEND_PER_RANK), joins = trial_is(trial, RECV_PER_RANK);
    trial->arguments.send = joins && !splits ? own : buffer;
    trial->arguments.recv = splits && !joins ? own : buffer;
}

static struct pattern trial_pattern(const struct trial *trial)
{
    const struct arguments *a = &trial->arguments;
    covey_dtype wire = trial->bench->wire;
    bool canonical = trial->bench->comm->engine.tuner.canonical;
    bool reduces = kind_is(trial->operation->kind, KIND_REDUCES);
    return (struct pattern){.dtype = a->dtype,
                            .op = reduces ? a->op : COVEY_SUM,
                            .wire = wire,
                            .exact = wire || (reduces && !canonical),
                            .sharers = wire && reduces ? trial->ranks : 0,
                            .count = a->count};
}

static covey_status trial_fill(const struct trial *trial)
{
    const struct arguments *a = &trial->arguments;
    const struct memory *memory = trial->bench->memory;
    struct pattern pattern = trial_pattern(trial);
    pattern_of_garbage(&pattern);
    for (int block = 0; block < trial_blocks(trial, RECV_PER_RANK, ROOT_RECEIVES); block++)
        TRY(pattern_fill(&pattern, memory, trial_block(trial, a->recv, block)));
    for (int block = 0; block < trial_blocks(trial, SEND_PER_RANK, ROOT_SENDS); block++) {
        pattern_of_block(&pattern, trial->rank, block);
        TRY(pattern_fill(&pattern, memory, trial_block(trial, a->send, block)));
    }
    return COVEY_OK;
}

static int trial_sender(const struct trial *trial, int block)
{
    if (trial_is(trial, RECV_PER_RANK))
        return block;
    return trial_is(trial, ROOT_SENDS) ? trial->bench->root
                                       : (trial->rank + trial->ranks - 1) % trial->ranks;
}

static covey_status trial_count_wrong(const struct trial *trial, uint64_t *wrong)
{
    const struct arguments *a = &trial->arguments;
    struct pattern pattern = trial_pattern(trial);
    int sent_block = trial_is(trial, SEND_PER_RANK) ? trial->rank : 0;
    for (int block = 0; block < trial_blocks(trial, RECV_PER_RANK, ROOT_RECEIVES); block++) {
        if (kind_is(trial->operation->kind, KIND_REDUCES))
            TRY(pattern_of_reduction(&pattern, trial->ranks, sent_block));
        else
            pattern_of_block(&pattern, trial_sender(trial, block), sent_block);
        TRY(pattern_check(&pattern, trial->bench->memory, trial_block(trial, a->recv, block),
                          wrong));
    }
    return COVEY_OK;
}

static covey_status trial_call(const struct trial *trial, int times)
{
    for (int i = 0; i < times; i++)
        TRY(operation_call(trial->operation, &trial->arguments));
    TRY(trial->bench->memory->drain());
    return covey_comm_status(trial->bench->comm);
}

/* Gives the slowest rank's nanoseconds for all the calls. */
static covey_status trial_time(const struct trial *trial, int times, int64_t *out)
{
    TRY(covey_barrier(trial->bench->comm, NULL));
    int64_t start = clock_now();
    TRY(trial_call(trial, times));
    int64_t mine = clock_now() - start;
    return covey_allreduce(trial->bench->comm, &mine, out, 1, COVEY_INT64, COVEY_MAX, NULL);
}

static covey_status trial_pick_iterations(const struct trial *trial, int *out)
{
    int64_t sample;
    TRY(trial_time(trial, 2, &sample));
    size_t fitting = (size_t)(2 * TARGET_TIME / (sample + 1));
    *out = (int)min_size(max_size(fitting, LEAST_ITERATIONS), MOST_ITERATIONS);
    return COVEY_OK;
}

/* In-place calls feed on their own results, so the check takes a call of its own, on fresh data. */
static covey_status trial_run(const struct trial *trial, struct timing *out)
{
    TRY(trial_fill(trial));
    TRY(trial_call(trial, trial->bench->warmup));
    out->iterations = trial->bench->iterations;
    if (out->iterations == 0)
        TRY(trial_pick_iterations(trial, &out->iterations));
    int64_t elapsed;
    TRY(trial_time(trial, out->iterations, &elapsed));
    out->microseconds = (double)elapsed / MICROSECOND / out->iterations;

    uint64_t wrong = 0;
    TRY(trial_fill(trial));
    TRY(trial_call(trial, 1));
    TRY(trial_count_wrong(trial, &wrong));
    return covey_allreduce(trial->bench->comm, &wrong, &out->wrong, 1, COVEY_UINT64, COVEY_SUM,
                           NULL);
}

static covey_opts opts_of(const struct bench *bench, const struct operation *operation)
{
    covey_opts opts = {
        .struct_size = sizeof opts, .stream = bench->memory->stream, .wire = bench->wire};
    if (bench->op == COVEY_PREMUL_SUM && kind_is(operation->kind, KIND_REDUCES))
        opts.scale = pattern_scale(bench->dtype);
    return opts;
}

covey_status measure(const struct bench *bench, struct measurement *measurement)
{
    static size_t counts[MAX_RANKS];
    for (size_t rank = 0; rank < LENGTH(counts); rank++)
        counts[rank] = measurement->count;
    covey_opts opts = opts_of(bench, measurement->operation);
    struct trial trial = {
        .bench = bench,
        .operation = measurement->operation,
        .arguments = {bench->comm, bench->buffers[0], bench->buffers[1], measurement->count, counts,
                      bench->dtype, bench->op, bench->root,
                      opts.stream || opts.scale || opts.wire ? &opts : NULL},
        .rank = covey_rank(bench->comm),
        .ranks = covey_size(bench->comm),
        .block_bytes = measurement->count * dtype_size(bench->dtype),
    };
    TRY(trial_run(&trial, &measurement->out_of_place));
    if (trial_is(&trial, NEVER_IN_PLACE))
        return COVEY_OK;
    trial_move_in_place(&trial);
    return trial_run(&trial, &measurement->in_place);
}
