/* Which provider, which protocol and which of its domains. */
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/log.h"
#include "rail/ofi/port.h"
#include "topo/platform.h"

#define RDMA_PROVIDERS "efa,cxi,verbs,opx,psm2"
/* These crash when a connection ends in the middle of a peer's write or read. They make such reads
 * themselves, for messages beyond their eager size. */
#define BRITTLE_PROVIDERS "tcp;ofi_rxm,net;ofi_rxm"
#define BRITTLE_EAGER_BYTES (16 * KIB)
/* cxi offers completion data with writes, but refuses them unless its driver is set up for that. */
#define TAGGED_PROVIDERS "cxi," BRITTLE_PROVIDERS
/* These reach no other machine, or only stand in front of others. */
#define UNFIT_PROVIDERS "shm,sm2,lnx,ofi_"

struct search {
    const struct params *params;
    const struct adapters *adapters;
    struct provider *provider;
    struct nic *nics;
    int count;
    enum tier { TIER_NAMED, TIER_RDMA, TIER_ANY } tier; /* the best first */
    enum reach wanted;
    bool has_asked[2][REACH_GPU + 1];
};

/* All that a provider may demand is offered, and no order is asked for. */
static struct fi_info *ask(const char *name, bool writes, enum reach reach)
{
    struct fi_info *hints = libfabric.dupinfo(NULL), *found = NULL;
    if (!hints)
        return NULL;
    hints->caps =
        FI_SEND | FI_RECV | (writes ? FI_MSG | FI_RMA | FI_WRITE | FI_REMOTE_WRITE : FI_TAGGED);
    hints->caps |= (reach >= REACH_HOST ? FI_RMA | FI_READ | FI_REMOTE_READ : 0) |
                   (reach == REACH_GPU ? FI_HMEM : 0);
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->cq_data_size = writes ? sizeof(uint32_t) : 0;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                  FI_MR_ENDPOINT | FI_MR_HMEM;
    hints->fabric_attr->prov_name = name[0] ? (char *)name : NULL;
    int result = libfabric.getinfo(libfabric.api, NULL, NULL, 0, hints, &found);
    hints->fabric_attr->prov_name = NULL;
    libfabric.freeinfo(hints);
    return result == 0 ? found : NULL;
}

/* The fabric efa-direct serves only readers that it has been told of, and nobody is told of a
 * fetcher. */
static bool suits_fetchers(const struct fi_info *info)
{
    const struct fi_fabric_attr *fabric = info->fabric_attr;
    return info->ep_attr->max_msg_size >= FETCH_BYTES_MOST &&
           !interfaces_allow(BRITTLE_PROVIDERS, fabric->prov_name) &&
           !(fabric->name && strcmp(fabric->name, "efa-direct") == 0);
}

/* A utility provider's name follows that of the one below it, after a semicolon. */
static bool is_fit(const struct search *search, const struct fi_info *info)
{
    const char *name = info->fabric_attr->prov_name;
    if (info->ep_attr->max_msg_size < LEAST_MESSAGE_BYTES ||
        (search->provider->writes && info->domain_attr->cq_data_size < sizeof(uint32_t)))
        return false;
    if (search->provider->writes && search->params->ofi_protocol == OFI_AUTO &&
        interfaces_allow(TAGGED_PROVIDERS, name))
        return false;
    if (search->provider->reach != REACH_NONE && !suits_fetchers(info))
        return false;
    if (search->tier == TIER_NAMED)
        return strcmp(name, search->params->ofi_provider) == 0;
    if (strstr(name, ";ofi_rxd")) /* it can loop for ever within a call */
        return false;
    return search->tier == TIER_RDMA ? interfaces_allow(RDMA_PROVIDERS, name)
                                     : !interfaces_allow(UNFIT_PROVIDERS, name);
}

static bool are_alike(const struct fi_info *a, const struct fi_info *b)
{
    return strcmp(a->fabric_attr->prov_name, b->fabric_attr->prov_name) == 0 &&
           a->ep_attr->protocol == b->ep_attr->protocol && a->addr_format == b->addr_format;
}

static void read_attributes(const struct fi_info *info, struct nic *nic)
{
    const struct fi_bus_attr *bus = info->nic ? info->nic->bus_attr : NULL;
    const struct fi_link_attr *link = info->nic ? info->nic->link_attr : NULL;
    if (bus && bus->bus_type == FI_BUS_PCI)
        snprintf(nic->pci, sizeof nic->pci, "%04x:%02x:%02x.%x", bus->attr.pci.domain_id,
                 bus->attr.pci.bus_id, bus->attr.pci.device_id, bus->attr.pci.function_id);
    if (link)
        nic->mbit = (uint32_t)(link->speed / 1000000);
}

/* A domain that is an IP interface is listed once for each of its addresses. */
static bool matches_adapter(const struct search *search, const struct fi_info *info,
                            struct nic *nic)
{
    struct in6_addr ip;
    bool has_ip = (info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
                   info->addr_format == FI_SOCKADDR_IN6) &&
                  ip_from_socket_address(info->src_addr, &ip);
    for (size_t i = 0; i < search->adapters->count; i++) {
        const struct adapter *adapter = &search->adapters->all[i];
        if (strcmp(adapter->name, nic->name) != 0 ||
            (has_ip && !IN6_ARE_ADDR_EQUAL(&ip, &adapter->ip)))
            continue;
        memcpy(nic->pci, adapter->pci, sizeof nic->pci);
        nic->mbit = adapter->mbit;
        return true;
    }
    return false;
}

static void consider(struct search *search, struct fi_info *info)
{
    struct fi_info **chosen = search->provider->chosen;
    struct nic nic = {.index = search->count};
    if (!info->domain_attr->name || !is_fit(search, info) || search->count == NICS_MOST ||
        (search->count && !are_alike(chosen[0], info)))
        return;
    snprintf(nic.name, sizeof nic.name, "%s", info->domain_attr->name);
    for (int i = 0; i < search->count; i++)
        if (strcmp(search->nics[i].name, nic.name) == 0)
            return;
    read_attributes(info, &nic);
    if (!interfaces_allow(search->params->ofi_nics, nic.name) ||
        (if_nametoindex(nic.name) && !matches_adapter(search, info, &nic)))
        return;
    chosen[search->count] = info;
    search->nics[search->count++] = nic;
}

static void try_protocol(struct search *search, bool writes)
{
    struct provider *provider = search->provider;
    for (int reach = (int)search->wanted; !search->count && reach >= REACH_NONE; reach--) {
        struct fi_info **found = &provider->found[writes][reach];
        provider->writes = writes;
        provider->reach = (enum reach)reach;
        if (!search->has_asked[writes][reach])
            *found = ask(search->params->ofi_provider, writes, provider->reach);
        search->has_asked[writes][reach] = true;
        for (struct fi_info *info = *found; info; info = info->next)
            consider(search, info);
    }
}

static void try_tiers(struct search *search)
{
    const struct params *params = search->params;
    bool writes = params->ofi_protocol == OFI_AUTO ? platform_find()->protocol != PLATFORM_TAGGED
                                                   : params->ofi_protocol == OFI_WRITE;
    enum tier last = params->ofi_provider[0] || params->links == LINKS_OFI ? TIER_ANY : TIER_RDMA;
    for (search->tier = TIER_NAMED; search->tier <= last; search->tier++) {
        try_protocol(search, writes);
        if (params->ofi_protocol == OFI_AUTO)
            try_protocol(search, !writes);
    }
}

static covey_status report_nothing(const struct params *params)
{
    char sentence[ERROR_MAX];
    struct text text = TEXT(sentence);
    uint32_t version = libfabric.version();
    text_add(&text, "libfabric %u.%u has no ", FI_MAJOR(version), FI_MINOR(version));
    if (params->ofi_provider[0])
        text_add(&text, "provider \"%s\"", params->ofi_provider);
    else
        text_add(&text, params->links == LINKS_OFI ? "provider" : "RDMA provider");
    if (params->ofi_protocol != OFI_AUTO)
        text_add(&text, " that suits COVEY_OFI_PROTOCOL=%s",
                 params->ofi_protocol == OFI_WRITE ? "write" : "tagged");
    if (params->ofi_nics[0])
        text_add(&text, " on the NICs that COVEY_OFI_NICS=\"%s\" allows", params->ofi_nics);
    return error_set(COVEY_ERR_UNSUPPORTED,
                     "%s; `fi_info -t FI_EP_RDM` lists what COVEY_OFI_PROVIDER can name, and "
                     "COVEY_LINKS=auto without it needs none",
                     sentence);
}

static void forget(struct provider *provider)
{
    for (size_t i = 0; i < LENGTH(provider->found); i++)
        for (size_t reach = 0; reach < LENGTH(provider->found[i]); reach++)
            if (provider->found[i][reach])
                libfabric.freeinfo(provider->found[i][reach]);
    free(provider);
}

static struct fabric describe(struct provider *provider)
{
    static const struct fabric_calls calls = {
        port_open, port_close,   port_poll,  port_descriptor, port_may_sleep,
        flow_open, flow_connect, port_reach, port_enrol,      region_put,
        port_lend, port_meet,    port_fetch, forget};
    const struct fi_info *info = provider->chosen[0];
    const uint32_t facts[] = {info->ep_attr->protocol, info->addr_format, provider->writes};
    struct fabric fabric = {.calls = &calls,
                            .provider = provider,
                            .writes = provider->writes,
                            .reach = provider->reach};
    snprintf(fabric.name, sizeof fabric.name, "%s", info->fabric_attr->prov_name);
    uint64_t digest = digest_add(DIGEST_EMPTY, fabric.name, sizeof fabric.name);
    fabric.digest = (uint32_t)digest_add(digest, facts, sizeof facts) | 1;
    return fabric;
}

covey_status ofi_find(const struct params *params, const struct adapters *adapters,
                      enum reach reach, struct fabric *out, struct nic nics[NICS_MOST], int *count)
{
    TRY(libfabric_load());
    struct search search = {.params = params, .adapters = adapters, .nics = nics, .wanted = reach};
    search.provider = calloc(1, sizeof *search.provider);
    if (!search.provider)
        return error_no_memory();
    try_tiers(&search);
    if (!search.count) {
        forget(search.provider);
        return report_nothing(params);
    }
    *out = describe(search.provider);
    *count = search.count;
    bool is_brittle = interfaces_allow(BRITTLE_PROVIDERS, out->name);
    search.provider->large_bytes = is_brittle && !out->writes ? BRITTLE_EAGER_BYTES : LARGE_BYTES;
    if (is_brittle && out->writes)
        log_warn(
            "with COVEY_OFI_PROTOCOL=write, %s may crash when a rank or a rail fails; unset it",
            out->name);
    return COVEY_OK;
}
