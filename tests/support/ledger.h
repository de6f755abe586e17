/* Across machines a sum's order is the library's choice, so no reference has its bits. They must
 * still be the same on every rank and in every run. The ledger holds ranks to that: it keeps the
 * first result of each call for all the jobs of a test program. */
#ifndef SUPPORT_LEDGER_H
#define SUPPORT_LEDGER_H

#include <stdbool.h>
#include <stdint.h>

/* In the test's own process, before it forks. */
void ledger_open(void);

/* Whether `digest` is what the first to report this call had. */
bool ledger_agrees(uint64_t call, uint64_t digest);
/* How many different calls it has heard of. */
long ledger_calls(void);

#endif
