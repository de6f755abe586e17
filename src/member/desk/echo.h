/* Finds the end of a wire in the desk's tree that has fallen silent. Each end asks for a sign of
 * life at every tick. Ticks are counted, and not time, so a process that was itself stopped holds
 * that against nobody. It all needs the loop's lock. */
#ifndef MEMBER_DESK_ECHO_H
#define MEMBER_DESK_ECHO_H

#include "member/frames.h"

/* Starts as zeroes. */
struct echo {
    int64_t ticks; /* since the last frame */
};

int64_t echo_period(int64_t silence);

/* False once the other end has been silent for that long. */
bool echo_tick(struct echo *echo, struct wire *wire, int64_t silence);

/* For every frame. True if it was only a sign of life, or a request for one. */
bool echo_hear(struct echo *echo, struct wire *wire, const struct wire_frame *heard);

#endif
