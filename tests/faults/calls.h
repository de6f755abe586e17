/* Stand-ins for all that the library calls and that can fail, or that takes or gives back
 * something. Each asks the trap, and keeps the tally. spared.txt lists the rest. */
#ifndef FAULTS_CALLS_H
#define FAULTS_CALLS_H

/* Puts libcrypto's allocations under the trap too, and then lets it set itself up. That is spared,
 * since libcrypto tries it once in a process's life. */
void calls_prepare(void);
/* From now on a check fails if a socket is bound to an address other than loopback's. */
void calls_keep_at_home(void);

#endif
