/* The process's communicators, for the two events that reach all of them. In a forked child every
 * handle turns stale. When the process exits in good order, its ranks count as having left, not
 * died, whether or not it destroyed them. */
#ifndef COMM_REGISTRY_H
#define COMM_REGISTRY_H

#include "comm/comm.h"

void registry_add(covey_comm *comm);
void registry_remove(covey_comm *comm);

#endif
