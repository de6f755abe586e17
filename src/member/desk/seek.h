/* Finds the place where the ranks meet, which may take until rank 0 has started. At an address, it
 * is rank 0 that decides whether they meet at a desk or on their machine alone; so ranks that spell
 * the address differently still meet. */
#ifndef MEMBER_DESK_SEEK_H
#define MEMBER_DESK_SEEK_H

#include "member/patience.h"
#include "member/roster.h"
#include "net/dial.h"

/* A rank's way in. What it holds is the caller's to give up, also after a failure. */
struct entrance {
    int socket;             /* to the desk; -1 if the ranks meet without one */
    struct verdict welcome; /* the desk's */
    bool owns_desk, holds_loop;
};

/* Rank 0 opens the desk first, if that is its job. Fills in the roster's `interfaces`. */
covey_status seek_entrance(const struct member_spec *spec, struct patience *patience,
                           struct roster *roster, struct entrance *out);

/* For a rank 0 that has waited in vain: adds to the last error if the address is another machine's.
 * That is no reason to refuse it at the start, since a port may be forwarded. */
void seek_explain_timeout(const struct venue *venue, const struct roster *roster);

/* Who calls, for a dial. It takes the calling thread's id. */
struct hello seek_hello(const struct member_spec *spec, enum purpose purpose);

/* "rank 0" or "the id's maker" */
const char *seek_desk_owner(const struct venue *venue);

#endif
