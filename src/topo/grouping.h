/* The rules by which NICs are ordered and given to GPUs and CPUs. They are pure functions of the
 * shape of the chassis; addresses only order the children of one part.
 *
 * A GPU's home is its nearest ancestor with a NIC beneath it. A NIC belongs to its nearest ancestor
 * that is a home or has CPUs, and to the machine if its place is unknown. NICs are sorted by that
 * owner, children before parents, so what an owner has and what is beneath it are each one span. */
#ifndef TOPO_GROUPING_H
#define TOPO_GROUPING_H

#include "topo/chassis.h"
#include "topo/platform.h"

struct grouping {
    const struct chassis *chassis;
    int count;
    int places[NICS_MOST], owners[NICS_MOST]; /* parts, by rail; 0 is the machine */
};

/* Sorts `nics`, after which a NIC's position is its rail. */
void grouping_make(struct grouping *out, const struct chassis *chassis,
                   const struct platform *platform, struct nic *nics, int count);

/* With at least one NIC, neither gives an empty span. Both add the deciding fact to `why`. */
struct nic_span grouping_for_gpu(const struct grouping *grouping, const struct part *gpu,
                                 struct text *why);
struct nic_span grouping_for_cpus(const struct grouping *grouping, const cpu_set_t *cpus,
                                  struct text *why);

#endif
