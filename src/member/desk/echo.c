#include "member/desk/echo.h"

#include "base/clock.h"

int64_t echo_period(int64_t silence)
{
    return clock_earlier(silence / 8 + MILLISECOND, SECOND);
}

bool echo_tick(struct echo *echo, struct wire *wire, int64_t silence)
{
    if (echo->ticks == 0)
        wire_send(wire, FRAME_PING, "", 0);
    return echo->ticks++ * echo_period(silence) < silence;
}

bool echo_hear(struct echo *echo, struct wire *wire, const struct wire_frame *heard)
{
    if (!heard)
        return false;
    echo->ticks = 0;
    if (heard->type == FRAME_PING)
        wire_send(wire, FRAME_PONG, "", 0);
    return heard->type == FRAME_PING || heard->type == FRAME_PONG;
}
