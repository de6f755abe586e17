/* IP addresses as plain bytes. An IPv4 address has its IPv6 form, ::ffff:a.b.c.d. */
#ifndef NET_IP_H
#define NET_IP_H

#include <netinet/in.h>

#include "base/text.h"

#define ENDPOINT_IPS 12

/* Where somebody listens: the addresses that may lead there, the most promising first. */
struct endpoint {
    uint16_t port, count;
    struct in6_addr ips[ENDPOINT_IPS];
};

struct in6_addr ip_from_v4(const void *four_bytes);
/* False for NULL and for other families. */
bool ip_from_socket_address(const struct sockaddr *address, struct in6_addr *out);

bool ip_is_loopback(const struct in6_addr *ip);
bool ip_is_any(const struct in6_addr *ip);

/* "10.0.0.7:29500", "[fd00::7]:29500" */
void ip_describe(struct text *text, const struct in6_addr *ip, uint16_t port);

bool endpoint_has(const struct endpoint *endpoint, const struct in6_addr *ip);
/* Adds it at the end, unless it is there already or there is no room. */
void endpoint_add(struct endpoint *endpoint, const struct in6_addr *ip);
/* 127.0.0.1, then ::1. */
struct endpoint endpoint_loopback(uint16_t port);

#endif
