#include "stream/poller.h"

#include <sched.h>
#include <stdlib.h>

#include "base/bell.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"

#define SPIN (2 * MILLISECOND)
#define LONGEST_NAP MILLISECOND
#define REST (10 * MILLISECOND)

/* Its thread frees it. */
struct poller {
    pthread_t thread;
    pthread_mutex_t lock; /* `fresh`, and the end of its life */
    struct list fresh;
    bool dismissed;
    struct bell bell;
};

static pthread_mutex_t holding = PTHREAD_MUTEX_INITIALIZER;
static int holds;
static struct poller *pollers[POLLERS];

static void move_all(struct list *to, struct list *from)
{
    for (struct list *node; (node = list_pop(from));)
        list_append(to, node);
}

/* False once the thread is to end. */
static bool take_fresh(struct poller *poller, struct list *tasks, bool *any)
{
    pthread_mutex_lock(&poller->lock);
    *any = !list_empty(&poller->fresh);
    move_all(tasks, &poller->fresh);
    bool dismissed = poller->dismissed;
    pthread_mutex_unlock(&poller->lock);
    return !dismissed;
}

/* Gives the briskest pace. */
static enum pace poll_all(struct list *tasks, int64_t now)
{
    struct list round = LIST_INIT(round);
    enum pace briskest = PACE_RESTING;
    move_all(&round, tasks);
    for (struct list *node; (node = list_pop(&round));) {
        struct task *task = CONTAINER(node, struct task, node);
        enum pace pace = task->poll(task, now);
        if (pace != PACE_DONE)
            list_append(tasks, node);
        briskest = pace > briskest ? pace : briskest;
    }
    return briskest;
}

static int64_t nap_length(const struct list *tasks, enum pace pace, int64_t idle)
{
    if (pace == PACE_WAITING)
        return clock_earlier(idle / 16, LONGEST_NAP);
    return list_empty(tasks) ? 3600 * SECOND : REST;
}

static void *poll_until_dismissed(void *argument)
{
    struct poller *poller = argument;
    struct list tasks = LIST_INIT(tasks);
    struct armed_bell armed = {0};
    bool news = false;
    for (int64_t moved = 0; take_fresh(poller, &tasks, &news);) {
        int64_t now = clock_now();
        enum pace pace = poll_all(&tasks, now);
        news |= armed.bell && atomic_load(&poller->bell.word) != armed.word;
        if (pace >= PACE_MOVED || news) {
            moved = now;
            armed.bell = NULL;
        } else if (now - moved < SPIN) {
            sched_yield();
        } else if (!armed.bell) {
            armed = bell_arm(&poller->bell);
        } else {
            bell_sleep(&armed, 1, nap_length(&tasks, pace, now - moved));
            armed.fresh = false;
        }
    }
    free(poller);
    return NULL;
}

static covey_status start(const char *name, struct poller **out)
{
    struct poller *poller = malloc(sizeof *poller);
    if (!poller)
        return error_no_memory();
    *poller = (struct poller){.lock = PTHREAD_MUTEX_INITIALIZER, .fresh = LIST_INIT(poller->fresh)};
    covey_status status = thread_start(name, poll_until_dismissed, poller, &poller->thread);
    if (status == COVEY_OK)
        *out = poller;
    else
        free(poller);
    return status;
}

static void dismiss(struct poller *poller)
{
    pthread_t thread = poller->thread;
    pthread_mutex_lock(&poller->lock);
    poller->dismissed = true;
    bell_ring(&poller->bell);
    pthread_mutex_unlock(&poller->lock);
    if (pthread_equal(thread, pthread_self()))
        pthread_detach(thread);
    else
        pthread_join(thread, NULL);
}

static covey_status start_both(void)
{
    TRY(start("covey-watcher", &pollers[WATCHER]));
    covey_status status = start("covey-helper", &pollers[HELPER]);
    if (status != COVEY_OK)
        dismiss(pollers[WATCHER]);
    return status;
}

covey_status pollers_hold(void)
{
    pthread_mutex_lock(&holding);
    covey_status status = holds ? COVEY_OK : start_both();
    holds += status == COVEY_OK;
    pthread_mutex_unlock(&holding);
    return status;
}

void pollers_drop(void)
{
    pthread_mutex_lock(&holding);
    if (--holds == 0) {
        dismiss(pollers[WATCHER]);
        dismiss(pollers[HELPER]);
    }
    pthread_mutex_unlock(&holding);
}

void poller_add(enum poller_name name, struct task *task)
{
    struct poller *poller = pollers[name];
    pthread_mutex_lock(&poller->lock);
    list_append(&poller->fresh, &task->node);
    bell_ring(&poller->bell);
    pthread_mutex_unlock(&poller->lock);
}

void poller_wake(enum poller_name name)
{
    bell_ring(&pollers[name]->bell);
}

bool poller_is_caller(enum poller_name name)
{
    return pthread_equal(pollers[name]->thread, pthread_self());
}
