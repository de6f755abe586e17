/* A handle: a Covey communicator, and the states that NCCL gives it.
 *
 * Another thread may abort it at any moment. So whoever works on its core holds it, the last holder
 * of a closed handle destroys the core, and the handle's own few bytes are never freed. */
#ifndef NCCL_COMM_H
#define NCCL_COMM_H

#include <pthread.h>

#include "nccl/error.h"

/* A PreMulSum operator. */
struct factor {
    const void *far; /* read when the call runs; if NULL, `value` holds the element */
    uint64_t value;
    int type;
    bool in_use;
};

struct registration {
    struct registration *next;
};

struct signal_config {
    int contexts, indices;
    bool is_eager; /* they need no window to be registered first */
};

struct nccl_comm {
    struct nccl_comm *older; /* among the process's handles */
    int device;              /* or NO_GPU */
    bool blocking;
    struct signal_config signals;
    _Atomic bool aborted;

    pthread_mutex_t lock; /* the rest. It is never held across a wait or a call of the driver */
    pthread_cond_t task_ended;
    covey_comm *core;  /* NULL until it is made */
    covey_comm *spare; /* after a revoke: a healthy one of the live ranks, to make children from */
    int rank, size, holders;
    bool has_windows, has_pointers;
    covey_window **counters; /* of signals.h, up to a NULL; or NULL */
    uint64_t hash, children;
    uint64_t tasks_begun, tasks_ended;
    int in_progress; /* tasks that a non-blocking program polls for */
    bool closed, finalized, revoked, suspended;
    bool has_moved;       /* to the host, to be suspended */
    ncclResult_t failure; /* of such a task, or of making it */
    char *sentence;
    struct factor *factors;
    size_t n_factors;
    struct registration *registrations;
};

/* With no core yet, and not held. NULL if memory is short. */
struct nccl_comm *comm_new(int device, bool blocking);

/* What a call asks of the handle's state. */
enum need {
    NEED_OPEN,   /* not destroyed */
    NEED_READY,  /* and made, with no task in progress */
    NEED_ACTIVE, /* and neither finalized nor suspended */
    NEED_USABLE, /* and not revoked */
};

/* Takes the lock, unless it fails. */
ncclResult_t comm_lock(struct nccl_comm *comm, enum need need);
void comm_unlock(struct nccl_comm *comm);

ncclResult_t comm_hold(struct nccl_comm *comm, enum need need);
void comm_drop(struct nccl_comm *comm);
void comm_drop_and_unlock(struct nccl_comm *comm);

/* Ends the calls in flight on all ranks, and marks the handle. The caller holds it. */
ncclResult_t comm_revoke(struct nccl_comm *comm);

/* Keeps the result, unless it is a success or a failure is there already, with this thread's
 * sentence. The caller has the lock. */
void comm_note_failure(struct nccl_comm *comm, ncclResult_t result);

#endif
