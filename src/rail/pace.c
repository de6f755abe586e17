#include "rail/pace.h"

#include "base/clock.h"

#define USUAL_MBIT 10000
#define FIRST_WEIGHT (64 * KIB)
#define LEAST_BACKLOG (32 * KIB) /* less is acknowledged at leisure, and shows only the latency */
#define LONGEST_WAIT (100 * MILLISECOND) /* more is a pause of either process, or a cut */
#define MEMORY_TIME (200 * MILLISECOND)
#define MEMORY_BYTES (64 * MIB)

struct pace pace_begin(uint32_t mbit)
{
    double bits = 8.0 * FIRST_WEIGHT;
    return (struct pace){.bytes = FIRST_WEIGHT,
                         .nanoseconds = bits * MICROSECOND / (mbit ? mbit : USUAL_MBIT)};
}

static void fade(struct pace *pace)
{
    pace->bytes /= 2;
    pace->nanoseconds /= 2;
}

void pace_note(struct pace *pace, size_t bytes, size_t backlog, int64_t now)
{
    if (backlog >= LEAST_BACKLOG) {
        if (pace->nanoseconds > MEMORY_TIME || pace->bytes > MEMORY_BYTES)
            fade(pace);
        pace->bytes += (double)bytes;
        pace->nanoseconds += (double)clock_earlier(now - pace->noted_at, LONGEST_WAIT);
    }
    pace->noted_at = now;
}

double pace_time_for(const struct pace *pace, size_t bytes)
{
    return pace->passed_over > MEMORY_BYTES ? 0 : (double)bytes * pace->nanoseconds / pace->bytes;
}

void pace_note_choice(struct pace *pace, bool is_chosen, size_t bytes)
{
    while (is_chosen && pace->passed_over > MEMORY_BYTES && pace->bytes > FIRST_WEIGHT)
        fade(pace);
    pace->passed_over = is_chosen ? 0 : pace->passed_over + bytes;
}
