#include "net/ip.h"

#include <arpa/inet.h>
#include <string.h>

struct in6_addr ip_from_v4(const void *four_bytes)
{
    struct in6_addr ip = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(&ip.s6_addr[12], four_bytes, 4);
    return ip;
}

bool ip_from_socket_address(const struct sockaddr *address, struct in6_addr *out)
{
    if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
        return false;
    if (address->sa_family == AF_INET6)
        *out = ((const struct sockaddr_in6 *)(const void *)address)->sin6_addr;
    else
        *out = ip_from_v4(&((const struct sockaddr_in *)(const void *)address)->sin_addr);
    return true;
}

bool ip_is_loopback(const struct in6_addr *ip)
{
    return IN6_IS_ADDR_V4MAPPED(ip) ? ip->s6_addr[12] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(ip);
}

bool ip_is_any(const struct in6_addr *ip)
{
    return IN6_IS_ADDR_V4MAPPED(ip) ? ip->s6_addr32[3] == INADDR_ANY : IN6_IS_ADDR_UNSPECIFIED(ip);
}

void ip_describe(struct text *text, const struct in6_addr *ip, uint16_t port)
{
    char digits[INET6_ADDRSTRLEN];
    if (IN6_IS_ADDR_V4MAPPED(ip))
        text_add(text, "%s:%u", inet_ntop(AF_INET, &ip->s6_addr[12], digits, sizeof digits), port);
    else
        text_add(text, "[%s]:%u", inet_ntop(AF_INET6, ip, digits, sizeof digits), port);
}

bool endpoint_has(const struct endpoint *endpoint, const struct in6_addr *ip)
{
    for (size_t i = 0; i < endpoint->count; i++)
        if (IN6_ARE_ADDR_EQUAL(&endpoint->ips[i], ip))
            return true;
    return false;
}

void endpoint_add(struct endpoint *endpoint, const struct in6_addr *ip)
{
    if (endpoint->count < ENDPOINT_IPS && !endpoint_has(endpoint, ip))
        endpoint->ips[endpoint->count++] = *ip;
}

struct endpoint endpoint_loopback(uint16_t port)
{
    const unsigned char v4[] = {IN_LOOPBACKNET, 0, 0, 1};
    return (struct endpoint){.port = port, .count = 2, .ips = {ip_from_v4(v4), in6addr_loopback}};
}
