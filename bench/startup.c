/* What it costs to start a job: time, and each rank's connections and memory. The ranks share one
 * machine, and so one clock.
 *
 *     covey run -n 256 -- startup
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gauge.h"
#include "race.h"

#define COUNT (1 << 18)

enum stage { STARTED, AFTER_SMALL, AFTER_LARGE, STAGES };
enum figure { BEGAN, ENDED, READ, CONNECTIONS, MEMORY, FIGURES };

typedef double record[STAGES][FIGURES];

static covey_comm *comm;
static float buffer[COUNT];

static void allreduce(size_t count)
{
    int size = covey_size(comm);
    for (size_t i = 0; i < count; i++)
        buffer[i] = 1;
    must(covey_allreduce(comm, buffer, buffer, count, COVEY_FLOAT32, COVEY_SUM, NULL));
    for (size_t i = 0; i < count; i++)
        if (buffer[i] != (float)size)
            errx(1, "element %zu is %g, not %d", i, buffer[i], size);
}

/* A barrier would make connections of its own, so pauses keep the stages apart. */
static void run_stage(enum stage stage, double memory_before, double *figures)
{
    figures[BEGAN] = seconds_of(CLOCK_MONOTONIC);
    if (stage == STARTED)
        must(covey_comm_from_env(NULL, &comm));
    else
        allreduce(stage == AFTER_SMALL ? 2 : COUNT);
    figures[ENDED] = seconds_of(CLOCK_MONOTONIC);
    useconds_t pause = 200000 + 3000 * (useconds_t)covey_size(comm);
    usleep(pause);
    figures[CONNECTIONS] = gauge_connections();
    figures[MEMORY] = gauge_resident_mib() - memory_before;
    figures[READ] = seconds_of(CLOCK_MONOTONIC);
    usleep(pause);
}

static double over_ranks(record *records, enum stage stage, enum figure figure, double share)
{
    int size = covey_size(comm);
    double *values = malloc((size_t)size * sizeof *values);
    if (!values)
        errx(1, "no memory");
    for (int rank = 0; rank < size; rank++)
        values[rank] = records[rank][stage][figure];
    double value = quantile(values, size, share);
    free(values);
    return value;
}

static void report(record *all)
{
    static const char *const names[] = {"start-up", "8 B allreduce", "1 MiB allreduce"};
    printf("%-16s %12s %12s %12s %12s\n", "after", "ms from the", "ms from the", "connections",
           "MiB");
    printf("%-16s %12s %12s %12s %12s\n", "", "first rank", "last rank", "median, most",
           "median, most");
    for (enum stage stage = STARTED; stage < STAGES; stage++) {
        double end = over_ranks(all, stage, ENDED, 1);
        if (stage + 1 < STAGES &&
            over_ranks(all, stage, READ, 1) > over_ranks(all, stage + 1, BEGAN, 0))
            warnx("a rank went on before another was measured, so the next line may be too high");
        printf("%-16s %12.1f %12.1f %7.0f %4.0f %6.2f %5.2f\n", names[stage],
               1e3 * (end - over_ranks(all, stage, BEGAN, 0)),
               1e3 * (end - over_ranks(all, stage, BEGAN, 1)),
               over_ranks(all, stage, CONNECTIONS, 0.5), over_ranks(all, stage, CONNECTIONS, 1),
               over_ranks(all, stage, MEMORY, 0.5), over_ranks(all, stage, MEMORY, 1));
    }
}

int main(void)
{
    record own;
    for (size_t i = 0; i < COUNT; i++)
        buffer[i] = 1;
    double memory_before = gauge_resident_mib();
    for (enum stage stage = STARTED; stage < STAGES; stage++)
        run_stage(stage, memory_before, own[stage]);
    record *all = malloc((size_t)covey_size(comm) * sizeof *all);
    if (!all)
        errx(1, "no memory");
    must(covey_gather(comm, own, all, STAGES * FIGURES, COVEY_FLOAT64, 0, NULL));
    if (covey_rank(comm) == 0)
        report(all);
    free(all);
    must(covey_comm_destroy(comm));
    return 0;
}
