/* What the witness's files share. Unless it says otherwise, it needs the loop's lock. */
#ifndef WITNESS_INNER_H
#define WITNESS_INNER_H

#include <limits.h>

#include "witness/question.h"
#include "witness/witness.h"

/* ---- portrait.c ---- */

covey_status portrait_take(struct subject *subject, size_t most_calls, struct dump_member *out);
/* False unless one has been found. */
bool portrait_nan(const struct subject *subject, struct dump_nan *out);
/* It asks nobody. */
void portrait_peer(const struct member *member, int rank, struct dump_peer *out);

/* ---- witness.c ---- */

struct dump_process witness_process(void);
/* Of the ranks that are here, and with `with_past` of some that were. */
covey_status witness_testify(size_t most_calls, bool with_past, struct dump *out);
/* NULL unless this process has a rank of that communicator. */
const struct member *witness_member(uint64_t comm);

/* ---- scribe.c: none of this needs the lock ---- */

enum errand_for_scribe { SCRIBE_DUMP = 1, SCRIBE_METRICS = 2 };

/* Both may be "". Gives the errands that it can run from now on. */
unsigned scribe_set_folders(const char *dumps, const char *metrics);
/* Has them run on a thread, and waits up to `patience`. It does not wait at all for a scribe that
 * has kept somebody waiting so long in vain, and is still at it. */
void scribe_ask(unsigned errands, int64_t patience);

/* ---- booth.c ---- */

/* For a holder of the loop. Neither minds if it is so already. */
void booth_open(const struct params *params);
void booth_close(void);
mesh_receptionist booth_receive;

#endif
