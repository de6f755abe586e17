/* What a communicator's ranks agreed about their machines when it was made, as plain data. Every
 * rank derives the same `topo`, so the choice of plan may depend on it.
 *
 * A host is a set of ranks that share memory. Hosts are numbered in the order of their lowest
 * ranks, and may hold any ranks, in any number up to HOST_MAX_RANKS. */
#ifndef TOPO_TOPO_H
#define TOPO_TOPO_H

#include <sched.h>

#include "base/common.h"
#include "base/text.h"

/* What one rank finds out for itself and shows the others. */
struct topo_local {
    cpu_set_t affinity;
    uint64_t quota_group;      /* identifies the cgroup whose quota binds this rank; 0 if none */
    uint32_t quota_millicores; /* that quota */
    uint32_t core_cache, shared_cache; /* bytes of level 2 and of the last level */
    /* The lowest rank on this rank's machine, and the lowest with which it shares memory. They
     * differ where COVEY_LINKS=tcp makes each rank a host of its own. */
    int32_t machine, host;
    uint32_t link_mbit;    /* the nominal speed of its rails in Mbit/s, or 0 if that is unknown */
    uint32_t link_latency; /* in nanoseconds, or 0 */
    uint16_t threads;      /* that it is told to use, or 0 */
    uint16_t most_threads; /* that it may find itself to have, or 0 for no bound */
};

struct profile;

/* A copy shares the tables, and is good until the original is destroyed. */
struct topo {
    int ranks, hosts, machines;
    int least_per_host, most_per_host; /* ranks */
    int block; /* the largest power of two whose aligned blocks of ranks each lie in one host */
    uint32_t link_mbit;    /* the slowest that any rank knows of, or 0 */
    uint32_t link_latency; /* the longest */
    int cores;    /* granted to a machine's ranks together, on the poorest machine; at least 1 */
    bool crowded; /* some ranks must take turns on a core, so spinning only delays them */
    size_t core_cache, shared_cache; /* the smallest */
    int threads;                     /* that share a rank's long calls; the fewest that any has */
    const struct profile *profile; /* or NULL; like the next, topo_merge leaves it to its caller */
    bool has_gpus;                 /* some rank is on one */

    /* NULL if there is one host. */
    int *host_of;    /* by rank */
    int *residents;  /* all ranks, host after host, each host's in rising order */
    int *host_start; /* by host, and one more: where its ranks start in `residents` */
};

void topo_probe(struct topo_local *out);
/* The whole cores that its affinity and its quota allow, whoever shares them; at least 1. */
int topo_cores_of(const struct topo_local *local);

/* `locals` has one entry per rank. Refuses places that contradict each other. It cannot fail for
 * one rank, and `out` can be destroyed either way. */
covey_status topo_merge(const struct topo_local *locals, int ranks, struct topo *out);
void topo_destroy(struct topo *topo);

/* Ranks that share memory, on a machine of which nothing else is known. It needs no destroying. */
static inline struct topo topo_one_host(int ranks)
{
    return (struct topo){.ranks = ranks,
                         .hosts = 1,
                         .machines = 1,
                         .least_per_host = ranks,
                         .most_per_host = ranks,
                         .block = 1,
                         .cores = ranks,
                         .threads = 1};
}

static inline int topo_host(const struct topo *topo, int rank)
{
    return topo->host_of ? topo->host_of[rank] : 0;
}

static inline int topo_host_size(const struct topo *topo, int host)
{
    return topo->host_start ? topo->host_start[host + 1] - topo->host_start[host] : topo->ranks;
}

/* The rank that is number `index` on the host. */
static inline int topo_resident(const struct topo *topo, int host, int index)
{
    return topo->residents ? topo->residents[topo->host_start[host] + index] : index;
}

static inline bool topo_together(const struct topo *topo, int a, int b)
{
    return topo_host(topo, a) == topo_host(topo, b);
}

/* "8 ranks on 2 cores (crowded), 512 KiB of cache per core, 32 MiB shared", or
 * "8 ranks on 2 hosts, 16 cores a machine, ..." */
void topo_describe(struct text *text, const struct topo *topo);

#endif
