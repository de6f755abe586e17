#include "exec/engine.h"

#include <sched.h>

#include "base/clock.h"
#include "base/error.h"
#include "exec/access.h"
#include "exec/logbook.h"
#include "exec/progress.h"
#include "exec/run_log.h"
#include "exec/waiter.h"

#define SPINS 1000         /* some tens of microseconds */
#define REMOTE_SPINS 200   /* the same, where a poll is a system call */
#define PASSES_PER_TURN 16 /* so that a long collective lets other work take its turn */

/* Only the scratch that a plan uses is ever touched. */
#define SCRATCH_BYTES (256 * KIB)
#define NETWORK_SCRATCH_BYTES (8 * MIB)
#define NETWORK_BUFFER_BYTES (16 * MIB)

struct tuner_limits engine_limits(const struct topo *topo)
{
    return (struct tuner_limits){LINK_POOL_BYTES, LINK_SLOT_OVERHEAD,
                                 topo->hosts > 1 ? NETWORK_SCRATCH_BYTES : SCRATCH_BYTES,
                                 NETWORK_BUFFER_BYTES, topo->has_gpus ? STAGE_USUAL_BYTES : 0};
}

covey_status engine_find_reducer(const struct params *params, const struct reducer **out)
{
    *out = reducer_get((enum vector_unit)params->vector);
    if (*out)
        return COVEY_OK;
    return error_set(COVEY_ERR_UNSUPPORTED,
                     "COVEY_VECTOR names a unit that this processor lacks; the best it has is %s",
                     reducer_get(VECTOR_AUTO)->name);
}

static covey_status open_parts(struct engine *engine, const struct topo *topo,
                               const struct params *params, const cpu_set_t *cpus)
{
    struct member *member = engine->member;
    const struct reducer *reducer;
    TRY(engine_find_reducer(params, &reducer));
    TRY(recorder_init(&engine->recorder, params->records));
    TRY(tuner_init(&engine->tuner, topo, params, engine_limits(topo), member->trace.rank));
    TRY(link_open(&engine->link, &member->trace, member->areas, member->area_bytes));
    TRY(remote_open(&engine->remote, member->mesh, &member->trace, PURPOSE_COLLECTIVES));
    TRY(program_init(&engine->run.program, &engine->link, &engine->remote, &engine->tuner,
                     reducer));
    TRY(helpers_make(topo->threads, cpus, &engine->run.program.helpers));
    return mailbox_init(&engine->mailbox, member, &engine->link, &engine->tuner.topo, reducer);
}

covey_status engine_init(struct engine *engine, struct member *member, const struct topo *topo,
                         const struct params *params, const cpu_set_t *cpus,
                         void (*release)(struct engine *))
{
    unsigned spins = topo->crowded || params->spin == 0 ? 0 : member->mesh ? REMOTE_SPINS : SPINS;
    *engine = (struct engine){
        .member = member,
        .trace = &member->trace,
        .run.trace = &member->trace,
        .run.recorder = &engine->recorder,
        .run.link = logbook_link(member, ANY_PEER),
        .checks_nan = params->check_nan,
        .spins = spins,
        .most_spins = spins,
        .spin = params->spin,
        .warn_after = params->warn_after,
        .run_lock = PTHREAD_MUTEX_INITIALIZER,
        .queue_lock = PTHREAD_MUTEX_INITIALIZER,
        .queue = LIST_INIT(engine->queue),
        .mail_lock = PTHREAD_MUTEX_INITIALIZER,
        .holds = 1,
        .release = release,
    };
    covey_status status = open_parts(engine, topo, params, cpus);
    if (status != COVEY_OK)
        engine_destroy(engine);
    return status;
}

void engine_destroy(struct engine *engine)
{
    mailbox_destroy(&engine->mailbox);
    windowed_destroy(&engine->run.windowed);
    helpers_free(engine->run.program.helpers);
    shelf_clear(&engine->run.shelf, &engine->run.program);
    program_destroy(&engine->run.program);
    remote_close(&engine->remote);
    link_close(&engine->link);
    tuner_destroy(&engine->tuner);
    recorder_destroy(&engine->recorder);
}

void engine_retune(struct engine *engine, const struct profile *profile)
{
    engine->tuner.topo.profile = profile;
    shelf_clear(&engine->run.shelf, &engine->run.program);
}

void engine_hold(struct engine *engine)
{
    atomic_fetch_add_explicit(&engine->holds, 1, memory_order_relaxed);
}

void engine_drop(struct engine *engine)
{
    if (atomic_fetch_sub_explicit(&engine->holds, 1, memory_order_acq_rel) == 1)
        engine->release(engine);
}

covey_status engine_report(const struct engine *engine)
{
    int state = atomic_load(&engine->state);
    if (state == ENGINE_OPEN)
        return trace_report(engine->trace);
    return error_set(COVEY_ERR_STALE, "comm \"%s\" %s", engine->trace->name,
                     state == ENGINE_CLOSED
                         ? "has been destroyed"
                         : "belongs to the parent process; a forked child makes its own");
}

static void finish_all(struct list *ended)
{
    for (struct list *node; (node = list_pop(ended));) {
        covey_request *request = CONTAINER(node, covey_request, node);
        request_finish(request, request->status);
    }
}

/* ---- Collectives ---- */

static void make_current(struct engine *engine, covey_request *request)
{
    engine->current = request;
    engine->stall = (struct stall){
        .signature = &request->call.signature,
        .timeout = request->call.timeout,
        .warn_after = engine->warn_after,
    };
}

static void end_current(struct engine *engine, covey_status status, struct list *ended)
{
    if (engine->stall.shown && status == COVEY_OK)
        blame_withdraw(engine->member, HOLDUP_COLLECTIVES);
    if (status != COVEY_OK)
        run_note_failure(&engine->run, status);
    engine->run.was_queued = false;
    engine->current->status = status;
    list_append(ended, &engine->current->node);
    engine->current = NULL;
    /* After the last use of `run`, which the issuing thread takes over once this is zero. */
    atomic_fetch_sub(&engine->queued, 1);
}

static bool take_next(struct engine *engine)
{
    pthread_mutex_lock(&engine->queue_lock);
    struct list *node = list_pop(&engine->queue);
    pthread_mutex_unlock(&engine->queue_lock);
    if (!node)
        return false;
    covey_request *request = CONTAINER(node, covey_request, node);
    make_current(engine, request);
    engine->run.flight = request->logged.flight;
    engine->run.meter = NO_METER;
    engine->run.was_queued = true;
    request->logged = (struct logged){0};
    return true;
}

/* Under `run_lock`. */
static bool advance_collectives(struct engine *engine, struct list *ended)
{
    for (bool moved = false;; moved = true) {
        bool fresh = !engine->current;
        if (fresh && !take_next(engine))
            return moved;
        uint64_t moves = engine->run.moves;
        covey_status status = engine_status(engine);
        if (status == COVEY_OK)
            status = fresh ? run_start(&engine->run, &engine->current->call, 0, PASSES_PER_TURN)
                           : run_advance(&engine->run, 0, PASSES_PER_TURN);
        if (status == COVEY_PENDING)
            return moved || fresh || engine->run.moves != moves;
        end_current(engine, status, ended);
    }
}

/* A caller who waits for a later collective waits for the current one too. */
static bool blocks_a_caller(struct engine *engine)
{
    bool blocks = atomic_load(&engine->current->blocks);
    pthread_mutex_lock(&engine->queue_lock);
    list_each (covey_request, request, &engine->queue, node)
        blocks |= atomic_load(&request->blocks);
    pthread_mutex_unlock(&engine->queue_lock);
    return blocks;
}

static int64_t watch_collectives(struct engine *engine, int64_t now, struct list *ended)
{
    struct stall *stall = &engine->stall;
    if (!engine->current)
        return FOREVER;
    if (now < stall->due)
        return stall->due;
    /* The verdict must rest on a try that came after the previous look. */
    advance_collectives(engine, ended);
    if (!engine->current)
        return now;
    stall->peer = run_awaited(&engine->run, &stall->wants_room);
    bool has_waited = stall->since, has_moved = has_waited && stall->moves != engine->run.moves;
    stall->moves = engine->run.moves;
    stall->blocks = has_waited && blocks_a_caller(engine);
    run_note_wait(&engine->run, stall->peer, stall->blocks, has_moved);
    /* The histories come first, since they can name both calls. */
    if (watch_collective(engine->member, stall, now) == COVEY_OK && has_waited)
        run_check_taken(&engine->run);
    return trace_status(engine->trace) == COVEY_OK ? stall->due : now;
}

/* Waits for a call whose turn has not come, or that `run` has begun and cannot finish yet. */
static covey_status run_patiently(struct engine *engine, const struct call *call, bool begun)
{
    covey_request request;
    request_init(&request, engine, call);
    request_begin(&request);
    engine_hold(engine);
    if (begun) {
        pthread_mutex_lock(&engine->run_lock);
        make_current(engine, &request);
        atomic_fetch_add(&engine->queued, 1);
        pthread_mutex_unlock(&engine->run_lock);
        atomic_store_explicit(&engine->running_inline, false, memory_order_release);
    } else {
        engine_submit(engine, &request);
    }
    waiter_wait(&request);
    covey_status status = request_result(&request);
    engine_drop(engine);
    return status;
}

covey_status engine_run_in_turn(struct engine *engine, const struct call *call)
{
    return run_patiently(engine, call, false);
}

covey_status engine_run_on(struct engine *engine, const struct call *call, covey_status status)
{
    if (status == COVEY_PENDING)
        return run_patiently(engine, call, true);
    run_note_failure(&engine->run, status);
    trace_report(engine->trace);
    atomic_store_explicit(&engine->running_inline, false, memory_order_release);
    return status;
}

/* engine_close empties the queue once, and nobody may come to advance what joins it later. */
static void submit_collective(struct engine *engine, covey_request *request)
{
    request->call.signature.sequence = ++engine->sequence;
    logbook_open_on_host(request);
    pthread_mutex_lock(&engine->queue_lock);
    bool open = atomic_load(&engine->state) == ENGINE_OPEN;
    if (open) {
        list_append(&engine->queue, &request->node);
        atomic_fetch_add(&engine->queued, 1);
    }
    pthread_mutex_unlock(&engine->queue_lock);
    if (!open)
        request_finish(request, COVEY_ERR_STALE);
}

/* ---- Messages ---- */

/* Hands over the requests that ended under the lock. */
static void unlock_mail(struct engine *engine, struct list *ended)
{
    struct mailbox *mailbox = &engine->mailbox;
    for (struct list *node; (node = list_pop(&mailbox->ended));)
        list_append(ended, node);
    atomic_store_explicit(&engine->owes, !list_empty(&mailbox->active) && mailbox->listens,
                          memory_order_relaxed);
    atomic_store_explicit(&engine->has_mail, !list_empty(&mailbox->pending), memory_order_release);
    pthread_mutex_unlock(&engine->mail_lock);
}

static bool advance_mail(struct engine *engine)
{
    covey_status status = engine_status(engine);
    if (status == COVEY_OK)
        return mailbox_advance(&engine->mailbox);
    engine->mailbox.listens = false;
    mailbox_end_all(&engine->mailbox, status);
    return true;
}

static int64_t watch_mail(struct engine *engine, int64_t now)
{
    if (now >= engine->mail_due && engine_status(engine) == COVEY_OK) {
        mailbox_watch(&engine->mailbox, engine->warn_after, now);
        engine->mail_due = now + watch_interval(engine->member);
    }
    return engine_status(engine) == COVEY_OK ? engine->mail_due : now;
}

static void submit_message(struct engine *engine, covey_request *request)
{
    struct list ended = LIST_INIT(ended);
    logbook_open_on_host(request);
    pthread_mutex_lock(&engine->mail_lock);
    covey_status status = engine_status(engine);
    if (status == COVEY_OK) {
        mailbox_submit(&engine->mailbox, request);
        mailbox_advance(&engine->mailbox);
    }
    unlock_mail(engine, &ended);
    if (status != COVEY_OK)
        request_finish(request, status);
    finish_all(&ended);
}

/* ---- Windows ---- */

void engine_unlock_mail(struct engine *engine)
{
    pthread_mutex_unlock(&engine->mail_lock);
    progress_wake(engine);
}

void engine_expose(struct engine *engine, struct exposure *exposure)
{
    pthread_mutex_lock(&engine->mail_lock);
    list_append(&engine->mailbox.exposures, &exposure->listed);
    engine->mailbox.has_doors |= exposure->door != NULL;
    engine_unlock_mail(engine);
}

void engine_withdraw(struct engine *engine, struct exposure *exposure)
{
    pthread_mutex_lock(&engine->mail_lock);
    list_remove(&exposure->listed);
    engine_unlock_mail(engine);
}

covey_status engine_listen(struct engine *engine)
{
    TRY(progress_serve(engine));
    engine->mailbox.listens = true;
    progress_wake(engine);
    return COVEY_OK;
}

bool engine_has_obeyed(struct engine *engine, int rank)
{
    pthread_mutex_lock(&engine->mail_lock);
    bool is_behind = engine->mailbox.listens && proxy_is_behind(&engine->mailbox, rank);
    engine_unlock_mail(engine);
    return !is_behind;
}

void engine_retire_windows(struct engine *engine)
{
    struct list ended = LIST_INIT(ended);
    pthread_mutex_lock(&engine->mail_lock);
    engine->mailbox.is_retired = true;
    advance_mail(engine);
    unlock_mail(engine, &ended);
    finish_all(&ended);
}

covey_status engine_report_stale(const struct engine *engine)
{
    if (atomic_load(&engine->state) != ENGINE_OPEN)
        return engine_report(engine);
    return error_set(COVEY_ERR_STALE, "comm \"%s\" has been shrunk; make a window on its successor",
                     engine->trace->name);
}

/* ---- All work ---- */

void engine_submit(struct engine *engine, covey_request *request)
{
    if (kind_is(request->call.signature.kind, KIND_MESSAGE))
        submit_message(engine, request);
    else
        submit_collective(engine, request);
}

static bool try_mail(struct engine *engine)
{
    return (atomic_load(&engine->has_mail) || atomic_load(&engine->mailbox.listens)) &&
           pthread_mutex_trylock(&engine->mail_lock) == 0;
}

static bool try_collectives(struct engine *engine)
{
    return atomic_load(&engine->queued) && pthread_mutex_trylock(&engine->run_lock) == 0;
}

bool engine_advance(struct engine *engine)
{
    struct list ended = LIST_INIT(ended);
    bool moved = false;
    if (try_mail(engine)) {
        moved = advance_mail(engine);
        unlock_mail(engine, &ended);
    }
    if (try_collectives(engine)) {
        moved |= advance_collectives(engine, &ended);
        pthread_mutex_unlock(&engine->run_lock);
    }
    finish_all(&ended);
    return moved;
}

int64_t engine_watch(struct engine *engine, int64_t now)
{
    struct list ended = LIST_INIT(ended);
    /* Whoever holds a lock may leave before a look is due, so the next is never far off. */
    bool owes = atomic_load(&engine->owes);
    int64_t due = owes || engine_has_work(engine) ? now + watch_interval(engine->member) : FOREVER;
    if ((owes || atomic_load(&engine->has_mail)) && try_mail(engine)) {
        due = clock_earlier(due, watch_mail(engine, now));
        unlock_mail(engine, &ended);
    }
    if (try_collectives(engine)) {
        due = clock_earlier(due, watch_collectives(engine, now, &ended));
        pthread_mutex_unlock(&engine->run_lock);
    }
    finish_all(&ended);
    return due;
}

void engine_close(struct engine *engine)
{
    atomic_store(&engine->state, ENGINE_CLOSED);
    /* A blocking call on another thread ends, or soon becomes a request like any other. */
    while (atomic_load_explicit(&engine->running_inline, memory_order_acquire))
        sched_yield();
    struct list ended = LIST_INIT(ended);
    pthread_mutex_lock(&engine->mail_lock);
    advance_mail(engine);
    unlock_mail(engine, &ended);
    pthread_mutex_lock(&engine->run_lock);
    advance_collectives(engine, &ended);
    pthread_mutex_unlock(&engine->run_lock);
    finish_all(&ended);
    progress_dismiss(engine);
}
