/* A thread's open group: the requests and jobs that it has noted, all started by the outermost
 * covey_group_end. With no group open, each of these acts at once. */
#ifndef COMM_GROUP_H
#define COMM_GROUP_H

#include "base/error.h"
#include "comm/comm.h"

/* Work that blocks outside any executor, such as meeting other ranks. */
struct job {
    covey_status (*run)(struct job *job);
    void (*free)(struct job *job);

    struct list node;
    pthread_t thread;
    bool threaded;
    covey_status status;
    char error[ERROR_MAX];
};

/* How many threads are in a group; most calls need not ask further. */
extern _Atomic int groups_open;

bool group_open_here(void);

static inline bool group_is_open(void)
{
    return UNLIKELY(atomic_load_explicit(&groups_open, memory_order_relaxed)) && group_open_here();
}

/* Makes room, so that the next group_add_request cannot fail. */
covey_status group_reserve(void);

/* Launches a request that has begun, now or at the group's end. In a group, one that is `awaited`
 * is waited for and deleted there. */
void group_add_request(covey_request *request);

/* Whether this thread's open group has yet to launch the request. */
bool group_holds(const covey_request *request);

/* Runs and frees the job, now or at the group's end. */
covey_status group_add_job(struct job *job);

#endif
