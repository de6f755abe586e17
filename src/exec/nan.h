/* COVEY_CHECK_NAN: notes the first of a rank's collectives whose input holds a NaN. */
#ifndef EXEC_NAN_H
#define EXEC_NAN_H

#include "exec/engine.h"

/* How many stretches of the call's input are to be looked at, and each of them. There are none once
 * a NaN has been found. */
size_t nan_stretches(const struct engine *engine, const struct call *call);
struct extent nan_stretch(const struct call *call, size_t index);

void nan_look(struct engine *engine, const struct call *call, uint64_t sequence);

/* For a call on host memory that is about to take the next sequence number. */
static inline void nan_check(struct engine *engine, const struct call *call)
{
    if (UNLIKELY(engine->checks_nan) && nan_stretches(engine, call))
        nan_look(engine, call, engine->sequence + 1);
}

#endif
