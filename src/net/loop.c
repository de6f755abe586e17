#include "net/loop.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "net/forks.h"
#include "net/socket.h"

#define EVENTS_PER_ROUND 64
#define ALARM_CLASSES 64
#define LONGEST_SLEEP (3600 * SECOND)

/* One life of the thread. Events name descriptors, not sources, since a source may be gone by the
 * time that the thread has the lock. */
struct loop {
    pthread_t thread;
    int poller, waker;
    size_t users;
    bool detached;
    int64_t wakes_at;
    struct list alarms[ALARM_CLASSES]; /* by the logarithm of their delay, each in order */
    struct source **sources;           /* by descriptor */
    size_t capacity;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct loop *running;
static _Thread_local unsigned depth;
static _Thread_local struct loop *ending; /* that this thread is to join */

static void destroy(struct loop *loop)
{
    if (loop->poller >= 0)
        socket_close(loop->poller);
    if (loop->waker >= 0)
        socket_close(loop->waker);
    free(loop->sources);
    free(loop);
}

void loop_enter(void)
{
    if (depth++ == 0)
        pthread_mutex_lock(&lock);
}

static void join_ending(void)
{
    if (!ending)
        return;
    pthread_join(ending->thread, NULL);
    destroy(ending);
    ending = NULL;
}

void loop_leave(void)
{
    if (--depth > 0)
        return;
    pthread_mutex_unlock(&lock);
    join_ending();
}

bool loop_is_entered(void)
{
    return depth > 0;
}

static void enter_child(void)
{
    if (running)
        free(running->sources);
    free(running);
    running = NULL;
    loop_leave();
}

/* fork() takes this lock after those of the layers above, and before that of forks.h. */
__attribute__((constructor(102))) static void watch_forks(void)
{
    pthread_atfork(loop_enter, loop_leave, enter_child);
}

bool loop_wait(pthread_cond_t *changed, int64_t deadline)
{
    struct timespec until = clock_timespec(clock_earlier(deadline, clock_now() + LONGEST_SLEEP));
    assert(depth == 1);
    pthread_cond_clockwait(changed, &lock, CLOCK_MONOTONIC, &until);
    return clock_now() < deadline;
}

/* ---- The thread ---- */

static struct alarm *earliest_alarm(const struct loop *loop)
{
    struct alarm *earliest = NULL;
    for (const struct list *list = loop->alarms; list < loop->alarms + ALARM_CLASSES; list++) {
        struct alarm *first = CONTAINER(list->next, struct alarm, node);
        if (!list_empty(list) && (!earliest || first->at < earliest->at))
            earliest = first;
    }
    return earliest;
}

/* Gives the milliseconds until the next. */
static int ring_alarms(struct loop *loop)
{
    int64_t now = clock_now();
    struct alarm *alarm;
    while ((alarm = earliest_alarm(loop)) && alarm->at <= now) {
        list_remove(&alarm->node);
        alarm->ring(alarm);
    }
    loop->wakes_at = clock_earlier(alarm ? alarm->at : FOREVER, now + LONGEST_SLEEP);
    return (int)divide_up((size_t)(loop->wakes_at - now), MILLISECOND);
}

static void dispatch(struct loop *loop, int fd)
{
    if (fd == loop->waker)
        eventfd_read(fd, &(eventfd_t){0});
    else if (loop->sources[fd])
        loop->sources[fd]->ready(loop->sources[fd]);
}

static void *serve(void *argument)
{
    struct loop *loop = argument;
    struct epoll_event events[EVENTS_PER_ROUND];
    loop_enter();
    for (int sleep = ring_alarms(loop); loop->users; sleep = ring_alarms(loop)) {
        loop_leave();
        int count = epoll_wait(loop->poller, events, EVENTS_PER_ROUND, sleep);
        loop_enter();
        loop->wakes_at = 0;
        for (int i = 0; i < count; i++)
            dispatch(loop, events[i].data.fd);
    }
    if (loop->detached)
        destroy(loop);
    loop_leave();
    return NULL;
}

static covey_status start(struct loop *loop)
{
    forks_hold();
    loop->poller = forks_track(epoll_create1(EPOLL_CLOEXEC));
    loop->waker = loop->poller < 0 ? -1 : forks_track(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    forks_release();
    struct epoll_event event = {.events = EPOLLIN, .data.fd = loop->waker};
    if (loop->waker < 0 || epoll_ctl(loop->poller, EPOLL_CTL_ADD, loop->waker, &event) != 0)
        return error_system("cannot start the service thread");
    for (size_t i = 0; i < ALARM_CLASSES; i++)
        list_init(&loop->alarms[i]);
    return thread_start("covey-service", serve, loop, &loop->thread);
}

covey_status loop_hold(void)
{
    if (!running) {
        struct loop *loop = calloc(1, sizeof *loop);
        if (!loop)
            return error_no_memory();
        covey_status status = start(loop);
        if (status != COVEY_OK) {
            destroy(loop);
            return status;
        }
        running = loop;
    }
    running->users++;
    return COVEY_OK;
}

void loop_drop(void)
{
    struct loop *loop = running;
    if (--loop->users > 0)
        return;
    running = NULL;
    if (ending || pthread_equal(loop->thread, pthread_self())) {
        loop->detached = true;
        pthread_detach(loop->thread);
    } else {
        ending = loop;
    }
    eventfd_write(loop->waker, 1);
}

/* ---- Sources and alarms ---- */

static bool make_room(struct loop *loop, size_t fd)
{
    size_t capacity = round_up(fd + 1, KIB);
    struct source **sources = realloc(loop->sources, capacity * sizeof(struct source *));
    if (!sources)
        return false;
    memset(sources + loop->capacity, 0, (capacity - loop->capacity) * sizeof(struct source *));
    loop->sources = sources;
    loop->capacity = capacity;
    return true;
}

bool loop_watch(struct source *source, uint32_t events)
{
    struct loop *loop = running;
    int fd = source->fd;
    if ((size_t)fd >= loop->capacity && !make_room(loop, (size_t)fd))
        return false;
    struct epoll_event event = {.events = events, .data.fd = fd};
    if (epoll_ctl(loop->poller, loop->sources[fd] ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, &event) != 0)
        return false;
    loop->sources[fd] = source;
    return true;
}

void loop_forget(struct source *source)
{
    struct loop *loop = running;
    if ((size_t)source->fd >= loop->capacity || loop->sources[source->fd] != source)
        return;
    epoll_ctl(loop->poller, EPOLL_CTL_DEL, source->fd, NULL);
    loop->sources[source->fd] = NULL;
}

void alarm_init(struct alarm *alarm, void (*ring)(struct alarm *))
{
    list_init(&alarm->node);
    alarm->ring = ring;
}

/* Among alarms of a like delay, a new one belongs at or near the end. */
void alarm_set(struct alarm *alarm, int64_t after)
{
    struct list *list = &running->alarms[63 - __builtin_clzll((uint64_t)after | 1)], *later = list;
    list_remove(&alarm->node);
    alarm->at = clock_after(clock_now(), after);
    while (later->previous != list &&
           CONTAINER(later->previous, struct alarm, node)->at > alarm->at)
        later = later->previous;
    list_append(later, &alarm->node);
    if (alarm->at < running->wakes_at)
        eventfd_write(running->waker, 1);
}

void alarm_clear(struct alarm *alarm)
{
    list_remove(&alarm->node);
}
