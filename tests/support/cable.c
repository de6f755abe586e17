/* Cutting and slowing a network that has been built. */
#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/network.h"
#include "support/wiring.h"

static void cut(const char *table, const char *ports)
{
    char lines[256];
    snprintf(lines, sizeof lines,
             "table bridge %s { chain across { type filter hook forward priority 0; "
             "iifname \"%s\" drop; oifname \"%s\" drop; }; }",
             table, ports, ports);
    if (!wiring_feed_hub("nft -f", lines))
        check_skip("a cut needs nftables, with its bridge family");
}

static void heal(const char *table)
{
    char line[64];
    snprintf(line, sizeof line, "delete table bridge %s", table);
    CHECK(wiring_feed_hub("nft -f", line));
}

void network_cut(int machine)
{
    char table[32], ports[32];
    snprintf(table, sizeof table, "machine%d", machine);
    snprintf(ports, sizeof ports, "port%d_*", machine);
    cut(table, ports);
}

void network_heal(int machine)
{
    char table[32];
    snprintf(table, sizeof table, "machine%d", machine);
    heal(table);
}

void network_cut_rail(int machine, int rail)
{
    char port[32];
    snprintf(port, sizeof port, "port%d_%d", machine, rail);
    cut(port, port);
}

void network_heal_rail(int machine, int rail)
{
    char port[32];
    snprintf(port, sizeof port, "port%d_%d", machine, rail);
    heal(port);
}

void network_set_rail(int rail, bool up)
{
    network_ip("link set eth%d %s", rail, up ? "up" : "down");
}

/* The bucket takes the largest packet that TCP hands down, or tbf would split it and drop parts. */
void network_shape_rail(int rail, int megabits)
{
    char line[128];
    snprintf(line, sizeof line, "qdisc replace dev eth%d root tbf rate %dmbit burst 70k limit 1m",
             rail, megabits);
    if (!wiring_feed("tc -batch", line))
        check_skip("a slow rail needs tc, with tbf");
}

int network_each_socket(bool listening, void (*visit)(int socket, int port))
{
    enum { MOST_DESCRIPTORS = 256 };
    int count = 0, sockets[MOST_DESCRIPTORS], ports[MOST_DESCRIPTORS];
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) {
        struct sockaddr_in6 name = {0};
        int listens = 0;
        if (getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}) != 0 ||
            (name.sin6_family != AF_INET && name.sin6_family != AF_INET6))
            continue;
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
        sockets[count] = fd;
        ports[count] = ntohs(name.sin6_port);
        count += listens == listening;
    }
    for (int i = 0; visit && i < count; i++)
        visit(sockets[i], ports[i]);
    return count;
}

/* ThreadSanitizer takes libc's connect for the making of a descriptor, and would report a race with
 * the thread that serves it. */
void network_reset_connection(int socket)
{
    struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    CHECK_EQUAL(syscall(SYS_connect, socket, &nowhere, sizeof nowhere), 0);
}
