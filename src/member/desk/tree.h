/* A rank's node in the tree of desk.h, which the service thread runs: it attaches to its parent,
 * takes in children, and passes frames up and down. The rank's own thread waits beside it, in
 * enrol.c. All of this needs the loop's lock. */
#ifndef MEMBER_DESK_TREE_H
#define MEMBER_DESK_TREE_H

#include "member/desk/desk.h"
#include "member/desk/echo.h"
#include "member/desk/seek.h"
#include "net/gate.h"
#include "net/sign.h"

#define VERDICT_WITHIN (2 * SECOND) /* after a complaint; it has the tree to cross twice */

struct enrolment {
    struct lookout lookout;
    const struct member_spec *spec;
    const char *desk_owner;
    struct patience *patience;
    struct roster *roster;
    struct contact mine, parent;
    struct sign machine_sign;
    struct gate gate;
    struct dial dial;
    struct alarm unreached, tick;
    bool dialing;

    struct wire *desk, *above; /* the desk's until it hangs up, and the parent's */
    struct echo echo;          /* of the nearer of those */
    struct child {
        struct enrolment *enrolment;
        struct wire *wire;
        int rank, pid;
        struct echo echo;
    } children[DESK_CHILDREN];
    int n_contacts;

    struct failure failure; /* this rank's complaint, until `failed` makes it the outcome */
    bool failed, dissolved;
    int64_t verdict_due;
    pthread_cond_t changed;
};

extern const struct gatekeeper tree_gatekeeper;

/* Takes over the connection to the desk. False and the last error if that fails. Either way,
 * tree_stop_admitting and then tree_leave must follow. */
bool tree_enter(struct enrolment *e, int socket);
void tree_stop_admitting(struct enrolment *e);
void tree_leave(struct enrolment *e);

/* Whether the whole roster has come. */
bool tree_is_complete(const struct enrolment *e);
bool tree_has_neighbours(const struct enrolment *e);
void tree_tell_above(struct enrolment *e, uint32_t type, const void *data, size_t bytes);

/* The two outcomes. The first that comes stands, and is passed on, except that no loss of a rank
 * displaces this rank's complaint of a shortage. */
void tree_fail_by(struct enrolment *e, const struct failure *failure);
void tree_dissolve(struct enrolment *e);

/* Makes the last error this rank's complaint, unless it has one or the tree is dissolved. The desk
 * may know of an earlier cause, so its answer takes this one's place, as tree_fail_by says. */
bool tree_await_verdict(struct enrolment *e, covey_status status);
/* These also send it up. They do nothing for COVEY_OK, and the second names this rank first. */
void tree_complain(struct enrolment *e, covey_status status);
void tree_complain_of_own(struct enrolment *e, covey_status status);
/* That it cannot be reached. */
void tree_complain_of_parent(struct enrolment *e);

#endif
