/* A flow cuts its stream into numbered messages, which may arrive in any order. At most SLOTS are
 * unread, and the reader gives credit for more in notes.
 *
 *   small   A note and a copy of the data, sent into one of the port's posted buffers.
 *   large   Straight from the source. With the tagged protocol it too takes a posted buffer. With
 *           the other it is written into its slot of the reader's *landing*, and 32 bits of
 *           completion data tell the flow, the slot and the length.
 *
 * A landing is made when the sender first wishes for one. Until then, and for good if either end
 * cannot register its memory, all messages are small. */
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "net/auth.h"
#include "rail/ofi/port.h"
#include "rail/ordered.h"
#include "rail/pages.h"

#define SLOT_BITS 5
#define SLOTS (1U << SLOT_BITS)
#define LENGTH_BITS 11 /* of grains, in completion data */
#define LANDING_BYTES (SLOTS * LARGE_BYTES)
#define FIRST_NUMBER (UINT32_MAX - 7) /* so that every flow soon shows that they wrap safely */
#define COPIES_INSTEAD "long messages are copied in small pieces instead, which is slower"

static_assert(LARGE_BYTES / STRAND_GRAIN < 1U << LENGTH_BITS, "completion data holds a length");

struct note {
    uint32_t cookie; /* the reader's, so that no message of an earlier flow passes for this one's */
    uint16_t id;
    uint16_t wishes; /* for a landing */
    uint32_t number; /* of the message, if data follows */
    uint32_t taken;  /* the number of the first message that the note's sender has yet to read */
    uint64_t has_landing, address, key;
};

struct flow {
    struct strand strand;
    struct port *port;
    struct strand_card own, theirs;
    fi_addr_t peer;
    bool may_speak, closed;
    size_t posted; /* operations, which keep it in being */
    struct list owing;

    uint32_t sent, credited;
    char *source;
    size_t source_bytes;
    struct registration *source_region;
    enum { SOURCE_UNTRIED, SOURCE_READY, SOURCE_REFUSED } source_state;
    struct note target; /* tells of the peer's landing */

    uint32_t taken, told;
    size_t offset; /* in the first unread message */
    struct arrival {
        const char *data;
        size_t bytes; /* 0 until it has come */
        struct op *op;
    } slots[SLOTS];
    char *landing;
    struct registration *landing_region;
    bool was_wished, owes_landing;
};

static struct flow *flow_of(struct strand *strand)
{
    return CONTAINER(strand, struct flow, strand);
}

/* A stalled write may land at any later time. So a landing's addresses and id are never used again,
 * and last as long as the port. */
static void free_if_done(struct flow *flow)
{
    if (!flow->closed || flow->strand.unfinished)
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

/* ---- Sending ---- */

/* A provider may refuse for ever, as some do when the peer is dead. The flow's owner keeps time. */
static bool is_posted(struct flow *flow, struct op *op, ssize_t result)
{
    if (result == 0) {
        op->flow = flow;
        flow->posted++;
        return true;
    }
    op_give(op);
    if (result != -FI_EAGAIN)
        strand_break(&flow->strand, "libfabric refuses to send (%s)",
                     libfabric.strerror((int)-result));
    flow->port->was_refused = true;
    strand_stir(&flow->strand);
    return false;
}

static struct op *take_op(struct flow *flow, struct op_pool *pool)
{
    if (ofi_is_halted())
        return NULL;
    struct op *op = op_take(pool);
    if (!op) {
        port_warn(flow->port, "it goes on with fewer sends at a time");
        flow->port->was_refused = true;
        strand_stir(&flow->strand);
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

static uint64_t tag_for(const struct strand_card *reader, uint32_t slot)
{
    return TAG_LARGE | ((uint64_t)(uint16_t)reader->cookie << 16 | reader->id) << SLOT_BITS | slot;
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

static size_t write_some(struct strand *strand, const void *data, size_t bytes)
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
    flow->strand.unfinished -= op->pool == &flow->port->large_out;
    op_give(op);
    if (fault)
        strand_break(&flow->strand, "a send has failed (%s)", fault);
    free_if_done(flow);
}

/* ---- Credit ---- */

static void pay(struct flow *flow)
{
    list_remove(&flow->owing);
    if ((flow->taken - flow->told >= SLOTS / 4 || flow->owes_landing) &&
        !strand_is_broken(&flow->strand) && !send_small(flow, NULL, 0, false))
        list_append(flow->port->owing.next, &flow->owing);
}

void flows_pay(struct port *port)
{
    list_each (struct flow, flow, &port->owing, owing)
        pay(flow);
}

static void make_landing(struct flow *flow)
{
    struct port *port = flow->port;
    char *pages = pages_take(LANDING_BYTES);
    flow->was_wished = true;
    if ((pages ? region_get(&port->regions, pages, LANDING_BYTES, FI_REMOTE_WRITE,
                            &flow->landing_region)
               : error_no_memory()) != COVEY_OK) {
        pages_give(pages, LANDING_BYTES);
        port_warn(port, COPIES_INSTEAD);
        return;
    }
    flow->landing = pages;
    flow->owes_landing = true;
    pay(flow);
}

/* ---- Receiving ---- */

static struct flow *find(const struct port *port, uint16_t id)
{
    struct flow *flow = ids_find(&port->flows, id);
    return flow && !flow->closed ? flow : NULL;
}

static void arrive(struct flow *flow, uint32_t slot, struct arrival arrival)
{
    if (flow->slots[slot].bytes || !arrival.bytes) {
        strand_break(&flow->strand, "a message came that had no credit");
        op_give(arrival.op);
        return;
    }
    flow->slots[slot] = arrival;
    strand_stir(&flow->strand);
}

static void heed(struct flow *flow, const struct note *note)
{
    flow->may_speak = true;
    if (note->taken - flow->credited <= flow->sent - flow->credited)
        flow->credited = note->taken;
    if (note->has_landing)
        flow->target = *note;
    if (note->wishes && !flow->was_wished)
        make_landing(flow);
    strand_stir(&flow->strand);
}

void flow_note_small(struct port *port, struct op *op, size_t bytes)
{
    struct note note;
    memcpy(&note, op->data, sizeof note);
    struct flow *flow = bytes >= sizeof note ? find(port, note.id) : NULL;
    bool is_ours = flow && flow->own.cookie == note.cookie && flow->peer != FI_ADDR_NOTAVAIL;
    if (is_ours)
        heed(flow, &note);
    if (is_ours && bytes > sizeof note && note.number - flow->taken < SLOTS)
        arrive(flow, note.number % SLOTS,
               (struct arrival){op->data + sizeof note, bytes - sizeof note, op});
    else
        op_give(op);
}

void flow_note_large(struct port *port, struct op *op, uint64_t tag, size_t bytes)
{
    struct flow *flow = find(port, (uint16_t)(tag >> SLOT_BITS));
    if (flow && tag == tag_for(&flow->own, tag % SLOTS))
        arrive(flow, tag % SLOTS, (struct arrival){op->data, bytes, op});
    else
        op_give(op);
}

void flow_note_written(struct port *port, uint32_t data)
{
    struct flow *flow = find(port, (uint16_t)(data >> (SLOT_BITS + LENGTH_BITS)));
    uint32_t slot = (data >> LENGTH_BITS) % SLOTS;
    size_t bytes = min_size(data % (1U << LENGTH_BITS) * (size_t)STRAND_GRAIN, LARGE_BYTES);
    if (flow && flow->landing)
        arrive(flow, slot, (struct arrival){flow->landing + slot * LARGE_BYTES, bytes, NULL});
}

static size_t read_some(struct strand *strand, void *data, size_t bytes)
{
    struct flow *flow = flow_of(strand);
    struct arrival *first = &flow->slots[flow->taken % SLOTS];
    if (!first->bytes)
        return 0;
    bytes = min_size(bytes, first->bytes - flow->offset);
    if (data && first->bytes <= SMALL_BYTES)
        copy_in_order(data, first->data + flow->offset, bytes);
    else if (data)
        memcpy(data, first->data + flow->offset, bytes);
    if ((flow->offset += bytes) == first->bytes) {
        op_give(first->op);
        *first = (struct arrival){0};
        flow->offset = 0;
        flow->taken++;
        pay(flow);
    }
    return bytes;
}

/* ---- Life ---- */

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
    free_if_done(flow);
}

covey_status flow_open(struct port *port, char *source, size_t source_bytes,
                       struct strand_card *card, struct strand **out)
{
    static const struct strand_kind kind = {write_some, read_some, close_flow};
    *card = port->card;
    TRY(auth_random(&card->cookie, sizeof card->cookie));
    struct flow *flow = malloc(sizeof *flow);
    if (!flow || !ids_take(&port->flows, flow, &card->id)) {
        free(flow);
        return error_set(COVEY_ERR_NO_MEMORY, "there is no room for another connection");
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
