/* A short blocking message within a host, on the caller's thread and with no request. Each gives
 * false, having changed nothing but a receive's output, wherever the mailbox has more to consider.
 */
#ifndef EXEC_SHORTCUT_H
#define EXEC_SHORTCUT_H

#include "exec/engine.h"

bool shortcut_send(struct engine *engine, const struct call *call);
/* It polls for the message as long as a waiter would spin, or for a few turns on a core. */
bool shortcut_receive(struct engine *engine, const struct call *call);

#endif
