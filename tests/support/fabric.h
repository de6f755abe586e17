/* The libfabric under a job: a real provider, or the strict stand-in of tests/strict. */
#ifndef SUPPORT_FABRIC_H
#define SUPPORT_FABRIC_H

#include "support/network.h"

/* Names a provider if the network has ofi and names none. False, with the reason on standard error,
 * if this machine lacks the network's. The caller's process does not load libfabric. */
bool fabric_choose(struct network *network);

/* Starts the network's libfabric in this process, so that its children need not: that takes each of
 * them 0.4 s. They can then have no other, nor other values of libfabric's own variables. */
void fabric_preload(const struct network *network);

/* The name under which the chosen provider reports itself. */
const char *fabric_provider(const struct network *network);

/* For a rank's process, before it calls the library: sets the variables of the chosen provider and
 * of the protocol, and puts any stand-in in libfabric's place. */
void fabric_enter(const struct network *network);

#endif
