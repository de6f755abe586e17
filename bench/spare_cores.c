/* What a rank makes of cores that it has to spare.
 *
 *     covey run -n 2 --bind --no-prefix -- spare_cores
 *
 * It races an allreduce with helper threads against one without, runs one behind a computation, and
 * then leaves the communicators idle. The input is rewritten before each call, outside its time. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "race.h"
#include "sums.h"

#define MIB ((size_t)1 << 20)
#define ROUNDS 15
#define IDLE_SECONDS 5

static covey_comm *shared, *alone;

enum manner { BLOCKING = 1, COMPUTING = 2, OVERLAPPED = BLOCKING | COMPUTING };

/* Keeps one core busy, and needs no memory. */
static void compute(long steps)
{
    volatile double sink;
    double x = 1;
    for (long i = 0; i < steps; i++)
        x = x * 0.999999 + 0.5;
    sink = x;
    (void)sink;
}

/* Milliseconds, on the slowest rank. */
static double time_call(struct sums *sums, enum manner manner, long steps)
{
    covey_request *request = NULL;
    sums_rewrite(sums);
    must(covey_barrier(alone, NULL));
    double start = seconds_of(CLOCK_MONOTONIC);
    if (manner & BLOCKING)
        must(covey_allreduce(sums->comm, sums->input, sums->output, sums->count, COVEY_FLOAT32,
                             COVEY_SUM,
                             manner == OVERLAPPED ? COVEY_OPTS(.request = &request) : NULL));
    if (manner & COMPUTING)
        compute(steps);
    if (request)
        must(covey_wait(request));
    double time = (seconds_of(CLOCK_MONOTONIC) - start) * 1e3;
    must(covey_allreduce(alone, &time, &time, 1, COVEY_FLOAT64, COVEY_MAX, NULL));
    if (manner & BLOCKING)
        sums_check(sums);
    return time;
}

static void print_spread(const char *what, double *values, const char *unit)
{
    if (covey_rank(alone) == 0)
        printf("  %-28s %8.2f%s (quartiles %.2f to %.2f)\n", what, quantile(values, ROUNDS, 0.5),
               unit, quantile(values, ROUNDS, 0.25), quantile(values, ROUNDS, 0.75));
}

static void race_helpers(size_t mib)
{
    struct sums sums = sums_make(alone, mib * MIB);
    double one[ROUNDS], all[ROUNDS], ratios[ROUNDS];
    for (int round = -1; round < ROUNDS; round++) {
        int at = round < 0 ? 0 : round;
        sums.comm = alone;
        one[at] = time_call(&sums, BLOCKING, 0);
        sums.comm = shared;
        all[at] = time_call(&sums, BLOCKING, 0);
        ratios[at] = one[at] / all[at];
    }
    if (covey_rank(alone) == 0)
        printf("An allreduce of %zu MiB\n", mib);
    print_spread("with one thread", one, " ms");
    print_spread("with helpers", all, " ms");
    print_spread("times as fast", ratios, "");
    free(sums.input);
    free(sums.output);
}

/* The computation lasts about a quarter longer than the call. */
static void race_overlap(size_t mib)
{
    struct sums sums = sums_make(alone, mib * MIB);
    double call[ROUNDS], work[ROUNDS], both[ROUNDS], hidden[ROUNDS];
    long steps = 1000000;
    time_call(&sums, OVERLAPPED, 0);
    steps = (long)(1.25 * (double)steps * time_call(&sums, BLOCKING, 0) /
                   time_call(&sums, COMPUTING, steps));
    for (int round = 0; round < ROUNDS; round++) {
        call[round] = time_call(&sums, BLOCKING, 0);
        work[round] = time_call(&sums, COMPUTING, steps);
        both[round] = time_call(&sums, OVERLAPPED, steps);
        hidden[round] = 100 * (call[round] + work[round] - both[round]) / call[round];
    }
    if (covey_rank(alone) == 0)
        printf("An allreduce of %zu MiB as a request\n", mib);
    print_spread("the call alone", call, " ms");
    print_spread("the computation alone", work, " ms");
    print_spread("both", both, " ms");
    print_spread("hidden", hidden, "%");
    free(sums.input);
    free(sums.output);
}

static void measure_idling(void)
{
    usleep(100000);
    double start = seconds_of(CLOCK_PROCESS_CPUTIME_ID);
    sleep(IDLE_SECONDS);
    double share = 100 * (seconds_of(CLOCK_PROCESS_CPUTIME_ID) - start) / IDLE_SECONDS;
    must(covey_allreduce(alone, &share, &share, 1, COVEY_FLOAT64, COVEY_MAX, NULL));
    if (covey_rank(alone) == 0)
        printf("A process with two idle communicators uses %.3f%% of a core\n", share);
}

int main(void)
{
    must(covey_comm_from_env(NULL, &shared));
    setenv("COVEY_THREADS", "1", 1);
    must(covey_comm_split(shared, 0, 0, NULL, &alone));
    race_helpers(1);
    race_helpers(16);
    race_helpers(128);
    race_overlap(64);
    measure_idling();
    must(covey_comm_destroy(alone));
    must(covey_comm_destroy(shared));
    return 0;
}
