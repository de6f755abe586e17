#include "plugin/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/log.h"
#include "base/parse.h"
#include "rail/cargo.h"
#include "start/launcher.h"
#include "topo/platform.h"

#define DEVICES_MOST (2 * NICS_MOST)
#define USUAL_MBIT 10000 /* for a NIC that does not tell */
/* NCCL takes devices of the same name for one, also its own and a plugin's. */
#define NAME_LEAD "covey-"
#define CONNECTIONS_MOST 16384
/* Providers whose reads fill memory in the order of its addresses. */
#define ORDERLY_PROVIDERS "verbs,tcp,net,sockets"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int users, found; /* the devices that are not fused */
static _Atomic int count;
static struct net_device *devices[DEVICES_MOST];
static struct site site;

const struct site *devices_site(void)
{
    return &site;
}

int devices_count(void)
{
    return count;
}

covey_status devices_find(int number, const struct net_device **out)
{
    if (number < 0 || number >= count)
        return error_set(COVEY_ERR_ARGUMENT, "there is no network device %d, but %d in all", number,
                         count);
    *out = devices[number];
    return COVEY_OK;
}

struct rails_spec devices_rails(const struct net_device *device)
{
    return (struct rails_spec){.who = site.self,
                               .params = &site.params,
                               .interfaces = &site.interfaces,
                               .nics = device->nics,
                               .nic_count = device->nic_count,
                               .reach = site.reach};
}

static uint32_t mbit_of(const struct net_device *device)
{
    uint64_t sum = 0;
    for (int i = 0; i < device->nic_count; i++)
        sum += device->nics[i].mbit ? device->nics[i].mbit : USUAL_MBIT;
    return (uint32_t)min_size(sum, INT32_MAX);
}

covey_status devices_describe(int number, struct nccl_properties_v12 *out)
{
    const struct net_device *device;
    TRY(devices_find(number, &device));
    const char *identity = device->nics[0].pci[0] ? device->nics[0].pci : device->nics[0].name;
    *out = (struct nccl_properties_v12){
        .name = device->name,
        .pci_path = device->pci_path[0] ? device->pci_path : NULL,
        .guid = digest_add(DIGEST_EMPTY, identity, strlen(identity)),
        .pointers = NCCL_PTR_HOST | (site.reach == REACH_GPU ? NCCL_PTR_CUDA | NCCL_PTR_DMABUF : 0),
        .mbit = (int)mbit_of(device),
        .latency_us = (float)site.latency / MICROSECOND,
        .most_connections = CONNECTIONS_MOST,
        .most_grouped = NCCL_GROUPED_MOST,
        .device_type = NCCL_DEVICE_HOST,
        .parts = device->parts,
        .most_message_bytes = INT_MAX, /* a receive's length comes back as an int */
        .most_collective_bytes = INT_MAX,
        .most_multi_requests = 1,
        .rail = -1,
        .plane = -1};
    return COVEY_OK;
}

/* ---- Making devices ---- */

static covey_status add(const struct nic *nics, int nic_count, struct nccl_parts_v12 parts)
{
    if (count == DEVICES_MOST)
        return error_set(COVEY_ERR_UNSUPPORTED, "%d network devices are the limit", DEVICES_MOST);
    struct net_device *device = malloc(sizeof *device);
    if (!device)
        return error_no_memory();
    *device = (struct net_device){.nic_count = nic_count, .parts = parts};
    struct text name = TEXT(device->name);
    for (int i = 0; i < nic_count; i++) {
        device->nics[i] = nics[i];
        text_add(&name, "%s%s", i ? "+" : NAME_LEAD, nics[i].name);
    }
    char link[64];
    snprintf(link, sizeof link, "/sys/bus/pci/devices/%s", nics[0].pci);
    if (!nics[0].pci[0] || !realpath(link, device->pci_path))
        device->pci_path[0] = '\0';
    devices[count] = device;
    count++;
    return COVEY_OK;
}

static covey_status fuse(const int *parts, int part_count, int *out)
{
    struct nccl_parts_v12 wanted = {part_count, {0}};
    struct nic nics[RAILS_MOST];
    int nic_count = 0;
    for (int i = 0; i < part_count; i++) {
        bool is_repeated = false;
        for (int before = 0; before < i; before++)
            is_repeated |= parts[before] == parts[i];
        if (parts[i] < 0 || parts[i] >= found || is_repeated)
            return error_set(COVEY_ERR_ARGUMENT, "device %d cannot be fused: %s", parts[i],
                             is_repeated ? "it is named twice"
                                         : "it is none of this machine's own");
        const struct net_device *part = devices[wanted.devices[i] = parts[i]];
        if (nic_count + part->nic_count > RAILS_MOST)
            return error_set(COVEY_ERR_UNSUPPORTED,
                             "a device has %d NICs at most; set NCCL_NET_MERGE_LEVEL=LOC",
                             RAILS_MOST);
        memcpy(nics + nic_count, part->nics, (size_t)part->nic_count * sizeof *nics);
        nic_count += part->nic_count;
    }
    for (*out = 0; *out < count; ++*out)
        if (memcmp(&devices[*out]->parts, &wanted, sizeof wanted) == 0)
            return COVEY_OK;
    TRY(add(nics, nic_count, wanted));
    log_info("device %d is fused: %s", *out, devices[*out]->name);
    return COVEY_OK;
}

covey_status devices_fuse(const int *parts, int part_count, int *out)
{
    pthread_mutex_lock(&lock);
    covey_status status = fuse(parts, part_count, out);
    pthread_mutex_unlock(&lock);
    return status;
}

/* ---- The first user ---- */

static void name_self(void)
{
    char host[65] = "";
    struct text text = TEXT(site.self);
    int rank = launcher_rank();
    gethostname(host, sizeof host - 1);
    if (rank >= 0)
        text_add(&text, "rank %d (", rank);
    text_add(&text, "pid %d on %s%s", getpid(), host, rank >= 0 ? ")" : "");
}

/* A list for single collectives, which has colons, is not looked into. */
static bool may_use_ll128(void)
{
    const char *list = getenv("NCCL_PROTO");
    if (!list || parse_is_blank(list) || strchr(list, ':'))
        return true;
    return (list[0] == '^') != (strcasestr(list, "LL128") != NULL);
}

/* With LL128 a GPU takes 128 bytes for good once it sees the last eight. */
static enum reach safe_reach(const struct fabric *fabric)
{
    if (fabric->reach == REACH_NONE || interfaces_allow(ORDERLY_PROVIDERS, fabric->name) ||
        !may_use_ll128())
        return fabric->reach;
    log_warn(
        "%s may fill memory in any order, which NCCL's protocol LL128 does not bear, so all data "
        "is copied through the host; set NCCL_PROTO=^LL128 for RDMA without copies",
        fabric->name);
    return REACH_NONE;
}

static covey_status divide(struct survey *survey)
{
    if (survey->trouble[0] && site.params.links == LINKS_OFI)
        return error_set(COVEY_ERR_UNSUPPORTED, "COVEY_LINKS is ofi, but %s", survey->trouble);
    if (survey->trouble[0])
        log_warn("%s falls back to TCP: %s", site.self, survey->trouble);
    site.params.links = survey->fabric.digest ? site.params.links : LINKS_TCP;
    site.reach = safe_reach(&survey->fabric);
    site.latency = survey->fabric.digest ? platform_find()->latency : 0;
    struct nic_list *list = survey_nics(survey);
    struct nic_span groups[NICS_MOST];
    found = nics_divide(list->all, list->count, list->has_places, site.params.rails, groups);
    for (int i = 0; i < found; i++)
        TRY(add(list->all + groups[i].first, groups[i].count, (struct nccl_parts_v12){1, {i}}));
    return COVEY_OK;
}

static void announce(const struct fabric *fabric)
{
    static const char *const reaches[] = {"data is copied", "RDMA on host memory",
                                          "GPUDirect RDMA"};
    char line[ERROR_MAX];
    struct text text = TEXT(line);
    if (fabric->digest)
        text_add(&text, "provider %s, protocol %s, %s;", fabric->name,
                 fabric->writes ? "write" : "tagged", reaches[site.reach]);
    else
        text_add(&text, "TCP;");
    for (int i = 0; i < found; i++) {
        text_add(&text, "%s [%d] %s, ", i ? ";" : "", i, devices[i]->name);
        text_add_rate(&text, mbit_of(devices[i]));
    }
    log_info("%s uses %s", site.self, line);
}

/* Only an open NIC tells what it reaches, and whether it works at all. */
static covey_status try_out(const struct net_device *device)
{
    struct rails_spec spec = devices_rails(device);
    struct rails *rails;
    TRY(rails_open(&spec, &rails));
    site.reach = rails_reach(rails);
    rails_free(rails);
    return COVEY_OK;
}

static covey_status survey_site(struct survey *survey)
{
    const char *ifname = getenv("NCCL_SOCKET_IFNAME");
    if (site.params.links == LINKS_SHM)
        return error_set(COVEY_ERR_UNSUPPORTED,
                         "COVEY_LINKS is shm, which is no network; unset it");
    if (!site.params.ifname[0] && !parse_is_blank(ifname))
        TRY(parse_text("NCCL_SOCKET_IFNAME", ifname, site.params.ifname,
                       sizeof site.params.ifname));
    TRY(interfaces_find(site.params.ifname, &site.interfaces));
    name_self();
    survey_take_all(&site.params, &site.interfaces, REACH_GPU, survey);
    TRY(divide(survey));
    TRY(try_out(devices[0]));
    announce(&survey->fabric);
    return COVEY_OK;
}

static void forget(void)
{
    for (; count > 0; count--)
        free(devices[count - 1]);
}

static covey_status start(const struct params *params)
{
    struct survey *survey = calloc(1, sizeof *survey);
    if (!survey)
        return error_no_memory();
    site = (struct site){.params = *params};
    covey_status status = survey_site(survey);
    survey_forget_fabric(survey);
    free(survey);
    if (status != COVEY_OK)
        forget();
    return status;
}

/* NCCL then remembers the fused devices beyond its last communicator. */
static bool is_kept_loaded(void)
{
    const char *references = getenv("NCCL_NET_PLUGIN_REF_COUNT");
    return references && strtol(references, NULL, 0) > 0;
}

covey_status devices_hold(const struct params *params)
{
    pthread_mutex_lock(&lock);
    covey_status status = users ? COVEY_OK : start(params);
    if (status == COVEY_OK)
        users += !users && is_kept_loaded() ? 2 : 1;
    pthread_mutex_unlock(&lock);
    return status;
}

void devices_drop(void)
{
    pthread_mutex_lock(&lock);
    if (--users == 0)
        forget();
    pthread_mutex_unlock(&lock);
}
