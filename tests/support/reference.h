/* What covey.h promises of elements and reductions, written for clarity and sharing no code with
 * the library. An element is held as its bits, in the low end of 64. */
#ifndef SUPPORT_REFERENCE_H
#define SUPPORT_REFERENCE_H

#include <stdbool.h>

#include "covey.h"

#define EACH_DTYPE(dtype) for (covey_dtype dtype = COVEY_INT8; (dtype) <= COVEY_BOOL; (dtype)++)
#define EACH_OP(op) for (covey_op op = COVEY_SUM; (op) <= COVEY_XOR; (op)++)

size_t reference_size(covey_dtype dtype);
const char *reference_dtype_name(covey_dtype dtype);
const char *reference_op_name(covey_op op);
bool reference_applies(covey_op op, covey_dtype dtype);
/* The type of COVEY_PREMUL_SUM's factor, without COVEY_SCALE_IS_ELEMENT. */
covey_dtype reference_scale_dtype(covey_dtype dtype);

/* Between a float type and double. Encoding rounds to nearest even, and saturates float8. */
double reference_decode(covey_dtype dtype, uint64_t bits);
uint64_t reference_encode(covey_dtype dtype, double value);

/* Equal bits, or both NaN. */
bool reference_same(covey_dtype dtype, uint64_t a, uint64_t b);

/* The canonical reduction of one element per rank. Only COVEY_PREMUL_SUM reads `scales`, which are
 * elements of reference_scale_dtype. */
uint64_t reference_reduce(covey_dtype dtype, covey_op op, const uint64_t *terms,
                          const uint64_t *scales, int ranks);

/* Whether that result depends on the order in which terms are paired. */
bool reference_rounds(covey_dtype dtype, covey_op op);
/* Whether some order could give `result`, by a bound on rounding errors. A sum that is exact in
 * every order gets no slack. */
bool reference_admits(covey_dtype dtype, covey_op op, const uint64_t *terms, const uint64_t *scales,
                      int ranks, uint64_t result);

/* Rank `rank`'s term of the element that `seed` stands for. Some elements have terms that round or
 * cancel, so that the order of operations shows; others have zeros, subnormals, extremes or NaN. */
uint64_t reference_input(covey_dtype dtype, uint64_t seed, int rank);

#endif
