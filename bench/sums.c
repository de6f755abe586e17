#include "sums.h"

#include <err.h>
#include <stdlib.h>

#include "race.h"

/* A prime, so that data which lands whole stripes away from its place is wrong. */
#define PERIOD 65521

struct sums sums_make(covey_comm *comm, size_t bytes)
{
    struct sums sums = {comm, malloc(bytes), malloc(bytes), bytes / sizeof(float)};
    if (!sums.input || !sums.output)
        errx(1, "no memory for two buffers of %zu bytes", bytes);
    return sums;
}

void sums_rewrite(struct sums *sums)
{
    size_t first = (size_t)covey_rank(sums->comm) + ++sums->round % PERIOD;
    for (size_t i = 0; i < sums->count; i++)
        sums->input[i] = (float)(first + i % PERIOD);
}

void sums_reduce(const struct sums *sums)
{
    must(covey_allreduce(sums->comm, sums->input, sums->output, sums->count, COVEY_FLOAT32,
                         COVEY_SUM, NULL));
}

void sums_check(const struct sums *sums)
{
    size_t ranks = (size_t)covey_size(sums->comm);
    for (size_t i = 0; i < sums->count; i++) {
        size_t sum = ranks * (sums->round % PERIOD + i % PERIOD) + ranks * (ranks - 1) / 2;
        if (sums->output[i] != (float)sum)
            errx(1, "element %zu is %g, not %zu", i, sums->output[i], sum);
    }
}
