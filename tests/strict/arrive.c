/* Packets on their way in. A write lands piece by piece. A message is gathered, and then goes to
 * the first receive that matches, or waits for one. A peer's packets come one operation at a time.
 */
#include <stdlib.h>
#include <string.h>

#include "strict/strict.h"

struct arrival {
    struct list link;
    struct header header;
    size_t gathered;
    char bytes[]; /* of a message */
};

static bool is_write(const struct header *header)
{
    return header->flags & FI_WRITE;
}

/* A write comes here only if it uses up a receive (FI_RX_CQ_DATA). */
static bool matches(const struct endpoint *endpoint, const struct op *receive,
                    const struct header *header)
{
    return (receive->flags & FI_TAGGED) == (header->flags & FI_TAGGED) &&
           !((receive->tag ^ header->tag) & ~receive->ignore) &&
           (receive->peer == FI_ADDR_UNSPEC ||
            endpoint->av->names[receive->peer].number == header->from);
}

static void fill(struct op *receive, const struct arrival *message)
{
    receive->received = min_size(message->header.size, receive->size);
    receive->cut_off = message->header.size - receive->received;
    receive->error = receive->cut_off ? FI_ETRUNC : 0;
    receive->tag = message->header.tag;
    bus_write(receive->region, receive->buffer, message->bytes, receive->received, receive->call,
              "while it is in flight");
}

static void deliver(struct endpoint *endpoint, struct op *receive, struct arrival *arrival)
{
    if (is_write(&arrival->header)) {
        receive->flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
        receive->data = arrival->header.data;
    } else {
        fill(receive, arrival);
    }
    cq_finish(endpoint->rx_cq, endpoint, receive);
    list_remove(&arrival->link);
    free(arrival);
}

void arrive_expect(struct endpoint *endpoint, struct op *receive)
{
    list_each (struct arrival, arrival, &endpoint->early, link) {
        if (matches(endpoint, receive, &arrival->header)) {
            deliver(endpoint, receive, arrival);
            return;
        }
    }
    list_append(&endpoint->receives, &receive->link);
}

static void offer(struct endpoint *endpoint, struct arrival *arrival)
{
    list_each (struct op, receive, &endpoint->receives, link) {
        if (matches(endpoint, receive, &arrival->header)) {
            deliver(endpoint, receive, arrival);
            return;
        }
    }
    list_append(&endpoint->early, &arrival->link);
}

static void conclude(struct endpoint *endpoint, struct arrival *arrival)
{
    const struct header *header = &arrival->header;
    bool has_data = header->flags & FI_REMOTE_CQ_DATA;
    if (!is_write(header) || (has_data && endpoint->mode & FI_RX_CQ_DATA)) {
        offer(endpoint, arrival);
        return;
    }
    if (has_data) {
        struct op notice = {.flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
                            .data = header->data};
        cq_finish(endpoint->rx_cq, endpoint, op_new(notice));
    }
    free(arrival);
}

static bool land(struct endpoint *endpoint, const struct header *write, const void *piece,
                 size_t size)
{
    char *target;
    region_require_welcome(endpoint, write);
    struct region *region = region_target(endpoint, write, &target);
    if (region)
        bus_write(region, target + write->offset, piece, size, "a peer's write",
                  "while its region is open");
    return region;
}

/* Takes out the operation that the packet continues. One that broke off is dropped. */
static struct arrival *resume(struct endpoint *endpoint, const struct header *header)
{
    list_each (struct arrival, arrival, &endpoint->fragments, link) {
        if (arrival->header.from != header->from)
            continue;
        list_remove(&arrival->link);
        if (arrival->header.serial == header->serial && arrival->gathered == header->offset)
            return arrival;
        free(arrival);
        break;
    }
    return NULL;
}

static struct arrival *begin(const struct header *header)
{
    struct arrival *arrival = malloc(sizeof *arrival + (is_write(header) ? 0 : header->size));
    REQUIRE(arrival, "out of memory");
    list_init(&arrival->link);
    arrival->header = *header;
    arrival->gathered = 0;
    return arrival;
}

static void gather(struct endpoint *endpoint, const struct header *header, size_t size)
{
    struct arrival *arrival = resume(endpoint, header);
    if (!arrival && header->offset == 0)
        arrival = begin(header);
    if (!arrival)
        return;

    if (!is_write(&arrival->header)) {
        memcpy(arrival->bytes + arrival->gathered, header + 1, size);
    } else if (!land(endpoint, header, header + 1, size)) {
        free(arrival);
        return;
    }
    arrival->gathered += size;
    if (arrival->gathered == header->size)
        conclude(endpoint, arrival);
    else
        list_append(&endpoint->fragments, &arrival->link);
}

void arrive_packet(struct endpoint *endpoint, const void *packet, size_t size)
{
    const struct header *header = packet;
    if (size < sizeof *header || header->to != endpoint->name.number)
        return;
    if (header->flags & FI_READ)
        read_request(endpoint, header);
    else if (header->flags & FI_REMOTE_READ)
        read_response(endpoint, header, header + 1, size - sizeof *header);
    else
        gather(endpoint, header, size - sizeof *header);
}

void arrive_discard(struct endpoint *endpoint)
{
    list_each (struct arrival, arrival, &endpoint->early, link)
        free(arrival);
    list_each (struct arrival, arrival, &endpoint->fragments, link)
        free(arrival);
}
