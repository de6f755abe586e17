#include "plan/plan.h"

#include <stdlib.h>

size_t plan_bytes(const struct plan *plan)
{
    return sizeof *plan + plan->n_lanes * sizeof(struct lane) +
           plan->n_steps * sizeof(struct step) + plan->n_operands * sizeof(struct operand);
}

/* Copies an array to the cursor, and moves the cursor past it. */
static void *place(char **cursor, const void *array, size_t bytes)
{
    void *start = *cursor;
    if (bytes)
        memcpy(start, array, bytes);
    *cursor += bytes;
    return start;
}

struct plan *plan_clone(const struct plan *plan)
{
    struct plan *copy = malloc(plan_bytes(plan));
    if (!copy)
        return NULL;
    *copy = *plan;
    char *cursor = (char *)(copy + 1);
    copy->lanes = place(&cursor, plan->lanes, plan->n_lanes * sizeof(struct lane));
    copy->steps = place(&cursor, plan->steps, plan->n_steps * sizeof(struct step));
    copy->operands = place(&cursor, plan->operands, plan->n_operands * sizeof(struct operand));
    return copy;
}

void plan_free(struct plan *plan)
{
    free(plan);
}
