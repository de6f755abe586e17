/* The public calls that make windows. The ranks swap cards in a collective, and a job does the
 * rest. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/gpu.h"
#include "comm/check.h"
#include "comm/issue.h"
#include "comm/windows.h"
#include "exec/waiter.h"
#include "net/socket.h"
#include "window/opening.h"

struct making {
    struct job job;
    covey_comm *comm;
    uint32_t serial;
    covey_request *exchange; /* of the cards */
    covey_window **out;
    struct window_opening opening;
    struct window_card cards[];
};

/* A group runs its jobs side by side. The one ahead is under way too, and has a deadline. */
static covey_status run_making(struct job *job)
{
    struct making *making = CONTAINER(job, struct making, job);
    covey_comm *comm = making->comm;
    waiter_wait(making->exchange);
    while (comm->windows_opened + 1 != making->serial)
        socket_poll(NULL, 0, clock_now() + 100 * MICROSECOND);
    covey_status status = request_result(making->exchange);
    if (status == COVEY_OK)
        status = opening_finish(&making->opening, &comm->engine, making->out);
    comm->windows_opened++;
    return status;
}

static void free_making(struct job *job)
{
    struct making *making = CONTAINER(job, struct making, job);
    opening_end(&making->opening);
    if (making->exchange)
        request_delete(making->exchange);
    free(making);
}

/* A `refusal` goes to all ranks, so that they stay in step. */
static covey_status make(covey_comm *comm, void *memory, size_t bytes, covey_status refusal,
                         covey_window **out)
{
    if (comm->vote == VOTE_SPENT)
        return engine_report_stale(&comm->engine);
    struct making *making =
        calloc(1, sizeof *making + (size_t)covey_size(comm) * sizeof(struct window_card));
    if (!making)
        return issue_refuse(comm, CALL_WINDOW, error_no_memory());
    if (!out)
        refusal = error_set(COVEY_ERR_ARGUMENT, "`out` is NULL");
    *making = (struct making){.job = {.run = run_making, .free = free_making},
                              .comm = comm,
                              .serial = comm->windows_begun + 1,
                              .out = out};
    struct window_opening *opening = &making->opening;
    struct window_spec spec = {
        &comm->engine,  comm->params.device == COVEY_HOST ? NULL : comm->seat,
        making->serial, comm->params.timeout,
        memory,         bytes};
    opening_begin(opening, &spec, refusal, making->cards);
    covey_status status = issue_exchange(comm, CALL_WINDOW, &opening->mine, sizeof opening->mine,
                                         making->cards, &making->exchange);
    if (status != COVEY_OK) {
        free_making(&making->job);
        return issue_refuse(comm, CALL_WINDOW, status);
    }
    comm->windows_begun++;
    return group_add_job(&making->job);
}

covey_status covey_window_alloc(covey_comm *comm, size_t bytes, covey_window **out)
{
    TRY(comm_check(comm, __func__));
    return make(comm, NULL, bytes, COVEY_OK, out);
}

static covey_status check_on_gpu(const char *memory, size_t bytes, int ordinal)
{
    struct location first = device_locate(memory), last = device_locate(memory + bytes - 1);
    if (first.kind != MEMORY_DEVICE || first.ordinal != ordinal)
        return error_set(COVEY_ERR_ARGUMENT,
                         "`memory` (%p) is not device memory of " GPU_WORD
                         ":%d, which this rank is on",
                         (void *)memory, ordinal);
    if (last.kind != MEMORY_DEVICE)
        return error_set(COVEY_ERR_ARGUMENT, "the allocation at %p ends before %zu bytes",
                         (void *)memory, bytes);
    return COVEY_OK;
}

static covey_status check_memory(const covey_comm *comm, const void *memory, size_t bytes)
{
    TRY(check_buffer("memory", memory, bytes, 1, COVEY_UINT8));
    if ((uintptr_t)memory % sizeof(uint64_t))
        return error_set(COVEY_ERR_ARGUMENT, "`memory` (%p) is not aligned to 8 bytes", memory);
    if (comm->params.device != COVEY_HOST)
        return memory ? check_on_gpu(memory, max_size(bytes, 1), gpu_ordinal(comm->params.device))
                      : COVEY_OK;
    launch_look_for_gpu();
    return window_is_host_memory(memory)
               ? COVEY_OK
               : error_set(COVEY_ERR_ARGUMENT,
                           "`memory` is on a GPU, but this rank is on the host");
}

covey_status covey_window_register(covey_comm *comm, void *memory, size_t bytes, covey_window **out)
{
    TRY(comm_check(comm, __func__));
    return make(comm, memory, bytes, check_memory(comm, memory, bytes), out);
}
