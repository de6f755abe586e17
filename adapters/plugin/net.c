/* NCCL's network tables, in each version. */
#include <string.h>

#include "base/error.h"
#include "plugin/channel.h"
#include "plugin/journal.h"
#include "plugin/net.h"

ncclResult_t net_devices(int *count)
{
    *count = devices_count();
    return ncclSuccess;
}

ncclResult_t net_listen(void *context, int device, void *handle, void **listener)
{
    return journal_result(station_listen(context, device, handle, (struct ear **)listener));
}

ncclResult_t net_close_listener(void *listener)
{
    if (listener)
        ear_close(listener);
    return ncclSuccess;
}

ncclResult_t net_finalize(void *context)
{
    context_close(context);
    return ncclSuccess;
}

static ncclResult_t init(void **context, uint64_t comm_id, void *config, nccl_logger *logger,
                         void *profiler)
{
    (void)config, (void)profiler;
    return journal_start("the network", context_open(comm_id, logger, (struct context **)context));
}

static ncclResult_t hand_over(covey_status status, struct tie *tie, bool sends, void **out)
{
    *out = NULL;
    return journal_result(
        status == COVEY_OK && tie ? channel_open(tie, sends, (struct channel **)out) : status);
}

static ncclResult_t connect_to(void *context, int device, void *handle, void **sender,
                               void **offload)
{
    (void)offload;
    struct tie *tie;
    covey_status status = station_connect(context, device, handle, &tie);
    return hand_over(status, tie, true, sender);
}

static ncclResult_t accept_from(void *listener, void **receiver, void **offload)
{
    (void)offload;
    struct tie *tie;
    covey_status status = ear_take(listener, NO_GUEST, &tie);
    return hand_over(status, tie, false, receiver);
}

static ncclResult_t register_dmabuf(void *comm, void *data, size_t bytes, int type, uint64_t offset,
                                    int fd, void **memory)
{
    return journal_result(channel_register(comm, data, bytes, type, fd, offset, memory));
}

static ncclResult_t register_memory(void *comm, void *data, size_t bytes, int type, void **memory)
{
    return register_dmabuf(comm, data, bytes, type, 0, -1, memory);
}

static ncclResult_t deregister(void *comm, void *memory)
{
    channel_deregister(comm, memory);
    return ncclSuccess;
}

static ncclResult_t isend(void *sender, void *data, size_t bytes, int tag, void *memory,
                          void *profile, void **request)
{
    (void)profile;
    return journal_result(
        channel_send(sender, data, bytes, tag, memory, (struct transfer **)request));
}

static ncclResult_t irecv(void *receiver, int count, void **data, size_t *bytes, int *tags,
                          void **memories, void **profiles, void **request)
{
    (void)profiles;
    return journal_result(
        channel_receive(receiver, count, data, bytes, tags, memories, (struct transfer **)request));
}

static ncclResult_t iflush(void *receiver, int count, void **data, int *bytes, void **memories,
                           void **request)
{
    (void)data;
    return journal_result(
        channel_flush(receiver, count, bytes, memories, (struct transfer **)request));
}

static ncclResult_t test(void *request, int *done, int *bytes)
{
    return journal_result(transfer_test(request, done, bytes));
}

static ncclResult_t close_channel(void *comm)
{
    channel_close(comm);
    return ncclSuccess;
}

#define CALLS                                                                                  \
    {                                                                                          \
        accept_from, register_memory, register_dmabuf, deregister, isend, irecv, iflush, test, \
            close_channel, close_channel, net_close_listener, NULL, NULL                       \
    }

static ncclResult_t fuse(int *device, const int *parts, int count, int most)
{
    if (count < 1 || count > most)
        return journal_result(
            error_set(COVEY_ERR_ARGUMENT, "1 to %d devices can be fused, and not %d", most, count));
    return journal_result(devices_fuse(parts, count, device));
}

/* ---- Version 12 ---- */

static ncclResult_t describe_v12(int device, struct nccl_properties_v12 *out)
{
    return journal_result(devices_describe(device, out));
}

static ncclResult_t fuse_v12(int *device, struct nccl_parts_v12 *parts)
{
    return fuse(device, parts->devices, parts->count, LENGTH(parts->devices));
}

const struct nccl_net_v12 ncclNetPlugin_v12 = {PLUGIN_NAME,  init,       net_devices, describe_v12,
                                               net_listen,   connect_to, CALLS,       fuse_v12,
                                               net_finalize, NULL};

/* ---- Version 11 has room for fewer parts ---- */

static ncclResult_t describe_v11(int device, struct nccl_properties_v11 *out)
{
    struct nccl_properties_v12 full;
    ncclResult_t result = describe_v12(device, &full);
    if (result != ncclSuccess)
        return result;
    memcpy(out, &full, offsetof(struct nccl_properties_v11, parts) + sizeof out->parts);
    out->parts.count = (int)min_size((size_t)full.parts.count, LENGTH(out->parts.devices));
    out->most_message_bytes = full.most_message_bytes;
    out->most_collective_bytes = full.most_collective_bytes;
    out->most_multi_requests = full.most_multi_requests;
    return ncclSuccess;
}

static ncclResult_t fuse_v10(int *device, struct nccl_parts_v10 *parts)
{
    return fuse(device, parts->devices, parts->count, LENGTH(parts->devices));
}

const struct nccl_net_v11 ncclNetPlugin_v11 = {PLUGIN_NAME,  init,       net_devices, describe_v11,
                                               net_listen,   connect_to, CALLS,       fuse_v10,
                                               net_finalize, NULL};

/* ---- Version 10 has one context for the process, and never ends it ---- */

static void *only_context;

/* NCCL calls this again when it has loaded the plugin anew, and then expects no fused device. */
static ncclResult_t init_v10(nccl_logger *logger, void *profiler)
{
    if (only_context && !context_is_idle(only_context))
        return ncclSuccess;
    context_close(only_context);
    only_context = NULL;
    return init(&only_context, 0, NULL, logger, profiler);
}

static ncclResult_t describe_v10(int device, struct nccl_properties_v10 *out)
{
    struct nccl_properties_v11 newer;
    ncclResult_t result = describe_v11(device, &newer);
    if (result == ncclSuccess)
        memcpy(out, &newer, sizeof *out);
    return result;
}

static ncclResult_t listen_v10(int device, void *handle, void **listener)
{
    return net_listen(only_context, device, handle, listener);
}

static ncclResult_t connect_v10(int device, void *config, void *handle, void **sender,
                                void **offload)
{
    (void)config;
    return connect_to(only_context, device, handle, sender, offload);
}

const struct nccl_net_v10 ncclNetPlugin_v10 = {PLUGIN_NAME, init_v10,    net_devices, describe_v10,
                                               listen_v10,  connect_v10, CALLS,       fuse_v10};
