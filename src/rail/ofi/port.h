/* What the files of the ofi link share. ofi.h says what the calls do, and flow.h has the protocols.
 */
#ifndef RAIL_OFI_PORT_H
#define RAIL_OFI_PORT_H

#include <rdma/fi_endpoint.h>

#include "base/buffer.h"
#include "rail/ids.h"
#include "rail/ofi/library.h"
#include "rail/ofi/ofi.h"
#include "rail/ofi/pool.h"

/* Within one packet of EFA, which is all that it can send directly. */
#define SMALL_BYTES (8 * KIB)
#define LARGE_BYTES (64 * KIB)
#define LEAST_MESSAGE_BYTES 256

/* A small message's tag is 0. Tags fit the 48 bits that Slingshot has. */
#define TAG_LARGE (UINT64_C(1) << 40)

struct provider {
    struct fi_info *found[2][REACH_GPU + 1]; /* by `writes` and `reach` */
    struct fi_info *chosen[NICS_MOST];
    bool writes;
    enum reach reach;
    size_t large_bytes;
};

struct port {
    struct fi_info *info;
    const char *who;
    struct voice voice;
    bool writes;
    enum role role;
    enum reach reach;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *peers;
    struct buffer acquaintances; /* what is in that */
    struct fid_cq *completions;
    struct fid_ep *endpoint;
    int descriptor;
    struct regions regions;
    struct op_pool small_out, large_out, small_in, large_in;
    struct strand_card card; /* without a flow's own fields */
    struct ids flows;
    size_t sending;    /* the operations that those have posted */
    struct list owing; /* flows with a note to send, for which there was no room */
    bool was_refused;  /* since the last poll, an operation has been */
    bool has_warned;
};

covey_status port_open(struct provider *provider, int index, enum role role, const char *who,
                       struct voice voice, struct port **out);
void port_close(struct port *port);
bool port_poll(struct port *port);
int port_descriptor(const struct port *port);
bool port_may_sleep(struct port *port);
bool port_meet(struct port *port, const struct strand_card *theirs, uint64_t *peer);

/* Receives that were matched with a sender beyond a cut may never complete. */
void port_replace_receives(struct port *port);

/* Warns once of the last error, and of what is done about it. */
void port_warn(struct port *port, const char *remedy);

/* ---- Reads, in fetch.c ---- */

/* Before the endpoint is enabled: lowers the port's reach to what its NIC does unaided. */
void port_settle_reach(struct port *port);
enum reach port_reach(const struct port *port);
covey_status port_enrol(struct port *port, const struct stretch *memory, struct registration **out);
struct loan port_lend(const struct port *port, const struct registration *region, const char *at);
void port_fetch(struct port *port, struct fetch *fetch);
/* It takes over the op. `fault` is NULL after a success. */
void fetch_note_end(struct op *op, const char *fault);

/* ---- Flows, which are a port's strands ---- */

covey_status flow_open(struct port *port, char *source, size_t source_bytes,
                       struct strand_card *card, struct strand **out);
void flow_connect(struct strand *strand, const struct strand_card *theirs, bool speaks_first);

/* Completions. They take over the op. `fault` is NULL after a success. */
void flow_note_sent(struct op *op, const char *fault);
void flow_note_small(struct port *port, struct op *op, size_t bytes);
void flow_note_large(struct port *port, struct op *op, uint64_t tag, size_t bytes);
void flow_note_written(struct port *port, uint32_t data);

void flows_pay(struct port *port);
/* After the endpoint and the regions are closed. */
void flows_free(struct port *port);

#endif
