/* What a narrow wire makes of a plan's operands. The plan itself is the same.
 *
 * Reading the input yields a term that is rounded to the wire, on its own rank too, and slots carry
 * it in codes. So they do results, which the combine that finishes them has rounded once and for
 * all. Partial sums are rounded only as they travel, and not where the canonical order holds. */
#ifndef PLAN_NARROW_H
#define PLAN_NARROW_H

#include "plan/plan.h"
#include "reduce/grid.h"

static_assert(PLAN_SHARE_UNIT % GRID_BLOCK == 0, "neither a share nor a slice may split a block");

/* Beyond so many ranks, a block for each of them may not fit a reduce-scatter's memory. */
#define NARROW_MOST_SCATTERED 8192

static inline bool narrow_codes(const struct signature *signature, enum form form, bool canonical)
{
    if (!signature_narrow(signature))
        return false;
    return form == FORM_PARTIAL ? !canonical
                                : form == FORM_TERM || signature->kind != CALL_REDUCE_SCATTER;
}

/* An average's partial sums would outgrow float16 where neither its terms nor its result do. */
static inline bool narrow_shrinks(const struct signature *signature, enum form form)
{
    return form == FORM_PARTIAL && signature->op == COVEY_AVG &&
           signature_narrow(signature) == COVEY_FLOAT16;
}

/* Of a slot, in sixteenths of a byte for each element. */
static inline size_t slot_weight(const struct signature *signature, enum form form, bool canonical)
{
    if (narrow_codes(signature, form, canonical))
        return wire_weight(signature_narrow(signature));
    return GRID_BLOCK * dtype_size(form_is_wide(form, signature->op) ? dtype_wide(signature->dtype)
                                                                     : signature->dtype);
}

/* To what a finished sum is rounded, or 0. A reduce-scatter's has only to fit the output. */
static inline covey_dtype narrow_result(const struct signature *signature)
{
    if (!signature_narrow(signature) || signature->kind == CALL_ALLREDUCE)
        return signature_narrow(signature);
    return dtype_narrow(signature->dtype) ? signature->dtype : 0;
}

/* The noise counts elements through the input, as if each rank's block ended on a whole unit. This
 * is from one chunk's first to the next's. */
static inline uint64_t narrow_stride(const struct call *call, const struct plan *plan)
{
    size_t stride = plan ? plan_layout(plan, call->input_layout).stride : call->signature.count;
    return round_up(stride, PLAN_SHARE_UNIT);
}

#endif
