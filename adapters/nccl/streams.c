#include "nccl/streams.h"

#include "nccl/gpu.h"

static const struct call *first_of_comm(const struct call *call, const struct call *calls)
{
    while (calls->comm != call->comm)
        calls++;
    return calls;
}

void *streams_track(const struct call *call, const struct call *calls)
{
    return first_of_comm(call, calls)->stream;
}

/* ---- Within a communicator ---- */

/* Whether it is the first to bring another stream. */
static bool adds_stream(const struct call *call, const struct call *calls)
{
    if (call->stream == streams_track(call, calls))
        return false;
    while (calls->comm != call->comm || calls->stream != call->stream)
        calls++;
    return calls == call;
}

/* ---- Between communicators ---- */

/* The ranks of one need no more order than their calls give them. */
static bool has_several_comms(const struct call *calls, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (calls[i].comm->hash != calls->comm->hash)
            return true;
    return false;
}

/* The first track that this one can be ordered with. Separate captures cannot be. */
static void *hub_of(const struct call *call, const struct call *calls)
{
    int device = call->comm->device;
    uint64_t capture = gpu_capture(device, call->stream);
    for (const struct call *other = calls; other < call; other++)
        if (other->comm->device == device && other == first_of_comm(other, calls) &&
            gpu_capture(device, other->stream) == capture)
            return other->stream;
    return call->stream;
}

/* The hubs wait for all tracks, and then the tracks for their hubs. */
static ncclResult_t align_tracks(const struct call *calls, size_t count)
{
    if (!has_several_comms(calls, count))
        return ncclSuccess;
    for (int outward = 0; outward < 2; outward++)
        for (const struct call *call = calls; call < calls + count; call++) {
            void *track = call->stream;
            void *hub = track && call == first_of_comm(call, calls) ? hub_of(call, calls) : track;
            if (hub != track)
                TRY(gpu_order(call->comm->device, outward ? hub : track, outward ? track : hub));
        }
    return ncclSuccess;
}

ncclResult_t streams_fork(const struct call *calls, size_t count)
{
    for (const struct call *call = calls; call < calls + count; call++)
        if (adds_stream(call, calls) &&
            gpu_capture(call->comm->device, call->stream) !=
                gpu_capture(call->comm->device, streams_track(call, calls)))
            return FAIL(
                ncclInvalidUsage,
                "a communicator's calls in a group must all be in one capture, or all in none");
    for (const struct call *call = calls; call < calls + count; call++)
        if (adds_stream(call, calls))
            TRY(gpu_order(call->comm->device, call->stream, streams_track(call, calls)));
    return align_tracks(calls, count);
}

ncclResult_t streams_join(const struct call *calls, size_t count)
{
    TRY(align_tracks(calls, count));
    for (const struct call *call = calls; call < calls + count; call++)
        if (adds_stream(call, calls))
            TRY(gpu_order(call->comm->device, streams_track(call, calls), call->stream));
    return ncclSuccess;
}
