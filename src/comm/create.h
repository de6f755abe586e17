/* What all ways to make a communicator share. Each gathers a `founding` on the caller's thread; the
 * meeting itself is a job, which a group runs side by side with its others. */
#ifndef COMM_CREATE_H
#define COMM_CREATE_H

#include "comm/group.h"

struct creation {
    struct job job; /* runs creation_run and frees the memory, unless a way sets its own */
    struct founding founding;
    covey_comm **out;
};

/* Allocates `bytes` of zeroes that begin with the creation. `out` is set even if this then fails,
 * and stays NULL only if nothing was allocated. */
covey_status creation_new(size_t bytes, const covey_config *config, const covey_comm *parent,
                          covey_comm **destination, struct creation **out);

covey_status creation_run(struct job *job);

/* Runs or notes a creation whose preparation gave `status`, or else frees it. */
covey_status creation_conclude(struct creation *creation, covey_status status);

#endif
