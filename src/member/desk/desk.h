/* The desk is where ranks of several machines find each other. It runs on the service thread of
 * rank 0's process or of an id's maker, and serves one communicator.
 *
 * Each rank enrols with its contact, is given an earlier rank as its parent, attaches to that and
 * leaves the desk. So the ranks wait as a tree, and nobody holds more than a few connections. Once
 * all have come, the desk stops listening and sends the roster down the tree. Whatever goes wrong
 * is sent up, and the desk sends the first cause down. The tree stands until one rank has met all
 * the others, since only then are they all sure to hear of a failure in another way.
 *
 * None of these calls needs the loop's lock. */
#ifndef MEMBER_DESK_DESK_H
#define MEMBER_DESK_DESK_H

#include "member/venue.h"
#include "net/tcp.h"

#define DESK_CHILDREN 4 /* of each node of the tree */

struct desk_spec {
    const struct venue *venue;
    struct in6_addr ip; /* where it and all ranks listen: in6addr_any, or loopback */
    struct port_range ports;
    int size; /* rank 0's, if the desk is rank 0's; else 0, and the first to come tells */
    int64_t warn_after, silence;
};

covey_status desk_open(const struct desk_spec *spec, uint16_t *port);

/* While a desk listens, a sign of this name is up on its machine. */
void desk_sign_name(const struct venue *venue, char name[VENUE_NAME_MAX + 8]);

/* These three do nothing unless this process has a desk for the venue of that name. The first waits
 * a moment for a desk that has come to a result to finish telling it, and then closes that desk.
 * That the ranks have `met` is such a result. The second gives it the last error for one. */
void desk_await(const char *name, bool met);
void desk_fail(const char *name, covey_status status);
void desk_close(const char *name);
/* If that desk has failed for want of memory or the like, it gives that and sets the last error. It
 * may have lost its connection to a rank of its own process, which then takes it for dead. */
covey_status desk_report_shortage(const char *name);

#endif
