#include "net/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/parse.h"

#define SCHEME "tcp://"
#define ADDRESS_MAX 511
#define HOST_CHARACTERS "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_:%"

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

/* In the spellings that the resolver takes. To ask that could fail for want of memory, and a job
 * that was to stay on its machine would then listen on the network. */
static bool read_digits(const struct address *address, struct in6_addr *out)
{
    char unscoped[sizeof address->host];
    struct in_addr v4;
    if (inet_aton(address->host, &v4)) {
        *out = ip_from_v4(&v4);
        return true;
    }
    snprintf(unscoped, sizeof unscoped, "%.*s", (int)strcspn(address->host, "%"), address->host);
    return inet_pton(AF_INET6, unscoped, out) == 1;
}

bool address_is_loopback(const struct address *address, struct in6_addr *out)
{
    struct in6_addr ip = endpoint_loopback(0).ips[0];
    if (strcasecmp(address->host, "localhost") != 0 &&
        (!read_digits(address, &ip) || !ip_is_loopback(&ip)))
        return false;
    *out = ip;
    return true;
}

covey_status address_resolve(const struct address *address, struct endpoint *out)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *answers;
    int code = getaddrinfo(address->host, NULL, &hints, &answers);
    *out = (struct endpoint){.port = address->port};
    if (code == EAI_SYSTEM)
        return error_system("cannot resolve the host \"%s\"", address->host);
    if (code != 0)
        return error_set(COVEY_ERR_SYSTEM, "cannot resolve the host \"%s\": %s", address->host,
                         gai_strerror(code));
    struct in6_addr ip;
    for (const struct addrinfo *each = answers; each; each = each->ai_next)
        if (ip_from_socket_address(each->ai_addr, &ip))
            endpoint_add(out, &ip);
    freeaddrinfo(answers);
    return COVEY_OK;
}
