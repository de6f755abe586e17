/* What is inside a machine, as a tree of plain data: packages, NUMA nodes, PCI bridges and devices.
 * It shows the whole machine, whatever cgroup or GPUs the process is held to, so that all ranks of
 * a machine see the same. */
#ifndef TOPO_CHASSIS_H
#define TOPO_CHASSIS_H

#include <sched.h>

#include "topo/nics.h"

enum part_kind {
    PART_MACHINE,
    PART_PACKAGE,
    PART_NODE,
    PART_ROOT_COMPLEX,
    PART_SWITCH,
    PART_GPU,
    PART_NIC,
    PART_RDMA_PORT, /* a name that the system has for the NIC above it */
    PART_IP_PORT,
};

struct part {
    enum part_kind kind;
    int parent, end; /* its subtree ends before the part `end`; the machine is its own parent */
    char name[NIC_NAME_MAX]; /* a number, a PCI address, or a port's name */
    cpu_set_t cpus;          /* empty for what is on PCI */
    int card_position;       /* of a NIC, on platforms whose cards carry several */
};

/* Parents come before their children, and the machine is first. */
struct chassis {
    struct part *parts;
    int count;
};

/* The description that is to be read in place of this machine, or NULL. */
const char *chassis_file(void);

/* Read once for the process, and safe with threads and forks. If there is none, it gives NULL and
 * adds the reason to `why`. */
const struct chassis *chassis_get(struct text *why);

/* Reads an XML file of hwloc's, or this machine if `file` is NULL. It leaves no thread and no
 * descriptor. The caller frees `parts`; on failure there are none, and `why` has the reason. */
bool chassis_read(const char *file, struct chassis *out, struct text *why);

const struct part *chassis_find(const struct chassis *chassis, enum part_kind kind,
                                const char *name);
/* "NUMA node 1", "PCI switch 0000:41:00.0" */
void part_describe(struct text *text, const struct part *part);

static inline bool part_has_cpus(const struct part *part)
{
    return part->kind <= PART_NODE;
}

#endif
