/* A stream of messages as NCCL's proxy makes it, with every byte checked. */
#ifndef PLUGIN_TRAFFIC_H
#define PLUGIN_TRAFFIC_H

#include "plugin/driver.h"

/* Keeps eight under way, of 1 to `longest` bytes. A sender spoils each buffer as soon as it may. */
void traffic_run(const struct connection *connection, int messages, size_t longest, uint64_t seed);

#endif
