#include "exec/helpers.h"

#include <stdlib.h>

#include "base/bell.h"
#include "base/clock.h"
#include "base/cpu.h"
#include "base/error.h"
#include "base/log.h"
#include "base/thread.h"

#define PATIENCE (200 * MICROSECOND) /* without work, before a helper sleeps */
#define POLLS_PER_YIELD 256
#define PART_UNIT 256 /* elements, so that no two parts share a cache line */

struct helper {
    /* 2r - 1 once somebody has taken its part of round r, and 2r once that is done. */
    alignas(CACHE_PAIR) _Atomic uint64_t mark;
    struct helpers *helpers;
    pthread_t thread;
};

struct helpers {
    alignas(CACHE_PAIR) _Atomic uint64_t round;
    errand_fn *errand;
    const void *argument;
    size_t count, part;
    _Atomic bool must_leave;

    alignas(CACHE_PAIR) struct bell bell;
    int wanted, started;
    cpu_set_t cpus;
    struct helper all[];
};

static _Thread_local bool forgoes;

void helpers_forgo(void)
{
    forgoes = true;
}

/* The errand stays as it is until all marks have reached its round. */
static void try_part(struct helper *helper, uint64_t round)
{
    const struct helpers *helpers = helper->helpers;
    uint64_t mark = 2 * round - 2;
    if (atomic_load_explicit(&helper->mark, memory_order_relaxed) != mark ||
        !atomic_compare_exchange_strong(&helper->mark, &mark, 2 * round - 1))
        return;
    size_t first = (size_t)(1 + helper - helpers->all) * helpers->part;
    if (first < helpers->count)
        helpers->errand(helpers->argument, first, min_size(helpers->part, helpers->count - first));
    atomic_store_explicit(&helper->mark, 2 * round, memory_order_release);
}

static bool has_news(const struct helpers *helpers, uint64_t round)
{
    return atomic_load(&helpers->round) != round || atomic_load(&helpers->must_leave);
}

static void await_news(struct helpers *helpers, uint64_t round)
{
    int64_t since = 0;
    for (unsigned polls = 1; !has_news(helpers, round); polls++) {
        spin_pause();
        if (polls % POLLS_PER_YIELD)
            continue;
        int64_t now = clock_now();
        since = since ? since : now;
        if (now - since < PATIENCE) {
            sched_yield();
            continue;
        }
        struct armed_bell armed = bell_arm(&helpers->bell);
        if (!has_news(helpers, round))
            bell_sleep(&armed, 1, 3600 * SECOND);
    }
}

static void *help(void *argument)
{
    struct helper *helper = argument;
    struct helpers *helpers = helper->helpers;
    if (CPU_COUNT(&helpers->cpus))
        sched_setaffinity(0, sizeof helpers->cpus, &helpers->cpus);
    while (!atomic_load(&helpers->must_leave)) {
        uint64_t round = atomic_load(&helpers->round);
        try_part(helper, round);
        await_news(helpers, round);
    }
    return NULL;
}

static COLD void start(struct helpers *helpers)
{
    for (; helpers->started < helpers->wanted; helpers->started++) {
        struct helper *helper = &helpers->all[helpers->started];
        *helper = (struct helper){.helpers = helpers};
        if (thread_start("covey-helper", help, helper, &helper->thread) != COVEY_OK) {
            log_warn("%s; long calls go on with fewer", covey_last_error());
            break;
        }
    }
    helpers->wanted = helpers->started;
    log_info("%d threads share this rank's long calls", helpers->started + 1);
}

void helpers_share(struct helpers *helpers, errand_fn *errand, const void *argument, size_t count,
                   size_t width)
{
    size_t parts = count * width / HELPERS_LEAST_PART;
    if (!helpers || parts < 2 || forgoes) {
        errand(argument, 0, count);
        return;
    }
    if (helpers->started < helpers->wanted)
        start(helpers);
    helpers->errand = errand;
    helpers->argument = argument;
    helpers->count = count;
    size_t part = divide_up(count, min_size(parts, (size_t)helpers->started + 1));
    helpers->part = part = round_up(part, PART_UNIT);
    uint64_t round = atomic_load_explicit(&helpers->round, memory_order_relaxed) + 1;
    atomic_store_explicit(&helpers->round, round, memory_order_release);
    bell_ring(&helpers->bell);

    errand(argument, 0, min_size(part, count));
    for (int i = 0; i < helpers->started; i++)
        __builtin_prefetch(&helpers->all[i].mark);
    for (int i = 0; i < helpers->started; i++)
        try_part(&helpers->all[i], round);
    for (int i = 0; i < helpers->started; i++)
        for (unsigned polls = 1; atomic_load(&helpers->all[i].mark) != 2 * round; polls++)
            polls % POLLS_PER_YIELD ? spin_pause() : (void)sched_yield();
}

covey_status helpers_make(int threads, const cpu_set_t *cpus, struct helpers **out)
{
    *out = NULL;
    if (threads < 2)
        return COVEY_OK;
    struct helpers *helpers = *out =
        aligned_alloc(CACHE_PAIR, sizeof *helpers + (size_t)(threads - 1) * sizeof(struct helper));
    if (!helpers)
        return error_no_memory();
    *helpers = (struct helpers){.wanted = threads - 1};
    if (CPU_COUNT(cpus) >= threads)
        helpers->cpus = *cpus;
    return COVEY_OK;
}

void helpers_free(struct helpers *helpers)
{
    if (!helpers)
        return;
    atomic_store(&helpers->must_leave, true);
    bell_ring(&helpers->bell);
    for (int i = 0; i < helpers->started; i++)
        pthread_join(helpers->all[i].thread, NULL);
    free(helpers);
}
