/* The public one-sided calls. A blocking one on a mapped part needs no request. */
#include "comm/check.h"
#include "comm/issue.h"
#include "comm/windows.h"
#include "exec/access.h"

/* What the calls have among them. One that lacks a field leaves it at zero. Its address must reach
 * no function that is not inlined, or each call would carry the code of all the others. */
struct access {
    enum call_kind kind;
    const void *send;
    void *recv;
    size_t bytes, offset; /* of the range in the peer's part */
    int peer;
    bool has_peer, has_signal;
    int signal;
    covey_compare compare;
    uint64_t value;
};

/* ---- Checking ---- */

static COLD covey_status refuse_range(const struct exposure *exposure, size_t offset, size_t bytes)
{
    return error_set(COVEY_ERR_ARGUMENT,
                     "%zu bytes at offset %zu do not lie within the window, which has %zu", bytes,
                     offset, exposure->bytes);
}

static ALWAYS_INLINE covey_status check_apart(const struct exposure *exposure,
                                              const struct access *a, const char *name,
                                              const void *buffer)
{
    const struct part *part = exposure_part(exposure, a->peer);
    uintptr_t range = part ? (uintptr_t)part->base + a->offset : 0, start = (uintptr_t)buffer;
    TRY(check_buffer(name, buffer, a->bytes, 1, COVEY_UINT8));
    if (UNLIKELY(part && start != range && (start - range < a->bytes || range - start < a->bytes)))
        return error_set(COVEY_ERR_ARGUMENT, "`%s` overlaps that range of the window", name);
    return COVEY_OK;
}

static ALWAYS_INLINE covey_status check(const covey_window *window, const struct access *a)
{
    if (a->has_peer)
        TRY(check_rank("peer", a->peer, window->engine->trace->size));
    if (UNLIKELY(a->has_signal && (a->signal < 0 || a->signal >= COVEY_SIGNALS)))
        return error_set(COVEY_ERR_ARGUMENT, "the signal is %d, and must be from 0 to %d",
                         a->signal, COVEY_SIGNALS - 1);
    if (UNLIKELY((unsigned)a->compare > COVEY_GE))
        return error_set(COVEY_ERR_ARGUMENT, "%d is no covey_compare", (int)a->compare);
    if (UNLIKELY(!exposure_has(&window->exposure, a->offset, a->bytes)))
        return refuse_range(&window->exposure, a->offset, a->bytes);
    if (a->kind == CALL_PUT)
        return check_apart(&window->exposure, a, "send", a->send);
    if (a->kind == CALL_GET)
        return check_apart(&window->exposure, a, "recv", a->recv);
    if (UNLIKELY(a->offset % sizeof(uint64_t)))
        return error_set(COVEY_ERR_ARGUMENT, "the offset is %zu, which is no multiple of 8",
                         a->offset);
    return check_buffer("before", a->recv, a->recv != NULL, 1, COVEY_UINT64);
}

/* ---- On the caller's thread: each is false if it has done nothing ---- */

static ALWAYS_INLINE bool move_at_once(const covey_window *window, const struct access *a)
{
    const struct exposure *exposure = &window->exposure;
    const struct part *part = exposure_part(exposure, a->peer);
    if (!part || atomic_load_explicit(&exposure->queued, memory_order_acquire) ||
        part_is_closed(part))
        return false;
    copy_fn *copy = window->engine->mailbox.post.copy;
    if (a->kind == CALL_ATOMIC_ADD) {
        uint64_t before = part_add(part, a->offset, a->value);
        if (a->recv)
            *(uint64_t *)a->recv = before;
    } else if (a->kind == CALL_GET) {
        access_copy(copy, a->recv, part->base + a->offset, a->bytes);
    } else {
        access_copy(copy, part->base + a->offset, a->send, a->bytes);
    }
    if (a->has_signal)
        part_signal(part, a->signal);
    return true;
}

/* A signal follows a copy, so it is worth more polls than a message. But where a proxy brings it,
 * the caller had better be that proxy. */
static ALWAYS_INLINE bool wait_at_once(const covey_window *window, const struct access *a)
{
    const struct part *own = exposure_own(&window->exposure);
    unsigned spins = window->exposure.is_common ? 8 * engine_spins(window->engine) : 0;
    for (unsigned poll = 0;
         a->kind == CALL_TAKE_SIGNAL ? !part_take(own, a->signal, a->value)
                                     : !part_holds(own, a->signal, a->compare, a->value);
         poll++) {
        if (poll == spins)
            return false;
        spin_pause();
    }
    return true;
}

static ALWAYS_INLINE bool flush_at_once(const covey_window *window)
{
    atomic_thread_fence(memory_order_seq_cst); /* orders the puts before whatever follows */
    return window->exposure.is_common && !atomic_load(&window->exposure.queued);
}

/* An empty get is a put of nothing. */
static ALWAYS_INLINE struct signature signature_of(const struct access *a)
{
    bool has_range = a->kind == CALL_PUT || a->kind == CALL_GET;
    uint64_t manner = signature_manner(has_range && !a->bytes ? CALL_PUT : a->kind, COVEY_UINT8, 0,
                                       a->has_signal ? a->signal : NO_SIGNAL);
    return (struct signature){.count = has_range ? a->bytes : a->value,
                              .manner = manner | (uint64_t)a->compare << 56};
}

#define TIMED_MOVE_BYTES (256 * KIB)

/* The recording falls where nobody waits for it: before a wait, and after a short move. */
static ALWAYS_INLINE bool do_at_once(const covey_window *window, const struct access *a)
{
    struct recorder *recorder = &window->engine->recorder;
    struct signature signature = signature_of(a);
    bool waits = a->kind == CALL_WAIT_SIGNAL || a->kind == CALL_TAKE_SIGNAL;
    bool is_long = a->bytes > TIMED_MOVE_BYTES, moves = !waits && a->kind != CALL_WINDOW_FLUSH;
    if (a->kind == CALL_WINDOW_BARRIER || (moves && !is_long && !move_at_once(window, a)))
        return false;
    struct hop hop = recorder_hop(recorder, &signature, a->bytes, a->has_peer ? a->peer : ANY_PEER);
    if (waits   ? !wait_at_once(window, a)
        : moves ? is_long && !move_at_once(window, a)
                : !flush_at_once(window)) {
        flight_cancel(hop.flight);
        return false;
    }
    recorder_land(recorder, hop, a->bytes, !is_long);
    return true;
}

/* ---- As a request ---- */

static __attribute__((noinline)) covey_status issue(covey_window *window, struct access a,
                                                    const covey_opts *opts)
{
    size_t sent = a.kind == CALL_PUT ? a.bytes : 0, received = a.recv ? a.bytes : 0;
    struct call call = {
        .signature = signature_of(&a),
        .input = a.send,
        .output = a.recv,
        .input_layout = {.total = sent, .stride = sent},
        .output_layout = {.total = received, .stride = received},
        .peer = a.has_peer ? a.peer : ANY_PEER,
        .window = &window->exposure,
        .offset = a.offset,
    };
    return issue_with_options(comm_of(window->engine), &call, opts);
}

static ALWAYS_INLINE covey_status run(covey_window *window, struct access a, const covey_opts *opts)
{
    if (UNLIKELY(!window_is_sound(window)))
        return window_check(window, kind_name(a.kind));
    covey_status status = check(window, &a);
    if (UNLIKELY(status != COVEY_OK))
        return issue_refuse(comm_of(window->engine), a.kind, status);
    if (issue_is_direct(COVEY_SUM, opts) && do_at_once(window, &a))
        return COVEY_OK;
    return issue(window, a, opts);
}

#define ACCESS(...) run(window, (struct access){__VA_ARGS__}, opts)
#define TO_PEER .peer = peer, .has_peer = true
#define WITH_SIGNAL .signal = signal, .has_signal = true

covey_status covey_put(covey_window *window, const void *send, size_t bytes, int peer,
                       size_t offset, const covey_opts *opts)
{
    return ACCESS(CALL_PUT, .send = send, .bytes = bytes, .offset = offset, TO_PEER);
}

covey_status covey_get(covey_window *window, void *recv, size_t bytes, int peer, size_t offset,
                       const covey_opts *opts)
{
    return ACCESS(CALL_GET, .recv = recv, .bytes = bytes, .offset = offset, TO_PEER);
}

covey_status covey_put_signal(covey_window *window, const void *send, size_t bytes, int peer,
                              size_t offset, int signal, const covey_opts *opts)
{
    return ACCESS(CALL_PUT, .send = send, .bytes = bytes, .offset = offset, TO_PEER, WITH_SIGNAL);
}

covey_status covey_signal(covey_window *window, int peer, int signal, const covey_opts *opts)
{
    return ACCESS(CALL_PUT, TO_PEER, WITH_SIGNAL);
}

covey_status covey_atomic_add(covey_window *window, uint64_t value, int peer, size_t offset,
                              uint64_t *before, const covey_opts *opts)
{
    return ACCESS(CALL_ATOMIC_ADD, .recv = before, .bytes = sizeof value, .offset = offset, TO_PEER,
                  .value = value);
}

covey_status covey_wait_signal(covey_window *window, int signal, covey_compare compare,
                               uint64_t value, const covey_opts *opts)
{
    return ACCESS(CALL_WAIT_SIGNAL, WITH_SIGNAL, .compare = compare, .value = value);
}

covey_status covey_take_signal(covey_window *window, int signal, uint64_t n, const covey_opts *opts)
{
    return ACCESS(CALL_TAKE_SIGNAL, WITH_SIGNAL, .value = n);
}

covey_status covey_window_flush(covey_window *window, int peer, const covey_opts *opts)
{
    return ACCESS(CALL_WINDOW_FLUSH, .peer = peer, .has_peer = peer != COVEY_ALL_RANKS);
}

covey_status covey_window_barrier(covey_window *window, const covey_opts *opts)
{
    return ACCESS(.kind = CALL_WINDOW_BARRIER);
}
