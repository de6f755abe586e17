/* An allreduce of small whole numbers, whose sum is exact in any order, so that every bit of it can
 * be checked. Each call ends the process on a failure. */
#ifndef BENCH_SUMS_H
#define BENCH_SUMS_H

#include <covey.h>

struct sums {
    covey_comm *comm;
    float *input, *output;
    size_t count;
    size_t round;
};

struct sums sums_make(covey_comm *comm, size_t bytes);
/* Gives the input other contents than it has had. */
void sums_rewrite(struct sums *sums);
void sums_reduce(const struct sums *sums);
void sums_check(const struct sums *sums);

#endif
