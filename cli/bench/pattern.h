/* The benchmark's data. Each block of each rank repeats a short random pattern of its own, so any
 * rank can work out, cheaply and to the bit, what it should receive. */
#ifndef CLI_BENCH_PATTERN_H
#define CLI_BENCH_PATTERN_H

#include "base/types.h"
#include "bench/memory.h"

/* In elements. A prime, so that data which lands a slice or a share off does not match. */
#define PATTERN_PERIOD 1021

struct pattern {
    covey_dtype dtype, wire; /* the second may be 0 */
    covey_op op;
    bool exact;   /* its floats reduce without rounding, and so to the same bits in any order */
    int sharers;  /* unless 0, each element is 0 on all of so many ranks but one, so that even a
                     wire holds every partial sum */
    size_t count; /* of a block; no more of the period than this is made */
    alignas(8) unsigned char bytes[PATTERN_PERIOD * 8];
};

/* Every rank's factor for COVEY_PREMUL_SUM. */
const union scale *pattern_scale(covey_dtype dtype);

/* These three set `bytes`, for the pattern's own type and operator. */
void pattern_of_block(struct pattern *pattern, int rank, int block);
/* That block of all ranks, reduced in the canonical order by the scalar unit. */
covey_status pattern_of_reduction(struct pattern *pattern, int ranks, int block);
void pattern_of_garbage(struct pattern *pattern);

covey_status pattern_fill(const struct pattern *pattern, const struct memory *memory, char *buffer);
/* Adds the number of elements that differ to `wrong`. An average on a wire need only be near. */
covey_status pattern_check(const struct pattern *pattern, const struct memory *memory,
                           const char *buffer, uint64_t *wrong);

#endif
