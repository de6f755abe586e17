/* Defaults for kinds of machine, as one table that is matched on what the firmware calls the
 * machine (DMI). A parameter that the user sets goes before any of them. */
#ifndef TOPO_PLATFORM_H
#define TOPO_PLATFORM_H

#include "base/common.h"

struct platform {
    const char *name;
    enum { PLATFORM_ANY_PROTOCOL, PLATFORM_TAGGED, PLATFORM_WRITE } protocol;
    bool rails_cross; /* any NIC reaches any NIC of another host, and not only its like */
    int64_t latency;  /* one way, in nanoseconds; 0 if it is unknown */
    /* NICs share carrier cards, and are to be ordered first of a card, second, first, ... */
    bool alternates;
    const char *vendor, *product; /* shell patterns */
};

/* This machine's row. Never NULL. Forks must not be held. */
const struct platform *platform_find(void);
/* The first row that matches. The last matches all. */
const struct platform *platform_match(const char *vendor, const char *product);

#endif
