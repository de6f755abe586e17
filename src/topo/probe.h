/* The two readers behind topo_probe. Both take the root of the file tree, "" but in tests. What is
 * missing or unreadable there means no quota, and caches of a common size. */
#ifndef TOPO_PROBE_H
#define TOPO_PROBE_H

#include "topo/topo.h"

/* The tightest quota on the way from this process's cgroup, of version 1 or 2, to the top. */
void topo_probe_quota(const char *root, struct topo_local *out);
void topo_probe_caches(const char *root, int cpu, struct topo_local *out);

#endif
