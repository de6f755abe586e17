/* What a rank knows of the others, and holds, between finding them and meeting them. Ranks that
 * meet on one machine without a desk have no roster. */
#ifndef MEMBER_ROSTER_H
#define MEMBER_ROSTER_H

#include "member/frames.h"
#include "member/member.h"
#include "net/interfaces.h"

struct dial;

struct roster {
    struct contact *contacts;      /* by rank, or NULL */
    unsigned char key[AUTH_BYTES]; /* of this one communicator, even if its venue is used again */
    struct listener listener;
    struct in6_addr listen_ip;
    struct interfaces interfaces;
};

#define ROSTER_INIT           \
    {                         \
        .listener.socket = -1 \
    }

/* Opens the rank's listener, at `listen_ip`. */
covey_status roster_listen(const struct in6_addr *listen_ip, const char *ports,
                           struct listener *out);

/* The key of a rank's gate. Each has its own, so that a call never ends at the wrong rank. */
covey_status roster_gate_key(const struct roster *roster, int rank, unsigned char key[AUTH_BYTES]);

/* "rank 0 (...) cannot be reached from rank 1 (...): tried ...", and what to look at. */
void roster_describe_unreachable(struct text *text, const struct contact *caller,
                                 const struct contact *called, const struct dial *dial);

/* Takes a child's roster from its parent's. */
covey_status roster_inherit(struct roster *roster, const struct member_spec *spec);

/* Works out the member's machine, host and mates, and makes each contact's `machine` the lowest
 * rank there. */
covey_status roster_place(struct roster *roster, const struct member_spec *spec, struct place *out);

/* Between the roster and the segment, a mate's closed port is the only sign of its death. */
struct port_lookout {
    struct lookout lookout;
    const struct roster *roster;
    const struct mates *mates;
    struct lookout *first;     /* is asked before the ports are */
    struct lookout *if_closed; /* may know why one is; or NULL */
    int next;
};

struct port_lookout roster_lookout(const struct roster *roster, const struct mates *mates,
                                   struct lookout *first, struct lookout *if_closed);

/* Leaves it as ROSTER_INIT does. */
void roster_free(struct roster *roster);

#endif
