/* The section of `covey info` that draws the machine: its packages, NUMA nodes, PCI switches, GPUs
 * and NICs, the rails that each GPU and node gets, and the platform's defaults. */
#ifndef CLI_DRAWING_H
#define CLI_DRAWING_H

#include "topo/nics.h"

/* Draws `nics`, of which there may be none, as the rails, and sorts them. Other NICs show as
 * unused. */
void drawing_print(struct nic *nics, int count);

/* The RDMA devices that hwloc finds, or its network interfaces if there is none. Gives how many. */
int drawing_find_nics(struct nic out[NICS_MOST]);

#endif
