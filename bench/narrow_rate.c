/* A float32 allreduce on each narrow wire, in turns with one at full width. network.sh starts the
 * ranks. A time is the slowest rank's, and the median of the rounds. Every result is checked.
 *
 *     narrow_rate LABEL BYTES
 */
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "race.h"

#define ROUNDS 7

static const struct wire {
    covey_dtype type;
    double step; /* of its grid, relative to a value */
} wires[] = {{COVEY_FLOAT32, 0x1p-23},
             {COVEY_BFLOAT16, 0x1p-7},
             {COVEY_FLOAT16, 0x1p-10},
             {COVEY_FLOAT8_E4M3, 0x1p-3},
             {COVEY_FLOAT8_E5M2, 0x1p-2}};
enum { WIRES = sizeof wires / sizeof *wires };

static float term(size_t i, int round)
{
    return 1 + (float)((i + (size_t)round) % 1009) / 1009;
}

/* On its way a term is rounded three times at most: alone, in its host's sum and in the result. */
static double time_call(covey_comm *comm, struct wire wire, float *x, size_t count, int round)
{
    double size = covey_size(comm), drift = 0;
    for (size_t i = 0; i < count; i++)
        x[i] = term(i, round);
    must(covey_barrier(comm, NULL));
    double start = seconds_of(CLOCK_MONOTONIC);
    must(covey_allreduce(comm, x, x, count, COVEY_FLOAT32, COVEY_SUM,
                         COVEY_OPTS(.wire = wire.type, .seed = (uint64_t)round)));
    double time = seconds_of(CLOCK_MONOTONIC) - start;
    must(covey_allreduce(comm, &time, &time, 1, COVEY_FLOAT64, COVEY_MAX, NULL));
    for (size_t i = 0; i < count; i++) {
        double error = x[i] / (size * term(i, round)) - 1;
        if (!(fabs(error) < 4 * wire.step))
            errx(1, "element %zu is off by %g", i, error);
        drift += error / (double)count;
    }
    if (wire.type != COVEY_FLOAT32 && fabs(drift) > 5 * wire.step / sqrt((double)count))
        errx(1, "the mean is off by %g", drift);
    return time;
}

int main(int argc, char **argv)
{
    covey_comm *comm;
    double times[WIRES][ROUNDS];
    if (argc != 3)
        errx(2, "give a label and bytes");
    size_t count = bytes_from(argv[2]) / sizeof(float);
    float *x = malloc(count * sizeof *x);
    if (!x)
        errx(1, "out of memory");
    must(covey_comm_from_env(NULL, &comm));
    for (int round = 0; round <= ROUNDS; round++) /* the last overwrites the first, a warm-up */
        for (int w = 0; w < WIRES; w++)
            times[w][round % ROUNDS] = time_call(comm, wires[w], x, count, round);
    double full = quantile(times[0], ROUNDS, 0.5);
    for (int w = 0; covey_rank(comm) == 0 && w < WIRES; w++) {
        double time = quantile(times[w], ROUNDS, 0.5);
        printf("%-*s %7.1f (%.2f)%s", w ? 0 : 6, w ? "" : argv[1], time * 1e3, full / time,
               w + 1 < WIRES ? "" : "\n");
    }
    must(covey_comm_destroy(comm));
    free(x);
    return 0;
}
