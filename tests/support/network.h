/* Networks for jobs. A machine is a network namespace whose eth0 is a port of one bridge. Further
 * rails are eth1 and so on, each with a bridge and a subnet of its own. No namespace has a name or
 * a way to the real network, and all end with their last process.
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
 *   rails=2       that many rails on each machine of a layout; rails=3+1 gives them in turn
 *   apart         rails do not cross: no packet gets from one rail's address to another's
 *   hasty         COVEY_RAIL_TIMEOUT=100ms
 *   ofi           that link between the machines of a layout, or without one between all ranks
 *   provider=P    a real provider, with + for a semicolon; by default the quickest over TCP
 *   strict=P      the stand-in of tests/strict as efa, efa-direct, verbs or cxi
 *   faults=a+b    the stand-in's STRICT_FAULTS
 *   tagged, write COVEY_OFI_PROTOCOL
 *   fallback      ranks may fall back to TCP
 *
 * Those from `provider` to `write` imply `ofi`.
 *
 * A layout fits a job of any size. Letters repeat. Numbers repeat on further machines, and for a
 * smaller job they shrink in proportion, so that its first and last process are still apart. */
#ifndef SUPPORT_NETWORK_H
#define SUPPORT_NETWORK_H

#include "support/check.h"

#define NETWORK_MAX_MACHINES 8
#define NETWORK_MAX_LAYOUT 64
#define NETWORK_MAX_RAILS 8
#define NETWORK_MAX_WORD 96

/* Machine m has these prefixes followed by m + 1, in a /24 and a /64. On rail r they are
 * 10.77.r. and fd77:r:: instead. */
#define NETWORK_IPV4 "10.77.0."
#define NETWORK_IPV6 "fd77::"

struct network {
    bool tcp, ipv4, ipv6, reproducible;
    int length; /* of the layout; 0 if there is none */
    int layout[NETWORK_MAX_LAYOUT];
    bool counted;                    /* the layout was given in numbers */
    int rails[NETWORK_MAX_MACHINES]; /* see network_rails_of */
    bool apart, hasty, ofi, tagged, write, fallback;
    char provider[NETWORK_MAX_WORD], strict[NETWORK_MAX_WORD], faults[NETWORK_MAX_WORD];
};

/* False if a word is none of the above, or if they contradict each other. */
bool network_parse(const char *words, struct network *out);
int network_machine_of(const struct network *network, int process, int processes);
int network_rails_of(const struct network *network, int machine);
/* Of the first so many machines. */
int network_most_rails(const struct network *network, int machines);

/* ---- For the job's own processes. These end the process as a check does. ---- */

/* Runs once inside each new machine, which then has a hostname and mounts of its own too. */
typedef void furnish_fn(int machine);

/* Makes that many machines, or skips the test. The caller is left in the bridges' namespace. */
void network_build(const struct network *network, int count, furnish_fn *furnish);
/* Moves a child of that caller onto a machine, for good. */
void network_enter(int machine);

/* For that caller. The bridges drop all that goes to or from a machine, until the machine is
 * healed. Its link stays up, so it gets no more warning than from a broken switch. A cut skips the
 * test if nftables is denied. */
void network_cut(int machine);
void network_heal(int machine);
/* The same for one rail of a machine. If there are several, any thread of a rank may call these. */
void network_cut_rail(int machine, int rail);
void network_heal_rail(int machine, int rail);

/* Takes a rail's interface on this machine down, or up again with its IPv4 address. */
void network_set_rail(int rail, bool up);
/* Limits what this machine sends on a rail, in Mbit/s. */
void network_shape_rail(int rail, int megabits);
/* Calls `visit`, if given, for each of this process's TCP sockets that does, or does not, listen.
 * Gives their number. */
int network_each_socket(bool listening, void (*visit)(int socket, int port));
/* Resets a TCP connection of this process, as a firewall does that has forgotten it. */
void network_reset_connection(int socket);

/* Runs lines of `ip -batch` on this machine. A bridge with no port serves as a dummy interface. */
void network_ip(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* For a furnish_fn: gives this machine a hostname, and `hosts` as its /etc/hosts. */
void network_name_host(const char *hostname, const char *hosts);
/* What this machine has sent through an interface so far, headers included. */
uint64_t network_bytes_sent(const char *interface);

/* Like unshare(2), within a user namespace if that takes one. Skips the test if it is denied. */
void network_unshare(int namespaces);

#endif
