/* Registered windows.
 *
 * A program's handle is a number that is never used again, and no address. So a stale one is known,
 * and a kernel that looks behind it for NCCL's private layout faults, as it would on NULL. */
#ifndef NCCL_WINDOW_H
#define NCCL_WINDOW_H

#include "nccl/comm.h"

/* Nothing in it changes while it is held. */
struct window {
    struct nccl_comm *comm;
    char *memory;
    size_t bytes;       /* of this rank's memory; the core has the least of all ranks' */
    covey_window *core; /* NULL if Covey has refused it, for the reason below */
    char *refusal;

    /* The module's own. */
    ncclWindow_t handle;
    struct window *older;
    int holders;
    bool is_settled;
};

/* `comm` is the one that it must belong to, or NULL for any. */
ncclResult_t window_hold(ncclWindow_t handle, const struct nccl_comm *comm, struct window **out);
void window_drop(struct window *window);

/* Whether that range of the peers' memory can be reached. */
ncclResult_t window_check_range(const struct window *window, size_t offset, size_t bytes);

/* Deregisters one of the communicator's windows, or with NULL any one. False if there is none. */
bool window_remove(ncclWindow_t handle, const struct nccl_comm *comm);

#endif
