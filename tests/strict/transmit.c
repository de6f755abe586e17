/* Sends and writes on their way out. One is held until it is due, waits in the lane of its peer,
 * and goes in packets, each of which is read from the client's buffer as it goes.
 */
#include <stdlib.h>
#include <string.h>

#include "strict/strict.h"

/* What a lane may have on the wire. A peer that is silent holds up only its own. */
#define LANE_BYTES (4 * WIRE_PACKET_SIZE)

struct lane {
    struct list link, ops;
    uint64_t number;
    fi_addr_t address;
    size_t bytes;
    uint64_t retry, pause; /* while the wire is connecting */
};

struct packet {
    struct fi_context2 context;
    struct list link;
    struct lane *lane;
    struct op *op;
    size_t size;
    struct header header;
    char piece[];
};

static struct lane *lane_to(struct endpoint *endpoint, const struct op *op)
{
    const struct name *name = av_name(endpoint->av, op->peer, op->call);
    list_each (struct lane, lane, &endpoint->lanes, link)
        if (lane->number == name->number)
            return lane;
    struct lane *lane = allocate(sizeof *lane);
    lane->number = name->number;
    lane->address = wire_peer(endpoint->wire, name->host, name->port);
    list_init(&lane->ops);
    list_append(&endpoint->lanes, &lane->link);
    return lane;
}

static struct packet *next_packet(struct endpoint *endpoint, struct lane *lane, struct op *op)
{
    size_t size = min_size(op->size - op->sent, PIECE_SIZE);
    struct packet *packet = malloc(sizeof *packet + size);
    REQUIRE(packet, "out of memory");
    packet->lane = lane;
    packet->op = op;
    packet->size = sizeof packet->header + size;
    packet->header = (struct header){.from = endpoint->name.number,
                                     .to = lane->number,
                                     .serial = op->serial,
                                     .flags = op->flags,
                                     .size = op->size,
                                     .offset = op->sent,
                                     .tag = op->tag,
                                     .data = op->data,
                                     .address = op->address,
                                     .key = op->key};
    if (size) {
        require_mapped(op->buffer + op->sent, size, op->call, "while it is in flight");
        memcpy(packet->piece, op->buffer + op->sent, size);
    }
    return packet;
}

static void finish_if_done(struct endpoint *endpoint, struct op *op)
{
    if (op->all_sent && op->packets == 0)
        cq_finish(endpoint->tx_cq, endpoint, op);
}

static void end_sending(struct endpoint *endpoint, struct op *op)
{
    op->all_sent = true;
    list_remove(&op->link);
    finish_if_done(endpoint, op);
}

/* Each try to reach a dead peer costs a connection, so they grow rare. */
static void back_off(struct endpoint *endpoint, struct lane *lane)
{
    if (lane->pause < 20 * MILLISECOND)
        lane->pause += lane->pause / 4 + 50 * MICROSECOND;
    lane->retry = faults_now() + lane->pause;
    cq_wake_by(endpoint->tx_cq, lane->retry);
}

static void send_packet(struct endpoint *endpoint, struct lane *lane, struct op *op)
{
    struct packet *packet = next_packet(endpoint, lane, op);
    size_t end = op->sent + packet->size - sizeof packet->header;
    ssize_t error = wire_send(endpoint->wire, lane->address, &packet->header, packet->size,
                              endpoint->acknowledged && end == op->size, packet);
    if (error) {
        free(packet);
        if (error != -FI_EAGAIN) {
            op->error = endpoint->domain->is->error;
            op->lost = true;
        }
        back_off(endpoint, lane);
        return;
    }
    list_append(&endpoint->packets, &packet->link);
    lane->bytes += packet->size;
    lane->retry = lane->pause = 0;
    op->packets++;
    op->sent = end;
    if (end == op->size)
        end_sending(endpoint, op);
}

static bool has_work(const struct lane *lane)
{
    return !list_empty(&lane->ops) && lane->bytes < LANE_BYTES;
}

static void drive(struct endpoint *endpoint, struct lane *lane)
{
    while (has_work(lane) && (!lane->retry || lane->retry <= faults_now())) {
        struct op *op = CONTAINER(lane->ops.next, struct op, link);
        if (op->lost)
            end_sending(endpoint, op);
        else
            send_packet(endpoint, lane, op);
    }
}

static void issue(struct endpoint *endpoint, struct op *op)
{
    struct lane *lane = lane_to(endpoint, op);
    list_remove(&op->link);
    list_append(&lane->ops, &op->link);
    drive(endpoint, lane);
}

/* `held` is sorted by time, and stable. */
static void hold(struct endpoint *endpoint, struct op *op)
{
    struct list *later = endpoint->held.next;
    while (later != &endpoint->held && CONTAINER(later, struct op, link)->due <= op->due)
        later = later->next;
    list_append(later, &op->link);
    cq_wake_by(endpoint->tx_cq, op->due);
}

void transmit_start(struct endpoint *endpoint, struct op *op)
{
    const struct faults *faults = &endpoint->domain->fabric->faults;
    enum fate fate = faults_fate(faults, &endpoint->dice);
    op->serial = ++endpoint->serial;
    op->error = fate == FATE_SOUND ? 0 : endpoint->domain->is->error;
    op->lost = fate == FATE_LOST;
    op->due = faults_hold_operation(faults, &endpoint->dice);
    list_each (struct op, before, &endpoint->held, link)
        if (endpoint->ordered && before->peer == op->peer && before->due > op->due)
            op->due = before->due;
    if (op->due)
        hold(endpoint, op);
    else
        issue(endpoint, op);
}

void transmit_progress(struct endpoint *endpoint)
{
    list_each (struct op, op, &endpoint->held, link) {
        if (op->due > faults_now())
            break;
        issue(endpoint, op);
    }
    list_each (struct lane, lane, &endpoint->lanes, link)
        drive(endpoint, lane);
}

void transmit_sent(struct endpoint *endpoint, void *context, bool failed)
{
    struct packet *packet = context;
    struct op *op = packet->op;
    packet->lane->bytes -= packet->size;
    list_remove(&packet->link);
    free(packet);
    op->packets--;
    if (failed) {
        op->error = endpoint->domain->is->error;
        op->lost = true;
    }
    finish_if_done(endpoint, op);
}

uint64_t transmit_next_due(struct endpoint *endpoint)
{
    uint64_t due =
        list_empty(&endpoint->held) ? NEVER : CONTAINER(endpoint->held.next, struct op, link)->due;
    list_each (struct lane, lane, &endpoint->lanes, link)
        if (has_work(lane) && lane->retry < due)
            due = lane->retry;
    return due;
}

void transmit_discard(struct endpoint *endpoint)
{
    list_each (struct packet, packet, &endpoint->packets, link)
        free(packet);
    list_each (struct lane, lane, &endpoint->lanes, link)
        free(lane);
}
