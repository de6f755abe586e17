/* What docs/narrow.md says that a call on a narrow wire gives where the canonical order holds. It
 * is written from that page, in doubles, and shares no code with the library. */
#ifndef SUPPORT_NARROW_MODEL_H
#define SUPPORT_NARROW_MODEL_H

#include "support/check.h"

enum narrow_verb {
    NARROW_ALLREDUCE,
    NARROW_REDUCE_SCATTER,
    NARROW_ALLGATHER,
    NARROW_ALLTOALL,
    NARROW_VERBS
};

struct narrow_call {
    enum narrow_verb verb;
    covey_dtype dtype, wire;
    covey_op op;
    size_t count;
    uint64_t seed;
    bool in_place;
};

size_t narrow_input_count(const struct narrow_call *call, int size);
size_t narrow_output_count(const struct narrow_call *call, int size);
/* COVEY_PREMUL_SUM's. */
float narrow_factor(int rank);

/* As floats, which fit the call's type. The caller frees them. */
float *narrow_input(const struct narrow_call *call, int rank, int size);
float *narrow_expected(const struct narrow_call *call, int rank, int size);

#endif
