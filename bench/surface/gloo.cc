/* Gloo as the peer, over TCP on the loopback interface. Its ranks meet in the current folder. */
#include <cstring>
#include <err.h>
#include <vector>

#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/config.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

#include "bfloat16.h"
#include "surface.h"

const bool peer_is_bare = false;

namespace
{

std::shared_ptr<gloo::rendezvous::Context> context;

void add_floats(void *out, const void *a, const void *b, size_t count)
{
    gloo::sum<float>(out, a, b, count);
}

template <typename Element> void allreduce(const cell &c, char *output)
{
    gloo::AllreduceOptions options(context);
    options.setInput(reinterpret_cast<Element *>(c.input), c.count * c.input_blocks);
    options.setOutput(reinterpret_cast<Element *>(output), c.count * c.input_blocks);
    options.setReduceFunction(c.dtype == COVEY_BFLOAT16 ? bfloat16_sum : add_floats);
    gloo::allreduce(options);
}

/* A reduce-scatter is an allreduce in place and a copy, as in PyTorch's backend for Gloo. */
void reduce(const cell &c)
{
    bool scatters = c.operation == REDUCE_SCATTER;
    (c.dtype == COVEY_BFLOAT16 ? allreduce<uint16_t> : allreduce<float>)(c, scatters ? c.input
                                                                                     : c.output);
    if (scatters)
        memcpy(c.output, c.input + c.rank * c.block_bytes, c.block_bytes);
}

template <typename Options> void gather(const cell &c, void (*call)(Options &))
{
    Options options(context);
    options.setInput(c.input, c.block_bytes * c.input_blocks);
    options.setOutput(c.output, c.block_bytes * c.output_blocks);
    call(options);
}

void broadcast(const cell &c)
{
    gloo::BroadcastOptions options(context);
    options.setOutput(c.output, c.block_bytes);
    options.setRoot(c.root);
    gloo::broadcast(options);
}

void message(const cell &c)
{
    bool sends = c.root == c.rank;
    auto buffer = context->createUnboundBuffer(sends ? c.input : c.output, c.block_bytes);
    sends ? buffer->send(c.rank ^ 1, 0) : buffer->recv(c.root, 0);
    sends ? buffer->waitSend() : buffer->waitRecv();
}

} // namespace

covey_comm *peer_start(int *, char ***)
{
    covey_comm *comm;
    if (covey_comm_from_env(nullptr, &comm) != COVEY_OK)
        errx(1, "%s", covey_last_error());
    gloo::rendezvous::FileStore store(".");
    auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
    context = std::make_shared<gloo::rendezvous::Context>(covey_rank(comm), covey_size(comm));
    context->connectFullMesh(store, device);
    return comm;
}

const char *peer_version()
{
    static const std::string version =
        "Gloo " + std::to_string(GLOO_VERSION_MAJOR) + "." + std::to_string(GLOO_VERSION_MINOR);
    return version.c_str();
}

void peer_call(const cell *c)
{
    switch (c->operation) {
    case ALLREDUCE:
    case REDUCE_SCATTER:
        return reduce(*c);
    case ALLGATHER:
        return gather<gloo::AllgatherOptions>(*c, gloo::allgather);
    case ALLTOALL:
        return gather<gloo::AlltoallOptions>(*c, gloo::alltoall);
    case BROADCAST:
        return broadcast(*c);
    case MESSAGE:
        return message(*c);
    case BARRIER:
        gloo::BarrierOptions options(context);
        return gloo::barrier(options);
    }
}

void peer_end()
{
    context.reset();
}
