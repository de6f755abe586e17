/* Answers a program's question about one other rank. It fails nothing, and works after a failure.
 * Thread-safe. */
#ifndef MEMBER_HEALTH_H
#define MEMBER_HEALTH_H

#include "member/member.h"

/* Alive, dead or silent. It waits for a sign of life, for about a second at most. If this rank
 * departs meanwhile, the wait ends and the answer means nothing. */
covey_health health_sound(struct member *member, int rank);

/* Whether a rank that has just been found alive is the reason why this one waits, or timed out.
 * `has_message`: a message between the two is pending. */
bool health_is_absent(const struct member *member, int rank, bool has_message);

#endif
