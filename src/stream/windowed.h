/* Collectives on a window, as scripts whose combines work straight on the peers' parts.
 *
 * Every message is a card that says where the sender's buffers lie. A rank first sends all its
 * peers one, does its share once it has theirs, and then swaps cards again to say that it is done.
 * Where ranks take turns on a GPU, one of them does a whole allreduce instead, and the next rank
 * the next. That one is usually the last to come, so n ranks need only n - 1 turns for each call.
 */
#ifndef STREAM_WINDOWED_H
#define STREAM_WINDOWED_H

#include "stream/seat.h"

#define EVERY_RANK (-1)

/* Who does the call's work. */
int windowed_worker(const struct seat *seat, const struct signature *signature);

/* Adds the steps to a script that has been begun, and gives the elements of the longest share. A
 * call with one worker keeps to the boxes of `side`. */
size_t windowed_lower(struct script *script, const struct call *call, int worker, int side);

#endif
