/* This process's children, the adopted ones too. A child's id cannot pass to another process until
 * it is reaped, so nothing here can hit a stranger. */
#ifndef CLI_RUN_CHILDREN_H
#define CLI_RUN_CHILDREN_H

#include <sys/types.h>

#include "base/common.h"

bool children_exist(void);

/* Signals all but the `spared`, and gives how many that were. Signal 0 only counts them. */
int children_signal(int number, const pid_t *spared, int spared_count);

/* fork(), for a child that the kernel kills when this process dies. */
pid_t children_fork(void);

#endif
