#include "nccl/window.h"

#include <stdlib.h>
#include <string.h>

#include "nccl/group.h"
#include "nccl/signals.h"

#define BEYOND_ALL_ADDRESSES UINT64_C(0x7700000000000000)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct window *newest; /* the list is one of each window's holders */

/* ---- Handles ---- */

static ncclResult_t enlist(struct nccl_comm *comm, void *memory, size_t bytes, ncclWindow_t *out)
{
    static uintptr_t number = BEYOND_ALL_ADDRESSES;
    struct window *window = malloc(sizeof *window);
    if (!window)
        return error_no_memory();
    *window = (struct window){.comm = comm, .memory = memory, .bytes = bytes, .holders = 1};
    pthread_mutex_lock(&lock);
    number += sizeof(max_align_t);
    *out = window->handle = (ncclWindow_t)number; /* NOLINT: never followed */
    window->older = newest;
    newest = window;
    pthread_mutex_unlock(&lock);
    return ncclSuccess;
}

/* With the lock. NULL matches any handle, and any communicator. */
static struct window **link_to(ncclWindow_t handle, const struct nccl_comm *comm)
{
    struct window **link = &newest;
    while (*link && ((handle && (*link)->handle != handle) || (comm && (*link)->comm != comm)))
        link = &(*link)->older;
    return link;
}

static ncclResult_t refuse_unknown(void)
{
    return FAIL(ncclInvalidArgument,
                "the window is NULL, deregistered, or not that of a communicator in use here");
}

ncclResult_t window_hold(ncclWindow_t handle, const struct nccl_comm *comm, struct window **out)
{
    pthread_mutex_lock(&lock);
    struct window *window = handle ? *link_to(handle, comm) : NULL;
    bool is_settled = window && window->is_settled;
    if (is_settled)
        window->holders++;
    pthread_mutex_unlock(&lock);
    if (!window)
        return refuse_unknown();
    if (!is_settled)
        return FAIL(ncclInvalidArgument,
                    "the window's registration has not ended: end the group, and poll "
                    "ncclCommGetAsyncError until it no longer gives ncclInProgress");
    *out = window;
    return ncclSuccess;
}

void window_drop(struct window *window)
{
    pthread_mutex_lock(&lock);
    bool last = --window->holders == 0;
    pthread_mutex_unlock(&lock);
    if (!last)
        return;
    covey_window_free(window->core);
    free(window->refusal);
    free(window);
}

bool window_remove(ncclWindow_t handle, const struct nccl_comm *comm)
{
    pthread_mutex_lock(&lock);
    struct window **link = link_to(handle, comm), *window = *link;
    if (window)
        *link = window->older;
    pthread_mutex_unlock(&lock);
    if (window)
        window_drop(window);
    return window != NULL;
}

ncclResult_t window_check_range(const struct window *window, size_t offset, size_t bytes)
{
    size_t size = covey_window_size(window->core);
    if (!window->core)
        return FAIL(ncclInvalidUsage, "the window reaches no peer: %s",
                    window->refusal ? window->refusal : "out of memory");
    if (offset > size || bytes > size - offset)
        return FAIL(ncclInvalidArgument,
                    "%zu bytes at offset %zu do not lie within the %zu that every rank has "
                    "registered",
                    bytes, offset, size);
    return ncclSuccess;
}

/* ---- Registration ---- */

struct opening {
    struct task task;
    ncclWindow_t handle;
    void *memory;
    size_t bytes;
};

/* NCCL lets the sizes differ, and Covey does not. */
static ncclResult_t open_core(const struct opening *opening, covey_window **out)
{
    covey_comm *core = opening->task.comm->core;
    uint64_t least = opening->bytes;
    TRY(signals_open(opening->task.comm, core));
    covey_status status = covey_window_register(core, opening->memory, opening->bytes, out);
    if (status != COVEY_ERR_ARGUMENT)
        return error_from(status);
    TRY(error_from(covey_allreduce(core, &least, &least, 1, COVEY_UINT64, COVEY_MIN, NULL)));
    return error_from(covey_window_register(core, opening->memory, least, out));
}

/* The program may have deregistered it meanwhile. */
static void settle(ncclWindow_t handle, covey_window *core)
{
    pthread_mutex_lock(&lock);
    struct window *window = *link_to(handle, NULL);
    if (window) {
        window->core = core;
        window->refusal = core ? NULL : strdup(error_sentence());
        window->is_settled = true;
    }
    pthread_mutex_unlock(&lock);
    if (!window)
        covey_window_free(core);
}

/* Most programs register only to speed up collectives, so a refusal is kept for a one-sided call.
 */
static ncclResult_t run_opening(struct task *task)
{
    const struct opening *opening = (struct opening *)task;
    covey_window *core = NULL;
    ncclResult_t result = open_core(opening, &core);
    settle(opening->handle, core);
    return covey_comm_status(task->comm->core) == COVEY_OK ? ncclSuccess : result;
}

static ncclResult_t has_windows(struct nccl_comm *comm, bool *out)
{
    TRY(comm_lock(comm, NEED_READY));
    *out = comm->has_windows;
    comm_unlock(comm);
    return ncclSuccess;
}

/* The handle is given at once, since `out` may not outlive the call. */
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buffer, size_t bytes, ncclWindow_t *out,
                                    int flags)
{
    struct task *task = NULL;
    bool is_possible = false;
    (void)flags;
    NEED(out);
    *out = NULL;
    NEED(buffer);
    if (!bytes)
        return FAIL(ncclInvalidArgument, "a window cannot have 0 bytes");
    TRY(has_windows(comm, &is_possible));
    if (!is_possible)
        return ncclSuccess;
    TRY(task_new(sizeof(struct opening), run_opening, comm, NEED_USABLE, &task));
    ncclResult_t result = enlist(comm, buffer, bytes, out);
    if (result != ncclSuccess) {
        task_cancel(task, result);
        return result;
    }
    *(struct opening *)task = (struct opening){*task, *out, buffer, bytes};
    result = group_add_task(task);
    if (result != ncclSuccess && result != ncclInProgress) {
        window_remove(*out, comm);
        *out = NULL;
    }
    return result;
}

/* A communicator that has ended has taken its windows along, and destructors may come later. */
ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window)
{
    NEED(comm);
    if (!window || window_remove(window, comm))
        return ncclSuccess;
    pthread_mutex_lock(&comm->lock);
    bool has_ended = comm->closed;
    comm_unlock(comm);
    return has_ended ? ncclSuccess : refuse_unknown();
}

ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void **out)
{
    struct window *held = NULL;
    bool is_possible = false;
    NEED(out);
    *out = NULL;
    TRY(has_windows(comm, &is_possible));
    if (!is_possible)
        return ncclSuccess;
    TRY(window_hold(window, comm, &held));
    *out = held->memory;
    window_drop(held);
    return ncclSuccess;
}
