/* Which of a machine's NICs a rank should use, and in which order, so that NIC i here is the like
 * of NIC i on a like host. It is thread-safe. The first call that needs hwloc is slow. */
#ifndef TOPO_NICS_H
#define TOPO_NICS_H

#include "base/common.h"
#include "base/text.h"

#define NICS_MOST 64
#define NIC_NAME_MAX 64
#define PCI_TEXT_MAX 16

struct nic {
    char name[NIC_NAME_MAX];
    char pci[PCI_TEXT_MAX]; /* "0000:4f:00.0", or "" to try hwloc's OS device of that name */
    uint32_t mbit;          /* never decides the order, since a link may be degraded on one host */
    int index;              /* the caller's own */
};

/* The calling thread's affinity tells the NUMA node. */
struct nic_user {
    int device; /* as in covey_config */
    int seat;   /* its number among the machine's ranks */
};

struct nic_span {
    int first, count;
};

/* Sorts 1 to NICS_MOST `nics` into an order that is the same for every user and on like hosts, with
 * each group in one piece, and gives the user's group, of at least 1 NIC and at most `most`. It
 * never fails: without hwloc or PCI facts all NICs are one group, in the order given. Of a group
 * that is larger than `most`, a GPU gets the start and any other user a part that `seat` picks.
 * Adds the deciding fact to `why`, as a clause. Forks must not be held. */
struct nic_span nics_arrange(struct nic *nics, int count, const struct nic_user *user, int most,
                             struct text *why);

/* Sorts likewise, and divides all NICs into groups of `most` at most, such that each GPU's are
 * whole groups. Gives their number. */
int nics_divide(struct nic *nics, int count, bool have_places, int most,
                struct nic_span groups[NICS_MOST]);

#endif
