#include "plan/plan.h"

#include <stdlib.h>

struct pool_use plan_pool_use(const struct plan *plan, const struct topo *topo, int rank)
{
    struct pool_use use = {.one_channel = true};
    int channel = ANY_PEER;
    for (uint32_t i = 0; i < plan->n_steps; i++) {
        const struct step *step = &plan->steps[i];
        int peer = step->flags & STEP_FANOUT ? rank : step->peer;
        if (step->kind != STEP_RESERVE || !topo_together(topo, rank, peer))
            continue;
        use.one_channel &= !(step->flags & STEP_LOAN) && (!use.slots || peer == channel);
        channel = peer;
        use.slots++;
        use.parts += step->parts;
        use.most_parts = (uint32_t)max_size(use.most_parts, step->parts);
    }
    return use;
}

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
