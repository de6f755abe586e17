/* A flow's incoming half: messages wait in their slots until they are read, which gives credit. */
#include <string.h>

#include "base/error.h"
#include "rail/ofi/flow.h"
#include "rail/ordered.h"
#include "rail/pages.h"

/* ---- Credit ---- */

static void pay(struct flow *flow)
{
    list_remove(&flow->owing);
    if ((flow->taken - flow->told >= SLOTS / 4 || flow->owes_landing) &&
        !strand_is_broken(&flow->strand) && !flow_tell(flow))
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

size_t flow_read(struct strand *strand, void *data, size_t bytes)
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
