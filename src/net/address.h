/* Addresses as people type them: `node7:29500`, ` 127.0.0.1 : 80 `, `[::1]:80`, `tcp://host:80/`.
 */
#ifndef NET_ADDRESS_H
#define NET_ADDRESS_H

#include "net/ip.h"

struct address {
    char host[256]; /* without brackets */
    uint16_t port;
};

covey_status address_parse(const char *typed, struct address *out);

/* Whether the host is `localhost` or a loopback address, and which. A name that merely resolves to
 * one is not: many a machine resolves its own name so, and others still reach it by that name. */
bool address_is_loopback(const struct address *address, struct in6_addr *out);

/* Asks the resolver, which may block for its own timeout. */
covey_status address_resolve(const struct address *address, struct endpoint *out);

#endif
