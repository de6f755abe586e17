#include "net/interfaces.h"

#include <errno.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/error.h"
#include "net/forks.h"

#define SPACES " \t"
#define INNER_BRIDGES "docker,br-,virbr,lxcbr,lxdbr,podman,cni,kube-,nodelocaldns,vmnet,vboxnet"
#define OVERLAYS "flannel,cilium_,vxlan,weave,zt"
#define SLOWEST_RAIL 4 /* times as slow as the first; a slower one is for management */

struct candidate {
    const struct ifaddrs *entry;
    struct in6_addr ip;
    bool allowed, inner;
    uint32_t mbit;
    size_t order;
};

static bool take_sign(const char **list, char sign)
{
    *list += strspn(*list, SPACES);
    bool there = **list == sign;
    *list += there;
    return there;
}

bool interfaces_allow(const char *ifname, const char *name)
{
    bool excludes = take_sign(&ifname, '^'), whole = take_sign(&ifname, '='), blank = true;
    for (size_t length; *(ifname += strspn(ifname, ",^=" SPACES)); ifname += length) {
        length = strcspn(ifname, "," SPACES);
        blank = false;
        if (strncmp(name, ifname, length) == 0 && (!whole || !name[length]))
            return !excludes;
    }
    return excludes || blank;
}

/* The kernel is asked, not sysfs, which may be that of another network namespace. */
static uint32_t nominal_mbit(int socket, const char *name)
{
    struct ethtool_cmd settings = {.cmd = ETHTOOL_GSET};
    struct ifreq request = {.ifr_data = (void *)&settings};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    if (ioctl(socket, SIOCETHTOOL, &request) != 0)
        return 0;
    uint32_t mbit = (uint32_t)settings.speed_hi << 16 | settings.speed;
    return mbit > INT32_MAX ? 0 : mbit;
}

static void read_pci(int socket, struct adapter *adapter)
{
    struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};
    struct ifreq request = {.ifr_data = (void *)&driver};
    memcpy(request.ifr_name, adapter->name, sizeof adapter->name);
    if (ioctl(socket, SIOCETHTOOL, &request) == 0 &&
        fnmatch("????:??:??.?", driver.bus_info, 0) == 0)
        memcpy(adapter->pci, driver.bus_info, strlen(driver.bus_info));
}

/* The kernel sets IFF_RUNNING up to a second after the carrier has come, as in a new container. */
static bool is_up(const struct ifaddrs *each)
{
    return (each->ifa_flags & IFF_UP) &&
           (each->ifa_flags & (IFF_LOWER_UP | IFF_RUNNING | IFF_LOOPBACK));
}

/* Routing may put a machine's real address on loopback, but to name loopback is to stay at home. */
static bool is_allowed(const struct ifaddrs *each, const char *ifname)
{
    bool names_it = !interfaces_allow(ifname, "");
    return is_up(each) && interfaces_allow(ifname, each->ifa_name) &&
           !(names_it && (each->ifa_flags & IFF_LOOPBACK));
}

static int better_first(const void *first, const void *second)
{
    const struct candidate *a = first, *b = second;
    if (a->allowed != b->allowed)
        return b->allowed - a->allowed;
    if (a->inner != b->inner)
        return a->inner - b->inner;
    if (a->mbit != b->mbit)
        return a->mbit > b->mbit ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static size_t gather(int asker, const struct ifaddrs *list, const char *ifname,
                     struct candidate *candidates)
{
    size_t count = 0;
    for (struct in6_addr ip; list; list = list->ifa_next) {
        if (!ip_from_socket_address(list->ifa_addr, &ip) || ip_is_loopback(&ip) ||
            IN6_IS_ADDR_LINKLOCAL(&ip) || !(list->ifa_flags & IFF_UP))
            continue;
        bool allowed = is_allowed(list, ifname);
        candidates[count] = (struct candidate){
            .entry = list,
            .ip = ip,
            .allowed = allowed,
            .inner = interfaces_allow(INNER_BRIDGES, list->ifa_name),
            .mbit = allowed ? nominal_mbit(asker, list->ifa_name) : 0,
            .order = count,
        };
        count++;
    }
    return count;
}

static bool suits_a_rail(const struct candidate *candidate, const char *ifname, uint32_t first_mbit)
{
    const struct ifaddrs *entry = candidate->entry;
    bool is_named = !interfaces_allow(ifname, "");
    return is_named || !(candidate->inner || interfaces_allow(OVERLAYS, entry->ifa_name) ||
                         entry->ifa_flags & (IFF_POINTOPOINT | IFF_NOARP | IFF_LOOPBACK) ||
                         candidate->mbit < first_mbit / SLOWEST_RAIL);
}

/* An alias, such as eth0:1, is no interface of its own. */
static void add_adapter(int asker, const struct candidate *candidate, struct adapters *adapters)
{
    const struct ifaddrs *entry = candidate->entry;
    struct adapter adapter = {.ip = candidate->ip, .mask = candidate->ip, .mbit = candidate->mbit};
    snprintf(adapter.name, sizeof adapter.name, "%.*s", (int)strcspn(entry->ifa_name, ":"),
             entry->ifa_name);
    for (size_t i = 0; i < adapters->count; i++)
        if (strcmp(adapters->all[i].name, adapter.name) == 0)
            return;
    ip_from_socket_address(entry->ifa_netmask, &adapter.mask);
    read_pci(asker, &adapter);
    if (adapters->count < LENGTH(adapters->all))
        adapters->all[adapters->count++] = adapter;
}

bool adapter_reaches(const struct adapter *adapter, const struct in6_addr *ip)
{
    for (size_t i = 0; i < sizeof *ip; i++)
        if ((adapter->ip.s6_addr[i] ^ ip->s6_addr[i]) & adapter->mask.s6_addr[i])
            return false;
    return IN6_IS_ADDR_V4MAPPED(ip) == IN6_IS_ADDR_V4MAPPED(&adapter->ip);
}

static covey_status rank_addresses(const struct ifaddrs *list, const char *ifname,
                                   struct interfaces *out)
{
    size_t count = 1;
    for (const struct ifaddrs *each = list; each; each = each->ifa_next)
        count++;
    struct candidate *candidates = malloc(count * sizeof *candidates);
    if (!candidates)
        return error_no_memory();
    forks_hold();
    int asker = forks_track(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    count = gather(asker, list, ifname, candidates);
    qsort(candidates, count, sizeof *candidates, better_first);
    for (size_t i = 0; i < count; i++) {
        if (candidates[i].allowed)
            endpoint_add(&out->offered, &candidates[i].ip);
        if (candidates[i].allowed && (!i || suits_a_rail(&candidates[i], ifname, candidates->mbit)))
            add_adapter(asker, &candidates[i], &out->adapters);
        if (i < INTERFACES_OWN)
            out->own[out->n_own++] = (struct own_address){candidates[i].ip, candidates[i].allowed};
    }
    if (asker >= 0)
        forks_close(asker);
    forks_release();
    out->link_mbit = count ? candidates[0].mbit : 0;
    free(candidates);
    return COVEY_OK;
}

static bool is_first_of_its_name(const struct ifaddrs *list, const struct ifaddrs *each)
{
    while (strcmp(list->ifa_name, each->ifa_name) != 0)
        list = list->ifa_next;
    return list == each;
}

/* With only loopback allowed, a job can still run on this machine. */
static covey_status check_choice(const struct ifaddrs *list, const char *ifname)
{
    char names[400];
    struct text text = TEXT(names);
    for (const struct ifaddrs *each = list; each; each = each->ifa_next) {
        if ((each->ifa_flags & IFF_LOOPBACK) && interfaces_allow(ifname, each->ifa_name))
            return COVEY_OK;
        if (is_first_of_its_name(list, each))
            text_add(&text, "%s%s%s", text.length ? ", " : "", each->ifa_name,
                     is_up(each) ? "" : " (down)");
    }
    return error_set(COVEY_ERR_ARGUMENT,
                     "COVEY_IFNAME is \"%s\", which allows no interface that is up and has an "
                     "address; this machine has %s",
                     ifname, names);
}

/* A sign may be repeated on each name, but "eth,^docker" could mean either of two things. */
static covey_status check_signs(const char *ifname)
{
    const char *rest = ifname;
    bool excludes = take_sign(&rest, '^'), whole = take_sign(&rest, '=');
    if ((excludes || !strchr(rest, '^')) && (whole || !strchr(rest, '=')))
        return COVEY_OK;
    return error_set(COVEY_ERR_ARGUMENT,
                     "COVEY_IFNAME is \"%s\", but ^ and = go at the front and hold for the whole "
                     "list, as in ^=docker0,virbr0",
                     ifname);
}

covey_status interfaces_find(const char *ifname, struct interfaces *out)
{
    struct ifaddrs *list;
    *out = (struct interfaces){0};
    TRY(check_signs(ifname));
    forks_hold(); /* it opens a socket for a moment */
    int failed = getifaddrs(&list);
    forks_release();
    /* A sandbox that forbids the question has no network to offer. */
    if (failed && (errno == EPERM || errno == EACCES || errno == EAFNOSUPPORT))
        return COVEY_OK;
    if (failed)
        return error_system("cannot list this machine's interfaces");
    covey_status status = rank_addresses(list, ifname, out);
    if (status == COVEY_OK && !out->offered.count && ifname[0])
        status = check_choice(list, ifname);
    freeifaddrs(list);
    return status;
}

static const struct own_address *find(const struct interfaces *interfaces,
                                      const struct in6_addr *ip)
{
    for (size_t i = 0; i < interfaces->n_own; i++)
        if (IN6_ARE_ADDR_EQUAL(&interfaces->own[i].ip, ip))
            return &interfaces->own[i];
    return NULL;
}

bool interfaces_own(const struct interfaces *interfaces, const struct in6_addr *ip)
{
    return find(interfaces, ip) != NULL;
}

void interfaces_include(struct interfaces *interfaces, const struct in6_addr *ip)
{
    const struct own_address *own = find(interfaces, ip);
    struct endpoint *offered = &interfaces->offered;
    if (!own || !own->allowed)
        return;
    offered->count -= offered->count == ENDPOINT_IPS;
    endpoint_add(offered, ip);
}
