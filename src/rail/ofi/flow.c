/* A flow's life. */
#include "rail/ofi/flow.h"

#include <stdlib.h>

#include "base/error.h"
#include "net/auth.h"
#include "rail/pages.h"

#define FIRST_NUMBER (UINT32_MAX - 7) /* so that every flow soon shows that they wrap safely */

/* A stalled write may land at any later time. So a landing's addresses and id are never used again,
 * and last as long as the port. */
void flow_release(struct flow *flow)
{
    if (flow->strand.unfinished)
        return;
    region_put(flow->source_region);
    flow->source_region = NULL;
    if (flow->posted || flow->landing)
        return;
    ids_give(&flow->port->flows, flow->own.id);
    free(flow);
}

void flows_free(struct port *port)
{
    for (size_t id = 0; id < port->flows.capacity; id++) {
        struct flow *flow = ids_find(&port->flows, id);
        if (flow)
            pages_give(flow->landing, LANDING_BYTES);
        free(flow);
    }
    ids_destroy(&port->flows);
}

/* Its pages go back, and a late write is refused or falls on fresh ones. But where a key is all
 * that names a region, the provider could give this one's to the next, so it stays registered. */
static void retire_landing(struct flow *flow)
{
    int mode = flow->port->info->domain_attr->mr_mode;
    if (mode & FI_MR_VIRT_ADDR || !(mode & FI_MR_PROV_KEY))
        region_put(flow->landing_region);
    madvise(flow->landing, LANDING_BYTES, MADV_DONTNEED);
}

static void close_flow(struct strand *strand)
{
    struct flow *flow = flow_of(strand);
    flow->closed = true;
    strand->node = NULL;
    list_remove(&flow->owing);
    for (size_t slot = 0; slot < SLOTS; slot++)
        op_give(flow->slots[slot].op);
    if (flow->landing)
        retire_landing(flow);
    if (flow->may_speak && flow->taken != FIRST_NUMBER && strand_is_broken(strand))
        port_replace_receives(flow->port);
    flow_release(flow);
}

covey_status flow_open(struct port *port, char *source, size_t source_bytes,
                       struct strand_card *card, struct strand **out)
{
    static const struct strand_kind kind = {flow_write, flow_read, close_flow};
    *card = port->card;
    TRY(auth_random(&card->cookie, sizeof card->cookie));
    struct flow *flow = malloc(sizeof *flow);
    covey_status status =
        flow ? ids_take(&port->flows, flow, "connections", &card->id) : error_no_memory();
    if (status != COVEY_OK) {
        free(flow);
        return status;
    }
    *flow = (struct flow){.strand.kind = &kind,
                          .port = port,
                          .own = *card,
                          .peer = FI_ADDR_NOTAVAIL,
                          .owing = LIST_INIT(flow->owing),
                          .sent = FIRST_NUMBER,
                          .credited = FIRST_NUMBER,
                          .source = source,
                          .source_bytes = source_bytes,
                          .taken = FIRST_NUMBER,
                          .told = FIRST_NUMBER};
    *out = &flow->strand;
    return COVEY_OK;
}

static bool is_size(uint32_t bytes)
{
    return bytes >= LEAST_MESSAGE_BYTES && bytes % STRAND_GRAIN == 0;
}

void flow_connect(struct strand *strand, const struct strand_card *theirs, bool speaks_first)
{
    struct flow *flow = flow_of(strand);
    fi_addr_t peer;
    if (!is_size(theirs->small_bytes) || !is_size(theirs->large_bytes) ||
        !port_meet(flow->port, theirs, &peer)) {
        strand_break(strand, "libfabric does not take the other end's address");
        return;
    }
    flow->peer = peer;
    flow->theirs = *theirs;
    flow->may_speak = speaks_first;
    strand_stir(strand);
}
