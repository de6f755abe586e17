/* How newcomers that know only the job's address and secret get their place in a communicator that
 * grows. Its rank 0 and each of them meet as a pair, one after another, and rank 0 hands over an
 * invitation. A pair lasts until the newcomer has joined, so that each sees the other go. */
#ifndef START_DOOR_H
#define START_DOOR_H

#include "member/member.h"
#include "member/patience.h"

struct invitation {
    covey_id id;
    int32_t rank, size;
};

/* One that is all zeroes may be closed. */
struct door {
    struct lookout lookout; /* fails once the other side of a pair is gone */
    struct params params;
    struct venue venue;
    bool one_machine; /* nobody else can reach it */
    struct member *pairs;
    int n_pairs, first_rank, next_look;
};

/* Reads COVEY_ADDR, and makes room for that many pairs. It waits for nothing. */
covey_status door_prepare(struct door *door, const struct params *params, int most_pairs);

/* Invites newcomers as the ranks from `first->rank` on. */
covey_status door_admit(struct door *door, const struct invitation *first,
                        struct patience *patience);
/* For a newcomer. It leaves the pair that it was in, if any. */
covey_status door_knock(struct door *door, struct patience *patience, struct invitation *out);

void door_close(struct door *door);

#endif
