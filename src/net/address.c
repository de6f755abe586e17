#include "net/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

#define SCHEME "tcp://"
#define DIGITS "0123456789"
#define HOST_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_:%"
#define ONE_MACHINE "this version of Covey joins ranks of one machine only"

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

struct span span_trim(struct span span)
{
    while (span.length && is_space(span.start[span.length - 1]))
        span.length--;
    while (span.length && is_space(span.start[0]))
        span = (struct span){span.start + 1, span.length - 1};
    return span;
}

static struct span trim_between(const char *start, const char *end)
{
    return span_trim((struct span){start, (size_t)(end - start)});
}

/* The readers give what is wrong, or NULL. */
static const char *read_port(struct span text, uint16_t *out)
{
    if (text.length == 0)
        return "has no port";
    unsigned port = 0;
    if (strspn(text.start, DIGITS) == text.length)
        for (size_t i = 0; i < text.length && port <= UINT16_MAX; i++)
            port = port * 10 + (unsigned)(text.start[i] - '0');
    if (port < 1 || port > UINT16_MAX)
        return "needs a port from 1 to 65535";
    *out = (uint16_t)port;
    return NULL;
}

static const char *read_host(struct span text, struct address *out)
{
    if (text.length >= 2 && text.start[0] == '[' && text.start[text.length - 1] == ']')
        text = trim_between(text.start + 1, text.start + text.length - 1);
    else if (memchr(text.start, ':', text.length))
        return "has more than one colon (an IPv6 host goes in brackets)";
    if (text.length == 0)
        return "has no host";
    if (text.length >= sizeof out->host)
        return "has a host of more than 255 characters";
    if (strspn(text.start, HOST_CHARACTERS) < text.length)
        return "has a character that no host name has";
    memcpy(out->host, text.start, text.length);
    out->host[text.length] = '\0';
    return NULL;
}

static const char *read_address(struct span text, struct address *out)
{
    const char *start = text.start, *end = text.start + text.length;
    if (strncasecmp(start, SCHEME, strlen(SCHEME)) == 0)
        start += strlen(SCHEME);
    else if (strstr(start, "://"))
        return "has a scheme other than " SCHEME;
    if (end > start && end[-1] == '/')
        end--;
    const char *colon = memrchr(start, ':', (size_t)(end - start));
    if (!colon || end[-1] == ']')
        return "has no port";
    const char *fault = read_host(trim_between(start, colon), out);
    return fault ? fault : read_port(trim_between(colon + 1, end), &out->port);
}

covey_status address_parse(const char *typed, struct address *out)
{
    struct address address;
    struct span text = span_trim((struct span){typed, typed ? strlen(typed) : 0});
    const char *fault = text.length ? read_address(text, &address) : "is empty";
    if (fault)
        return error_set(COVEY_ERR_ARGUMENT,
                         "the address \"%.300s\" %s; write host:port, as in localhost:29500 or "
                         "[::1]:29500",
                         typed ? typed : "", fault);
    *out = address;
    return COVEY_OK;
}

/* IPv4 addresses are compared in their IPv6 form, ::ffff:a.b.c.d. */
static bool to_ipv6(const struct sockaddr *address, struct in6_addr *out)
{
    if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
        return false;
    if (address->sa_family == AF_INET6) {
        *out = ((const struct sockaddr_in6 *)(const void *)address)->sin6_addr;
    } else {
        *out = (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}};
        out->s6_addr32[3] = ((const struct sockaddr_in *)(const void *)address)->sin_addr.s_addr;
    }
    return true;
}

static bool is_loopback_or_any(const struct in6_addr *ip)
{
    if (IN6_IS_ADDR_V4MAPPED(ip))
        return ip->s6_addr[12] == IN_LOOPBACKNET || ip->s6_addr32[3] == INADDR_ANY;
    return IN6_IS_ADDR_LOOPBACK(ip) || IN6_IS_ADDR_UNSPECIFIED(ip);
}

static covey_status find_on_interfaces(const struct in6_addr *ip, bool *found)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return error_system("cannot list this machine's addresses; try localhost");
    struct in6_addr own;
    for (const struct ifaddrs *each = interfaces; each && !*found; each = each->ifa_next)
        *found = to_ipv6(each->ifa_addr, &own) && IN6_ARE_ADDR_EQUAL(&own, ip);
    freeifaddrs(interfaces);
    return COVEY_OK;
}

static covey_status find_local(const struct addrinfo *answers, bool *found)
{
    struct in6_addr ip;
    for (const struct addrinfo *each = answers; each && !*found; each = each->ai_next) {
        if (!to_ipv6(each->ai_addr, &ip))
            continue;
        *found = is_loopback_or_any(&ip);
        if (!*found)
            TRY(find_on_interfaces(&ip, found));
    }
    return COVEY_OK;
}

/* These two work where no resolver does. */
static bool is_own_name(const char *host)
{
    char own[256] = "";
    gethostname(own, sizeof own - 1);
    return strcasecmp(host, "localhost") == 0 || strcasecmp(host, own) == 0;
}

covey_status address_require_local(const struct address *address)
{
    const char *host = address->host;
    if (is_own_name(host))
        return COVEY_OK;
    struct addrinfo *answers;
    int code = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &answers);
    if (code == EAI_SYSTEM)
        return error_system("cannot resolve the host \"%s\"", host);
    if (code != 0)
        return error_set(COVEY_ERR_UNSUPPORTED,
                         "the host \"%s\" does not resolve to this machine (%s), and " ONE_MACHINE,
                         host, gai_strerror(code));
    bool found = false;
    covey_status status = find_local(answers, &found);
    freeaddrinfo(answers);
    if (status == COVEY_OK && !found)
        return error_set(COVEY_ERR_UNSUPPORTED,
                         "the host \"%s\" is not this machine, and " ONE_MACHINE, host);
    return status;
}
