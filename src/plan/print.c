#include "plan/print.h"

const char *region_name(enum region region)
{
    static const char *const names[] = {"input", "output", "scratch", "slot"};
    return names[region];
}

const char *form_name(enum form form)
{
    static const char *const names[FORM_END] = {"plain", "term", "partial"};
    return names[form];
}

/* "input[2]", "slot[0]:term" */
static void print_operand(FILE *file, struct operand operand)
{
    fprintf(file, "%s[%u]", region_name(operand.region), operand.index);
    if (operand.form != FORM_PLAIN)
        fprintf(file, ":%s", form_name(operand.form));
}

static void print_operands(FILE *file, const struct operand *operands, int count)
{
    for (int i = 0; i < count; i++) {
        fputs(i ? ", " : "", file);
        print_operand(file, operands[i]);
    }
}

static const char *verb(const struct step *step)
{
    static const char *const verbs[] = {"combine", "signal", "wait", "reserve", "release", "part"};
    if (step->flags & STEP_FINISH)
        return "finish";
    if (step->flags & STEP_RELAY)
        return "relay";
    return step->kind == STEP_COMBINE && step->k == 1 ? "copy" : verbs[step->kind];
}

static void print_combine(FILE *file, const struct plan *plan, const struct step *step)
{
    print_operands(file, &plan->operands[step->operands], step->k);
    fputs(" -> ", file);
    print_operands(file, &plan->operands[step->operands + step->k], step->m);
}

static void print_transfer(FILE *file, const struct step *step)
{
    bool outbound = step->kind == STEP_RESERVE || step->kind == STEP_SIGNAL;
    bool fanout = step->flags & STEP_FANOUT;
    print_operand(file, step->slot);
    if (step->kind == STEP_PART)
        fputs(" in the same message", file);
    else if (outbound && fanout)
        fputs(" to all", file);
    else
        fprintf(file, " %s rank %d%s", outbound ? "to" : "from", step->peer,
                fanout ? "'s fan-out" : "");
    if (step->kind == STEP_SIGNAL || step->kind == STEP_RELEASE)
        return;
    fputs(step->flags & STEP_LOAN ? ", a loan as long as " : ", as long as ", file);
    print_operand(file, step->piece);
}

static void print_lane(FILE *file, const struct plan *plan, uint32_t number)
{
    const struct lane *lane = &plan->lanes[number];
    fprintf(file, "lane %u", number);
    if (lane->trails != LANE_NONE)
        fprintf(file, ", trailing lane %u", lane->trails);
    fputc('\n', file);
    for (uint32_t i = lane->first; i < lane->end; i++) {
        const struct step *step = &plan->steps[i];
        fprintf(file, "%5u  %-8s ", i, verb(step));
        if (step->kind == STEP_COMBINE)
            print_combine(file, plan, step);
        else
            print_transfer(file, step);
        fputc('\n', file);
    }
}

void plan_print_sizes(FILE *file, const struct plan *plan)
{
    fprintf(file, "shares %u, lanes %u, steps %u, slots %u (%u from the pool), scratch %u\n",
            plan->shares, plan->n_lanes, plan->n_steps, plan->n_slots, plan->pool.slots,
            plan->n_scratch);
}

void plan_print(FILE *file, const struct plan *plan)
{
    plan_print_sizes(file, plan);
    for (uint32_t lane = 0; lane < plan->n_lanes; lane++)
        print_lane(file, plan, lane);
}
