#include "race.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define ROUND_SECONDS 0.004
#define RACE_SECONDS 0.8
#define LEAST_ROUNDS 7
#define MOST_ROUNDS 101

struct track {
    covey_comm *comm;
    float *input, *output;
    size_t count;
    unsigned call;
};

void must(covey_status status)
{
    if (status == COVEY_OK)
        return;
    fprintf(stderr, "%s\n", covey_last_error());
    exit(1);
}

double seconds_of(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

size_t bytes_from(const char *text)
{
    char *end;
    size_t bytes = strtoul(text, &end, 10);
    if (*end || bytes == 0 || bytes % sizeof(float) || bytes > 1U << 30) {
        fprintf(stderr, "\"%s\" is no size: give bytes, a multiple of 4 up to 2^30\n", text);
        exit(2);
    }
    return bytes;
}

/* Small whole numbers, whose sum is exact in any order. */
static float value_of(unsigned call, int rank)
{
    return (float)(call % 1024 + (unsigned)rank);
}

static void check(const struct track *track, const char *name)
{
    float expected = 0;
    for (int rank = 0; rank < covey_size(track->comm); rank++)
        expected += value_of(track->call, rank);
    for (size_t i = 0; i < track->count; i++)
        if (track->output[i] != expected) {
            fprintf(stderr, "%s: element %zu is %g, not %g\n", name, i, track->output[i], expected);
            exit(1);
        }
}

static void rewrite(float *input, size_t count, float value)
{
    for (size_t i = 0; i < count; i++)
        input[i] = value;
}

static double run_round(struct track *track, const struct contender *contender, long calls)
{
    int rank = covey_rank(track->comm);
    must(covey_barrier(track->comm, NULL));
    double start = seconds_of(CLOCK_MONOTONIC);
    for (long i = 0; i < calls; i++) {
        rewrite(track->input, track->count, value_of(++track->call, rank));
        contender->allreduce(track->input, track->output, track->count);
    }
    double each = (seconds_of(CLOCK_MONOTONIC) - start) / (double)calls;
    must(covey_allreduce(track->comm, &each, &each, 1, COVEY_FLOAT64, COVEY_MAX, NULL));
    check(track, contender->name);
    return each;
}

/* Warms the contender up, and gives the calls that fill a round. */
static long calibrate(struct track *track, const struct contender *contender, double *seconds)
{
    run_round(track, contender, 1);
    for (long calls = 1;; calls *= 2) {
        *seconds = run_round(track, contender, calls) * (double)calls;
        if (*seconds >= ROUND_SECONDS &&
            run_round(track, contender, calls) * (double)calls >= ROUND_SECONDS)
            return calls;
    }
}

static int ascending(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

double quantile(double *values, int count, double share)
{
    qsort(values, (size_t)count, sizeof *values, ascending);
    return values[(int)(share * (count - 1))];
}

static struct race_result summarise(double times[RACE_CONTENDERS][MOST_ROUNDS], int rounds)
{
    double ratios[MOST_ROUNDS], differences[MOST_ROUNDS];
    for (int round = 0; round < rounds; round++) {
        ratios[round] = times[1][round] / times[0][round];
        differences[round] = times[0][round] - times[1][round];
    }
    return (struct race_result){
        .time = {quantile(times[0], rounds, 0.5), quantile(times[1], rounds, 0.5)},
        .ratio = quantile(ratios, rounds, 0.5),
        .ratio_low = quantile(ratios, rounds, 0.25),
        .ratio_high = quantile(ratios, rounds, 0.75),
        .difference = quantile(differences, rounds, 0.5),
    };
}

struct race_result race(covey_comm *comm, const struct contender contenders[RACE_CONTENDERS],
                        size_t bytes)
{
    struct track track = {comm, malloc(bytes), malloc(bytes), bytes / sizeof(float), 0};
    if (!track.input || !track.output) {
        fprintf(stderr, "no memory for two buffers of %zu bytes\n", bytes);
        exit(1);
    }
    long calls[RACE_CONTENDERS];
    double per_round = 0, seconds;
    for (int c = 0; c < RACE_CONTENDERS; c++) {
        calls[c] = calibrate(&track, &contenders[c], &seconds);
        per_round += seconds;
    }
    int rounds = (int)(RACE_SECONDS / per_round) | 1;
    rounds = rounds < LEAST_ROUNDS ? LEAST_ROUNDS : rounds > MOST_ROUNDS ? MOST_ROUNDS : rounds;

    double times[RACE_CONTENDERS][MOST_ROUNDS];
    for (int round = 0; round < rounds; round++)
        for (int turn = 0; turn < RACE_CONTENDERS; turn++) {
            int c = (round + turn) % RACE_CONTENDERS;
            times[c][round] = run_round(&track, &contenders[c], calls[c]) * 1e6;
        }
    free(track.input);
    free(track.output);
    return summarise(times, rounds);
}
