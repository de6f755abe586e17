/* How a rank gets the segment from its host's first rank, here called rank 0, in three packets:
 *
 *     rank 0:   its nonce
 *     the rank: a knock, with its own nonce and a signed hello
 *     rank 0:   a signed verdict, and with a good one the segment's descriptor
 *
 * The rank takes its seat and hangs up. Neither side looks at the other's words before it has
 * checked their proof. A knock with a wrong proof gets an answer of zeroes. In place of an answer,
 * rank 0 may send one byte, which means "call again"; so to hang up in silence is to have died.
 *
 * Every version keeps the packets' sizes, the verdict, and the hello up to `rank`. */
#ifndef MEMBER_JOIN_H
#define MEMBER_JOIN_H

#include "member/meeting.h"
#include "net/auth.h"

/* Covers these packets and the layout of the segment. */
#define JOIN_VERSION 1

struct join_knock {
    unsigned char nonce[AUTH_BYTES], proof[AUTH_BYTES];
    struct join_hello {
        uint32_t version;
        int32_t pid, thread;
        int32_t rank, size;
        uint32_t unused;
        uint64_t area_bytes;
        unsigned char spare[96];
    } hello;
};

struct join_answer {
    unsigned char proof[AUTH_BYTES];
    struct join_verdict {
        uint32_t status;
        struct segment_id segment;
        char cause[TRACE_CAUSE_MAX];
    } verdict;
};

static inline covey_status join_look_out(const struct member_spec *spec)
{
    return spec->lookout ? spec->lookout->check(spec->lookout) : COVEY_OK;
}

/* Rank 0, which has its seat, admits the others. When it returns it no longer listens. It fails
 * the communicator with whatever goes wrong, and gives its status. */
covey_status join_admit(struct member *member, const struct member_spec *spec,
                        struct patience *patience);

/* Any other rank calls until it has its seat, or else sets the last error. */
covey_status join_call(struct member *member, const struct member_spec *spec,
                       struct patience *patience);

#endif
