/* The calls that post operations, and what is checked before one is taken. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "strict/strict.h"

#define SCRIBBLE 0xc7

static size_t context_size(const struct endpoint *endpoint)
{
    return endpoint->mode & FI_CONTEXT2  ? sizeof(struct fi_context2)
           : endpoint->mode & FI_CONTEXT ? sizeof(struct fi_context)
                                         : 0;
}

static size_t *room_for(struct endpoint *endpoint, const struct op *op)
{
    return op->flags & (FI_RECV | FI_REMOTE_WRITE) ? &endpoint->rx_room : &endpoint->tx_room;
}

struct op *op_new(struct op fields)
{
    struct op *op = allocate(sizeof *op);
    *op = fields;
    list_init(&op->link);
    list_init(&op->flight);
    return op;
}

void op_retire(struct op *op)
{
    if (op->endpoint) {
        for (size_t i = 0; i < context_size(op->endpoint); i++)
            REQUIRE(((unsigned char *)op->context)[i] == SCRIBBLE,
                    "the context area of %s was written while it was in flight", op->call);
        ++*room_for(op->endpoint, op);
    }
    list_remove(&op->link);
    list_remove(&op->flight);
    free(op->response);
    free(op);
}

static void check_context(struct endpoint *endpoint, const struct op *op)
{
    size_t size = context_size(endpoint);
    if (size == 0)
        return;
    REQUIRE(op->context, "%s has no context area (FI_CONTEXT2)", op->call);
    list_each (struct op, other, &endpoint->ops, flight)
        REQUIRE((uintptr_t)op->context - (uintptr_t)other->context + size - 1 >= 2 * size - 1,
                "the context area of %s is still in use by %s", op->call, other->call);
}

static void check_limits(const struct personality *is, const struct op *op)
{
    size_t most = op->flags & FI_RMA ? is->max_write : is->max_send;
    REQUIRE(op->flags & FI_RECV || op->size <= most, "%s has %zu bytes, and %s takes at most %zu",
            op->call, op->size, is->word, most);
    REQUIRE(is->tag_bits == 64 || op->tag >> is->tag_bits == 0,
            "%s has tag 0x%" PRIx64 ", and %s has %d tag bits", op->call, op->tag, is->word,
            is->tag_bits);
}

static void check(struct endpoint *endpoint, struct op *op, void *descriptor)
{
    REQUIRE(endpoint->wire, "%s comes before fi_enable", op->call);
    REQUIRE(!endpoint->stranded, "%s follows the closing of a region on which %s was in flight",
            op->call, endpoint->stranded);
    REQUIRE(!(op->flags & ~FI_REMOTE_CQ_DATA & ~endpoint->caps),
            "%s needs a capability that the hints did not ask for", op->call);
    if (op->flags & FI_RECV && !(endpoint->caps & FI_DIRECTED_RECV))
        op->peer = FI_ADDR_UNSPEC;
    if (!(op->flags & FI_RECV) || op->peer != FI_ADDR_UNSPEC)
        av_name(endpoint->av, op->peer, op->call);
    check_limits(endpoint->domain->is, op);
    check_context(endpoint, op);
    op->region = region_of_buffer(endpoint, op, descriptor);
}

static bool has_room(struct endpoint *endpoint, const struct op *op)
{
    const struct faults *faults = &endpoint->domain->fabric->faults;
    if (*room_for(endpoint, op) == 0)
        return false;
    if (faults_refuse(faults, &endpoint->dice)) {
        endpoint->refused = true;
        cq_wake_by(op->flags & FI_RECV ? endpoint->rx_cq : endpoint->tx_cq, 0);
        return false;
    }
    return op->flags & FI_RECV || !faults_stuck(faults);
}

static void launch(struct endpoint *endpoint, struct op *op)
{
    op->endpoint = endpoint;
    --*room_for(endpoint, op);
    list_append(&endpoint->ops, &op->flight);
    if (context_size(endpoint))
        memset(op->context, SCRIBBLE, context_size(endpoint));
    if (op->flags & FI_RECV)
        arrive_expect(endpoint, op);
    else
        transmit_start(endpoint, op);
}

static ssize_t post(struct fid_ep *fid, const void *buffer, size_t size, void *descriptor,
                    fi_addr_t peer, void *context, struct op op)
{
    struct endpoint *endpoint = CONTAINER(fid, struct endpoint, fid);
    op.buffer = (char *)buffer;
    op.size = size;
    op.peer = peer;
    op.context = context;
    domain_enter(endpoint->domain, op.call);
    check(endpoint, &op, descriptor);
    bool taken = has_room(endpoint, &op);
    if (taken)
        launch(endpoint, op_new(op));
    domain_leave(endpoint->domain);
    return taken ? 0 : -FI_EAGAIN;
}

static ssize_t post_send(struct fid_ep *fid, const void *buffer, size_t size, void *descriptor,
                         fi_addr_t peer, void *context)
{
    struct op op = {.call = "fi_send", .flags = FI_MSG | FI_SEND};
    return post(fid, buffer, size, descriptor, peer, context, op);
}

static ssize_t post_recv(struct fid_ep *fid, void *buffer, size_t size, void *descriptor,
                         fi_addr_t peer, void *context)
{
    struct op op = {.call = "fi_recv", .flags = FI_MSG | FI_RECV};
    return post(fid, buffer, size, descriptor, peer, context, op);
}

static ssize_t post_tsend(struct fid_ep *fid, const void *buffer, size_t size, void *descriptor,
                          fi_addr_t peer, uint64_t tag, void *context)
{
    struct op op = {.call = "fi_tsend", .flags = FI_TAGGED | FI_SEND, .tag = tag};
    return post(fid, buffer, size, descriptor, peer, context, op);
}

static ssize_t post_trecv(struct fid_ep *fid, void *buffer, size_t size, void *descriptor,
                          fi_addr_t peer, uint64_t tag, uint64_t ignore, void *context)
{
    struct op op = {.call = "fi_trecv", .flags = FI_TAGGED | FI_RECV, .tag = tag, .ignore = ignore};
    return post(fid, buffer, size, descriptor, peer, context, op);
}

static ssize_t post_read(struct fid_ep *fid, void *buffer, size_t size, void *descriptor,
                         fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
    struct op op = {.call = "fi_read", .flags = FI_RMA | FI_READ, .address = address, .key = key};
    return post(fid, buffer, size, descriptor, peer, context, op);
}

static ssize_t post_write(struct fid_ep *fid, const void *buffer, size_t size, void *descriptor,
                          fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
    struct op op = {.call = "fi_write", .flags = FI_RMA | FI_WRITE, .address = address, .key = key};
    return post(fid, buffer, size, descriptor, peer, context, op);
}

static ssize_t post_writedata(struct fid_ep *fid, const void *buffer, size_t size, void *descriptor,
                              uint64_t data, fi_addr_t peer, uint64_t address, uint64_t key,
                              void *context)
{
    const struct personality *is = CONTAINER(fid, struct endpoint, fid)->domain->is;
    if (!personality_has_writedata(is))
        return -FI_ENOSYS;
    struct op op = {.call = "fi_writedata",
                    .flags = FI_RMA | FI_WRITE | FI_REMOTE_CQ_DATA,
                    .data = data & UINT64_MAX >> (64 - 8 * is->cq_data_size),
                    .address = address,
                    .key = key};
    return post(fid, buffer, size, descriptor, peer, context, op);
}

#define OTHER_SENDS_AND_RECEIVES                                                                   \
    .recvv = LACKING, .recvmsg = LACKING, .sendv = LACKING, .sendmsg = LACKING, .inject = LACKING, \
    .senddata = LACKING, .injectdata = LACKING

struct fi_ops_msg message_calls = {
    .size = sizeof message_calls, .recv = post_recv, .send = post_send, OTHER_SENDS_AND_RECEIVES};

struct fi_ops_tagged tagged_calls = {
    .size = sizeof tagged_calls, .recv = post_trecv, .send = post_tsend, OTHER_SENDS_AND_RECEIVES};

struct fi_ops_rma rma_calls = {.size = sizeof rma_calls,
                               .read = post_read,
                               .readv = LACKING,
                               .readmsg = LACKING,
                               .write = post_write,
                               .writev = LACKING,
                               .writemsg = LACKING,
                               .inject = LACKING,
                               .writedata = post_writedata,
                               .injectdata = LACKING};
