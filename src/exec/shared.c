/* The ops that helpers share: each thread does the same op on a part of the elements. */
#include "exec/program.h"

struct errand {
    const struct program *program;
    const struct op *op;
    const struct call *call;
};

static size_t width_of(const struct program *program, const struct op *op, const struct call *call,
                       size_t operand)
{
    uint8_t traits = program->traits[(size_t)(op->references - program->references) + operand];
    return traits & OPERAND_WIDE ? dtype_size(dtype_wide(call->signature.dtype)) : program->width;
}

static void do_part(const void *argument, size_t first, size_t count)
{
    const struct errand *errand = argument;
    const struct program *program = errand->program;
    const struct op *op = errand->op;
    void *addresses[SHARED_MOST_OPERANDS] = {0};
    for (size_t i = 0; i < (size_t)op->k + op->m; i++)
        addresses[i] =
            (char *)program->addresses[i] + first * width_of(program, op, errand->call, i);
    if (op->work == OP_COPY)
        program_copy(program, op, addresses, count);
    else
        program_combine(program, op, errand->call, addresses, 0, count);
}

/* Where a result takes the place of a wider source, one part would write into another's. */
static bool packs_in_place(const struct program *program, const struct op *op,
                           const struct call *call)
{
    for (size_t to = op->k; to < (size_t)op->k + op->m; to++)
        for (size_t from = 0; from < op->k; from++)
            if (program->addresses[to] == program->addresses[from] &&
                width_of(program, op, call, to) != width_of(program, op, call, from))
                return true;
    return false;
}

void program_share(const struct program *program, const struct op *op, const struct call *call,
                   size_t count)
{
    bool is_alone = op->work == OP_GENERAL && packs_in_place(program, op, call);
    helpers_share(is_alone ? NULL : program->helpers, do_part, &(struct errand){program, op, call},
                  count, program->width);
}
