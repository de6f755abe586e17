#include "tune/network.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "bench/operation.h"
#include "comm/comm.h"

#define TRIPS 200
#define LOAD_BYTES (16 * MIB) /* of a host, each way */
#define LOADS 4

/* The rank in this one's place on the other of the two hosts, or -1. */
static int partner_of(const covey_comm *comm, int *pairs)
{
    const struct topo *topo = &comm->topo;
    int host = topo_host(topo, covey_rank(comm));
    *pairs = (int)min_size((size_t)topo_host_size(topo, 0), (size_t)topo_host_size(topo, 1));
    for (int i = 0; host < 2 && i < *pairs; i++)
        if (topo_resident(topo, host, i) == covey_rank(comm))
            return topo_resident(topo, !host, i);
    return -1;
}

/* The quickest trip's, since others have waited for a core. */
static covey_status measure_latency(covey_comm *comm, int partner, int64_t *out)
{
    char byte = 0;
    *out = FOREVER;
    for (int trip = 0; trip < TRIPS; trip++) {
        int64_t start = clock_now();
        for (int leg = 0; leg < 2; leg++)
            TRY((covey_rank(comm) == 0) == (leg == 0)
                    ? covey_send(comm, &byte, 1, COVEY_UINT8, partner, 0, NULL)
                    : covey_recv(comm, &byte, 1, COVEY_UINT8, partner, 0, NULL));
        *out = clock_earlier(*out, (clock_now() - start) / 2);
    }
    return COVEY_OK;
}

static covey_status measure_bandwidth(covey_comm *comm, int partner, char *buffers, size_t bytes,
                                      uint32_t *out)
{
    struct arguments load = {comm, buffers, buffers + bytes, bytes, .dtype = COVEY_UINT8};
    int64_t best = FOREVER;
    for (int i = 0; i < LOADS; i++) {
        TRY(covey_barrier(comm, NULL));
        int64_t start = clock_now();
        if (partner >= 0)
            TRY(send_and_receive(&load, partner, partner));
        int64_t taken = clock_now() - start;
        TRY(covey_allreduce(comm, &taken, &taken, 1, COVEY_INT64, COVEY_MAX, NULL));
        best = clock_earlier(best, taken);
    }
    *out = (uint32_t)max_size(8 * LOAD_BYTES * MICROSECOND / (size_t)best, 1);
    return COVEY_OK;
}

covey_status network_measure(covey_comm *comm, struct profile *out)
{
    int pairs, partner = partner_of(comm, &pairs);
    if (covey_rank(comm) == 0 || partner == 0)
        TRY(measure_latency(comm, partner, &out->latency));
    size_t bytes = LOAD_BYTES / (size_t)pairs;
    char *buffers = calloc(2, bytes);
    covey_status status =
        buffers ? measure_bandwidth(comm, partner, buffers, bytes, &out->mbit) : error_no_memory();
    free(buffers);
    return status;
}
