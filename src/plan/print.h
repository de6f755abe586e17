/* Shows a plan to a person, one step per line, numbered as the verifier's messages number them. */
#ifndef PLAN_PRINT_H
#define PLAN_PRINT_H

#include <stdio.h>

#include "plan/plan.h"

void plan_print(FILE *file, const struct plan *plan);
/* Only its first line. */
void plan_print_sizes(FILE *file, const struct plan *plan);

/* "input", "slot"; "plain", "partial" */
const char *region_name(enum region region);
const char *form_name(enum form form);

#endif
