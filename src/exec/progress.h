/* The process's progress thread, which advances requests while their callers compute. It starts on
 * first need, sleeps when there is nothing to do, stands back from an engine that a caller is
 * waiting on, and ends with the last engine that it served. */
#ifndef EXEC_PROGRESS_H
#define EXEC_PROGRESS_H

#include "exec/engine.h"

/* Makes sure that the thread looks after this engine from now on. */
covey_status progress_serve(struct engine *engine);

/* Wakes whoever is to advance the engine's work: a caller who waits on it, or else the thread. */
void progress_wake(struct engine *engine);

/* Returns once the thread has let go of the engine, unless that thread itself is calling. */
void progress_dismiss(struct engine *engine);

#endif
