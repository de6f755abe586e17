#include "exec/progress.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "exec/waiter.h"

/* The thread may share a core with the caller's computation, so it soon sleeps. */
#define PROGRESS_SPIN (100 * MICROSECOND)

/* One life of the thread: it ends when `engines` runs empty. */
struct progress {
    pthread_t thread;
    struct list engines;
    bool detached; /* it has dismissed its last engine itself, so nobody joins it */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t round_over = PTHREAD_COND_INITIALIZER;
static struct progress *running;
static struct bell bell;
static _Thread_local bool on_progress_thread;

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void after_fork_in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
    free(running);
    running = NULL;
    round_over = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pthread_mutex_unlock(&lock);
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void take_lock(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&lock);
}

/* Those picked go to the back of the list, in case more need a turn than a round holds. */
static size_t begin_round(struct progress *progress, struct engine **picked)
{
    size_t count = 0;
    list_each (struct engine, engine, &progress->engines, served)
        if (count < WAITER_BELLS && engine_needs_care(engine) && !atomic_load(&engine->waiters))
            picked[count++] = engine;
    for (size_t i = 0; i < count; i++) {
        engine_hold(picked[i]);
        picked[i]->in_round = true;
        list_remove(&picked[i]->served);
        list_append(&progress->engines, &picked[i]->served);
    }
    return count;
}

static void end_round(struct engine *const *picked, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        picked[i]->in_round = false;
        engine_drop(picked[i]);
    }
    pthread_cond_broadcast(&round_over);
}

static void *serve(void *argument)
{
    struct progress *progress = argument;
    struct engine *picked[WAITER_BELLS];
    struct waiter waiter;
    waiter_init(&waiter, &bell, 0, PROGRESS_SPIN);
    on_progress_thread = true;
    helpers_forgo();
    pthread_mutex_lock(&lock);
    while (!list_empty(&progress->engines)) {
        size_t count = begin_round(progress, picked);
        pthread_mutex_unlock(&lock);
        waiter_step(&waiter, picked, count);
        pthread_mutex_lock(&lock);
        end_round(picked, count);
    }
    if (progress->detached)
        free(progress);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static covey_status start(void)
{
    struct progress *progress = calloc(1, sizeof *progress);
    if (!progress)
        return error_no_memory();
    list_init(&progress->engines);
    covey_status status = thread_start("covey-progress", serve, progress, &progress->thread);
    if (status == COVEY_OK)
        running = progress;
    else
        free(progress);
    return status;
}

covey_status progress_serve(struct engine *engine)
{
    if (atomic_load(&engine->is_served))
        return COVEY_OK;
    take_lock();
    covey_status status = COVEY_OK;
    if (!atomic_load(&engine->is_served) && atomic_load(&engine->state) == ENGINE_OPEN) {
        status = running ? COVEY_OK : start();
        if (status == COVEY_OK) {
            list_append(&running->engines, &engine->served);
            atomic_store(&engine->is_served, true);
        }
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void progress_wake(struct engine *engine)
{
    if (!engine_needs_care(engine))
        return;
    if (atomic_load(&engine->waiters))
        bell_ring(&engine->trace->mine->bell);
    if (atomic_load(&engine->is_served))
        bell_ring(&bell);
}

/* Under the lock. Gives the thread to join, if this was its last engine. */
static struct progress *remove_engine(struct engine *engine)
{
    list_remove(&engine->served);
    atomic_store(&engine->is_served, false);
    bell_ring(&bell);
    struct progress *progress = running;
    if (!list_empty(&progress->engines))
        return NULL;
    running = NULL;
    if (!pthread_equal(progress->thread, pthread_self()))
        return progress;
    progress->detached = true;
    pthread_detach(progress->thread);
    return NULL;
}

void progress_dismiss(struct engine *engine)
{
    take_lock();
    struct progress *ending = atomic_load(&engine->is_served) ? remove_engine(engine) : NULL;
    while (engine->in_round && !on_progress_thread)
        pthread_cond_wait(&round_over, &lock);
    pthread_mutex_unlock(&lock);
    if (ending) {
        pthread_join(ending->thread, NULL);
        free(ending);
    }
}
