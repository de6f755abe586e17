#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "exec/access.h"
#include "stream/berth.h"

#define PROBES_PER_LOOK 8
/* Processes that share a GPU take turns of some milliseconds each, and a kernel echoes only in its
 * own. */
#define FORGET_AFTER (100 * MILLISECOND)
#define NO_LOSS ((struct loss){-1, PRESENT})

/* ---- One wait ---- */

void inquest_init(struct inquest *inquest, const struct engine *engine, int counter, unsigned how,
                  uint64_t value)
{
    const struct trace *trace = engine->trace;
    struct signature signature = {.kind = CALL_WINDOW_BARRIER, .root = NO_SIGNAL};
    int peer = ANY_PEER;
    if (counter >= COVEY_SIGNALS)
        peer = (trace->rank + trace->size - (1 << (counter - COVEY_SIGNALS))) % trace->size;
    else
        signature = (struct signature){.count = value,
                                       .root = counter,
                                       .kind = how == COVEY_DEVICE_TAKE ? CALL_TAKE_SIGNAL
                                                                        : CALL_WAIT_SIGNAL,
                                       .dtype = COVEY_UINT8,
                                       .wire = (uint8_t)(how == COVEY_DEVICE_TAKE ? 0 : how)};
    *inquest = (struct inquest){.signature = signature,
                                .stall = {.signature = &inquest->signature,
                                          .timeout = FOREVER,
                                          .warn_after = engine->warn_after,
                                          .peer = peer},
                                .loss = NO_LOSS};
}

static struct loss ask_after(struct engine *engine, int rank)
{
    watch_ask(engine->member, rank);
    struct loss loss = {rank, watch_presence(engine->member, rank)};
    bool is_lost = loss.presence != PRESENT || trace_record_of(engine->trace, rank)->finder;
    return is_lost && engine_has_obeyed(engine, rank) ? loss : NO_LOSS;
}

/* A signal may come from anyone. So any death ends the wait, and so does the last rank's leave. */
static struct loss ask_around(struct engine *engine, struct stall *stall)
{
    const struct trace *trace = engine->trace;
    struct loss loss = NO_LOSS;
    for (int i = 0; i < PROBES_PER_LOOK && i < trace->size; i++) {
        int rank = stall->next_probe = (stall->next_probe + 1) % trace->size;
        if (rank != trace->rank && watch_presence(engine->member, rank) == DEAD)
            return ask_after(engine, rank);
    }
    for (int rank = 0; rank < trace->size; rank++)
        if (rank != trace->rank && ((loss = ask_after(engine, rank)).presence != LEFT))
            return NO_LOSS;
    return loss;
}

void inquest_look(struct inquest *inquest, struct engine *engine, int64_t now)
{
    struct stall *stall = &inquest->stall;
    if (inquest->loss.rank < 0)
        inquest->loss =
            stall->peer == ANY_PEER ? ask_around(engine, stall) : ask_after(engine, stall->peer);
    if (stall->peer == ANY_PEER)
        watch_anyone(engine->member, stall, now);
    watch_message(engine->member, stall, now);
}

void sentry_fail(struct engine *engine, const struct signature *signature, struct loss loss)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    if (engine_status(engine) != COVEY_OK || trace_adopt(engine->trace, loss.rank) != COVEY_OK)
        return;
    watch_describe_loss(&text, engine->member, signature, loss.rank, loss.presence);
    (loss.presence == DEAD ? trace_fail : trace_fail_alone)(engine->trace, COVEY_ERR_PEER_LOST,
                                                            cause);
}

/* ---- The waits that kernels give notice of ---- */

struct wait {
    struct list node;
    int counter;
    int64_t began;  /* by the GPU's clock; it tells one wait from the next */
    int64_t heard;  /* when it last showed itself */
    unsigned doubt; /* the first question after the loss, or 0 */
    struct inquest inquest;
};

/* NULL if memory is short. Several that wait for one counter count as one, if they overlap. */
static struct wait *find_wait(struct berth *berth, int counter)
{
    list_each (struct wait, wait, &berth->sentry.waits, node)
        if (wait->counter == counter)
            return wait;
    struct wait *wait = calloc(1, sizeof *wait);
    if (wait) {
        wait->counter = counter;
        list_append(&berth->sentry.waits, &wait->node);
    }
    return wait;
}

/* A later wait starts its time afresh, but a loss stays a loss. */
static void read_notice(struct wait *wait, const struct engine *engine,
                        const struct covey_device_notice *notice)
{
    struct inquest before = wait->inquest;
    int64_t began = SHARED_LOAD(notice->began);
    if (wait->heard && wait->began == began)
        return;
    wait->began = began;
    inquest_init(&wait->inquest, engine, wait->counter, SHARED_LOAD(notice->how),
                 SHARED_LOAD(notice->value));
    if (!wait->heard)
        return;
    wait->inquest.loss = before.loss;
    wait->inquest.stall.next_probe = before.stall.next_probe;
    wait->inquest.stall.inquiry = before.stall.inquiry;
}

/* A kernel keeps its own deadline, and the watcher that of a stream at a gate. */
static void attend(struct berth *berth, struct wait *wait, unsigned echo, int64_t now)
{
    struct engine *engine = berth->seat->engine;
    struct covey_device_desk *desk = &berth->bureau->desk;
    struct covey_device_notice *notice = &desk->notices[wait->counter];
    struct stall *stall = &wait->inquest.stall;
    bool is_overdue = SHARED_LOAD(notice->overdue), sleeps = SHARED_LOAD(notice->gate);
    read_notice(wait, engine, notice);
    wait->heard = now;
    if (wait->doubt && echo && (int)(echo - wait->doubt) >= 0) {
        sentry_fail(engine, &wait->inquest.signature, wait->inquest.loss);
        return;
    }
    stall->timeout = is_overdue || sleeps ? SHARED_LOAD(notice->timeout) : FOREVER;
    stall->since = is_overdue ? now - stall->timeout : stall->since;
    stall->excused |= is_overdue;
    inquest_look(&wait->inquest, engine, now);
    if (wait->inquest.loss.rank < 0)
        return;
    wait->doubt = wait->doubt ? wait->doubt : desk->question + 1;
    SHARED_STORE(notice->gate, 0);
}

static void forget_waits(struct berth *berth, int64_t before)
{
    struct sentry *sentry = &berth->sentry;
    list_each (struct wait, wait, &sentry->waits, node)
        if (wait->heard < before) {
            list_remove(&wait->node);
            free(wait);
        }
    bool is_stalled = !list_empty(&sentry->waits);
    berth->seat->stalled += is_stalled - sentry->is_stalled;
    sentry->is_stalled = is_stalled;
}

static void read_notices(struct berth *berth, int64_t now)
{
    struct covey_device_desk *desk = &berth->bureau->desk;
    for (int counter = 0; counter < COVEY_DEVICE_COUNTERS; counter++) {
        struct covey_device_notice *notice = &desk->notices[counter];
        unsigned echo = SHARED_LOAD(notice->echo);
        if (!echo && !SHARED_LOAD(notice->gate))
            continue;
        SHARED_STORE(notice->echo, 0);
        struct wait *wait = find_wait(berth, counter);
        if (wait && berth_status(berth) == COVEY_OK)
            attend(berth, wait, echo, now);
    }
    SHARED_STORE(desk->question, desk->question + 1);
    forget_waits(berth, now - FORGET_AFTER);
}

/* A kernel whose wait was cut short goes on with garbage, and may complain of that. So the status
 * is read after the complaints. */
static void hear_complaints(struct berth *berth)
{
    struct trace *trace = berth->seat->trace;
    const struct bureau *bureau = berth->bureau;
    unsigned closed_peer = SHARED_LOAD(bureau->closed_peer);
    unsigned flooded_peer = SHARED_LOAD(bureau->flooded_peer);
    unsigned odd_peer = SHARED_LOAD(bureau->odd_peer);
    bool has_given_up = SHARED_LOAD(bureau->desk.stopped);
    if (berth_status(berth) != COVEY_OK)
        return;
    if (closed_peer)
        access_fail_closed(trace, trace->rank, (int)closed_peer - 1);
    if (flooded_peer) /* other blocks may still be writing the same details */
        dispatch_fail_overflow(trace, (int)flooded_peer - 1, SHARED_LOAD(bureau->rows),
                               SHARED_LOAD(bureau->capacity));
    if (odd_peer)
        dispatch_fail_mismatch(trace, (int)odd_peer - 1);
    if (has_given_up) {
        char cause[TRACE_CAUSE_MAX];
        struct text text = TEXT(cause);
        text_add(&text,
                 "a one-sided call timed out on the GPU while the process of rank %d stood still",
                 trace->rank);
        trace_fail(trace, COVEY_ERR_TIMEOUT, cause);
    }
    if (SHARED_LOAD(bureau->desk.misused) && !berth->sentry.has_warned) {
        berth->sentry.has_warned = true;
        log_rank(LOG_WARN, trace,
                 "a kernel's call was refused, since its peer, signal or "
                 "range does not lie within the window, which has %zu bytes",
                 (size_t)berth->window.bytes);
    }
}

/* A kernel that was under way may close a gate, so this is done again and again. */
static void release_waits(struct berth *berth, covey_status status)
{
    struct covey_device_desk *desk = &berth->bureau->desk;
    SHARED_STORE(desk->stopped, status);
    for (int counter = 0; berth->has_gates && counter < COVEY_DEVICE_COUNTERS; counter++)
        SHARED_STORE(desk->notices[counter].gate, 0);
    forget_waits(berth, FOREVER);
}

void sentry_look(struct berth *berth, int64_t now)
{
    struct engine *engine = berth->seat->engine;
    struct covey_device_desk *desk = &berth->bureau->desk;
    if (now < berth->sentry.due)
        return;
    berth->sentry.due = now + watch_interval(engine->member) / 2;
    hear_complaints(berth);
    if (berth_status(berth) == COVEY_OK &&
        (__atomic_exchange_n(&desk->noticed, 0, __ATOMIC_SEQ_CST) || berth->sentry.is_stalled))
        read_notices(berth, now);
    if (berth_status(berth) != COVEY_OK)
        release_waits(berth, berth_status(berth));
}

void sentry_retire(struct berth *berth)
{
    release_waits(berth, COVEY_ERR_STALE);
}
