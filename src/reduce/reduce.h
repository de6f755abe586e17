/* Element kernels. A combine reads k sources, reduces them as the canonical tree, and writes the
 * result to m destinations. Every vector unit gives the scalar unit's bits (any NaN counts as equal
 * to any other), at any count and for buffers that are merely element-aligned. No kernel touches a
 * byte outside its buffers, and no result depends on the caller's floating-point mode.
 *
 * A destination may start at the same address as a source whose elements are at least as wide;
 * otherwise none overlap. k and m are between 1 and HOST_MAX_RANKS. */
#ifndef REDUCE_REDUCE_H
#define REDUCE_REDUCE_H

#include "base/common.h"
#include "base/types.h"
#include "reduce/grid.h"

/* In the order of COVEY_VECTOR's choices. */
enum vector_unit {
    VECTOR_AUTO,
    VECTOR_SCALAR,
    VECTOR_AVX2,
    VECTOR_AVX512,
    VECTOR_NEON,
    VECTOR_END
};

enum combine_hint {
    /* The last destination is too large to stay in cache: write it with non-temporal stores. They
     * are fenced before the kernel returns. */
    COMBINE_STREAM_LAST = 1,
    /* Leaves that fence to the caller, who has more to write. */
    COMBINE_UNFENCED = 2,
};

/* The common case: every operand has the call's own type, and the op needs no scale or divisor. */
typedef void reduce_fn(void *const *destinations, int m, const void *const *sources, int k,
                       size_t count, unsigned hints);
typedef void copy_fn(void *const *destinations, int m, const void *source, size_t bytes,
                     unsigned hints);

/* The passes that reduce_combine is made of. They expect the standard floating-point mode. */
typedef void convert_fn(void *to, const void *from, size_t count);
typedef void adjust_fn(void *to, const void *from, size_t count, double operand);
/* All of them at once, for a sum. Starts at element `at`, where a streamed destination is aligned
 * to a cache line, and returns where it stopped: less than a few vectors short of the end. */
struct combine;
typedef size_t fused_fn(const struct combine *combine, size_t at);

/* The passes of a narrow wire; see coding.h. Only the scalar unit takes a part of a block. */
struct codes {
    char *codes;
    uint8_t *floors; /* of float8's blocks */
};

#define NOISE_UNIT 256 /* elements; a unit may draw for the next multiple */
typedef void noise_fn(uint16_t *to, struct dice dice, size_t count);
typedef void encode_fn(struct codes to, const float *from, const uint16_t *noise, size_t count);
typedef void decode_fn(float *to, struct codes from, size_t count);

struct reducer {
    const char *name;
    copy_fn *copy;
    /* NULL where the op does not apply. COVEY_AVG and COVEY_PREMUL_SUM have the sum's kernel. */
    reduce_fn *kernels[DTYPE_END][OP_END];
    convert_fn *widen[DTYPE_END], *narrow[DTYPE_END];   /* narrow floats, to and from float32 */
    adjust_fn *multiply[DTYPE_END], *divide[DTYPE_END]; /* float32 and float64 */
    fused_fn *fused_sum[DTYPE_END];                     /* NULL where the unit has none */
    noise_fn *noise;
    encode_fn *encode[DTYPE_END];
    decode_fn *decode[DTYPE_END]; /* float8 */
};

/* The kernels of one unit, or NULL if this processor lacks it. VECTOR_AUTO gives the best. */
const struct reducer *reducer_get(enum vector_unit unit);

enum operand_trait {
    OPERAND_WIDE = 1,    /* holds dtype_wide(dtype), where others hold dtype */
    OPERAND_SCALED = 2,  /* a source that is first multiplied by `scale`, in the wide type */
    OPERAND_CODED = 4,   /* holds the wire's codes, in weighed_bytes */
    OPERAND_ROUNDED = 8, /* a source that is then rounded to the wire, as this rank's term */
    OPERAND_SHRUNK = 16, /* coded, and divided by the narrowing's `shrink` */
};

/* What a narrow wire adds to a combine. Coded destinations need a result that is on the wire's
 * grid, since it was rounded here or before. */
struct narrowing {
    covey_dtype wire;
    covey_dtype result; /* to which the tree's result is rounded at last, or 0 */
    struct dice dice;   /* a term's; the result has them for `hop` */
    uint32_t hop;
    uint32_t shrink; /* a power of two. Either all destinations are shrunk, or none */
};

/* The general case. */
struct combine {
    covey_dtype dtype;
    covey_op op;
    int k, m;
    const void *const *sources;
    void *const *destinations;
    const uint8_t *source_traits, *destination_traits; /* one for each operand, or NULL for none */
    size_t count;
    union scale scale;
    int divisor; /* above 1: the tree's result is divided by it, in the wide type */
    unsigned hints;
    struct narrowing narrowing; /* or zeroes */
};

void reduce_combine(const struct reducer *reducer, const struct combine *combine);

/* The element at `factor`, in host memory, widened exactly if it is a narrow float. */
union scale reduce_read_scale(covey_dtype dtype, const void *factor);

#endif
