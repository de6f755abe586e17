/* NCCL's tables of one-sided calls, in each version. All of a team's queues are one, which only
 * orders more than NCCL asks for. */
#include "base/error.h"
#include "base/log.h"
#include "plugin/journal.h"
#include "plugin/net.h"
#include "plugin/team.h"

/* NCCL moves ordinary collectives onto one-sided calls if it has them. Without GPUDirect those need
 * calls to CUDA, which may wait for the very kernel that waits for them. */
static const char *objection(const struct site *site)
{
    if (site->params.plugin_rma == RMA_OFF)
        return "COVEY_PLUGIN_RMA is off";
    if (site->params.plugin_rma == RMA_AUTO && site->reach != REACH_GPU)
        return "there is no GPUDirect; COVEY_PLUGIN_RMA=on has them copy through the host";
    return NULL;
}

static ncclResult_t init(void **context, uint64_t comm_id, nccl_logger *logger)
{
    covey_status status = context_open(comm_id, logger, (struct context **)context);
    const char *why = status == COVEY_OK ? objection(devices_site()) : NULL;
    if (!why)
        return journal_start("the plugin for one-sided calls", status);
    log_info("one-sided calls are not offered, since %s", why);
    context_close(*context);
    *context = NULL;
    return ncclInvalidUsage;
}

/* A window may be on a GPU in any case. Where no NIC reaches it, it is copied. */
static ncclResult_t describe(int device, struct nccl_properties_v12 *out)
{
    ncclResult_t result = journal_result(devices_describe(device, out));
    if (result == ncclSuccess)
        out->device_type = NCCL_DEVICE_GIN_PROXY;
    return result;
}

static ncclResult_t connect_all(void *context, void *handles[], int size, int rank, void *listener,
                                void **team)
{
    (void)context;
    return journal_result(team_open(listener, handles, size, rank, (struct team **)team));
}

static ncclResult_t make_queues(void *team, void *config, void **queues)
{
    (void)config;
    *queues = team;
    return ncclSuccess;
}

static ncclResult_t destroy_queues(void *queues)
{
    (void)queues;
    return ncclSuccess;
}

static ncclResult_t register_dmabuf(void *team, void *data, size_t bytes, int type, uint64_t offset,
                                    int fd, uint64_t flags, void **window)
{
    (void)flags;
    return journal_result(
        team_register(team, data, bytes, type, fd, offset, (struct pane **)window));
}

static ncclResult_t register_memory(void *team, void *data, size_t bytes, int type, uint64_t flags,
                                    void **window)
{
    return register_dmabuf(team, data, bytes, type, 0, -1, flags, window);
}

static ncclResult_t deregister(void *team, void *window)
{
    if (window)
        team_deregister(team, window);
    return ncclSuccess;
}

static ncclResult_t close_team(void *team)
{
    if (team)
        team_close(team);
    return ncclSuccess;
}

static ncclResult_t start(void *team, struct deed deed, void **request)
{
    return journal_result(team_start(team, &deed, (struct errand **)request));
}

static ncclResult_t iflush(void *queues, int queue, void *window, uint32_t rank, void **request)
{
    (void)queue, (void)window;
    return start(queues, (struct deed){rank, .gets = true}, request);
}

static ncclResult_t test(void *team, void *request, int *done)
{
    return journal_result(team_test(team, request, done));
}

static ncclResult_t progress(void *queues)
{
    return team_advance(queues) ? ncclSuccess : ncclRemoteError;
}

static ncclResult_t query_failure(void *queues, bool *has_failed)
{
    *has_failed = progress(queues) != ncclSuccess;
    return ncclSuccess;
}

#define SETUP                                                                           \
    {                                                                                   \
        PLUGIN_NAME, init, net_devices, describe, net_listen, connect_all, make_queues, \
            register_memory, register_dmabuf, deregister, destroy_queues, close_team,   \
            net_close_listener                                                          \
    }
#define ENDING                                              \
    {                                                       \
        iflush, test, progress, query_failure, net_finalize \
    }

/* ---- Version 14 ---- */

#define MOVE queues, queue, from_offset, from, bytes, to_offset, to, rank

static ncclResult_t iput(NCCL_RMA_MOVE, void **request)
{
    (void)queue;
    return start(queues,
                 (struct deed){rank, false, {from, from_offset}, {to, to_offset}, .bytes = bytes},
                 request);
}

/* Every signal is strong. */
static ncclResult_t iput_signal(NCCL_RMA_MOVE, NCCL_RMA_SIGNAL, void **request)
{
    (void)queue, (void)is_strong;
    if (!signals || (op != NCCL_SIGNAL_INCREMENT && op != NCCL_SIGNAL_ADD))
        return journal_result(
            error_set(COVEY_ERR_ARGUMENT,
                      "a signal needs a window, and is an increment (1) or an addition (2)"));
    return start(queues,
                 (struct deed){rank,
                               false,
                               {from, from_offset},
                               {to, to_offset},
                               bytes,
                               {signals, signal_offset},
                               op == NCCL_SIGNAL_ADD ? value : 1},
                 request);
}

static ncclResult_t iget(NCCL_RMA_MOVE, void **request)
{
    (void)queue;
    return start(queues,
                 (struct deed){rank, true, {to, to_offset}, {from, from_offset}, .bytes = bytes},
                 request);
}

const struct nccl_rma_v14 ncclRmaPlugin_v14 = {SETUP, iput, iput_signal, iget, ENDING};

/* ---- Version 15 adds hints ---- */

static ncclResult_t iput_v15(NCCL_RMA_MOVE, uint32_t hints, void **request)
{
    (void)hints;
    return iput(MOVE, request);
}

static ncclResult_t iput_signal_v15(NCCL_RMA_MOVE, NCCL_RMA_SIGNAL, uint32_t hints, void **request)
{
    (void)hints;
    return iput_signal(MOVE, signal_offset, signals, value, op, is_strong, request);
}

static ncclResult_t iget_v15(NCCL_RMA_MOVE, uint32_t hints, void **request)
{
    (void)hints;
    return iget(MOVE, request);
}

const struct nccl_rma_v15 ncclRmaPlugin_v15 = {SETUP, iput_v15, iput_signal_v15, iget_v15, ENDING};
