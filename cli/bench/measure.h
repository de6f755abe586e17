/* Times one operation at one size, and checks its result. All ranks get the same figures. */
#ifndef CLI_BENCH_MEASURE_H
#define CLI_BENCH_MEASURE_H

#include "bench/memory.h"
#include "bench/operation.h"

struct bench {
    covey_comm *comm;
    const struct memory *memory;
    void *buffers[2];        /* each holds the largest size */
    covey_dtype dtype, wire; /* the second may be 0 */
    covey_op op;
    int root, warmup;
    int iterations; /* 0 picks as many as take about 20 ms */
};

struct timing {
    int iterations;      /* 0 if the operation has no such form */
    double microseconds; /* per call, on the slowest rank */
    uint64_t wrong;      /* elements, on all ranks together */
};

struct measurement {
    const struct operation *operation;
    size_t count, bytes; /* of one block, and of the larger buffer */
    struct timing out_of_place, in_place;
};

/* Its size is `bytes`, rounded as by operation_count. */
struct measurement measurement_of(const struct bench *bench, const struct operation *operation,
                                  size_t bytes);

covey_status measure(const struct bench *bench, struct measurement *measurement);

#endif
