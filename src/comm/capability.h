/* What a communicator can do and, for what it cannot, each fact that decided it. */
#ifndef COMM_CAPABILITY_H
#define COMM_CAPABILITY_H

#include "comm/comm.h"

/* All features, in one line. */
void capability_log(const covey_comm *comm);

#endif
