#include "exec/waiter.h"

#include <sched.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/cpu.h"
#include "base/interrupt.h"
#include "exec/progress.h"

#define LONGEST_SLEEP (3600 * SECOND)
#define BRIEF_TURN (400 * MICROSECOND)
#define MOVES_PER_LOOK 64 /* one request may be overdue while others never let the waiter idle */

static void start_afresh(struct waiter *waiter)
{
    waiter->polls = 0;
    waiter->idle_since = 0;
    waiter->armed = 0;
}

void waiter_init(struct waiter *waiter, struct bell *own_bell, unsigned spins, int64_t spin)
{
    waiter->own_bell = own_bell;
    waiter->spins = spins;
    waiter->spin = spin;
    waiter->may_give_up = waiter->has_given_up = false;
    waiter->moves = 0;
    start_afresh(waiter);
}

static void arm(struct waiter *waiter, struct engine *const *engines, size_t count)
{
    if (waiter->own_bell)
        waiter->bells[waiter->armed++] = bell_arm(waiter->own_bell);
    for (size_t i = 0; i < count && waiter->armed < WAITER_BELLS; i++)
        waiter->bells[waiter->armed++] = bell_arm(&engines[i]->trace->mine->bell);
    for (size_t i = 0; i < count; i++)
        if (engines[i]->member->mesh)
            mesh_arm(engines[i]->member->mesh);
}

/* Gives the time for the next look. */
static int64_t keep_deadlines(struct engine *const *engines, size_t count, int64_t now)
{
    int64_t due = now + LONGEST_SLEEP;
    for (size_t i = 0; i < count; i++)
        due = clock_earlier(due, engine_watch(engines[i], now));
    return due;
}

static long switches_so_far(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_nivcsw : 0;
}

/* Other work on the machine can push two ranks onto one core, where each one's spinning only delays
 * the other. So callers stop spinning while somebody takes the core at a yield and soon hands it
 * back, as a rank does. To anybody else, a yield loses a whole time slice, and spinning is the
 * better way. */
static void yield_and_learn(struct waiter *waiter, struct engine *engine, int64_t now)
{
    long before = switches_so_far();
    sched_yield();
    bool takes_turns = switches_so_far() != before && clock_now() - now < BRIEF_TURN;
    waiter->spins = takes_turns ? 0 : engine->most_spins;
    atomic_store_explicit(&engine->spins, waiter->spins, memory_order_relaxed);
}

static void heed_interrupt(struct waiter *waiter, struct engine *const *engines, size_t count)
{
    waiter->has_given_up = waiter->may_give_up;
    for (size_t i = 0; i < count && !waiter->may_give_up; i++)
        if (engine_status(engines[i]) == COVEY_OK)
            trace_revoke(engines[i]->trace, TRACE_INTERRUPTED);
}

static void idle(struct waiter *waiter, struct engine *const *engines, size_t count)
{
    int64_t now = clock_now(), due = keep_deadlines(engines, count, now);
    bool first = !waiter->idle_since;
    if (first)
        waiter->idle_since = now;
    if (interrupt_requested(now))
        heed_interrupt(waiter, engines, count);
    if (first && !waiter->own_bell && engines[0]->most_spins) {
        yield_and_learn(waiter, engines[0], now);
    } else if (now - waiter->idle_since < waiter->spin) {
        sched_yield();
    } else if (!waiter->armed) {
        arm(waiter, engines, count);
    } else {
        bell_sleep(waiter->bells, waiter->armed, due > now ? due - now : 0);
        waiter->armed = 0;
    }
}

void waiter_step(struct waiter *waiter, struct engine *const *engines, size_t count)
{
    bool moved = false;
    for (size_t i = 0; i < count; i++)
        moved |= engine_advance(engines[i]);
    if (moved) {
        start_afresh(waiter);
        if (++waiter->moves % MOVES_PER_LOOK == 0)
            keep_deadlines(engines, count, clock_now());
    } else if (waiter->polls < waiter->spins) {
        waiter->polls++;
        spin_pause();
    } else {
        idle(waiter, engines, count);
    }
}

static void join(struct engine *engine)
{
    engine_hold(engine);
    atomic_fetch_add(&engine->waiters, 1);
}

/* Whatever is still pending passes to another waiter, or back to the progress thread. */
static void leave(struct engine *engine)
{
    atomic_fetch_sub(&engine->waiters, 1);
    if (engine_status(engine) == COVEY_OK)
        blame_withdraw(engine->member, HOLDUP_CALLER);
    progress_wake(engine);
    engine_drop(engine);
}

static size_t distinct_engines(covey_request *const *requests, size_t count, struct engine **out)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        size_t seen = 0;
        while (seen < found && out[seen] != requests[i]->engine)
            seen++;
        if (seen == found)
            out[found++] = requests[i]->engine;
    }
    return found;
}

static void wait_for(covey_request *const *requests, size_t count, struct engine **engines,
                     bool may_give_up)
{
    size_t n_engines = distinct_engines(requests, count, engines);
    for (size_t i = 0; i < n_engines; i++)
        join(engines[i]);
    struct waiter waiter;
    waiter_init(&waiter, NULL, engine_spins(engines[0]), engines[0]->spin);
    waiter.may_give_up = may_give_up;
    for (size_t i = 0; i < count; i++) {
        atomic_store_explicit(&requests[i]->blocks, true, memory_order_relaxed);
        while (request_running(requests[i]) && !waiter.has_given_up)
            waiter_step(&waiter, engines, n_engines);
        atomic_store_explicit(&requests[i]->blocks, false, memory_order_relaxed);
    }
    for (size_t i = 0; i < n_engines; i++)
        leave(engines[i]);
}

void waiter_wait_all(covey_request *const *requests, size_t count, struct engine **engines)
{
    wait_for(requests, count, engines, false);
}

void waiter_wait(covey_request *request)
{
    struct engine *engine;
    if (request_running(request))
        wait_for(&request, 1, &engine, false);
}

void waiter_wait_unless_interrupted(covey_request *request)
{
    struct engine *engine;
    if (request_running(request))
        wait_for(&request, 1, &engine, true);
}

void waiter_drain(struct engine *engine)
{
    struct waiter waiter;
    join(engine);
    waiter_init(&waiter, NULL, engine_spins(engine), engine->spin);
    while (atomic_load(&engine->queued))
        waiter_step(&waiter, &engine, 1);
    leave(engine);
}
