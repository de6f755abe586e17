/* Measures the network between the first two hosts, for the tuner's model. */
#ifndef CLI_TUNE_NETWORK_H
#define CLI_TUNE_NETWORK_H

#include "algo/profile.h"

/* All ranks call it. Only rank 0 gets the latency and the bandwidth. */
covey_status network_measure(covey_comm *comm, struct profile *out);

#endif
