/* What the kernel says of this process and its network. Each ends the process on a failure. */
#ifndef BENCH_GAUGE_H
#define BENCH_GAUGE_H

/* Private and shared memory. A page that several processes map is split among them. */
double gauge_resident_mib(void);
/* Sockets that have a peer. */
int gauge_connections(void);
/* By all processes of this network namespace, so far. */
double gauge_bytes_sent(const char *interface);
/* The same, of eth<rail>. */
double gauge_rail_bytes(int rail);

#endif
