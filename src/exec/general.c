/* The ops that convert, scale or round: what they ask of reduce_combine. */
#include "exec/program.h"
#include "plan/narrow.h"

static struct narrowing narrowing_of(const struct program *program, const struct op *op,
                                     const struct call *call, size_t first)
{
    covey_dtype wire = signature_narrow(&call->signature);
    struct dice dice = {call->seed, op->first_index + first, (uint32_t)program->tuner->rank,
                        HOP_TERM};
    struct narrowing narrowing = {.wire = wire,
                                  .result = op->rounding ? wire : 0,
                                  .dice = dice,
                                  .hop = HOP_TERM,
                                  .shrink = 1U << team_levels(program->tuner->topo.ranks)};
    if (op->rounding == ROUND_SUM)
        narrowing.hop = HOP_SUM + (uint32_t)(op - program->ops);
    if (op->rounding == ROUND_RESULT) {
        narrowing.result = narrow_result(&call->signature);
        narrowing.hop = HOP_RESULT;
    }
    return narrowing;
}

void program_combine(const struct program *program, const struct op *op, const struct call *call,
                     void **addresses, size_t first, size_t count)
{
    const uint8_t *traits = program->traits + (op->references - program->references);
    struct combine combine = {
        .dtype = call->signature.dtype,
        .op = call->signature.op,
        .k = op->k,
        .m = op->m,
        .sources = (const void *const *)addresses,
        .destinations = addresses + op->k,
        .source_traits = traits,
        .destination_traits = traits + op->k,
        .count = count,
        .scale = call->scale,
        .divisor = op->finish && call->signature.op == COVEY_AVG ? program->tuner->topo.ranks : 1,
        .hints = op->hints,
    };
    if (signature_narrow(&call->signature))
        combine.narrowing = narrowing_of(program, op, call, first);
    reduce_combine(program->reducer, &combine);
}
