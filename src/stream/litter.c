#include "stream/litter.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "stream/seat.h"

#define TRY_EVERY (10 * MILLISECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* these three */
static struct list heap = LIST_INIT(heap);
static size_t heap_bytes;
static bool has_task;
static _Atomic pid_t owner; /* a forked child has no GPU, and must not touch the locks */

static struct litter *take(void)
{
    pthread_mutex_lock(&lock);
    struct list *node = list_pop(&heap);
    struct litter *litter = node ? CONTAINER(node, struct litter, node) : NULL;
    heap_bytes -= litter ? litter->bytes : 0;
    pthread_mutex_unlock(&lock);
    return litter;
}

/* Work may begin between any two pieces. */
static void sweep(bool thorough)
{
    for (bool more = true; more && crews_begin_sweep(thorough); crews_end_sweep()) {
        struct litter *litter = take();
        more = litter;
        if (litter)
            litter->free(litter);
    }
}

static enum pace tidy(struct task *task, int64_t now)
{
    static int64_t due;
    (void)task;
    if (now < due)
        return PACE_RESTING;
    due = now + TRY_EVERY;
    sweep(false);
    pthread_mutex_lock(&lock);
    bool goes_on = has_task = !list_empty(&heap);
    pthread_mutex_unlock(&lock);
    if (goes_on)
        return PACE_RESTING;
    pollers_drop();
    return PACE_DONE;
}

/* The helper must not be inside the driver while that shuts down. */
static void stop_at_exit(void)
{
    if (owner == getpid())
        crews_ban_sweeps();
}

void litter_add(struct litter *litter)
{
    static struct task task = {.poll = tidy};
    if (!atomic_exchange(&owner, getpid()))
        atexit(stop_at_exit);
    bool has_helper = pollers_hold() == COVEY_OK;
    pthread_mutex_lock(&lock);
    list_append(&heap, &litter->node);
    heap_bytes += litter->bytes;
    bool starts = has_helper && !has_task;
    has_task |= starts;
    pthread_mutex_unlock(&lock);
    if (starts)
        poller_add(HELPER, &task);
    else if (has_helper)
        pollers_drop();
}

void litter_sweep(size_t least)
{
    if (owner != getpid())
        return;
    pthread_mutex_lock(&lock);
    bool is_due = heap_bytes > least;
    pthread_mutex_unlock(&lock);
    if (is_due)
        sweep(true);
    if (is_due || least == 0)
        crews_sweep(true);
}
