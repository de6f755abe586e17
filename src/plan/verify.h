/* The verifier runs all ranks' plans on symbols instead of numbers. If it passes them, then for any
 * count and type, in place or not, and however the lanes interleave:
 *
 * - every output holds the right data; a reduction counts each input once, in the same tree on
 *   every rank, and is finished and rounded once;
 * - no slot or scratch chunk is used before it is ready or after it is given up, or leaked;
 * - the rules of plan.h for channels, lanes, hosts, parts and loans hold;
 * - nothing deadlocks at PLAN_LEAST_CREDIT with a pool of plan_pool_need.
 *
 * It may refuse a plan that is right for a reason that it cannot see. */
#ifndef PLAN_VERIFY_H
#define PLAN_VERIFY_H

#include "plan/plan.h"

/* Windows from 1 to this are run. A wider one only lets steps run sooner. */
#define VERIFY_MOST_WINDOW 4

/* `plans` has one per rank. `canonical` also demands the canonical tree. A fault gives
 * COVEY_ERR_MISMATCH, and the last error names its rank and step. Time and memory grow with the
 * square of the ranks. */
covey_status plan_verify(struct plan *const *plans, struct shape shape, bool canonical);

#endif
