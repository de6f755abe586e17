/* How fast a rail has lately been: the bytes that were acknowledged, over the time for which it had
 * a backlog. A frame goes to the rail that would finish it first, so all finish together and each
 * carries a share in proportion to its speed. */
#ifndef RAIL_PACE_H
#define RAIL_PACE_H

#include "base/common.h"

struct pace {
    double bytes, nanoseconds; /* the older, the less they weigh */
    int64_t noted_at;
    uint64_t passed_over; /* bytes that went by other rails since it last got any */
};

/* From the nominal speed, which may be 0 and is soon outweighed. */
struct pace pace_begin(uint32_t mbit);

/* `bytes` were acknowledged now, out of a `backlog`. With none, the backlog begins now. */
void pace_note(struct pace *pace, size_t bytes, size_t backlog, int64_t now);

/* In nanoseconds. It is 0 for a rail that has been passed over for so long that it is due for a new
 * measurement. */
double pace_time_for(const struct pace *pace, size_t bytes);
/* A long frame has gone by this rail, or by another. */
void pace_note_choice(struct pace *pace, bool is_chosen, size_t bytes);

#endif
