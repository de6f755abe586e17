/* How a thread waits on engines: it advances them, and while nothing moves it spins briefly, then
 * yields its core, then sleeps on their bells until the next look at a deadline. */
#ifndef EXEC_WAITER_H
#define EXEC_WAITER_H

#include "exec/engine.h"

/* With more engines than this, a sleeper polls. */
#define WAITER_BELLS 129

struct waiter {
    struct bell *own_bell; /* a thread of ours heeds it beside the engines'; NULL for a caller */
    unsigned spins;
    int64_t spin;

    bool may_give_up, has_given_up; /* at an interrupt; otherwise that revokes the engines */

    unsigned moves, polls;
    int64_t idle_since;
    size_t armed;
    struct armed_bell bells[WAITER_BELLS];
};

void waiter_init(struct waiter *waiter, struct bell *own_bell, unsigned spins, int64_t spin);

/* One round. The caller looks at its own condition between any two. */
void waiter_step(struct waiter *waiter, struct engine *const *engines, size_t count);

void waiter_wait(covey_request *request);
/* The same, but at an interrupt it returns and leaves the request running. */
void waiter_wait_unless_interrupted(covey_request *request);

/* Returns once no collective is queued. */
void waiter_drain(struct engine *engine);

/* Returns once all the requests have ended, and advances all their engines meanwhile, so that one
 * thread can drive several ranks. `count` is at least 1, and `engines` is room for that many. */
void waiter_wait_all(covey_request *const *requests, size_t count, struct engine **engines);

#endif
