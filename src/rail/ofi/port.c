/* An endpoint's life, its posted receives and its completions. */
#include "rail/ofi/port.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/log.h"
#include "net/auth.h"

#define COMPLETIONS 8192
#define COMPLETIONS_AT_ONCE 32
#define ROUNDS_PER_POLL 8
#define SMALL_RECEIVES 32
#define LARGE_RECEIVES 8
#define MOST_LARGE_RECEIVES 128
#define READS_PER_BLOCK 256

#define CALL(function, ...) TRY(libfabric_check(#function, function(__VA_ARGS__)))

void port_warn(struct port *port, const char *remedy)
{
    if (!port->has_warned)
        log_line(LOG_WARN, port->voice, "%s: on %s, %s; %s", port->who,
                 port->info->domain_attr->name, covey_last_error(), remedy);
    port->has_warned = true;
}

struct acquaintance {
    unsigned char name[STRAND_NAME_MAX];
    uint64_t peer;
};

/* Some providers would make another entry for a name that they know, and another connection. */
bool port_meet(struct port *port, const struct strand_card *theirs, uint64_t *peer)
{
    const struct strand_card *card = theirs ? theirs : &port->card;
    struct buffer *known = &port->acquaintances;
    struct acquaintance one;
    if (ofi_is_halted() || card->name_bytes != port->card.name_bytes)
        return false;
    for (size_t at = 0; at < buffer_length(known); at += sizeof one) {
        memcpy(&one, buffer_front(known) + at, sizeof one);
        *peer = one.peer;
        if (memcmp(one.name, card->name, card->name_bytes) == 0)
            return true;
    }
    memcpy(one.name, card->name, sizeof one.name);
    if (fi_av_insert(port->peers, card->name, 1, &one.peer, 0, NULL) != 1)
        return false;
    *peer = one.peer;
    return buffer_append(known, &one, sizeof one);
}

/* ---- Receives ---- */

static ssize_t post_receive(struct port *port, struct op *op)
{
    size_t bytes = op->pool->bytes;
    bool large = op->pool == &port->large_in;
    if (port->writes)
        return fi_recv(port->endpoint, op->data, bytes, op->descriptor, FI_ADDR_UNSPEC, op);
    return fi_trecv(port->endpoint, op->data, bytes, op->descriptor, FI_ADDR_UNSPEC,
                    large ? TAG_LARGE : 0, large ? TAG_LARGE - 1 : 0, op);
}

static covey_status replenish(struct port *port, struct op_pool *pool)
{
    for (; pool->posted < pool->wanted; pool->posted++) {
        struct op *op = op_take(pool);
        if (!op)
            return COVEY_ERR_SYSTEM;
        ssize_t result = post_receive(port, op);
        if (result) {
            op_give(op);
            return result == -FI_EAGAIN ? COVEY_OK : libfabric_check("posting a receive", result);
        }
    }
    return COVEY_OK;
}

static covey_status replenish_both(struct port *port)
{
    covey_status small = replenish(port, &port->small_in), large = replenish(port, &port->large_in);
    return small != COVEY_OK ? small : large;
}

void port_replace_receives(struct port *port)
{
    if (port->large_in.wanted)
        port->large_in.wanted =
            min_size(port->large_in.wanted + LARGE_RECEIVES, MOST_LARGE_RECEIVES);
}

/* ---- Completions ---- */

static bool is_receive(const struct op *op)
{
    return op->pool->access == FI_RECV;
}

static void note_end(const struct port *port, struct op *op, const char *fault)
{
    (port->role == ROLE_FETCHER ? fetch_note_end : flow_note_sent)(op, fault);
}

/* A write's completion has no context, unless the provider has spent a receive on it. */
static void complete(struct port *port, const struct fi_cq_data_entry *entry, uint64_t tag)
{
    struct op *op = entry->op_context;
    if (entry->flags & FI_REMOTE_CQ_DATA && !(entry->flags & (FI_WRITE | FI_SEND))) {
        flow_note_written(port, (uint32_t)entry->data);
        if (op && port->info->mode & FI_RX_CQ_DATA) {
            op->pool->posted--;
            op_give(op);
        }
    } else if (op && !is_receive(op)) {
        note_end(port, op, NULL);
    } else if (op) {
        op->pool->posted--;
        if (op->pool == &port->small_in)
            flow_note_small(port, op, entry->len);
        else
            flow_note_large(port, op, tag, entry->len);
    }
}

/* A message that was lost on its way in shows at its sender, as one that is never acknowledged. */
static void read_failure(struct port *port)
{
    WITH_ROOM(struct fi_cq_err_entry) failure = {{0}};
    if (fi_cq_readerr(port->completions, &failure.it, 0) != 1 || !failure.it.op_context)
        return;
    struct op *op = failure.it.op_context;
    if (is_receive(op)) {
        op->pool->posted--;
        op_give(op);
    } else {
        note_end(port, op, libfabric.strerror(abs(failure.it.err)));
    }
}

static ssize_t read_completions(struct port *port)
{
    union {
        struct fi_cq_data_entry plain[COMPLETIONS_AT_ONCE];
        struct fi_cq_tagged_entry tagged[COMPLETIONS_AT_ONCE]; /* each begins as a plain one */
    } entries;
    ssize_t count = fi_cq_read(port->completions, &entries, COMPLETIONS_AT_ONCE);
    for (ssize_t i = 0; i < count; i++) {
        struct fi_cq_data_entry entry;
        memcpy(&entry, port->writes ? (void *)&entries.plain[i] : &entries.tagged[i], sizeof entry);
        complete(port, &entry, port->writes ? 0 : entries.tagged[i].tag);
    }
    if (count == -FI_EAVAIL)
        read_failure(port);
    return count;
}

bool port_poll(struct port *port)
{
    bool more = true;
    if (ofi_is_halted())
        return false;
    for (int round = 0; more && round < ROUNDS_PER_POLL; round++) {
        ssize_t count = read_completions(port);
        more = count == -FI_EAVAIL || count == COMPLETIONS_AT_ONCE;
        if (count != -FI_EAGAIN && replenish_both(port) != COVEY_OK)
            port_warn(port, "it goes on with fewer receives posted");
    }
    if (port->small_in.posted < port->small_in.wanted ||
        port->large_in.posted < port->large_in.wanted)
        replenish_both(port);
    flows_pay(port);
    more |= port->was_refused;
    port->was_refused = false;
    return more;
}

int port_descriptor(const struct port *port)
{
    return port->descriptor;
}

bool port_may_sleep(struct port *port)
{
    struct fid *awaited = &port->completions->fid;
    /* It is asked in any case, since that is also what clears the descriptor. */
    return ofi_is_halted() ||
           ((port->descriptor < 0 || fi_trywait(port->fabric, &awaited, 1) == 0) &&
            !port->was_refused);
}

/* ---- Life ---- */

static covey_status open_completions(struct port *port)
{
    struct fi_cq_attr attributes = {.size = COMPLETIONS,
                                    .format =
                                        port->writes ? FI_CQ_FORMAT_DATA : FI_CQ_FORMAT_TAGGED,
                                    .wait_obj = FI_WAIT_FD};
    if (fi_cq_open(port->domain, &attributes, &port->completions, NULL) == 0) {
        if (fi_control(&port->completions->fid, FI_GETWAIT, &port->descriptor) != 0)
            port->descriptor = -1;
        return COVEY_OK;
    }
    attributes.wait_obj = FI_WAIT_NONE;
    port->completions = NULL;
    CALL(fi_cq_open, port->domain, &attributes, &port->completions, NULL);
    return COVEY_OK;
}

static covey_status open_endpoint(struct port *port)
{
    size_t name_bytes = sizeof port->card.name;
    TRY(libfabric_check("fi_fabric",
                        libfabric.fabric(port->info->fabric_attr, &port->fabric, NULL)));
    CALL(fi_domain, port->fabric, port->info, &port->domain, NULL);
    CALL(fi_av_open, port->domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &port->peers, NULL);
    TRY(open_completions(port));
    CALL(fi_endpoint, port->domain, port->info, &port->endpoint, NULL);
    CALL(fi_ep_bind, port->endpoint, &port->peers->fid, 0);
    CALL(fi_ep_bind, port->endpoint, &port->completions->fid, FI_TRANSMIT | FI_RECV);
    port_settle_reach(port);
    CALL(fi_enable, port->endpoint);
    CALL(fi_getname, &port->endpoint->fid, port->card.name, &name_bytes);
    port->card.name_bytes = (uint16_t)name_bytes;
    return COVEY_OK;
}

/* All that a flow cannot do without is registered now, so that a refusal shows at once. */
static covey_status fill_pools(struct port *port, size_t large_bytes)
{
    uint64_t first_key;
    size_t most = port->info->ep_attr->max_msg_size / STRAND_GRAIN * STRAND_GRAIN;
    size_t small = min_size(SMALL_BYTES, most), large = min_size(large_bytes, most);
    TRY(auth_random(&first_key, sizeof first_key));
    regions_init(&port->regions, port->info, port->domain, port->endpoint, first_key);
    port->card.small_bytes = (uint32_t)small;
    port->card.large_bytes = (uint32_t)large;
    if (port->role == ROLE_FETCHER) {
        op_pool_init(&port->small_out, &port->regions, STRAND_GRAIN, READS_PER_BLOCK, FI_READ);
    } else {
        op_pool_init(&port->small_out, &port->regions, small, SMALL_RECEIVES, FI_SEND);
        op_pool_init(&port->large_out, &port->regions, 0, SMALL_RECEIVES, FI_SEND);
        op_pool_init(&port->small_in, &port->regions, small, 2 * SMALL_RECEIVES, FI_RECV);
        op_pool_init(&port->large_in, &port->regions, large, 2 * LARGE_RECEIVES, FI_RECV);
        port->small_in.wanted = SMALL_RECEIVES;
        port->large_in.wanted = port->writes ? 0 : LARGE_RECEIVES;
    }
    struct op *first = op_take(&port->small_out);
    op_give(first);
    return first ? replenish_both(port) : COVEY_ERR_SYSTEM;
}

covey_status port_open(struct provider *provider, int index, enum role role, const char *who,
                       struct voice voice, struct port **out)
{
    if (ofi_is_halted())
        return error_set(COVEY_ERR_UNSUPPORTED, "the process is ending");
    struct port *port = malloc(sizeof *port);
    if (!port)
        return error_no_memory();
    *port = (struct port){.info = provider->chosen[index],
                          .who = who,
                          .voice = voice,
                          .writes = provider->writes,
                          .role = role,
                          .reach = provider->reach,
                          .descriptor = -1,
                          .owing = LIST_INIT(port->owing)};
    covey_status status = open_endpoint(port);
    if (status == COVEY_OK && (status = fill_pools(port, provider->large_bytes)) == COVEY_OK) {
        *out = port;
        return COVEY_OK;
    }
    error_describe("on %s, %s", port->info->domain_attr->name, covey_last_error());
    port_close(port);
    return status;
}

#define CLOSE(object) (void)((object) && fi_close(&(object)->fid))

/* Closing the endpoint ends all operations, so it comes first. Only regions that are bound to it
 * must go before. */
void port_close(struct port *port)
{
    if (ofi_is_halted())
        return;
    if (port->info->domain_attr->mr_mode & FI_MR_ENDPOINT)
        regions_close(&port->regions);
    CLOSE(port->endpoint);
    regions_close(&port->regions);
    flows_free(port);
    op_pool_destroy(&port->small_out);
    op_pool_destroy(&port->large_out);
    op_pool_destroy(&port->small_in);
    op_pool_destroy(&port->large_in);
    CLOSE(port->completions);
    CLOSE(port->peers);
    CLOSE(port->domain);
    CLOSE(port->fabric);
    buffer_free(&port->acquaintances);
    free(port);
}
