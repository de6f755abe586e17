/* This thread's group. Outside one, a call or a task is a group of its own and runs at once. Both
 * functions take over the holds, and the task. */
#ifndef NCCL_GROUP_H
#define NCCL_GROUP_H

#include "nccl/call.h"
#include "nccl/task.h"

ncclResult_t group_add_call(struct call *call);
ncclResult_t group_add_task(struct task *task);

/* Ends the group without running it, and gives `result`, whose sentence the caller has left. */
ncclResult_t group_discard(ncclResult_t result);

#endif
