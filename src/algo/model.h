/* Predicts how long a call takes on several hosts, from its algorithm's cost and two figures of the
 * network. It counts in integers, since ranks must agree whatever their floating-point modes. */
#ifndef ALGO_MODEL_H
#define ALGO_MODEL_H

#include "algo/hierarchy.h"
#include "base/params.h"

/* Loopback's bandwidth: the copying is all that it costs. */
#define MODEL_NO_WIRE UINT32_MAX

struct network {
    uint64_t latency;  /* nanoseconds from one machine to another, without the system calls */
    uint32_t mbit;     /* of each machine, in each direction */
    bool is_offloaded; /* GPUs and NICs move and combine the bytes; a core only starts messages */
};

struct network model_network(const struct topo *topo, const struct params *params);

/* One way to run one call. */
struct workload {
    const struct topo *topo;
    struct cost cost;
    struct extents extents;
    int talkers;              /* ranks that use the network */
    size_t weights[FORM_END]; /* of slots; a term is what a member of the level has */
    size_t longest;           /* elements of the longest chunk */
    bool narrows;
};

struct forecast {
    uint64_t nanoseconds;
    uint64_t slices;
    uint64_t messages, bytes; /* that the busiest rank sends over the network */
};

/* Each figure sticks at UINT64_MAX. */
struct forecast model_forecast(struct network network, const struct workload *work, size_t slice,
                               size_t window);

#endif
