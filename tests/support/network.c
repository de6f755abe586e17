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

#include "support/wiring.h"

#define ALL_KINDS (CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWNS)

/* Only these descriptors keep a machine in being until its ranks have come. */
struct machine {
    int net, uts, mounts; /* the last two are -1 unless the machine is furnished */
};

static struct machine hub, machines[NETWORK_MAX_MACHINES];
static int machine_count, rail_count;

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

bool wiring_feed(const char *program, const char *lines)
{
    char *command;
    CHECK(asprintf(&command, "PATH=$PATH:/usr/sbin:/sbin %s - <<'END'\n%s\nEND", program, lines) >
          0);
    int status = system(command);
    free(command);
    return status == 0;
}

/* A network namespace is a thread's own, so the rank's other threads stay where they are. */
bool wiring_feed_hub(const char *program, const char *lines)
{
    int home = hold("/proc/thread-self/ns/net");
    CHECK_EQUAL(setns(hub.net, CLONE_NEWNET), 0);
    bool fed = wiring_feed(program, lines);
    CHECK_EQUAL(setns(home, CLONE_NEWNET), 0);
    close(home);
    return fed;
}

static bool run_ip(const char *lines)
{
    return wiring_feed("ip -batch", lines);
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
static void plug_in(const struct network *network, int machine, int rail)
{
    char lines[512];
    FILE *text = fmemopen(lines, sizeof lines, "w");
    CHECK(text);
    fprintf(text, "link add name eth%d index %d type veth peer name port%d_%d", rail,
            100 * (rail + 1) + machine, machine, rail);
    fprintf(text, " netns /proc/self/fd/%d\n", hub.net);
    if (network->ipv4)
        fprintf(text, "address add 10.77.%d.%d/24 dev eth%d\n", rail, machine + 1, rail);
    if (network->ipv6)
        fprintf(text, "address add fd77:%d::%d/64 dev eth%d nodad\n", rail, machine + 1, rail);
    else if (access("/proc/net/if_inet6", F_OK) == 0)
        fprintf(text, "link set eth%d addrgenmode none\n", rail);
    fprintf(text, "link set lo up\nlink set eth%d up", rail);
    fclose(text);
    if (!run_ip(lines))
        check_skip("a machine needs iproute2, veth devices%s", network->ipv6 ? " and IPv6" : "");
}

/* Linux takes a packet for any of its addresses on any interface, unless it filters by the way
 * back. A new namespace inherits that choice from the real machine. */
static void set_crossing(bool apart)
{
    write_file("/proc/sys/net/ipv4/conf/all/rp_filter", apart ? "1" : "0");
    write_file("/proc/sys/net/ipv4/conf/default/rp_filter", apart ? "1" : "0");
}

static void join_ports(const struct network *network, int rail)
{
    char lines[64 * (NETWORK_MAX_MACHINES + 1)];
    FILE *text = fmemopen(lines, sizeof lines, "w");
    CHECK(text);
    fprintf(text, "link add name hub%d up type bridge mcast_snooping 0\n", rail);
    for (int machine = 0; machine < machine_count; machine++)
        if (rail < network_rails_of(network, machine))
            fprintf(text, "link set port%d_%d master hub%d up\n", machine, rail, rail);
    fclose(text);
    if (!run_ip(lines))
        check_skip("a network needs bridge devices");
    for (int machine = 0; machine < machine_count; machine++) {
        snprintf(lines, sizeof lines, "port%d_%d", machine, rail);
        if (rail < network_rails_of(network, machine))
            await_carrier(lines);
    }
}

static void await_rails(int rails)
{
    for (int rail = 0; rail < rails; rail++) {
        char name[16];
        snprintf(name, sizeof name, "eth%d", rail);
        await_carrier(name);
    }
}

void network_build(const struct network *network, int count, furnish_fn *furnish)
{
    hub = machine_make(furnish);
    rail_count = network_most_rails(network, count);
    for (machine_count = 0; machine_count < count; machine_count++) {
        machines[machine_count] = machine_make(furnish);
        if (rail_count > 1)
            set_crossing(network->apart);
        for (int rail = 0; rail < network_rails_of(network, machine_count); rail++)
            plug_in(network, machine_count, rail);
        machine_visit(&hub);
    }
    for (int rail = 0; rail < rail_count; rail++)
        join_ports(network, rail);
    for (int machine = 0; machine < count; machine++) {
        machine_visit(&machines[machine]);
        await_rails(network_rails_of(network, machine));
        if (furnish)
            furnish(machine);
    }
    machine_visit(&hub);
}

void network_enter(int machine)
{
    machine_visit(&machines[machine]);
    if (rail_count == 1) /* or the rank may cut one */
        machine_release(&hub);
    for (int i = 0; i < machine_count; i++)
        machine_release(&machines[i]);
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
