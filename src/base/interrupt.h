/* Lets a language's runtime end a thread's waits, as Python must at Ctrl-C. Covey has no signal
 * handler, so a waiting thread asks the check that covey_set_interrupt gave it. */
#ifndef BASE_INTERRUPT_H
#define BASE_INTERRUPT_H

#include "base/common.h"

/* Runs this thread's check if it is due, which may take any time and make any call. Once true, it
 * stays so until the check is set again. */
bool interrupt_requested(int64_t now);

/* The same as COVEY_ERR_REVOKED, with a last error that begins with `doing`. */
covey_status interrupt_check(const char *doing);

#endif
