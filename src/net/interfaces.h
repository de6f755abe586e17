/* Which of this machine's addresses are worth telling to other machines. Nobody can know which of
 * them a peer reaches, so all that could work are ranked here, and the peer tries them in turn. */
#ifndef NET_INTERFACES_H
#define NET_INTERFACES_H

#include "net/ip.h"

#define INTERFACES_OWN 64

/* An interface that can serve as a rail, with its first address. */
struct adapter {
    char name[16], pci[16]; /* the second as in "0000:4f:00.0", or "" */
    struct in6_addr ip, mask;
    uint32_t mbit;
};

struct adapters {
    size_t count;
    struct adapter all[ENDPOINT_IPS];
};

/* Whether the address is in the adapter's subnet. */
bool adapter_reaches(const struct adapter *adapter, const struct in6_addr *ip);

struct interfaces {
    /* Of the interfaces that are up and allowed: the fastest first, bridges for containers last.
     * Loopback and IPv6 link-local addresses are left out, so there may be none. */
    struct endpoint offered;
    uint32_t link_mbit; /* the nominal speed of the first, or 0 */
    /* The first of those interfaces, and the others that COVEY_IFNAME names. If it names none, the
     * others that are neither tunnels nor much slower. */
    struct adapters adapters;
    size_t n_own; /* all addresses, allowed or not: those that do not lead elsewhere */
    struct own_address {
        struct in6_addr ip;
        bool allowed;
    } own[INTERFACES_OWN];
};

/* Whether COVEY_IFNAME allows `name`. It is a list with commas, of prefixes or, after `=`, of whole
 * names; a leading `^` turns it round. A blank one allows all. */
bool interfaces_allow(const char *ifname, const char *name);

/* Refuses an `ifname` that allows no interface that is up, and lists those that there are. */
covey_status interfaces_find(const char *ifname, struct interfaces *out);

bool interfaces_own(const struct interfaces *interfaces, const struct in6_addr *ip);

/* Makes sure that an address which is known to work is offered, if it is allowed. */
void interfaces_include(struct interfaces *interfaces, const struct in6_addr *ip);

#endif
