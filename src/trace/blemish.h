/* The first NaN that COVEY_CHECK_NAN has found in a rank's inputs. Plain C, for the kernels too. */
#ifndef TRACE_BLEMISH_H
#define TRACE_BLEMISH_H

#include "base/types.h"

/* Starts as zeroes. Several threads of one kernel may fill it in, for the same call. */
struct blemish {
    uint64_t signature[3], element;
    int64_t found_at;  /* since 1970, by the finder's clock */
    uint64_t is_found; /* set last */
};

/* An element is a NaN if its bits, less the sign, are above this. 0 for a type that has none. */
PORTABLE uint64_t blemish_threshold(int dtype)
{
    switch (dtype) {
    case COVEY_FLOAT8_E4M3:
        return 0x7E;
    case COVEY_FLOAT8_E5M2:
        return 0x7C;
    case COVEY_FLOAT16:
        return 0x7C00;
    case COVEY_BFLOAT16:
        return 0x7F80;
    case COVEY_FLOAT32:
        return 0x7F800000;
    case COVEY_FLOAT64:
        return 0x7FF0000000000000;
    default:
        return 0;
    }
}

#endif
