/* Reads. The initiator sends a request, and its target answers with a reply, which is an operation
 * that the client never sees. The faults are all the initiator's, so a response that is held back
 * lands whatever has become of its target.
 */
#include <stdlib.h>
#include <string.h>

#include "strict/strict.h"
#include "support/dice.h"

/* For so long a target tries to connect to an initiator, which may have been closed. */
#define REPLY_TIME (5000 * MILLISECOND)

void read_begin(struct endpoint *endpoint, struct op *op)
{
    uint64_t luck = dice_mix(endpoint->dice, op->serial);
    op->awaited = true;
    op->landing = op->error ? luck / 2 % (op->size + 1) : op->size;
    if (op->due && luck % 2) {
        uint64_t now = faults_now();
        op->lateness = op->due > now ? op->due - now : 1;
        op->due = 0;
    }
}

void read_request(struct endpoint *endpoint, const struct header *request)
{
    region_require_welcome(endpoint, request);
    struct op *reply = op_new((struct op){.call = "a peer's read",
                                          .flags = FI_RMA | FI_REMOTE_READ,
                                          .size = request->size,
                                          .address = request->address,
                                          .key = request->key,
                                          .serial = request->serial,
                                          .due = faults_now() + REPLY_TIME});
    struct name initiator = {.host = request->host, .port = request->port, .number = request->from};
    list_append(&endpoint->replies, &reply->flight);
    transmit_reply(endpoint, &initiator, reply);
}

bool read_serve(struct endpoint *endpoint, const struct header *reply, void *piece, size_t size)
{
    char *source;
    struct region *region = region_target(endpoint, reply, &source);
    if (region)
        bus_read(region, piece, source + reply->offset, size, "a peer's read",
                 "while its region is open");
    return region;
}

static void land(struct op *op, size_t offset, const void *bytes, size_t size)
{
    if (offset < op->landing)
        bus_write(op->region, op->buffer + offset, bytes, min_size(size, op->landing - offset),
                  op->call, "while it is in flight");
}

void read_land_held(struct op *op)
{
    if (op->awaited && op->response)
        land(op, 0, op->response, op->responded);
}

void read_end(struct endpoint *endpoint, struct op *op)
{
    read_land_held(op);
    op->awaited = false;
    list_remove(&op->link);
    transmit_finish_if_done(endpoint, op);
}

static void take(struct op *op, const void *piece, size_t size)
{
    if (op->lateness && size) {
        op->response = op->response ? op->response : allocate(op->size);
        memcpy(op->response + op->responded, piece, size);
    } else {
        land(op, op->responded, piece, size);
    }
    op->responded += size;
}

static struct op *awaiting(struct endpoint *endpoint, uint64_t serial)
{
    list_each (struct op, op, &endpoint->ops, flight)
        if (op->awaited && op->serial == serial)
            return op;
    return NULL;
}

void read_response(struct endpoint *endpoint, const struct header *reply, const void *piece,
                   size_t size)
{
    struct op *op = awaiting(endpoint, reply->serial);
    if (!op)
        return;
    if (reply->refused || reply->offset != op->responded) {
        op->error = endpoint->domain->is->error;
        read_end(endpoint, op);
        return;
    }
    take(op, piece, size);
    if (op->responded < op->size)
        return;
    if (op->lateness) {
        op->due = faults_now() + op->lateness;
        transmit_hold(endpoint, op);
    } else {
        read_end(endpoint, op);
    }
}
