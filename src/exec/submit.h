/* Hands a request that has begun to its engine, and sees that somebody advances it. */
#ifndef EXEC_SUBMIT_H
#define EXEC_SUBMIT_H

#include "exec/engine.h"

/* Unless the request is `awaited`, it may end, and be freed, at any moment from here on. */
void submit_on_host(covey_request *request);

#endif
