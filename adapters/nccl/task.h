/* Work on a communicator that may wait for other ranks, such as making or splitting it. A task runs
 * on the caller's thread if it is alone and blocking, and otherwise on one of its own. The tasks of
 * one handle run in the order in which they were asked for. An abort ends their waits. */
#ifndef NCCL_TASK_H
#define NCCL_TASK_H

#include "nccl/comm.h"

/* The first member of an allocation, which is freed with it. */
struct task {
    ncclResult_t (*run)(struct task *);
    struct nccl_comm *comm;  /* held */
    struct nccl_comm *child; /* held; the one that it makes, if that is not `comm`. Or NULL */
    bool always_blocks;      /* even on a non-blocking communicator */
    bool is_farewell;        /* it runs even if its group fails */

    struct task *next;
    uint64_t turn;
    pthread_t thread;
    bool has_thread;
    ncclResult_t result;
    char sentence[SENTENCE_BYTES];
};

/* Holds the communicator for a new task of that size, which starts as zeroes. */
ncclResult_t task_new(size_t bytes, ncclResult_t (*run)(struct task *), struct nccl_comm *comm,
                      enum need need, struct task **out);
/* For one that will not run: the handle that it was to make fails with `result`. */
void task_cancel(struct task *task, ncclResult_t result);

/* Runs a list of tasks side by side, and frees them. Gives the first failure of those that block,
 * or else ncclInProgress if any other has begun. */
ncclResult_t tasks_run(struct task *first);

#endif
