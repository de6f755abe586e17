/* Strands over libfabric, which is loaded on first need. A *port* is one endpoint on one NIC, with
 * all that belongs to it, and serves any number of strands. One thread at a time uses a provider,
 * its ports and their strands. */
#ifndef RAIL_OFI_OFI_H
#define RAIL_OFI_OFI_H

#include "base/log.h"
#include "base/params.h"
#include "net/interfaces.h"
#include "rail/strand.h"
#include "topo/nics.h"

struct provider;
struct port;
struct registration;

/* Which memory a NIC reads and writes where it lies. Each includes the one before. */
enum reach { REACH_NONE, REACH_HOST, REACH_GPU };

/* A fetcher has no strands. It only reads from other ports, and so can be closed at any time to
 * stop those reads, at no cost to any peer. */
enum role { ROLE_TALKER, ROLE_FETCHER, ROLES };

struct stretch {
    char *start;
    size_t bytes;
    bool is_on_gpu, has_dmabuf;
    bool is_scratch; /* of the host, which a fetcher also reads from */
    int gpu, dmabuf;
    uint64_t dmabuf_offset;
};

/* What a fetcher must know to read a byte of another port's. */
struct loan {
    uint64_t address, key;
};

#define FETCH_BYTES_MOST (256 * KIB)

/* One read. It stays in place from when it is posted until it has ended, or its port is closed. */
struct fetch {
    enum { FETCH_DUE, FETCH_POSTED, FETCH_DONE, FETCH_FAILED } state;
    struct strand *strand; /* stirred at news, and broken by a failure; it may be NULL */
    uint64_t peer;
    struct loan from;
    char *to; /* NULL for a few bytes that nobody wants */
    struct registration *region;
    size_t bytes;
};

/* What a search has found. */
struct fabric {
    const struct fabric_calls *calls;
    struct provider *provider;
    char name[64];
    bool writes;      /* the protocol: RDMA writes, or else tagged messages */
    enum reach reach; /* as the provider promises it */
    uint32_t digest;  /* not 0, and equal for fabrics whose ports understand each other */
};

struct fabric_calls {
    /* `index` is that of one of the NICs that were found. `who` begins the port's warnings. */
    covey_status (*open_port)(struct provider *provider, int index, enum role role, const char *who,
                              struct voice voice, struct port **out);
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

    /* It may be less than the fabric's. */
    enum reach (*reach)(const struct port *port);
    /* Registers memory: with a talker to lend it, and with a fetcher to read into it. The region
     * may be NULL, if none is needed. It ends with its port, or else at `release`. */
    covey_status (*enrol)(struct port *port, const struct stretch *memory,
                          struct registration **out);
    void (*release)(struct registration *region);
    struct loan (*lend)(const struct port *port, const struct registration *region, const char *at);
    /* The `peer` of a fetch from the port that has that card, or for NULL from this one. */
    bool (*meet)(struct port *port, const struct strand_card *theirs, uint64_t *peer);
    /* Posts a fetch that is due. It stays so if there is no room. */
    void (*fetch)(struct port *port, struct fetch *fetch);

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
 * Of NICs that are IP interfaces it takes the `adapters`. It gets as much of `reach` as that
 * provider has. A failure says what to change. */
covey_status ofi_find(const struct params *params, const struct adapters *adapters,
                      enum reach reach, struct fabric *out, struct nic nics[NICS_MOST], int *count);

#endif
