/* Times contenders on one loop: rewrite the input, then a float32 sum allreduce, on malloc buffers.
 * They take turns in short rounds, so that a machine which changes speed slows all alike. A round's
 * time is its slowest rank's, includes the rewriting, and ends with a check of the result. */
#ifndef BENCH_RACE_H
#define BENCH_RACE_H

#include <covey.h>
#include <time.h>

#define RACE_CONTENDERS 2

struct contender {
    const char *name;
    void (*allreduce)(const float *input, float *output, size_t count);
};

/* Microseconds per call. Each is the median over the rounds. */
struct race_result {
    double time[RACE_CONTENDERS];
    double ratio, ratio_low, ratio_high; /* the second's time over the first's, and its quartiles */
    double difference;                   /* the first's time less the second's */
};

/* `comm` keeps the ranks in step between rounds. Ends the process on any failure. */
struct race_result race(covey_comm *comm, const struct contender contenders[RACE_CONTENDERS],
                        size_t bytes);

/* Ends the process unless `status` is COVEY_OK. */
void must(covey_status status);

double seconds_of(clockid_t clock);
/* A buffer's size, from the command line. */
size_t bytes_from(const char *text);
/* Sorts the values, and gives the one that `share` of the others lie below. */
double quantile(double *values, int count, double share);

#endif
