#include "net/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/parse.h"

#define SCHEME "tcp://"
#define ADDRESS_MAX 511
#define HOST_CHARACTERS "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_:%"
#define ONE_MACHINE "this version of Covey joins ranks of one machine only"

/* The readers may cut up their text, and give what is wrong with it, or NULL. */
static const char *read_port(const char *text, struct address *out)
{
    int port;
    if (parse_is_blank(text))
        return "has no port";
    if (parse_integer("the port", text, 1, UINT16_MAX, &port) != COVEY_OK)
        return "needs a port from 1 to 65535";
    out->port = (uint16_t)port;
    return NULL;
}

static const char *read_host(const char *text, struct address *out)
{
    char host[sizeof out->host];
    if (parse_text("the host", text, host, sizeof host) != COVEY_OK)
        return "has a host of more than 255 characters";
    size_t length = strlen(host);
    bool bracketed = host[0] == '[' && host[length - 1] == ']';
    if (bracketed)
        host[length - 1] = '\0';
    else if (strchr(host, ':'))
        return "has more than one colon (an IPv6 host goes in brackets)";
    if (parse_text("the host", host + bracketed, out->host, sizeof out->host) != COVEY_OK ||
        !out->host[0])
        return "has no host";
    return out->host[strspn(out->host, HOST_CHARACTERS)] ? "has a character that no host name has"
                                                         : NULL;
}

static const char *read_address(char *text, struct address *out)
{
    char *end = text + strlen(text);
    if (text == end)
        return "is empty";
    if (strncasecmp(text, SCHEME, strlen(SCHEME)) == 0)
        text += strlen(SCHEME);
    else if (strstr(text, "://"))
        return "has a scheme other than " SCHEME;
    if (end > text && end[-1] == '/')
        end[-1] = '\0';
    char *colon = strrchr(text, ':');
    if (!colon || strchr(colon, ']'))
        return "has no port";
    *colon = '\0';
    const char *fault = read_host(text, out);
    return fault ? fault : read_port(colon + 1, out);
}

covey_status address_parse(const char *typed, struct address *out)
{
    char text[ADDRESS_MAX + 1];
    struct address address;
    typed = typed ? typed : "";
    TRY(parse_text("the address", typed, text, sizeof text));
    const char *fault = read_address(text, &address);
    if (fault)
        return error_set(COVEY_ERR_ARGUMENT,
                         "the address \"%.300s\" %s; write host:port, as in localhost:29500 or "
                         "[::1]:29500",
                         typed, fault);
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
