#include "base/ticks.h"

#define TRIES 3

struct reading {
    uint64_t ticks;
    int64_t monotonic, wall;
};

static struct reading first;

/* The thread may lose its core between the reads, so the quickest try counts. */
static struct reading read_all(void)
{
    struct reading best = {0};
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < TRIES; i++) {
        uint64_t before = ticks_now();
        int64_t monotonic = clock_now(), wall = clock_wall();
        uint64_t taken = ticks_now() - before;
        if (taken <= least) {
            least = taken;
            best = (struct reading){before + taken / 2, monotonic, wall};
        }
    }
    return best;
}

__attribute__((constructor(101))) static void read_first(void)
{
    first = read_all();
}

struct sync ticks_sync(void)
{
    struct reading now = read_all();
    double ticks = (double)(int64_t)(now.ticks - first.ticks);
    double nanoseconds = (double)(now.monotonic - first.monotonic);
    return (struct sync){now.ticks, now.wall,
                         ticks > 0 && nanoseconds > 0 ? nanoseconds / ticks : 1};
}
