/* The devices that NCCL sees. Each is a group of NICs that serve as one: at first those of one GPU
 * or NUMA node, and then whatever NCCL fuses from those. Thread-safe. */
#ifndef PLUGIN_DEVICES_H
#define PLUGIN_DEVICES_H

#include <limits.h>

#include "plugin/abi.h"
#include "rail/rails.h"

struct net_device {
    char name[(RAILS_MOST + 1) * NIC_NAME_MAX];
    char pci_path[PATH_MAX]; /* or "" */
    struct nic nics[RAILS_MOST];
    int nic_count;
    struct nccl_parts_v12 parts;
};

/* What the first user found. It does not change until the last has let go. */
struct site {
    struct params params;
    struct interfaces interfaces;
    enum reach reach;
    int64_t latency;
    char self[96]; /* "rank 3 (pid 4711 on node7)" */
};

/* Counts a user. Only the first needs `params`, or can fail. The rest is for those who are one. */
covey_status devices_hold(const struct params *params);
void devices_drop(void);

const struct site *devices_site(void);
int devices_count(void);
covey_status devices_find(int number, const struct net_device **out);
covey_status devices_describe(int number, struct nccl_properties_v12 *out);
/* The same parts give the same device again. */
covey_status devices_fuse(const int *parts, int count, int *out);

/* All but the keeper and the bell. */
struct rails_spec devices_rails(const struct net_device *device);

#endif
