/* The process's service thread, asleep in epoll. It makes and accepts connections and answers
 * peers, whatever the ranks' own threads are doing. It starts with its first user and ends with
 * the last; a forked child starts with none.
 *
 * One lock covers the loop and all that its handlers touch. Handlers run with it held and never
 * block. Everything here but the first three needs it, and so do the modules that are built on
 * this. */
#ifndef NET_LOOP_H
#define NET_LOOP_H

#include <pthread.h>
#include <sys/epoll.h>

#include "base/list.h"

/* A thread may take the lock again while it has it. */
void loop_enter(void);
void loop_leave(void);
/* Whether this thread is between those two. */
bool loop_is_entered(void);

/* Counts a user. The last one's loop_leave returns once the thread has ended. */
covey_status loop_hold(void);
void loop_drop(void);

/* Lets go of the lock until `changed` is signalled. False if the deadline came first. */
bool loop_wait(pthread_cond_t *changed, int64_t deadline);

/* A descriptor to watch. `ready` may also be called when there is nothing to do. */
struct source {
    int fd;
    void (*ready)(struct source *source);
};

/* Starts to watch for epoll's `events`, or changes them. False with errno if that fails. */
bool loop_watch(struct source *source, uint32_t events);
/* Comes before the descriptor is closed. A source that is not watched is accepted. */
void loop_forget(struct source *source);

struct alarm {
    struct list node;
    int64_t at;
    void (*ring)(struct alarm *alarm);
};

void alarm_init(struct alarm *alarm, void (*ring)(struct alarm *));
/* Replaces the time that was set, if any. */
void alarm_set(struct alarm *alarm, int64_t after);
void alarm_clear(struct alarm *alarm);

#endif
