/* Operations on their way out. One is held until it is due, waits in the lane of its peer, and goes
 * in packets, each of which is read from the client's memory as it goes. An endpoint's packets to
 * itself do not touch the wire.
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

static bool is_reply(const struct op *op)
{
    return op->flags & FI_REMOTE_READ;
}

static struct lane *lane_to(struct endpoint *endpoint, const struct name *name)
{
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
    size_t size = op->flags & FI_READ ? 0 : min_size(op->size - op->sent, PIECE_SIZE);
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
                                     .key = op->key,
                                     .host = endpoint->name.host,
                                     .port = endpoint->name.port};
    if (!is_reply(op)) {
        bus_read(op->region, packet->piece, op->buffer + op->sent, size, op->call,
                 "while it is in flight");
    } else if (!read_serve(endpoint, &packet->header, packet->piece, size)) {
        packet->header.refused = true;
        packet->size = sizeof packet->header;
    }
    return packet;
}

void transmit_finish_if_done(struct endpoint *endpoint, struct op *op)
{
    if (!op->all_sent || op->packets || (op->awaited && !op->lost))
        return;
    op->awaited = false;
    if (is_reply(op))
        op_retire(op);
    else
        cq_finish(endpoint->tx_cq, endpoint, op);
}

static void end_sending(struct endpoint *endpoint, struct op *op)
{
    op->all_sent = true;
    list_remove(&op->link);
    transmit_finish_if_done(endpoint, op);
}

/* Each try to reach a dead peer costs a connection, so they grow rare. */
static void back_off(struct endpoint *endpoint, struct lane *lane)
{
    if (lane->pause < 20 * MILLISECOND)
        lane->pause += lane->pause / 4 + 50 * MICROSECOND;
    lane->retry = faults_now() + lane->pause;
    cq_wake_by(endpoint->tx_cq, lane->retry);
}

static ssize_t dispatch(struct endpoint *endpoint, struct packet *packet, bool acknowledged)
{
    if (packet->lane->number == endpoint->name.number) {
        list_append(&endpoint->looped, &packet->link);
        cq_wake_by(endpoint->tx_cq, 0);
        return 0;
    }
    ssize_t error = wire_send(endpoint->wire, packet->lane->address, &packet->header, packet->size,
                              acknowledged, packet);
    if (!error)
        list_append(&endpoint->packets, &packet->link);
    return error;
}

static void send_packet(struct endpoint *endpoint, struct lane *lane, struct op *op)
{
    struct packet *packet = next_packet(endpoint, lane, op);
    size_t end = op->sent + packet->size - sizeof packet->header;
    bool last = end == op->size || op->flags & FI_READ || packet->header.refused;
    ssize_t error = dispatch(endpoint, packet, endpoint->acknowledged && last && !is_reply(op));
    if (error) {
        free(packet);
        if (error != -FI_EAGAIN || (is_reply(op) && op->due < faults_now())) {
            op->error = endpoint->domain->is->error;
            op->lost = true;
        }
        back_off(endpoint, lane);
        return;
    }
    lane->bytes += packet->size;
    lane->retry = lane->pause = 0;
    op->packets++;
    op->sent = end;
    if (last)
        end_sending(endpoint, op);
}

static bool has_work(const struct lane *lane)
{
    return !list_empty(&lane->ops) && lane->bytes < LANE_BYTES;
}

/* Only a call that makes progress serves reads. */
static void drive(struct endpoint *endpoint, struct lane *lane, bool serves)
{
    while (has_work(lane) && (!lane->retry || lane->retry <= faults_now())) {
        struct op *op = CONTAINER(lane->ops.next, struct op, link);
        if (is_reply(op) && !serves)
            return;
        if (op->lost)
            end_sending(endpoint, op);
        else
            send_packet(endpoint, lane, op);
    }
}

static void issue(struct endpoint *endpoint, struct op *op)
{
    struct lane *lane = lane_to(endpoint, av_name(endpoint->av, op->peer, op->call));
    list_remove(&op->link);
    list_append(&lane->ops, &op->link);
    drive(endpoint, lane, false);
}

void transmit_reply(struct endpoint *endpoint, const struct name *to, struct op *reply)
{
    list_append(&lane_to(endpoint, to)->ops, &reply->link);
}

/* `held` is sorted by time, and stable. */
void transmit_hold(struct endpoint *endpoint, struct op *op)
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
    if (op->flags & FI_READ)
        read_begin(endpoint, op);
    list_each (struct op, before, &endpoint->held, link)
        if (endpoint->ordered && !before->all_sent && before->peer == op->peer &&
            before->due > op->due)
            op->due = before->due;
    if (op->due)
        transmit_hold(endpoint, op);
    else
        issue(endpoint, op);
}

void transmit_progress(struct endpoint *endpoint)
{
    list_each (struct packet, packet, &endpoint->looped, link) {
        arrive_packet(endpoint, &packet->header, packet->size);
        transmit_sent(endpoint, packet, false);
    }
    list_each (struct op, op, &endpoint->held, link) {
        if (op->due > faults_now())
            break;
        if (op->all_sent)
            read_end(endpoint, op);
        else
            issue(endpoint, op);
    }
    list_each (struct lane, lane, &endpoint->lanes, link)
        drive(endpoint, lane, true);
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
    transmit_finish_if_done(endpoint, op);
}

uint64_t transmit_next_due(struct endpoint *endpoint)
{
    if (!list_empty(&endpoint->looped))
        return 0;
    uint64_t due =
        list_empty(&endpoint->held) ? NEVER : CONTAINER(endpoint->held.next, struct op, link)->due;
    list_each (struct lane, lane, &endpoint->lanes, link)
        if (has_work(lane) && lane->retry < due)
            due = lane->retry;
    return due;
}

void transmit_discard(struct endpoint *endpoint)
{
    list_each (struct op, reply, &endpoint->replies, flight)
        op_retire(reply);
    list_each (struct packet, packet, &endpoint->looped, link)
        free(packet);
    list_each (struct packet, packet, &endpoint->packets, link)
        free(packet);
    list_each (struct lane, lane, &endpoint->lanes, link)
        free(lane);
}
