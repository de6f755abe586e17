#include "race.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define ROUND_SECONDS 0.004
#define RACE_SECONDS 0.8
#define LEAST_ROUNDS 7
#define LEAST_LONG_ROUNDS 3 /* where one outlasts the seconds that a course asks for */
#define MOST_ROUNDS 101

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

static double run_round(covey_comm *comm, struct course *course, int contender, long calls)
{
    must(covey_barrier(comm, NULL));
    double start = seconds_of(CLOCK_MONOTONIC);
    course->run(course, contender, calls);
    double each = (seconds_of(CLOCK_MONOTONIC) - start) / (double)calls;
    must(covey_allreduce(comm, &each, &each, 1, COVEY_FLOAT64, COVEY_MAX, NULL));
    course->check(course, contender);
    return each;
}

/* Warms the contender up, and gives the calls that fill a round. */
static long calibrate(covey_comm *comm, struct course *course, int contender, double *seconds)
{
    run_round(comm, course, contender, 1);
    for (long calls = 1;; calls *= 2) {
        *seconds = run_round(comm, course, contender, calls) * (double)calls;
        if (*seconds >= 10 * ROUND_SECONDS && calls == 1)
            return calls;
        if (*seconds >= ROUND_SECONDS &&
            run_round(comm, course, contender, calls) * (double)calls >= ROUND_SECONDS)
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
    return values[(int)(share * (count - 1) + (share > 0.5 ? 0.999 : 0))];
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

struct race_result race_on(covey_comm *comm, struct course *course)
{
    long calls[RACE_CONTENDERS];
    double per_round = 0, seconds;
    for (int c = 0; c < RACE_CONTENDERS; c++) {
        calls[c] = calibrate(comm, course, c, &seconds);
        per_round += seconds;
    }
    int rounds = (int)((course->seconds ? course->seconds : RACE_SECONDS) / per_round) | 1;
    int least = course->seconds && per_round > course->seconds ? LEAST_LONG_ROUNDS : LEAST_ROUNDS;
    rounds = rounds < least ? least : rounds > MOST_ROUNDS ? MOST_ROUNDS : rounds;

    double times[RACE_CONTENDERS][MOST_ROUNDS];
    for (int round = 0; round < rounds; round++)
        for (int turn = 0; turn < RACE_CONTENDERS; turn++) {
            int c = (round + turn) % RACE_CONTENDERS;
            times[c][round] = run_round(comm, course, c, calls[c]) * 1e6;
        }
    return summarise(times, rounds);
}

void race_heading(const char *first, const char *second)
{
    printf("%12s %12s %12s %8s %s\n", "bytes", first, second, "speed-up", "(quartiles)");
}

void race_row(const char *size, struct race_result result)
{
    printf("%12s %12.3f %12.3f %8.2f (%.2f to %.2f)\n", size, result.time[0], result.time[1],
           result.ratio, result.ratio_low, result.ratio_high);
}

/* ---- The usual course ---- */

struct track {
    struct course course;
    covey_comm *comm;
    const struct contender *contenders;
    float *inputs[RACE_CONTENDERS], *outputs[RACE_CONTENDERS];
    size_t count;
    unsigned call;
};

/* Small whole numbers, whose sum is exact in any order. */
static float value_of(unsigned call, int rank)
{
    return (float)(call % 1024 + (unsigned)rank);
}

static void check_sums(struct course *course, int contender)
{
    const struct track *track = (struct track *)course;
    const float *output = track->outputs[contender];
    float expected = 0;
    for (int rank = 0; rank < covey_size(track->comm); rank++)
        expected += value_of(track->call, rank);
    for (size_t i = 0; i < track->count; i++)
        if (output[i] != expected)
            errx(1, "%s: element %zu is %g, not %g", track->contenders[contender].name, i,
                 output[i], expected);
}

static void rewrite(float *input, size_t count, float value)
{
    for (size_t i = 0; i < count; i++)
        input[i] = value;
}

static void run_sums(struct course *course, int contender, long calls)
{
    struct track *track = (struct track *)course;
    float *input = track->inputs[contender], *output = track->outputs[contender];
    int rank = covey_rank(track->comm);
    for (long i = 0; i < calls; i++) {
        rewrite(input, track->count, value_of(++track->call, rank));
        track->contenders[contender].allreduce(input, output, track->count);
    }
}

struct race_result race(covey_comm *comm, const struct contender contenders[RACE_CONTENDERS],
                        size_t bytes)
{
    struct track track = {.course = {.run = run_sums, .check = check_sums},
                          .comm = comm,
                          .contenders = contenders,
                          .count = bytes / sizeof(float)};
    float *input = malloc(bytes), *output = malloc(bytes);
    if (!input || !output)
        errx(1, "no memory for two buffers of %zu bytes", bytes);
    for (int c = 0; c < RACE_CONTENDERS; c++) {
        float *own = contenders[c].buffers;
        track.inputs[c] = own ? own : input;
        track.outputs[c] = own ? own + track.count : output;
    }
    struct race_result result = race_on(comm, &track.course);
    free(input);
    free(output);
    return result;
}
