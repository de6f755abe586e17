/* What a communicator's ranks agreed about their machine when it was made, as plain data. Every
 * rank derives the same `topo`, so the choice of plan may depend on it. */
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
    uint32_t link_mbit; /* the nominal speed of its interface in Mbit/s, or 0 if that is unknown */
};

struct topo {
    int ranks;
    int cores;    /* really granted to all ranks together, by affinity and quota; at least 1 */
    bool crowded; /* some ranks must take turns on a core, so spinning only delays them */
    size_t core_cache, shared_cache;
};

void topo_probe(struct topo_local *out);

/* `locals` has one entry per rank. */
struct topo topo_merge(const struct topo_local *locals, int ranks);

/* "8 ranks on 2 cores (crowded), 512 KiB of cache per core, 32 MiB shared" */
void topo_describe(struct text *text, const struct topo *topo);

#endif
