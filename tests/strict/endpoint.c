/* The life of an endpoint: opening, binding, enabling, making progress and closing. */
#include <stdlib.h>
#include <unistd.h>

#include "strict/strict.h"
#include "support/dice.h"

/* Options that the headers of 1.17 lack. */
enum { OPTION_CUDA_API_PERMITTED = 10, OPTION_MAX_MSG_SIZE = 12, OPTION_MAX_RMA_SIZE = 14 };

static struct endpoint *endpoint_of(struct fid *fid)
{
    return CONTAINER(fid, struct endpoint, fid.fid);
}

static void on_arrived(void *endpoint, const void *packet, size_t size)
{
    arrive_packet(endpoint, packet, size);
}

static void on_sent(void *endpoint, void *context, bool failed)
{
    transmit_sent(endpoint, context, failed);
}

bool endpoint_progress(struct endpoint *endpoint)
{
    REQUIRE(!endpoint->stranded,
            "an endpoint goes on after a region was closed while %s on it was in flight",
            endpoint->stranded);
    bool news = wire_poll(endpoint->wire, (struct wire_listener){endpoint, on_arrived, on_sent});
    transmit_progress(endpoint);
    return news;
}

static void bind_cq(struct endpoint *endpoint, struct cq **place, struct cq *cq)
{
    REQUIRE(!*place && cq->domain == endpoint->domain,
            "fi_ep_bind takes one CQ of the endpoint's domain for each direction");
    *place = cq;
    cq->users++;
}

static int endpoint_bind(struct fid *fid, struct fid *to, uint64_t flags)
{
    struct endpoint *endpoint = endpoint_of(fid);
    domain_enter(endpoint->domain, "fi_ep_bind");
    REQUIRE(!endpoint->wire, "fi_ep_bind comes after fi_enable");
    if (to->fclass == FI_CLASS_AV) {
        struct av *av = CONTAINER(to, struct av, fid.fid);
        REQUIRE(!endpoint->av && av->domain == endpoint->domain,
                "fi_ep_bind takes one AV of the endpoint's domain");
        endpoint->av = av;
        av->users++;
    } else if (to->fclass == FI_CLASS_CQ && !(flags & ~(FI_TRANSMIT | FI_RECV))) {
        if (flags & FI_TRANSMIT)
            bind_cq(endpoint, &endpoint->tx_cq, CONTAINER(to, struct cq, fid.fid));
        if (flags & FI_RECV)
            bind_cq(endpoint, &endpoint->rx_cq, CONTAINER(to, struct cq, fid.fid));
    } else {
        not_emulated();
    }
    domain_leave(endpoint->domain);
    return 0;
}

static void watch_wire(struct endpoint *endpoint, bool watch)
{
    cq_watch(endpoint->tx_cq, wire_descriptor(endpoint->wire), watch);
    if (endpoint->rx_cq != endpoint->tx_cq)
        cq_watch(endpoint->rx_cq, wire_descriptor(endpoint->wire), watch);
}

static int endpoint_control(struct fid *fid, int command, void *argument)
{
    (void)argument;
    struct endpoint *endpoint = endpoint_of(fid);
    if (command != FI_ENABLE)
        return -FI_ENOSYS;
    domain_enter(endpoint->domain, "fi_enable");
    REQUIRE(endpoint->av && endpoint->tx_cq && endpoint->rx_cq && !endpoint->wire,
            "fi_enable comes once, after an AV and a CQ for each direction are bound");
    int error = wire_open(endpoint->name.host, &endpoint->wire, &endpoint->name.port);
    if (!error)
        watch_wire(endpoint, true);
    domain_leave(endpoint->domain);
    return error;
}

/* This is the last moment at which a response may land, so one that is held does. */
static void last_touch(struct endpoint *endpoint, struct op *op)
{
    if (op->region || !hmem_is_on_gpu(endpoint->domain, op->buffer))
        bus_require_present(op->region, op->buffer, op->size, op->call,
                            "before its endpoint is closed");
    if (!endpoint->stranded)
        read_land_held(op);
}

/* Completions that are queued already stay in their CQ, as in the real providers. */
static void abandon(struct endpoint *endpoint)
{
    struct cq *cqs[] = {endpoint->tx_cq, endpoint->rx_cq};
    list_each (struct op, op, &endpoint->ops, flight) {
        last_touch(endpoint, op);
        op->endpoint = NULL;
    }
    for (size_t i = 0; i < LENGTH(cqs); i++)
        list_each (struct op, op, &cqs[i]->finished, link)
            if (!op->endpoint)
                list_remove(&op->flight);
    list_each (struct op, op, &endpoint->ops, flight)
        op_retire(op);
    watch_wire(endpoint, false);
    wire_close(endpoint->wire);
    transmit_discard(endpoint);
    arrive_discard(endpoint);
}

static int endpoint_close(struct fid *fid)
{
    struct endpoint *endpoint = endpoint_of(fid);
    struct domain *domain = endpoint->domain;
    domain_enter(domain, "fi_close");
    list_each (struct region, region, &domain->regions, link)
        REQUIRE(region->bound != endpoint,
                "an endpoint is closed before a region that is bound to it (-FI_EBUSY)");
    if (endpoint->wire)
        abandon(endpoint);
    if (endpoint->av)
        endpoint->av->users--;
    if (endpoint->tx_cq)
        endpoint->tx_cq->users--;
    if (endpoint->rx_cq)
        endpoint->rx_cq->users--;
    list_remove(&endpoint->link);
    domain->children--;
    domain_leave(domain);
    free(endpoint);
    return 0;
}

static int endpoint_getname(struct fid *fid, void *name, size_t *size)
{
    struct endpoint *endpoint = endpoint_of(fid);
    const struct personality *is = endpoint->domain->is;
    REQUIRE(endpoint->wire, "fi_getname comes before fi_enable");
    bool fits = *size >= is->name_size;
    if (fits)
        name_write(is, endpoint->name, name);
    *size = is->name_size;
    return fits ? 0 : -FI_ETOOSMALL;
}

static ssize_t endpoint_cancel(struct fid *fid, void *context)
{
    struct endpoint *endpoint = endpoint_of(fid);
    if (!endpoint->domain->is->cancels)
        return -FI_ENOSYS;
    domain_enter(endpoint->domain, "fi_cancel");
    list_each (struct op, op, &endpoint->receives, link) {
        if (op->context == context) {
            op->error = FI_ECANCELED;
            cq_finish(endpoint->rx_cq, endpoint, op);
            break;
        }
    }
    domain_leave(endpoint->domain);
    return 0;
}

/* Only a provider whose limits differ by operation has the options that tell them. */
static int endpoint_getopt(struct fid *fid, int level, int option, void *value, size_t *size)
{
    const struct personality *is = endpoint_of(fid)->domain->is;
    if (level != FI_OPT_ENDPOINT || is->max_send == is->max_write ||
        (option != OPTION_MAX_MSG_SIZE && option != OPTION_MAX_RMA_SIZE))
        return -FI_ENOPROTOOPT;
    if (*size < sizeof(size_t))
        return -FI_ETOOSMALL;
    *(size_t *)value = option == OPTION_MAX_MSG_SIZE ? is->max_send : is->max_write;
    *size = sizeof(size_t);
    return 0;
}

static int endpoint_setopt(struct fid *fid, int level, int option, const void *value, size_t size)
{
    (void)value;
    bool p2p = option == FI_OPT_FI_HMEM_P2P;
    if (level != FI_OPT_ENDPOINT || !(p2p || option == OPTION_CUDA_API_PERMITTED))
        return -FI_ENOPROTOOPT;
    REQUIRE(!endpoint_of(fid)->wire, "fi_setopt of %s comes after fi_enable",
            p2p ? "FI_OPT_FI_HMEM_P2P" : "FI_OPT_CUDA_API_PERMITTED");
    return size == (p2p ? sizeof(int) : sizeof(bool)) ? 0 : -FI_EINVAL;
}

static struct fi_ops endpoint_basics = {.size = sizeof endpoint_basics,
                                        .close = endpoint_close,
                                        .bind = endpoint_bind,
                                        .control = endpoint_control,
                                        .ops_open = LACKING};

static struct fi_ops_ep endpoint_calls = {.size = sizeof endpoint_calls,
                                          .cancel = endpoint_cancel,
                                          .getopt = endpoint_getopt,
                                          .setopt = endpoint_setopt,
                                          .tx_ctx = LACKING,
                                          .rx_ctx = LACKING};

static struct fi_ops_cm name_calls = {
    .size = sizeof name_calls, .setname = LACKING, .getname = endpoint_getname, .getpeer = LACKING};

static void configure(struct endpoint *endpoint, const struct fi_info *info)
{
    const struct domain *domain = endpoint->domain;
    endpoint->name.host = domain->host;
    endpoint->name.number = dice_mix(faults_now(), (uint64_t)getpid()) | 1;
    endpoint->caps = info->caps;
    endpoint->mode = info->mode;
    endpoint->ordered = info->tx_attr->msg_order != 0;
    endpoint->acknowledged =
        domain->is->acknowledged ||
        info->tx_attr->op_flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE);
    endpoint->tx_room = info->tx_attr->size;
    endpoint->rx_room = info->rx_attr->size;
    endpoint->dice = faults_dice(&domain->fabric->faults);
}

int endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **out, void *context)
{
    struct domain *domain = CONTAINER(fid, struct domain, fid);
    uint64_t caps = domain->is->caps | (domain->has_hmem ? FI_HMEM : 0);
    REQUIRE(!(info->caps & ~caps) && !(domain->is->mode & ~info->mode) &&
                info->tx_attr->size <= MAX_DEPTH && info->rx_attr->size <= MAX_DEPTH,
            "fi_endpoint is given caps, a mode or depths that fi_getinfo did not return");
    struct endpoint *endpoint = allocate(sizeof *endpoint);
    endpoint->fid = (struct fid_ep){.fid = {FI_CLASS_EP, context, &endpoint_basics},
                                    .ops = &endpoint_calls,
                                    .cm = &name_calls,
                                    .msg = &message_calls,
                                    .rma = &rma_calls,
                                    .tagged = &tagged_calls};
    endpoint->domain = domain;
    configure(endpoint, info);
    struct list *lists[] = {&endpoint->ops,       &endpoint->held,    &endpoint->lanes,
                            &endpoint->packets,   &endpoint->early,   &endpoint->receives,
                            &endpoint->fragments, &endpoint->replies, &endpoint->looped};
    for (size_t i = 0; i < LENGTH(lists); i++)
        list_init(lists[i]);
    domain_enter(domain, "fi_endpoint");
    list_append(&domain->endpoints, &endpoint->link);
    domain->children++;
    domain_leave(domain);
    *out = &endpoint->fid;
    return 0;
}
