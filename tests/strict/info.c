/* fi_getinfo: which hints a personality meets, and what it then reports for each interface. */
#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "strict/strict.h"

#define DIRECTIONS (FI_SEND | FI_RECV)
#define ACCESSES (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define RX_ONLY (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV)
#define TX_ONLY (FI_SEND | FI_READ | FI_WRITE)

static bool has_word(const char *list, char separator, const char *word, size_t length)
{
    for (const char *end; *list; list = *end ? end + 1 : end) {
        end = strchrnul(list, separator);
        if ((size_t)(end - list) == length && strncasecmp(list, word, length) == 0)
            return true;
    }
    return false;
}

/* Every layer that is named must be there, and none that is named after a `^`. */
static bool provider_matches(const char *provider, const char *wanted)
{
    for (const char *end; wanted && *wanted; wanted = *end ? end + 1 : end) {
        end = strchrnul(wanted, ';');
        bool excluded = *wanted == '^';
        wanted += excluded;
        if (has_word(provider, ';', wanted, (size_t)(end - wanted)) == excluded)
            return false;
    }
    return true;
}

static bool name_matches(const char *name, const char *wanted)
{
    return !wanted || strcasecmp(name, wanted) == 0;
}

static uint64_t caps_for(const struct personality *is, uint64_t wanted)
{
    uint64_t caps = wanted ? wanted : is->caps;
    if (caps & (FI_MSG | FI_TAGGED) && !(caps & DIRECTIONS))
        caps |= DIRECTIONS;
    if (caps & FI_RMA && !(caps & ACCESSES))
        caps |= ACCESSES;
    return caps | FI_LOCAL_COMM | FI_REMOTE_COMM;
}

static size_t max_size_for(const struct personality *is, uint64_t caps)
{
    return caps & FI_RMA ? max_size(is->max_send, is->max_write) : is->max_send;
}

static size_t cq_data_size(const struct personality *is)
{
    return personality_has_writedata(is) || is->hides_switch ? is->cq_data_size : 0;
}

static uint64_t tag_mask(const struct personality *is)
{
    return is->tag_bits ? UINT64_MAX >> (64 - is->tag_bits) : 0;
}

static bool meets_domain(const struct personality *is, const struct fi_domain_attr *wanted)
{
    return !(is->mr_mode & ~wanted->mr_mode) && !(wanted->caps & ~is->caps) &&
           wanted->cq_data_size <= cq_data_size(is) && wanted->data_progress != FI_PROGRESS_AUTO;
}

static bool meets_endpoint(const struct personality *is, const struct fi_info *hints)
{
    const struct fi_ep_attr *wanted = hints->ep_attr;
    return (wanted->type == FI_EP_UNSPEC || wanted->type == FI_EP_RDM) &&
           wanted->max_msg_size <= max_size_for(is, caps_for(is, hints->caps)) &&
           !(wanted->mem_tag_format & ~tag_mask(is));
}

static bool meets_queues(const struct personality *is, const struct fi_tx_attr *tx,
                         const struct fi_rx_attr *rx)
{
    return !((tx->caps | rx->caps) & ~is->caps) &&
           !((tx->msg_order | rx->msg_order) & ~is->order) && !tx->comp_order && !rx->comp_order &&
           !tx->inject_size && tx->iov_limit <= 1 && rx->iov_limit <= 1 && tx->size <= MAX_DEPTH &&
           rx->size <= MAX_DEPTH;
}

static bool meets(const struct personality *is, const struct fi_info *hints)
{
    bool any_address = hints->addr_format == FI_FORMAT_UNSPEC ||
                       (hints->addr_format == FI_SOCKADDR && is->address_format == FI_SOCKADDR_IN);
    return provider_matches(is->provider, hints->fabric_attr->prov_name) &&
           name_matches(is->fabric, hints->fabric_attr->name) && !(hints->caps & ~is->caps) &&
           !(is->mode & ~hints->mode) &&
           (any_address || hints->addr_format == is->address_format) &&
           meets_domain(is, hints->domain_attr) && meets_endpoint(is, hints) &&
           meets_queues(is, hints->tx_attr, hints->rx_attr);
}

static void describe_domain(const struct personality *is, const struct fi_domain_attr *wanted,
                            struct fi_domain_attr *domain)
{
    domain->threading = wanted->threading ? wanted->threading : FI_THREAD_DOMAIN;
    domain->control_progress = FI_PROGRESS_AUTO;
    domain->data_progress = FI_PROGRESS_MANUAL;
    domain->resource_mgmt = FI_RM_ENABLED;
    domain->av_type = wanted->av_type ? wanted->av_type : FI_AV_TABLE;
    domain->mr_mode = is->mr_mode | (is->mr_mode_if_offered & wanted->mr_mode);
    domain->mr_key_size = is->key_size;
    domain->cq_data_size = cq_data_size(is);
    domain->cq_cnt = domain->ep_cnt = domain->tx_ctx_cnt = domain->rx_ctx_cnt = 128;
    domain->max_ep_tx_ctx = domain->max_ep_rx_ctx = domain->mr_iov_limit = 1;
    domain->mr_cnt = 65536;
    domain->caps = FI_LOCAL_COMM | FI_REMOTE_COMM;
}

static void describe_endpoint(const struct personality *is, const struct fi_info *hints,
                              struct fi_info *info)
{
    info->ep_attr->type = FI_EP_RDM;
    info->ep_attr->max_msg_size = max_size_for(is, info->caps);
    info->ep_attr->mem_tag_format = 0xaaaaaaaaaaaaaaaa & tag_mask(is);
    info->ep_attr->tx_ctx_cnt = info->ep_attr->rx_ctx_cnt = 1;

    info->tx_attr->caps = info->caps & ~RX_ONLY;
    info->rx_attr->caps = info->caps & ~TX_ONLY;
    info->tx_attr->mode = info->rx_attr->mode = info->mode;
    info->tx_attr->op_flags = hints->tx_attr->op_flags;
    info->tx_attr->msg_order = hints->tx_attr->msg_order;
    info->rx_attr->msg_order = hints->rx_attr->msg_order;
    info->tx_attr->size = hints->tx_attr->size ? hints->tx_attr->size : is->tx_depth;
    info->rx_attr->size = hints->rx_attr->size ? hints->rx_attr->size : is->rx_depth;
    info->tx_attr->iov_limit = info->tx_attr->rma_iov_limit = info->rx_attr->iov_limit = 1;
}

static struct fi_info *describe(const struct personality *is, const struct fi_info *hints,
                                const struct ifaddrs *nic)
{
    struct fi_info *info = fi_dupinfo(NULL);
    REQUIRE(info, "out of memory");
    info->caps = caps_for(is, hints->caps);
    info->mode = is->mode | (is->mode_if_offered & hints->mode);
    info->addr_format = is->address_format;
    info->src_addrlen = is->name_size;
    info->src_addr = allocate(is->name_size);
    const struct sockaddr_in *address = (const void *)nic->ifa_addr;
    name_write(is, (struct name){.host = address->sin_addr.s_addr}, info->src_addr);
    info->fabric_attr->name = strdup(is->fabric);
    info->fabric_attr->prov_name = strdup(is->provider);
    info->fabric_attr->prov_version = fi_version();
    info->domain_attr->name = strdup(nic->ifa_name);
    describe_domain(is, hints->domain_attr, info->domain_attr);
    describe_endpoint(is, hints, info);
    return info;
}

static bool is_offered(const struct ifaddrs *nic)
{
    const char *list = getenv("STRICT_NICS");
    if (!nic->ifa_addr || nic->ifa_addr->sa_family != AF_INET || !(nic->ifa_flags & IFF_UP))
        return false;
    if (!list || !*list)
        return true;
    bool excluded = *list == '^';
    return has_word(list + excluded, ',', nic->ifa_name, strlen(nic->ifa_name)) != excluded;
}

static void add_nics(const struct personality *is, const struct fi_info *hints,
                     const struct ifaddrs *nics, unsigned loopback, struct fi_info **list)
{
    for (const struct ifaddrs *nic = nics; nic; nic = nic->ifa_next) {
        if (!is_offered(nic) || (nic->ifa_flags & IFF_LOOPBACK) != loopback ||
            !name_matches(nic->ifa_name, hints->domain_attr->name))
            continue;
        struct fi_info **place = list;
        while (*place && strcmp((*place)->domain_attr->name, nic->ifa_name) != 0)
            place = &(*place)->next;
        if (!*place)
            *place = describe(is, hints, nic);
    }
}

/* Hints that are missing, whole or in part, accept anything. */
int info_list(const struct personality *is, const struct fi_info *hints, struct fi_info **list)
{
    struct fi_tx_attr tx = {0};
    struct fi_rx_attr rx = {0};
    struct fi_ep_attr endpoint = {0};
    struct fi_domain_attr domain = {.mr_mode = is->mr_mode};
    struct fi_fabric_attr fabric = {0};
    struct fi_info whole = hints ? *hints : (struct fi_info){.mode = is->mode};
    whole.tx_attr = whole.tx_attr ? whole.tx_attr : &tx;
    whole.rx_attr = whole.rx_attr ? whole.rx_attr : &rx;
    whole.ep_attr = whole.ep_attr ? whole.ep_attr : &endpoint;
    whole.domain_attr = whole.domain_attr ? whole.domain_attr : &domain;
    whole.fabric_attr = whole.fabric_attr ? whole.fabric_attr : &fabric;

    struct ifaddrs *nics;
    if (!meets(is, &whole) || getifaddrs(&nics) != 0)
        return -FI_ENODATA;
    add_nics(is, &whole, nics, 0, list);
    add_nics(is, &whole, nics, IFF_LOOPBACK, list);
    freeifaddrs(nics);
    return *list ? 0 : -FI_ENODATA;
}
