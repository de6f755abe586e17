/* Which of this machine's addresses are worth telling to other machines. Nobody can know which of
 * them a peer reaches, so all that could work are ranked here, and the peer tries them in turn. */
#ifndef NET_INTERFACES_H
#define NET_INTERFACES_H

#include "net/ip.h"

#define INTERFACES_OWN 64

struct interfaces {
    /* Of the interfaces that are up and allowed: the fastest first, bridges for containers last.
     * Loopback and IPv6 link-local addresses are left out, so there may be none. */
    struct endpoint offered;
    uint32_t link_mbit; /* the nominal speed of the first, or 0 */
    size_t n_own;       /* all addresses, allowed or not: those that do not lead elsewhere */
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
