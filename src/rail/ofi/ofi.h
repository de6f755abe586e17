/* Strands over libfabric, which is loaded on first need. A *port* is one endpoint on one NIC, with
 * all that belongs to it, and serves any number of strands. One thread at a time uses a provider,
 * its ports and their strands. */
#ifndef RAIL_OFI_OFI_H
#define RAIL_OFI_OFI_H

#include "base/params.h"
#include "net/interfaces.h"
#include "rail/strand.h"
#include "topo/nics.h"

struct provider;
struct port;

/* What a search has found. */
struct fabric {
    const struct fabric_calls *calls;
    struct provider *provider;
    char name[64];
    bool writes;     /* the protocol: RDMA writes, or else tagged messages */
    uint32_t digest; /* not 0, and equal for fabrics whose ports understand each other */
};

struct fabric_calls {
    /* `index` is that of one of the NICs that were found. `who` begins the port's warnings. */
    covey_status (*open_port)(struct provider *provider, int index, const char *who,
                              struct port **out);
    /* Its strands are closed. Only after this may their sources be unmapped. */
    void (*close_port)(struct port *port);
    /* Stirs the strands that have news. True if it is to be called again soon, news or not. */
    bool (*poll)(struct port *port);
    /* A descriptor that turns readable at news after a true `may_sleep`, or -1 if there is none. */
    int (*descriptor)(const struct port *port);
    bool (*may_sleep)(struct port *port);

    covey_status (*open_strand)(struct port *port, char *source, size_t source_bytes,
                                struct strand_card *card, struct strand **out);
    /* The end that connects last speaks first, since a port may hear only those that it knows. */
    void (*connect)(struct strand *strand, const struct strand_card *theirs, bool speaks_first);

    /* Its ports are closed. */
    void (*forget)(struct provider *provider);
};

/* Whether the kernel shows an RDMA device. Without one, loading libfabric is a waste of time. */
bool ofi_sees_hardware(void);

/* For a process that is ending, before libfabric's destructor runs: from now on no port calls it,
 * and none moves data. Thread-safe. */
void ofi_halt(void);
bool ofi_is_halted(void);

/* Finds the provider that the parameters name, or else an RDMA one, or with COVEY_LINKS=ofi any.
 * Of NICs that are IP interfaces it takes the `adapters`. A failure says what to change. */
covey_status ofi_find(const struct params *params, const struct adapters *adapters,
                      struct fabric *out, struct nic nics[NICS_MOST], int *count);

#endif
