/* Networks for jobs. A machine is a network namespace whose eth0 is a port of one bridge. No
 * namespace has a name or a way to the real network, and all end with their last process.
 *
 * A network is described by words, separated by spaces or commas:
 *
 *   shm           nothing special: one machine, and no namespace
 *   tcp           COVEY_LINKS=tcp
 *   3+1+2         a layout, as the number of processes on each machine
 *   ABAB          a layout, as the machine of each process
 *   interleaved   the layout ABABCAC
 *   ipv4, ipv6    the addresses that eth0 has; IPv4 alone if neither is named
 *   reproducible  COVEY_REPRODUCIBLE=1
 *
 * A layout fits a job of any size. Letters repeat. Numbers repeat on further machines, and for a
 * smaller job they shrink in proportion, so that its first and last process are still apart. */
#ifndef SUPPORT_NETWORK_H
#define SUPPORT_NETWORK_H

#include "support/check.h"

#define NETWORK_MAX_MACHINES 8
#define NETWORK_MAX_LAYOUT 64

/* Machine m has these prefixes followed by m + 1, in a /24 and a /64. */
#define NETWORK_IPV4 "10.77.0."
#define NETWORK_IPV6 "fd77::"

struct network {
    bool tcp, ipv4, ipv6, reproducible;
    int length; /* of the layout; 0 if there is none */
    int layout[NETWORK_MAX_LAYOUT];
    bool counted; /* the layout was given in numbers */
};

/* False if a word is none of the above. */
bool network_parse(const char *words, struct network *out);
int network_machine_of(const struct network *network, int process, int processes);

/* ---- For the job's own processes. These end the process as a check does. ---- */

/* Runs once inside each new machine, which then has a hostname and mounts of its own too. */
typedef void furnish_fn(int machine);

/* Makes that many machines, or skips the test. The caller is left in the bridge's namespace. */
void network_build(const struct network *network, int count, furnish_fn *furnish);
/* Moves a child of that caller onto a machine, for good. */
void network_enter(int machine);

/* For that caller. The bridge drops all that goes to or from a machine, until the machine is
 * healed. Its link stays up, so it gets no more warning than from a broken switch. A cut skips the
 * test if nftables is denied. */
void network_cut(int machine);
void network_heal(int machine);

/* Runs lines of `ip -batch` on this machine. A bridge with no port serves as a dummy interface. */
void network_ip(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* For a furnish_fn: gives this machine a hostname, and `hosts` as its /etc/hosts. */
void network_name_host(const char *hostname, const char *hosts);
/* What this machine has sent through an interface so far, headers included. */
uint64_t network_bytes_sent(const char *interface);

/* Like unshare(2), within a user namespace if that takes one. Skips the test if it is denied. */
void network_unshare(int namespaces);

#endif
