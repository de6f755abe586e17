/* Which rails a rank has: its machine's interfaces for TCP, and the NICs of a libfabric provider.
 * Like machines list theirs in the same order. */
#ifndef RAIL_SURVEY_H
#define RAIL_SURVEY_H

#include "rail/ofi/ofi.h"

struct nic_list {
    struct nic all[NICS_MOST];
    int count;
    struct nic_span own;
    bool has_places; /* on a bus, by which they were ordered and grouped */
    char why[160];   /* those are this rank's */
};

struct survey {
    struct adapters adapters;
    struct nic_list tcp, ofi; /* a TCP NIC's index is that of its adapter */
    struct fabric fabric;     /* zeroes if there is none */
    char trouble[600];        /* why not, if there was reason to expect one; else "" */
};

/* A rank that listens on loopback keeps to it. `seat` is its number among its machine's ranks. */
void survey_take(const struct params *params, const struct interfaces *interfaces,
                 const struct in6_addr *listen_ip, int seat, struct survey *out);
/* For those who choose their NICs themselves. The second keeps only the `chosen`, which are of
 * `survey_nics`, and fails if one is gone. */
void survey_take_all(const struct params *params, const struct interfaces *interfaces,
                     enum reach reach, struct survey *out);
covey_status survey_narrow(struct survey *survey, const struct nic *chosen, int count);

static inline struct nic_list *survey_nics(const struct survey *survey)
{
    return (struct nic_list *)(survey->fabric.digest ? &survey->ofi : &survey->tcp);
}

/* Gives up the fabric, whose ports must be closed. */
void survey_forget_fabric(struct survey *survey);

#endif
