#include "member/pulse.h"

#include <stdlib.h>

#include "base/error.h"
#include "member/segment.h"
#include "member/watch.h"
#include "net/loop.h"

/* Of the time between two beats, no more than this counts. */
#define LONGEST_STEP (PULSE_PERIOD + PULSE_PERIOD / 4)

/* A note is one word: milliseconds below, and the count above. Both wrap, after months. */
#define TIME_BITS 36
#define TIME_MASK ((UINT64_C(1) << TIME_BITS) - 1)

/* These change under the loop's lock. */
static struct list pulses = LIST_INIT(pulses);
static struct alarm next_beat;
static _Atomic int64_t time_lost, stands_at = FOREVER;

/* A beat writes in the opposite order, so a limit never meets an older loss than its own. */
int64_t pulse_now(void)
{
    int64_t limit = atomic_load(&stands_at), lost = atomic_load(&time_lost);
    return clock_earlier(clock_now() - lost, limit);
}

static void run_clock_for(int64_t duration)
{
    int64_t now = clock_now(), awake = clock_earlier(now - time_lost, stands_at);
    atomic_store(&time_lost, now - awake);
    atomic_store(&stands_at, clock_after(awake, duration));
}

static void look_at_next_mate(const struct member *member)
{
    const struct mates *mates = &member->trace.mates;
    for (int step = 1; step < mates->count; step++) {
        int rank = mates_rank(mates, (mates->seat + step) % mates->count);
        enum presence presence = watch_presence(member, rank);
        if (presence == PRESENT)
            return;
        if (presence == DEAD)
            mesh_note_death(member->mesh, rank);
    }
}

static void beat(struct alarm *alarm)
{
    list_each (struct pulse, pulse, &pulses, node) {
        atomic_fetch_add_explicit(pulse->count, 1, memory_order_relaxed);
        if (pulse->tells_deaths)
            look_at_next_mate(CONTAINER(pulse, struct member, pulse));
    }
    run_clock_for(LONGEST_STEP);
    alarm_set(alarm, PULSE_PERIOD);
}

static void enter_child(void)
{
    list_init(&pulses);
    atomic_store(&stands_at, FOREVER);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, enter_child);
}

covey_status pulse_start(struct member *member)
{
    struct pulse *pulse = &member->pulse;
    const struct mates *mates = &member->trace.mates;
    pulse->notes = calloc((size_t)mates->count, sizeof *pulse->notes);
    pulse->roll = calloc((size_t)mates->count, sizeof *pulse->roll);
    if (!pulse->notes || !pulse->roll)
        return error_no_memory();
    loop_enter();
    covey_status status = loop_hold();
    if (status == COVEY_OK) {
        if (list_empty(&pulses)) {
            alarm_init(&next_beat, beat);
            beat(&next_beat);
        }
        pulse->count = &member->segment->seats[mates->seat].beats;
        list_append(&pulses, &pulse->node);
    }
    loop_leave();
    return status;
}

void pulse_tell_deaths(struct member *member)
{
    loop_enter();
    member->pulse.tells_deaths = true;
    loop_leave();
}

void pulse_stop(struct member *member)
{
    struct pulse *pulse = &member->pulse;
    loop_enter();
    if (pulse->count) {
        pulse->count = NULL;
        list_remove(&pulse->node);
        if (list_empty(&pulses)) {
            alarm_clear(&next_beat);
            run_clock_for(FOREVER);
        }
        loop_drop();
    }
    loop_leave();
}

void pulse_free(struct member *member)
{
    free(member->pulse.notes);
    free(member->pulse.roll);
    member->pulse.notes = NULL;
    member->pulse.roll = NULL;
}

uint32_t pulse_count(const struct member *member, int seat)
{
    return atomic_load(&member->segment->seats[seat].beats);
}

uint32_t pulse_call_roll(struct member *member, int seat)
{
    struct pulse *pulse = &member->pulse;
    loop_enter();
    if (!pulse->roll[seat] || clock_now() - pulse->roll_at > 2 * PULSE_PERIOD) {
        pulse->roll_at = clock_now();
        for (int mate = 0; mate < member->trace.mates.count; mate++)
            pulse->roll[mate] = UINT64_C(1) + pulse_count(member, mate);
    }
    uint32_t count = (uint32_t)(pulse->roll[seat] - 1);
    pulse->roll[seat] = 0;
    loop_leave();
    return count;
}

/* The count is read before the time that is noted with it, and again after the time that is
 * compared with that. So it has stood still for all the time that is given. */
int64_t pulse_silence(const struct member *member, int seat)
{
    const struct segment *segment = member->segment;
    if (!member->pulse.notes || !atomic_load(&segment->seats[seat].taken) ||
        atomic_load(&segment->local[seat]))
        return 0;
    _Atomic uint64_t *note = &member->pulse.notes[seat];
    uint64_t noted = atomic_load(note), now = (uint64_t)(pulse_now() / MILLISECOND);
    uint64_t count = (uint64_t)pulse_count(member, seat) << TIME_BITS;
    if (noted && (noted & ~TIME_MASK) == count) {
        uint64_t passed = (now - noted) & TIME_MASK;
        return passed > TIME_MASK / 2 ? 0 : (int64_t)passed * MILLISECOND;
    }
    now = (uint64_t)(pulse_now() / MILLISECOND);
    atomic_compare_exchange_strong(note, &noted, count | (now & TIME_MASK));
    return 0;
}
