/* Calls on a narrow wire, on memory of any place. */
#ifndef SUPPORT_NARROW_SUITE_H
#define SUPPORT_NARROW_SUITE_H

#include "support/narrow_model.h"
#include "support/trial.h"

/* A call's buffers on one rank. */
struct narrow_rig {
    covey_comm *comm;
    const struct place *place;
    struct narrow_call call;
    char *memory;
    size_t bytes, send, recv; /* of the memory, and where the buffers start in it */
    float factor;
    covey_opts opts;
};

struct narrow_rig narrow_open(covey_comm *comm, const struct place *place, struct narrow_call call);
void narrow_fill(const struct narrow_rig *rig);
covey_status narrow_issue(struct narrow_rig *rig);
/* Waits for the stream. Nothing but the output has changed, and that is the model's. */
void narrow_check(const struct narrow_rig *rig);
void narrow_close(struct narrow_rig *rig);

/* Each of the six pairs of a type and a wire, with each verb. The rest varies with the count. */
enum { NARROW_CASES = 6 * NARROW_VERBS };
struct narrow_call narrow_case(int number, size_t count);
/* Makes the call, and gives a digest of its output in which all NaNs are alike. */
uint64_t narrow_digest(covey_comm *comm, const struct place *place, struct narrow_call call);
/* That call, or all cases, against the model. */
void narrow_try(covey_comm *comm, const struct place *place, struct narrow_call call);
void narrow_sweep(covey_comm *comm, const struct place *place, size_t count);

#endif
