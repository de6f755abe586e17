#include "support/network.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

#define ALL_KINDS (CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWNS)

/* Only these descriptors keep a machine in being until its ranks have come. */
struct machine {
    int net, uts, mounts; /* the last two are -1 unless the machine is furnished */
};

static struct machine hub, machines[NETWORK_MAX_MACHINES];
static int machine_count;

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    if (!file || fputs(text, file) < 0 || fclose(file) != 0)
        check_skip("cannot write %s: %s", path, strerror(errno));
}

void network_unshare(int namespaces)
{
    char user[32], group[32];
    snprintf(user, sizeof user, "0 %u 1", getuid());
    snprintf(group, sizeof group, "0 %u 1", getgid());
    if (unshare(namespaces) != 0) {
        if (unshare(CLONE_NEWUSER | namespaces) != 0)
            check_skip("namespaces are not allowed here: %s", strerror(errno));
        write_file("/proc/self/setgroups", "deny");
        write_file("/proc/self/uid_map", user);
        write_file("/proc/self/gid_map", group);
    }
    if (namespaces & CLONE_NEWNS && mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
        check_skip("mounts are not allowed here: %s", strerror(errno));
}

/* Not closed on exec, since `ip` is told of a namespace by its descriptor. */
static int hold(const char *path)
{
    int namespace = open(path, O_RDONLY);
    if (namespace < 0)
        check_skip("cannot open %s: %s", path, strerror(errno));
    return namespace;
}

static struct machine machine_make(bool furnished)
{
    network_unshare(furnished ? ALL_KINDS : CLONE_NEWNET);
    return (struct machine){hold("/proc/thread-self/ns/net"),
                            furnished ? hold("/proc/thread-self/ns/uts") : -1,
                            furnished ? hold("/proc/thread-self/ns/mnt") : -1};
}

static void machine_visit(const struct machine *machine)
{
    CHECK_EQUAL(setns(machine->net, CLONE_NEWNET), 0);
    if (machine->mounts < 0)
        return;
    char *folder = getcwd(NULL, 0);
    CHECK_EQUAL(setns(machine->uts, CLONE_NEWUTS), 0);
    CHECK_EQUAL(unshare(CLONE_FS), 0); /* from a sanitizer's thread */
    CHECK_EQUAL(setns(machine->mounts, CLONE_NEWNS), 0);
    CHECK(folder && chdir(folder) == 0);
    free(folder);
}

static void machine_release(const struct machine *machine)
{
    close(machine->net);
    if (machine->mounts >= 0) {
        close(machine->uts);
        close(machine->mounts);
    }
}

static bool feed(const char *program, const char *lines)
{
    char *command;
    CHECK(asprintf(&command, "PATH=$PATH:/usr/sbin:/sbin %s - <<'END'\n%s\nEND", program, lines) >
          0);
    int status = system(command);
    free(command);
    return status == 0;
}

static bool run_ip(const char *lines)
{
    return feed("ip -batch", lines);
}

void network_ip(const char *format, ...)
{
    char *lines;
    va_list arguments;
    va_start(arguments, format);
    CHECK(vasprintf(&lines, format, arguments) >= 0);
    va_end(arguments);
    if (!run_ip(lines))
        FAIL("ip refused one of these lines:\n%s", lines);
    free(lines);
}

/* The kernel takes note of a carrier a moment after it has come, and drops packets until then. */
static void await_carrier(const char *interface)
{
    struct ifreq request = {0};
    int probe = socket(AF_INET, SOCK_DGRAM, 0);
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", interface);
    for (int64_t deadline = now_ms() + 30000;; sleep_ms(1)) {
        CHECK_EQUAL(ioctl(probe, SIOCGIFFLAGS, &request), 0);
        if (request.ifr_flags & IFF_RUNNING)
            break;
        if (now_ms() > deadline)
            FAIL("%s has no carrier", interface);
    }
    close(probe);
}

/* The two ends get different indices, or the kernel may put off that note for a second. */
static void plug_in(const struct network *network, int machine)
{
    char lines[512];
    FILE *text = fmemopen(lines, sizeof lines, "w");
    CHECK(text);
    fprintf(text, "link add name eth0 index %d type veth peer name port%d netns /proc/self/fd/%d\n",
            100 + machine, machine, hub.net);
    if (network->ipv4)
        fprintf(text, "address add " NETWORK_IPV4 "%d/24 dev eth0\n", machine + 1);
    if (network->ipv6)
        fprintf(text, "address add " NETWORK_IPV6 "%d/64 dev eth0 nodad\n", machine + 1);
    else if (access("/proc/net/if_inet6", F_OK) == 0)
        fputs("link set eth0 addrgenmode none\n", text);
    fputs("link set lo up\nlink set eth0 up", text);
    fclose(text);
    if (!run_ip(lines))
        check_skip("a machine needs veth devices%s", network->ipv6 ? " and IPv6" : "");
}

static void join_ports(void)
{
    char lines[64 * (NETWORK_MAX_MACHINES + 1)];
    FILE *text = fmemopen(lines, sizeof lines, "w");
    CHECK(text);
    for (int machine = 0; machine < machine_count; machine++)
        fprintf(text, "link set port%d master hub up\n", machine);
    fclose(text);
    network_ip("%s", lines);
    for (int machine = 0; machine < machine_count; machine++) {
        snprintf(lines, sizeof lines, "port%d", machine);
        await_carrier(lines);
    }
}

void network_build(const struct network *network, int count, furnish_fn *furnish)
{
    hub = machine_make(furnish);
    if (!run_ip("link add name hub up type bridge mcast_snooping 0"))
        check_skip("a network needs iproute2 and bridge devices");
    for (machine_count = 0; machine_count < count; machine_count++) {
        machines[machine_count] = machine_make(furnish);
        plug_in(network, machine_count);
        machine_visit(&hub);
    }
    join_ports();
    for (int machine = 0; machine < count; machine++) {
        machine_visit(&machines[machine]);
        await_carrier("eth0");
        if (furnish)
            furnish(machine);
    }
    machine_visit(&hub);
}

void network_enter(int machine)
{
    machine_visit(&machines[machine]);
    machine_release(&hub);
    for (int i = 0; i < machine_count; i++)
        machine_release(&machines[i]);
}

void network_cut(int machine)
{
    char lines[256];
    CHECK(machine < machine_count);
    snprintf(lines, sizeof lines,
             "table bridge cut%d { chain across { type filter hook forward priority 0; "
             "iifname port%d drop; oifname port%d drop; }; }",
             machine, machine, machine);
    if (!feed("nft -f", lines))
        check_skip("a cut needs nftables, with its bridge family");
}

void network_heal(int machine)
{
    char line[64];
    CHECK(machine < machine_count);
    snprintf(line, sizeof line, "delete table bridge cut%d", machine);
    CHECK(feed("nft -f", line));
}

/* The file comes from a tmpfs that covers /mnt for just this long, so none is left anywhere. */
void network_name_host(const char *hostname, const char *hosts)
{
    CHECK(hub.mounts > 0);
    CHECK_EQUAL(sethostname(hostname, strlen(hostname)), 0);
    if (mount("tmpfs", "/mnt", "tmpfs", 0, NULL) != 0)
        check_skip("cannot mount over /mnt: %s", strerror(errno));
    write_file("/mnt/hosts", hosts);
    if (mount("/mnt/hosts", "/etc/hosts", NULL, MS_BIND, NULL) != 0)
        check_skip("cannot mount over /etc/hosts: %s", strerror(errno));
    CHECK_EQUAL(umount2("/mnt", MNT_DETACH), 0);
}

uint64_t network_bytes_sent(const char *interface)
{
    enum { SENT_COLUMN = 8 };
    FILE *file = fopen("/proc/thread-self/net/dev", "r");
    CHECK(file);
    for (char line[512]; fgets(line, sizeof line, file);) {
        char *rest = line + strspn(line, " ");
        if (strcmp(strsep(&rest, ":"), interface) != 0)
            continue;
        uint64_t bytes = 0;
        for (int column = 0; column <= SENT_COLUMN; column++)
            bytes = strtoull(rest, &rest, 10);
        fclose(file);
        return bytes;
    }
    FAIL("this machine has no %s", interface);
}
