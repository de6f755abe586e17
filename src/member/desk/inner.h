/* A desk's own state. All of this needs the loop's lock. */
#ifndef MEMBER_DESK_INNER_H
#define MEMBER_DESK_INNER_H

#include "member/desk/desk.h"
#include "member/frames.h"
#include "net/gate.h"
#include "net/sign.h"

/* How long the desk stays after a failure, to tell it to ranks that are still starting. They would
 * otherwise wait out their deadlines, and blame rank 0. */
#define LINGER SECOND

struct desk {
    struct list listed;
    unsigned generation;
    struct venue venue;
    struct listener listener;
    struct gate gate;
    struct sign sign;
    struct verdict welcome;
    struct alarm alarm; /* for the warning, and after a result for the end */
    struct alarm tick;
    int64_t warn_after, silence;

    int size, size_giver;
    int enrolled, attached;
    int callers, expected; /* how many have come, and the largest size that any gave */
    struct contact *contacts;
    struct entry {
        int32_t pid, thread; /* of the rank's caller; zeroes until it has come */
        int32_t arrival;     /* not by rank: the rank that enrolled in this place */
    } * entries;
    struct list guests;
    size_t n_guests;
    bool concluded;
    bool owes_cause; /* to a rank of this process, which a shortage has cut off; see desk.h */
    struct failure failure;
    struct alarm excuse;
    struct failure desertion; /* by the first such guest; it stands if no excuse comes */
};

/* ---- reception.c ---- */

/* Listens, for `size` ranks or with 0 for as many as the first to come says. */
covey_status reception_open(struct desk *desk, int size);
/* Also after a failure to open, and more than once. */
void reception_close(struct desk *desk);

/* ---- guests.c ---- */

void guests_init(struct desk *desk);
/* Takes over the connection. */
void guests_add(struct desk *desk, const struct hello *hello, int socket);
void guests_dismiss_all(struct desk *desk);
void guests_tell_missing(struct desk *desk);

/* The desk's results, of which the first stands. A failure takes its cause from the last error, and
 * COVEY_OK is none. The second is for a cause in the desk's own process. */
void guests_fail(struct desk *desk, covey_status status);
void guests_fail_of_own(struct desk *desk, covey_status status);
void guests_dissolve(struct desk *desk);
/* These fail the desk if a guest has hung up before its first word, or if a guest's connection is
 * about to end for want of memory. */
void guests_end_excuses(struct desk *desk);
void guests_check_starvation(struct desk *desk);

/* Rings the desk's alarm if nobody is left to hear its result. */
void guests_end_if_all_know(struct desk *desk);

#endif
