/* A flow's outgoing half: its stream is cut into messages, as far as the credit goes. */
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <string.h>

#include "base/error.h"
#include "rail/ofi/flow.h"

static void try_again_soon(struct flow *flow)
{
    flow->port->was_refused = true;
    strand_stir(&flow->strand);
}

/* A provider may refuse for ever, as some do when the peer is dead. The flow's owner keeps time. */
static bool is_posted(struct flow *flow, struct op *op, ssize_t result)
{
    if (result == 0) {
        op->flow = flow;
        flow->posted++;
        flow->port->sending++;
        return true;
    }
    op_give(op);
    if (result != -FI_EAGAIN)
        strand_break(&flow->strand, "libfabric refuses to send (%s)",
                     libfabric.strerror((int)-result));
    try_again_soon(flow);
    return false;
}

/* All flows share the endpoint's queue, and sends to a frozen peer never leave it. So a flow takes
 * no more places than it leaves free. */
static bool has_its_share(const struct flow *flow)
{
    return flow->posted && flow->posted + flow->port->sending >= flow->port->info->tx_attr->size;
}

static struct op *take_op(struct flow *flow, struct op_pool *pool)
{
    if (ofi_is_halted())
        return NULL;
    if (has_its_share(flow)) {
        try_again_soon(flow);
        return NULL;
    }
    struct op *op = op_take(pool);
    if (!op) {
        port_warn(flow->port, "it goes on with fewer sends at a time");
        try_again_soon(flow);
    }
    return op;
}

static bool send_small(struct flow *flow, const void *data, size_t bytes, bool wishes)
{
    struct port *port = flow->port;
    struct note note = {.cookie = flow->theirs.cookie,
                        .id = flow->theirs.id,
                        .wishes = wishes,
                        .number = flow->sent,
                        .taken = flow->taken,
                        .has_landing = flow->landing != NULL};
    struct op *op = take_op(flow, &port->small_out);
    if (!op)
        return false;
    if (flow->landing) {
        note.address = region_address(&port->regions, flow->landing_region, flow->landing);
        note.key = fi_mr_key(flow->landing_region->mr);
    }
    memcpy(op->data, &note, sizeof note);
    if (bytes)
        memcpy(op->data + sizeof note, data, bytes);
    bytes += sizeof note;
    ssize_t result =
        port->writes ? fi_send(port->endpoint, op->data, bytes, op->descriptor, flow->peer, op)
                     : fi_tsend(port->endpoint, op->data, bytes, op->descriptor, flow->peer, 0, op);
    if (!is_posted(flow, op, result))
        return false;
    flow->told = flow->taken;
    flow->owes_landing = false;
    return true;
}

bool flow_tell(struct flow *flow)
{
    return send_small(flow, NULL, 0, false);
}

static bool send_large(struct flow *flow, const void *data, size_t bytes)
{
    struct fid_ep *endpoint = flow->port->endpoint;
    void *descriptor = region_descriptor(flow->source_region);
    uint32_t slot = flow->sent % SLOTS;
    uint32_t news = ((uint32_t)flow->theirs.id << SLOT_BITS | slot) << LENGTH_BITS |
                    (uint32_t)(bytes / STRAND_GRAIN);
    struct op *op = take_op(flow, &flow->port->large_out);
    if (!op)
        return false;
    ssize_t result =
        flow->port->writes
            ? fi_writedata(endpoint, data, bytes, descriptor, news, flow->peer,
                           flow->target.address + slot * LARGE_BYTES, flow->target.key, op)
            : fi_tsend(endpoint, data, bytes, descriptor, flow->peer, tag_for(&flow->theirs, slot),
                       op);
    flow->strand.unfinished += result == 0;
    if (result == -FI_ENOSYS) {
        error_describe("the provider refuses writes with completion data (try "
                       "COVEY_OFI_PROTOCOL=tagged)");
        port_warn(flow->port, COPIES_INSTEAD);
        flow->source_state = SOURCE_REFUSED;
        result = -FI_EAGAIN;
    }
    return is_posted(flow, op, result);
}

static bool has_source(struct flow *flow)
{
    struct port *port = flow->port;
    if (flow->source_state == SOURCE_UNTRIED && !ofi_is_halted()) {
        bool ready =
            region_get(&port->regions, flow->source, flow->source_bytes,
                       port->writes ? FI_WRITE : FI_SEND, &flow->source_region) == COVEY_OK;
        flow->source_state = ready ? SOURCE_READY : SOURCE_REFUSED;
        if (!ready)
            port_warn(port, COPIES_INSTEAD);
    }
    return flow->source_state == SOURCE_READY;
}

/* Gives the bytes of the message, or 0. */
static size_t send_next(struct flow *flow, const char *data, size_t bytes)
{
    size_t small = min_size(flow->own.small_bytes, flow->theirs.small_bytes) - STRAND_GRAIN;
    size_t large = min_size(flow->own.large_bytes, flow->theirs.large_bytes);
    bool is_in_source = (uintptr_t)data - (uintptr_t)flow->source < flow->source_bytes;
    bool is_long = bytes > small && is_in_source && has_source(flow);
    bool is_large = is_long && (!flow->port->writes || flow->target.has_landing);
    bytes = min_size(bytes, is_large ? large : small);
    if (!(is_large ? send_large(flow, data, bytes) : send_small(flow, data, bytes, is_long)))
        return 0;
    flow->sent++;
    return bytes;
}

size_t flow_write(struct strand *strand, const void *data, size_t bytes)
{
    struct flow *flow = flow_of(strand);
    size_t done = 0;
    for (size_t sent = flow->may_speak; sent && done < bytes && flow->sent - flow->credited < SLOTS;
         done += sent)
        sent = send_next(flow, (const char *)data + done, bytes - done);
    return done;
}

void flow_note_sent(struct op *op, const char *fault)
{
    struct flow *flow = op->flow;
    flow->posted--;
    flow->port->sending--;
    flow->strand.unfinished -= op->pool == &flow->port->large_out;
    op_give(op);
    if (fault)
        strand_break(&flow->strand, "a send has failed (%s)", fault);
    if (flow->closed)
        flow_release(flow);
}
