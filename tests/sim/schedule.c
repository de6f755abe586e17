#include "sim/schedule.h"

#include "base/clock.h"
#include "support/dice.h"

static int draw_size(uint64_t seed, uint64_t *dice)
{
    if (seed % HUGE_EVERY == 0)
        return HUGE_SIZE;
    if (seed % 200 == 0)
        return 100 + dice_roll(dice, 900);
    return seed % 10 == 0 ? 10 + dice_roll(dice, 55) : 2 + dice_roll(dice, 8);
}

/* About how many letters with that cue a run without faults has. */
static int letters_of(const struct schedule *schedule, enum cue cue)
{
    int size = schedule->size, rounds = schedule->agrees + 2, neighbours = 1;
    for (int distance = 2; distance < size; distance *= 2)
        neighbours += 2;
    if (cue == CUE_PING)
        return 2 * size;
    return rounds * size *
           (cue == CUE_ANY        ? 2 * neighbours + 4
            : cue == CUE_DECISION ? neighbours
                                  : 2);
}

static struct fault draw_fault(const struct schedule *schedule, int kinds, uint64_t *dice)
{
    struct fault fault = {.kind = (enum fault_kind)dice_roll(dice, kinds + 1) % kinds};
    fault.cue = (enum cue)dice_roll(dice, CUES);
    fault.countdown = dice_roll(dice, letters_of(schedule, fault.cue));
    fault.aim = dice_roll(dice, AIM_ANY + 1);
    bool broad = dice_roll(dice, fault.kind == FAULT_CUT ? 2 : 5) == 0;
    fault.breadth = broad ? 1 + dice_roll(dice, schedule->size - 1) : 1;
    fault.scattered = dice_roll(dice, 2) && schedule->size < HUGE_SIZE;
    fault.duration = schedule->patience * dice_roll(dice, dice_roll(dice, 3) ? 300 : 1500) / 100;
    return fault;
}

/* What chance rarely brings about: a majority decides while the rest are frozen, and then the rest
 * wake to find its leader cut off and all its witnesses dead. */
static void lay_ambush(struct schedule *schedule, uint64_t *dice)
{
    int size = schedule->size, sleepers = 1 + dice_roll(dice, (size - 1) / 2);
    int64_t decision = dice_roll(dice, 3), patience = schedule->patience;
    const struct fault faults[] = {
        {FAULT_FREEZE, CUE_ANY, 0, AIM_FIRST, sleepers, false, 3 * patience, size - sleepers},
        {FAULT_CUT, CUE_DECISION, decision, AIM_FIRST, 1, false, 10 * patience, 0},
        {FAULT_CRASH, CUE_DECISION, decision, AIM_FIRST, size - sleepers - 1, false, 0, 1}};
    for (size_t i = 0; i < LENGTH(faults); i++)
        schedule->faults[i] = faults[i];
    if (schedule->n_faults < (int)LENGTH(faults))
        schedule->n_faults = LENGTH(faults);
}

struct schedule schedule_draw(uint64_t seed)
{
    uint64_t dice = seed;
    struct schedule schedule = {.seed = seed, .size = draw_size(seed, &dice)};
    schedule.latency = MILLISECOND / 20 << dice_roll(&dice, 8);
    schedule.patience = SECOND << dice_roll(&dice, 2);
    schedule.timeout = schedule.patience * (dice_roll(&dice, 2) ? 3 : 20);
    schedule.spread = dice_roll(&dice, 4) ? schedule.latency * 4 : schedule.patience / 2;
    schedule.agrees = dice_roll(&dice, schedule.size < HUGE_SIZE ? 4 : 2);
    schedule.uneven = dice_roll(&dice, 4) == 0;
    /* An early shrink would exclude ranks that still vote, against its caller's word. */
    if (dice_roll(&dice, 4) == 0 && !schedule.uneven) {
        schedule.first_spare = dice_roll(&dice, schedule.size);
        schedule.n_spares = 1 + dice_roll(&dice, (schedule.size - schedule.first_spare + 1) / 2);
    }
    int kinds = dice_roll(&dice, 4) ? FAULT_KINDS : FAULT_FREEZE;
    schedule.n_faults = 1 + dice_roll(&dice, schedule.size < HUGE_SIZE ? MOST_FAULTS : 4);
    bool bunched = dice_roll(&dice, 2); /* the worst faults come on each other's heels */
    for (struct fault *fault = schedule.faults; fault < schedule.faults + schedule.n_faults;
         fault++) {
        *fault = draw_fault(&schedule, kinds, &dice);
        if (bunched && fault > schedule.faults && dice_roll(&dice, 4)) {
            fault->cue = fault[-1].cue;
            fault->countdown = fault[-1].countdown + dice_roll(&dice, schedule.size);
        }
    }
    if (schedule.size > 2 && schedule.size < HUGE_SIZE && dice_roll(&dice, 25) == 0)
        lay_ambush(&schedule, &dice);
    return schedule;
}

bool schedule_spares(const struct schedule *schedule, int rank)
{
    int place = rank - schedule->first_spare;
    return place >= 0 && place % 2 == 0 && place / 2 < schedule->n_spares;
}
