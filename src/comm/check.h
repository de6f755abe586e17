/* Checks a call's arguments, and says what is wrong with them. The tests that every call passes are
 * inline; the sentences are not. */
#ifndef COMM_CHECK_H
#define COMM_CHECK_H

#include "base/error.h"
#include "comm/comm.h"

covey_status refuse_dtype(covey_dtype dtype) __attribute__((cold));
covey_status refuse_op(covey_dtype dtype, covey_op op) __attribute__((cold));
covey_status refuse_rank(const char *role, int rank, int size) __attribute__((cold));
covey_status refuse_buffer(const char *name, const void *base, size_t count, size_t blocks,
                           covey_dtype dtype) __attribute__((cold));
covey_status refuse_overlap(enum call_kind kind) __attribute__((cold));

static ALWAYS_INLINE covey_status check_elements(enum call_kind kind, covey_dtype dtype,
                                                 covey_op op)
{
    if (UNLIKELY(!dtype_valid(dtype)))
        return refuse_dtype(dtype);
    if (kind_is(kind, KIND_REDUCES) && UNLIKELY(!op_valid(op) || !op_applies(op, dtype)))
        return refuse_op(dtype, op);
    return COVEY_OK;
}

static ALWAYS_INLINE covey_status check_rank(const char *role, int rank, int size)
{
    return LIKELY(rank >= 0 && rank < size) ? COVEY_OK : refuse_rank(role, rank, size);
}

static ALWAYS_INLINE bool buffer_fits(const void *base, size_t count, size_t blocks, size_t width)
{
    size_t bytes;
    return !__builtin_mul_overflow(count, blocks * width, &bytes) &&
           (bytes | (uintptr_t)base | ((uintptr_t)base + bytes)) <= PTRDIFF_MAX;
}

/* A buffer of `blocks` times `count` elements. */
static ALWAYS_INLINE covey_status check_buffer(const char *name, const void *base, size_t count,
                                               size_t blocks, covey_dtype dtype)
{
    size_t width = dtype_size(dtype);
    if (LIKELY(base && !((uintptr_t)base & (width - 1)) && buffer_fits(base, count, blocks, width)))
        return COVEY_OK;
    return count == 0 || blocks == 0 ? COVEY_OK : refuse_buffer(name, base, count, blocks, dtype);
}

/* Puts the options' wire into the signature, unless it is the call's own type. */
covey_status check_wire(struct signature *signature, const covey_opts *opts, int ranks);

/* Reads the counts and offsets of a buffer with a block per rank into `table`. */
covey_status check_blocks(const char *name, const void *base, const size_t *counts,
                          const size_t *offsets, int ranks, covey_dtype dtype, struct extent *table,
                          struct layout *out);

/* For a call with a table: no block that is written overlaps another block, but in place. */
covey_status check_blocks_apart(const struct call *call, int rank, int ranks);

#endif
