/* Numbered meetings in the segment. The first ends the join, and each round of an allgather is one
 * more. A meeting at which all have arrived succeeds, whatever has become of them since. */
#ifndef MEMBER_MEETING_H
#define MEMBER_MEETING_H

#include "member/patience.h"
#include "member/segment.h"

/* Arrives at the next meeting and waits for the others, whose earlier stores are then visible.
 * Gives the communicator's status if it fails, and sets no last error. */
covey_status meeting_attend(struct member *member, struct patience *patience);

/* Warns of the ranks that the next meeting lacks, or fails the communicator, if it is time to. */
void meeting_mind_clock(struct member *member, struct patience *patience, int64_t now);

/* Fails the communicator if the rank in `seat` is dead. */
void meeting_probe(struct member *member, const struct patience *patience, int seat);

#endif
