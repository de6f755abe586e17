/* The rules of plan.h that can be read off one rank's plan without running it. Once they hold,
 * every index in the plan is in range, and every slot is opened, used and closed in that order. */
#ifndef PLAN_VERIFY_FORMAT_H
#define PLAN_VERIFY_FORMAT_H

#include "plan/verify/subject.h"

covey_status format_check(const struct subject *subject, int rank);

#endif
