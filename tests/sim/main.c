/* The simulator: the library's membership protocol under crashes, freezes, delays and partitions.
 * world.h says what is real in it, and judge.c what must hold.
 *
 *   SIM_RUNS  how many schedules; by default a short slice, or one if a seed is given
 *   SIM_SEED  the first one's seed, by default 1; a single schedule tells its story */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim/world.h"
#include "support/job.h"
#include "support/setting.h"

#define SLICE_RUNS SCALED(HUGE_EVERY, 300)
#define MOST_TOLD 10
#define TRIAL_RUNS 199

struct campaign {
    uint64_t failed, huge;
    uint64_t saw[SIGHTINGS];
};

static void run(struct campaign *campaign, uint64_t seed, bool tells)
{
    struct schedule schedule = schedule_draw(seed);
    world_run(&schedule, tells);
    campaign->huge += schedule.size == HUGE_SIZE;
    for (int i = 0; i < SIGHTINGS; i++)
        campaign->saw[i] += world.saw[i];
    if (world.violation[0] && campaign->failed++ < MOST_TOLD)
        printf("seed %" PRIu64 ", %d ranks: %s\n", seed, schedule.size, world.violation);
    fflush(stdout);
}

/* The simulator's own test: a seed replays, and the judge sees two jobs where there are two. */
static bool is_sound(void)
{
    int splits = 0;
    for (uint64_t seed = 1; seed <= TRIAL_RUNS; seed++) {
        struct schedule schedule = schedule_draw(seed);
        world_run(&schedule, false);
        uint64_t digest = world.digest;
        world_run(&schedule, false);
        if (world.digest != digest) {
            printf("seed %" PRIu64 " does not replay\n", seed);
            return false;
        }
        schedule.callers_lie = true;
        world_run(&schedule, false);
        splits += strstr(world.violation, "disagrees") != NULL;
    }
    if (!splits)
        puts("the judge has no objection to callers that exclude the other side of a partition");
    return splits > 0;
}

int main(void)
{
    static const char *const words[] = {
#define SIGHT_WORDS(id, words) words,
        SIGHTS(SIGHT_WORDS)};
    uint64_t seed = setting_number("SIM_SEED", 0, 1, INT64_MAX);
    uint64_t runs = setting_number("SIM_RUNS", seed ? 1 : SLICE_RUNS, 1, 1000000000);
    struct campaign campaign = {0};
    bool good = runs == 1 || is_sound();
    for (uint64_t i = 0; i < runs; i++)
        run(&campaign, (seed ? seed : 1) + i, runs == 1);
    for (int i = 0; i < SIGHTINGS; i++) {
        printf("%12" PRIu64 " %s\n", campaign.saw[i], words[i]);
        good &= campaign.saw[i] > 0 || runs < SLICE_RUNS;
    }
    printf("%" PRIu64 " schedules, %" PRIu64 " of them with %d ranks; %" PRIu64 " failed\n", runs,
           campaign.huge, HUGE_SIZE, campaign.failed);
    if (campaign.failed)
        puts("`make simulate SIM_SEED=n` replays one");
    return good && !campaign.failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
