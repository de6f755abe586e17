/* One rank's host executor for one communicator: the queue of collectives, the mailbox, and the
 * link under both. Any thread may advance an engine, and none of these calls but engine_run
 * waits for a peer.
 *
 * An engine is kept alive by holds: its communicator's, each heap request's and each waiter's. */
#ifndef EXEC_ENGINE_H
#define EXEC_ENGINE_H

#include <limits.h>
#include <pthread.h>

#include "exec/mailbox.h"
#include "exec/run.h"

enum engine_state { ENGINE_OPEN, ENGINE_CLOSED, ENGINE_FORKED };

struct engine {
    struct member *member;
    struct trace *trace;
    _Atomic int state;
    _Atomic unsigned spins; /* polls before a waiter yields its core: `most_spins`, or none */
    unsigned most_spins;
    int64_t spin, warn_after; /* as the parameters of those names */
    uint64_t sequence;        /* of the collective that was issued last */

    /* With nothing queued, the issuing thread uses `run` under no lock, and says so here. */
    _Atomic bool running_inline;
    _Atomic size_t queued; /* collectives in `queue` or `current` */
    struct run run;
    struct link link;
    struct remote remote;
    struct tuner tuner;
    struct recorder recorder;
    bool checks_nan;

    pthread_mutex_t run_lock; /* `run`, `current` and `stall` */
    covey_request *current;
    struct stall stall;
    pthread_mutex_t queue_lock;
    struct list queue;

    pthread_mutex_t mail_lock;
    _Atomic bool has_mail; /* some message is pending */
    _Atomic bool owes; /* as a proxy, answers; they may wait for parcels that a lost reader has */
    struct mailbox mailbox;
    int64_t mail_due;

    _Atomic int holds;
    _Atomic int waiters; /* callers who advance the engine, so that the progress thread need not */
    _Atomic bool is_served; /* by the progress thread; under its lock, like the next two */
    struct list served;
    bool in_round;
    void (*release)(struct engine *engine);
};

struct tuner_limits engine_limits(const struct topo *topo);
/* The kernels that COVEY_VECTOR asks for. */
covey_status engine_find_reducer(const struct params *params, const struct reducer **out);

/* Starts with one hold. `release` is called when the last one is dropped, and is to call
 * engine_destroy. `cpus` are the rank's. After a failure there is nothing to destroy. */
covey_status engine_init(struct engine *engine, struct member *member, const struct topo *topo,
                         const struct params *params, const cpu_set_t *cpus,
                         void (*release)(struct engine *));
void engine_destroy(struct engine *engine);
void engine_hold(struct engine *engine);
void engine_drop(struct engine *engine);

/* For `covey tune`, on all ranks between the same two calls. The profile stays the caller's. */
void engine_retune(struct engine *engine, const struct profile *profile);

/* Ends all requests, and any that come later, with COVEY_ERR_STALE. */
void engine_close(struct engine *engine);

static inline covey_status engine_status(const struct engine *engine)
{
    /* In a forked child the trace is not mapped. */
    if (UNLIKELY(atomic_load_explicit(&engine->state, memory_order_relaxed) != ENGINE_OPEN))
        return COVEY_ERR_STALE;
    return trace_status(engine->trace);
}

/* The same, and a failure becomes this thread's last error. */
covey_status engine_report(const struct engine *engine);

static inline unsigned engine_spins(const struct engine *engine)
{
    return atomic_load_explicit(&engine->spins, memory_order_relaxed);
}

/* The slow ways of engine_run: behind queued collectives, and after a start that gave `status`. */
covey_status engine_run_in_turn(struct engine *engine, const struct call *call);
covey_status engine_run_on(struct engine *engine, const struct call *call, covey_status status);

/* Numbers a blocking collective, runs it to its end and reports a failure. */
static ALWAYS_INLINE covey_status engine_run(struct engine *engine, struct call *call)
{
    if (UNLIKELY(atomic_load_explicit(&engine->queued, memory_order_acquire)))
        return engine_run_in_turn(engine, call);
    atomic_store_explicit(&engine->running_inline, true, memory_order_relaxed);
    call->signature.sequence = ++engine->sequence;
    covey_status status = run_start(&engine->run, call, engine_spins(engine), UINT_MAX);
    if (UNLIKELY(status != COVEY_OK))
        return engine_run_on(engine, call, status);
    atomic_store_explicit(&engine->running_inline, false, memory_order_release);
    return COVEY_OK;
}

/* Takes a request that has begun, and numbers it if it is a collective. Unless the caller goes on
 * to wait for it, it has called progress_serve before and calls progress_wake after. */
void engine_submit(struct engine *engine, covey_request *request);

static inline bool engine_has_work(const struct engine *engine)
{
    return atomic_load(&engine->queued) || atomic_load(&engine->has_mail);
}

/* The same, or it is a proxy, whose work may come at any moment. */
static inline bool engine_needs_care(const struct engine *engine)
{
    return engine_has_work(engine) || atomic_load(&engine->mailbox.listens);
}

/* For whoever has taken `mail_lock` and has not advanced the mailbox. The progress thread may have
 * found the lock taken, and gone to sleep on a packet. */
void engine_unlock_mail(struct engine *engine);

/* Between these two, the proxy serves the window. */
void engine_expose(struct engine *engine, struct exposure *exposure);
void engine_withdraw(struct engine *engine, struct exposure *exposure);
/* Makes the engine a proxy, until it fails or closes. */
covey_status engine_listen(struct engine *engine);
/* Whether all one-sided calls that have come from the rank have taken effect on this one's GPU. */
bool engine_has_obeyed(struct engine *engine, int rank);
/* For a shrink: ends the waits on its windows with COVEY_ERR_STALE. Data that is under way goes on.
 */
void engine_retire_windows(struct engine *engine);
/* Says why a window or a request is stale. */
covey_status engine_report_stale(const struct engine *engine);

/* Does a bounded amount of what can be done now, unless another thread is at it. True if anything
 * moved. The caller has a hold. */
bool engine_advance(struct engine *engine);

/* Keeps the deadlines of what is pending. Gives the time for the next look, or FOREVER. */
int64_t engine_watch(struct engine *engine, int64_t now);

#endif
