/* The readers behind topo_probe and platform_find. Each takes the root of the file tree, "" but in
 * tests. What is missing or unreadable there means no quota, caches of a common size, and "". */
#ifndef TOPO_PROBE_H
#define TOPO_PROBE_H

#include "topo/topo.h"

/* The tightest quota on the way from this process's cgroup, of version 1 or 2, to the top. */
void topo_probe_quota(const char *root, struct topo_local *out);
void topo_probe_caches(const char *root, int cpu, struct topo_local *out);
/* As in "AMD EPYC, family 25, model 1". */
void topo_probe_processor(const char *root, char *out, size_t capacity);
void topo_probe_dmi(const char *root, const char *field, char *out, size_t capacity);

#endif
