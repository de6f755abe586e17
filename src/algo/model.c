#include "algo/model.h"

#include "base/clock.h"
#include "reduce/grid.h"

#define USUAL_LATENCY (20 * MICROSECOND)
#define USUAL_MBIT 10000
#define LOOPBACK_LATENCY (MICROSECOND / 2)
#define MOST_LATENCY (10 * SECOND)

/* Flows that take turns on a link, or share it, lose a part of its rate: TCP starts slowly after
 * each pause, and many at once overflow a switch's port. */
#define STEADY_PEERS 2
#define PORT_PEERS 16
#define PORT_BYTES (256 * KIB)

/* A core's time, in nanoseconds. */
#define PER_MESSAGE 5500     /* the system calls that send and receive it */
#define PER_KIB_SENT 300     /* into the kernel and out again */
#define PER_KIB_COMBINED 100 /* or copied */
#define PER_1024_ROUNDED 700 /* elements, to a narrow wire */
#define PER_PART 20
#define PER_SLOT 150   /* a message through shared memory */
#define PER_PACKET 500 /* the link's, for a message however short */

struct network model_network(const struct topo *topo, const struct params *params)
{
    struct network network = {.latency = LOOPBACK_LATENCY, .mbit = MODEL_NO_WIRE};
    if (topo->machines > 1)
        network =
            (struct network){.latency = topo->link_latency ? topo->link_latency : USUAL_LATENCY,
                             .mbit = topo->link_mbit ? topo->link_mbit : USUAL_MBIT};
    if (params->net_latency)
        network.latency = (uint64_t)clock_earlier(params->net_latency, MOST_LATENCY);
    if (params->net_bandwidth)
        network.mbit = params->net_bandwidth;
    return network;
}

/* first + count * each */
static uint64_t repeat(uint64_t first, uint64_t count, uint64_t each)
{
    uint64_t sum;
    bool overflows =
        __builtin_mul_overflow(count, each, &sum) || __builtin_add_overflow(sum, first, &sum);
    return overflows ? UINT64_MAX : sum;
}

/* What one slice takes of each thing that can be the bottleneck. */
struct load {
    uint64_t bytes;
    uint64_t link; /* of the machine, which its talkers share */
    uint64_t core; /* for the busiest rank's messages */
    uint64_t copy; /* the part of that in which the kernel copies, while the link carries on */
    uint64_t host; /* for the stages within a group */
    uint64_t path; /* what the hops add to those */
};

static uint64_t wire_time(struct network network, uint64_t bytes)
{
    return bytes * 8000 / network.mbit;
}

static uint64_t host_time(const struct workload *work, size_t piece)
{
    struct extents x = work->extents;
    bool reduces = work->cost.terms || work->cost.sums;
    uint64_t slots = (reduces ? (uint64_t)x.group * (uint64_t)x.parts : 0) + (uint64_t)x.chunks;
    return x.group > 1 ? slots * (PER_SLOT + weighed_bytes(piece, work->weights[FORM_PLAIN]) *
                                                 PER_KIB_COMBINED / KIB)
                       : 0;
}

static struct load load_of(struct network network, const struct workload *work, size_t piece)
{
    struct cost cost = work->cost;
    const size_t *weights = work->weights;
    uint64_t terms = extents_parts(work->extents, cost.terms),
             sums = extents_parts(work->extents, cost.sums);
    uint64_t results = extents_parts(work->extents, cost.results), parts = terms + sums + results;
    uint64_t combined =
        weighed_bytes(piece, terms * weights[FORM_TERM] + sums * weights[FORM_PARTIAL]);
    uint64_t bytes = combined + weighed_bytes(piece, results * weights[FORM_PLAIN]),
             messages = (uint64_t)cost.messages;
    uint64_t packed = parts > messages ? bytes : 0;
    uint64_t talkers = divide_up((size_t)work->talkers, (size_t)work->topo->machines);

    struct load load = {bytes, .host = host_time(work, piece)};
    load.link = wire_time(network, bytes);
    if (cost.peers > STEADY_PEERS && bytes * talkers > PORT_BYTES)
        load.link += load.link / (cost.peers > PORT_PEERS ? 2 : 4);
    if (work->topo->machines > 1)
        load.link = (load.link + messages * PER_PACKET) * talkers;
    load.copy = network.is_offloaded ? 0 : bytes * PER_KIB_SENT / KIB;
    load.core = load.copy + messages * PER_MESSAGE + parts * PER_PART +
                (network.is_offloaded ? 0 : (combined + packed) * PER_KIB_COMBINED / KIB);
    if (work->narrows) /* what it sends, and the terms that it adds */
        load.core += (parts + (uint64_t)work->extents.parts) * piece * PER_1024_ROUNDED / 1024;
    uint64_t usual = cost.usual ? load.core * (uint64_t)cost.usual / messages : load.core;
    load.path = (uint64_t)cost.hops * network.latency;
    if (cost.hops > cost.messages) /* the rest are other ranks' messages */
        load.path += (uint64_t)(cost.hops - cost.messages) * (load.core + load.link) / messages;
    load.core = max_size(load.core, usual * talkers / (uint64_t)work->topo->cores);
    return load;
}

/* A slice that does not stream holds the link, then a core, and so on in turn; only the stages
 * within a group overlap with that. One that streams costs only its bottleneck, as long as the
 * window covers the way. */
struct forecast model_forecast(struct network network, const struct workload *work, size_t slice,
                               size_t window)
{
    uint64_t slices = max_size(divide_up(work->longest, slice), 1);
    struct load load = load_of(network, work, divide_up(work->longest, slices));
    uint64_t alone = load.path + max_size(load.link, load.copy) + load.core - load.copy,
             pace = alone;
    if (work->cost.streams)
        pace = max_size(max_size(load.link, load.core), work->cost.returns ? alone / window : 0);
    return (struct forecast){repeat(alone + load.host, slices - 1, max_size(pace, load.host)),
                             slices, repeat(0, slices, (uint64_t)work->cost.messages),
                             repeat(0, slices, load.bytes)};
}
