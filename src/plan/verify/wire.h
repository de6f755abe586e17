/* The least that a link may offer: PLAN_LEAST_CREDIT messages per channel, out of a pool whose
 * slots come back in the order of their reserving. A channel between hosts has slots of its own. */
#ifndef PLAN_VERIFY_WIRE_H
#define PLAN_VERIFY_WIRE_H

#include "plan/verify/memory.h"

struct wire {
    const struct subject *subject;
    struct pool *pools;       /* by rank */
    struct channel *channels; /* by fan-out or not, sender and reader */
    const char *lacking;      /* what the last step that could not run was waiting for */
};

/* wire_destroy is due even on failure. */
covey_status wire_init(struct wire *wire, const struct subject *subject, uint32_t window);
void wire_destroy(struct wire *wire);

/* Runs any step but a combine. COVEY_PENDING means that it must wait, and changed nothing. */
covey_status wire_step(struct wire *wire, const struct actor *actor, const struct step *step);

/* At the end of a run: every message was taken. */
covey_status wire_check_end(const struct wire *wire);

#endif
