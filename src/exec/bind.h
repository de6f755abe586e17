/* Turns a signature into a binding: asks the tuner, and derives what the steps need. */
#ifndef EXEC_BIND_H
#define EXEC_BIND_H

#include "exec/run.h"

/* A failure leaves the binding empty and sets the last error. */
covey_status bind_call(struct run *run, const struct call *call);

#endif
