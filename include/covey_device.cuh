/* Covey's one-sided calls inside kernels, for nvcc and NVRTC, on compute capability 7.0 and later.
 *
 * Each takes the pointer that covey_window_device gave, and pairs with host calls on the same
 * window. covey_device_put means what covey_put means, covey_device_flush what covey_window_flush
 * does, and so on, with the arguments in the same order. None traps. A bad peer, signal or range
 * changes nothing and gives COVEY_ERR_ARGUMENT. docs/device.md has the rules.
 *
 * A call has a scope: COVEY_THREAD, the default, COVEY_WARP or COVEY_BLOCK. All threads of the
 * scope make it with the same arguments. It takes effect once, after all that they did before it
 * and before all that they do next, and they get the same status.
 *
 * The interface is the functions under "The calls" at the end, the scopes, covey_u64, and a
 * window's `rank`, `ranks` and `bytes`. Every other name is internal, and may change. */
#ifndef COVEY_DEVICE_CUH
#define COVEY_DEVICE_CUH

#ifdef __CUDACC_RTC__ /* which lacks the C headers that covey.h needs */
enum covey_status {
    COVEY_OK,
    COVEY_PENDING,
    COVEY_ERR_ARGUMENT,
    COVEY_ERR_MISMATCH,
    COVEY_ERR_TIMEOUT,
    COVEY_ERR_PEER_LOST,
    COVEY_ERR_REVOKED,
    COVEY_ERR_STALE,
    COVEY_ERR_NO_QUORUM,
    COVEY_ERR_UNSUPPORTED,
    COVEY_ERR_NO_MEMORY,
    COVEY_ERR_SYSTEM
};
enum covey_compare { COVEY_EQ, COVEY_NE, COVEY_LT, COVEY_LE, COVEY_GT, COVEY_GE };
#define COVEY_NEVER (-1)
#define COVEY_SIGNALS 1024
#define COVEY_ALL_RANKS (-1)
#else
#include "covey.h"
#endif

/* uint64_t and size_t, as `long` is int64_t, on every platform that Covey has. */
typedef unsigned long covey_u64;

/* ---- Internal: the layout, in plain C ----
 *
 * A compiled kernel has these offsets and values built in, and the protocol further down, so they
 * are part of the binary interface although their names are not. A window, a panel and a desk may
 * grow at the end, and the window's `struct_size` grows with any addition, so a kernel can tell
 * what the library has. The other structs lie in arrays, and can only rename what is unused. */

/* After the user's counters comes one for each round of the barrier. */
#define COVEY_DEVICE_COUNTERS (COVEY_SIGNALS + 17)
#define COVEY_DEVICE_LETTERS 32
#define COVEY_DEVICE_LETTER_BYTES 32768

struct covey_device_counter {
    covey_u64 value;
    covey_u64 threshold; /* unless 0, a signal that reaches it opens the counter's gate */
    covey_u64 sleepers;  /* streams at that gate */
    covey_u64 seal;      /* the latest other than 0 that came with a barrier's round */
    covey_u64 unused1, unused2, unused3, unused4;
};

/* Beside each part, in device memory. */
struct covey_device_panel {
    struct covey_device_counter counters[COVEY_DEVICE_COUNTERS];
    covey_u64 closed;          /* the owner has freed the window */
    covey_u64 posted;          /* letters of the outbox */
    covey_u64 served, serving; /* those of the inbox, and a lock on that count */
};

/* A wait for a counter, once it has lasted. */
struct covey_device_notice {
    covey_u64 value;
    long began, timeout; /* nanoseconds */
    unsigned how;        /* a covey_compare, or COVEY_DEVICE_TAKE */
    unsigned echo;       /* a question that was asked before the wait's latest try */
    unsigned overdue;
    unsigned gate; /* a stream sleeps while this is 1 */
};

/* Where a rank's kernels and its host talk, in pinned memory. */
struct covey_device_desk {
    unsigned stopped;  /* a covey_status that holds for the window alone */
    unsigned question; /* the host counts it up as it looks for lost peers */
    unsigned noticed;  /* some notice has been written */
    unsigned misused;  /* some call has been refused */
    struct covey_device_notice notices[COVEY_DEVICE_COUNTERS];
};

enum { COVEY_DEVICE_TAKE = COVEY_GE + 1 };

/* A call between a kernel and the proxy, in a ring in pinned memory. The n-th letter's `state` is
 * 3 * (n / COVEY_DEVICE_LETTERS) plus its stage. */
struct covey_device_letter {
    covey_u64 state;
    covey_u64 offset, amount; /* bytes, or what is added */
    long timeout;
    int verb, peer, signal; /* a put's signal may be -1 */
    int unused1, unused2, unused3, unused4, unused5;
    char data[COVEY_DEVICE_LETTER_BYTES];
};

enum { COVEY_LETTER_BLANK, COVEY_LETTER_POSTED, COVEY_LETTER_ANSWERED, COVEY_LETTER_STAGES };
/* In the outbox only the last three are answered; the others turn blank once they are sent. */
enum {
    COVEY_LETTER_PUT,
    COVEY_LETTER_ADD,
    COVEY_LETTER_FETCH_ADD,
    COVEY_LETTER_GET,
    COVEY_LETTER_FLUSH
};

/* All NULL if only the rank's proxy reaches it. */
struct covey_device_part {
    char *base;
    struct covey_device_panel *panel;
    struct covey_device_desk *desk; /* only if its streams sleep at gates */
};

/* Constant, in device memory. */
struct covey_device_window {
    covey_u64 struct_size;
    int rank, ranks;                       /* as covey_rank and covey_size give them */
    covey_u64 bytes;                       /* as covey_window_size does */
    long timeout;                          /* the communicator's, in nanoseconds */
    const struct covey_device_part *parts; /* by rank */
    const unsigned *status;                /* the communicator's, in pinned memory */
    struct covey_device_desk *desk;
    struct covey_device_letter *outbox, *inbox; /* NULL if all ranks have mapped all parts */
};

#if defined(__CUDACC__) || defined(COVEY_DEVICE_PRIMITIVES)

enum covey_scope { COVEY_THREAD, COVEY_WARP, COVEY_BLOCK };

/* The rare paths too: a call to them would cost the kernel more registers than their code does. */
#define COVEY_DEVICE_FN static __device__ __forceinline__

/* ---- Internal: the protocol ---- */

namespace covey_detail
{

/* ---- What needs a GPU. Every ordering is with the whole system. ----
 *
 * A build for anything else defines COVEY_DEVICE_PRIMITIVES, and brings its own. */

#ifndef COVEY_DEVICE_PRIMITIVES

/* These two order nothing. */
template <class T> COVEY_DEVICE_FN T peek(const T *word)
{
    return *(const volatile T *)word;
}

template <class T> COVEY_DEVICE_FN void poke(T *word, T value)
{
    *(volatile T *)word = value;
}

COVEY_DEVICE_FN covey_u64 acquire(const covey_u64 *word)
{
    covey_u64 value;
    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

COVEY_DEVICE_FN void release(covey_u64 *word, covey_u64 value)
{
    asm volatile("st.release.sys.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
}

COVEY_DEVICE_FN covey_u64 fetch_add(covey_u64 *word, covey_u64 value)
{
    asm volatile("atom.acq_rel.sys.add.u64 %0, [%1], %0;" : "+l"(value) : "l"(word) : "memory");
    return value;
}

/* It releases, and waits for no reply. */
COVEY_DEVICE_FN void add(covey_u64 *word, covey_u64 value)
{
    asm volatile("red.release.sys.add.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
}

/* It acquires. */
COVEY_DEVICE_FN bool swap_if(covey_u64 *word, covey_u64 expected, covey_u64 value)
{
    asm volatile("atom.acquire.sys.cas.b64 %0, [%1], %2, %0;"
                 : "+l"(value)
                 : "l"(word), "l"(expected)
                 : "memory");
    return value == expected;
}

COVEY_DEVICE_FN void fence()
{
    __threadfence_system();
}

COVEY_DEVICE_FN long nanoseconds()
{
    long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

/* The threads of a scope. A block's last warp may be short. */
template <covey_scope S> struct team {
    unsigned me, size;

    __device__ __forceinline__ team()
    {
        unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
        unsigned block = blockDim.x * blockDim.y * blockDim.z, rest = block - thread / 32 * 32;
        me = S == COVEY_THREAD ? 0 : S == COVEY_WARP ? thread % 32 : thread;
        size = S == COVEY_THREAD ? 1 : S == COVEY_BLOCK ? block : rest < 32 ? rest : 32;
    }

    __device__ __forceinline__ void sync() const
    {
        if (S == COVEY_WARP)
            __syncwarp(~0U >> (32 - size));
        if (S == COVEY_BLOCK)
            __syncthreads();
    }

    /* The first thread's value. It synchronises too. */
    __device__ __forceinline__ covey_u64 share(covey_u64 value) const
    {
        if (S == COVEY_BLOCK) {
            __shared__ covey_u64 shared;
            if (me == 0)
                shared = value;
            sync();
            value = shared;
        }
        sync();
        return S == COVEY_WARP ? __shfl_sync(~0U >> (32 - size), value, 0) : value;
    }
};

#endif

typedef const covey_device_window *window;

/* In nanoseconds. What lies in pinned memory is across the bus, so only a long wait looks at it. */
enum : long { FIRST_LOOK = 100000, NEXT_LOOK = 1000000, HOSTS_GRACE = 5000000000 };

template <covey_scope S, class Deed> COVEY_DEVICE_FN covey_status once(Deed deed)
{
    team<S> all;
    all.sync();
    return (covey_status)all.share(all.me == 0 ? deed() : COVEY_OK);
}

/* ---- Copying: little is unrolled, since the registers are the caller's ---- */

/* 16 bytes, in the loads that their alignment allows. */
template <int ALIGNMENT> COVEY_DEVICE_FN uint4 load(const char *from)
{
    unsigned words[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const unsigned char *b = (const unsigned char *)from + 4 * i;
        words[i] = ALIGNMENT == 4 ? *(const unsigned *)b
                                  : b[0] | b[1] << 8 | b[2] << 16 | (unsigned)b[3] << 24;
    }
    return uint4{words[0], words[1], words[2], words[3]};
}

template <> __device__ __forceinline__ uint4 load<16>(const char *from)
{
    return *(const uint4 *)from;
}

/* Each thread has DEPTH loads in flight. Gives where this thread has stopped. */
template <int ALIGNMENT, int DEPTH>
COVEY_DEVICE_FN covey_u64 copy_vectors(char *to, const char *from, covey_u64 at, covey_u64 end,
                                       unsigned stride)
{
#pragma unroll 1
    for (; at + (DEPTH - 1) * stride < end; at += DEPTH * stride) {
        uint4 held[DEPTH];
#pragma unroll
        for (int i = 0; i < DEPTH; i++)
            held[i] = load<ALIGNMENT>(from + at + i * stride);
#pragma unroll
        for (int i = 0; i < DEPTH; i++)
            *(uint4 *)(to + at + i * stride) = held[i];
    }
    return at;
}

template <covey_scope S> COVEY_DEVICE_FN void copy(char *to, const char *from, covey_u64 bytes)
{
    team<S> all;
    if (to == from)
        return;
    unsigned head = -(covey_u64)to % 16 < bytes ? -(covey_u64)to % 16 : bytes;
    unsigned tail = (bytes - head) % 16, skew = (covey_u64)(from + head) % 16;
    covey_u64 at = head + 16 * all.me, end = bytes - tail;
    if (skew == 0)
        at = copy_vectors<16, 4>(to, from, at, end, 16 * all.size);
    if (skew == 0)
        copy_vectors<16, 1>(to, from, at, end, 16 * all.size);
    else if (skew % 4 == 0)
        copy_vectors<4, 1>(to, from, at, end, 16 * all.size);
    else
        copy_vectors<1, 1>(to, from, at, end, 16 * all.size);
#pragma unroll 1
    for (unsigned i = all.me; i < head + tail; i += all.size)
        to[i < head ? i : end + i - head] = from[i < head ? i : end + i - head];
}

/* A letter's data, which a network has to carry too. */
template <covey_scope S>
COVEY_DEVICE_FN void copy_frugally(char *to, const char *from, unsigned bytes)
{
    team<S> all;
    unsigned end = ((covey_u64)to | (covey_u64)from) % 16 ? 0 : bytes / 16 * 16;
    copy_vectors<16, 1>(to, from, 16 * all.me, end, 16 * all.size);
#pragma unroll 1
    for (unsigned i = end + all.me; i < bytes; i += all.size)
        to[i] = from[i];
}

/* ---- Counters ---- */

COVEY_DEVICE_FN covey_device_panel *own_panel(window w)
{
    return w->parts[w->rank].panel;
}

/* A barrier's round is a put of nothing, with its seal for an offset. A sleeper sets its threshold
 * and then adds 0, so one of the two sees the other. */
COVEY_DEVICE_FN void raise(const covey_device_part &part, int signal, covey_u64 offset)
{
    covey_device_counter *counter = &part.panel->counters[signal];
    if (signal >= COVEY_SIGNALS && offset)
        poke(&counter->seal, offset);
    if (!part.desk) {
        add(&counter->value, 1);
        return;
    }
    covey_u64 before = fetch_add(&counter->value, 1);
    if (peek(&counter->threshold) - 1 <= before)
        poke(&part.desk->notices[signal].gate, 0U);
}

COVEY_DEVICE_FN bool holds(covey_u64 held, unsigned how, covey_u64 value)
{
    /* For each `how`, three bits for the outcomes that satisfy it: less, equal, greater. */
    return 06643152 >> (3 * how + (held >= value) + (held > value)) & 1;
}

COVEY_DEVICE_FN bool attempt(covey_u64 *counter, unsigned how, covey_u64 value)
{
    for (covey_u64 held; holds(held = peek(counter), how, value);)
        if (how == COVEY_DEVICE_TAKE ? swap_if(counter, held, held - value)
                                     : holds(acquire(counter), how, value))
            return true;
    return false;
}

/* ---- The inbox: calls of ranks that have not mapped this rank's part ---- */

COVEY_DEVICE_FN covey_u64 stage_of(covey_u64 number, int stage)
{
    return number / COVEY_DEVICE_LETTERS * COVEY_LETTER_STAGES + stage;
}

template <covey_scope S>
COVEY_DEVICE_FN void obey(const covey_device_part &own, covey_device_letter *letter)
{
    team<S> all;
    int verb = letter->verb;
    char *range = own.base + letter->offset;
    if (verb == COVEY_LETTER_PUT || verb == COVEY_LETTER_GET)
        copy_frugally<S>(verb == COVEY_LETTER_PUT ? range : letter->data,
                         verb == COVEY_LETTER_PUT ? letter->data : range, letter->amount);
    else if (all.me == 0)
        *(covey_u64 *)letter->data = fetch_add((covey_u64 *)range, letter->amount);
    all.sync();
    if (all.me == 0 && verb == COVEY_LETTER_PUT && letter->signal >= 0)
        raise(own, letter->signal, letter->offset);
}

/* Obeys a ringful at most, unless others are at it. */
template <covey_scope S> COVEY_DEVICE_FN void serve(window w)
{
    team<S> all;
    covey_device_panel *panel = own_panel(w);
    if (!all.share(all.me == 0 && swap_if(&panel->serving, 0, 1)))
        return;
    covey_u64 number = peek(&panel->served);
#pragma unroll 1
    for (int i = 0; i < COVEY_DEVICE_LETTERS; i++, number++) {
        covey_device_letter *letter = &w->inbox[number % COVEY_DEVICE_LETTERS];
        if (!all.share(all.me == 0 && !peek(&panel->closed) &&
                       acquire(&letter->state) == stage_of(number, COVEY_LETTER_POSTED)))
            break;
        obey<S>(w->parts[w->rank], letter);
        if (all.me == 0)
            release(&letter->state, stage_of(number, COVEY_LETTER_ANSWERED));
    }
    if (all.me == 0) {
        poke(&panel->served, number);
        release(&panel->serving, 0);
    }
}

/* ---- Waiting ---- */

COVEY_DEVICE_FN covey_status status_of(window w)
{
    unsigned stopped = peek(&w->desk->stopped), status = peek(w->status);
    return (covey_status)(stopped ? stopped : status);
}

struct vigil {
    long began, waited, due;
    covey_u64 served;
};

COVEY_DEVICE_FN bool is_due(vigil &v)
{
    v.waited = nanoseconds() - v.began;
    if (v.waited < v.due)
        return false;
    v.due = v.waited + NEXT_LOOK;
    return true;
}

/* The host keeps the deadline, unless its process stands still. The kernel that it launches for the
 * inbox may be held up by this very wait, which then does that work. */
COVEY_DEVICE_FN covey_status look_around(window w, vigil &v, long timeout)
{
    if (v.waited - HOSTS_GRACE > timeout)
        poke(&w->desk->stopped, (unsigned)COVEY_ERR_TIMEOUT);
    covey_status status = status_of(w);
    if (status == COVEY_OK && w->inbox) {
        if (v.served == peek(&own_panel(w)->served))
            serve<COVEY_THREAD>(w);
        v.served = peek(&own_panel(w)->served);
    }
    return status;
}

COVEY_DEVICE_FN void describe(covey_device_notice *notice, unsigned how, covey_u64 value,
                              long began, long timeout)
{
    poke(&notice->value, value);
    poke(&notice->began, began);
    poke(&notice->timeout, timeout);
    poke(&notice->how, how);
}

COVEY_DEVICE_FN covey_status await_long(window w, int signal, unsigned how, covey_u64 value,
                                        long timeout)
{
    covey_u64 *counter = &own_panel(w)->counters[signal].value;
    covey_device_notice *notice = &w->desk->notices[signal];
    for (vigil v = {nanoseconds(), 0, FIRST_LOOK, ~0UL}; !attempt(counter, how, value);) {
        if (!is_due(v))
            continue;
        unsigned question = peek(&w->desk->question);
        if (covey_status status = look_around(w, v, timeout))
            return status;
        fence(); /* the try comes after the question */
        if (attempt(counter, how, value))
            break;
        describe(notice, how, value, v.began, timeout);
        fence(); /* the host reads the rest once it sees the echo */
        if (v.waited >= timeout)
            poke(&notice->overdue, 1U);
        poke(&notice->echo, question);
        poke(&w->desk->noticed, 1U);
    }
    return COVEY_OK;
}

COVEY_DEVICE_FN covey_status await(window w, int signal, unsigned how, covey_u64 value,
                                   long timeout_ms)
{
    const long never = 0x7fffffffffffffff;
    if (attempt(&own_panel(w)->counters[signal].value, how, value))
        return COVEY_OK;
    return await_long(w, signal, how, value,
                      timeout_ms == 0                                  ? w->timeout
                      : timeout_ms < 0 || timeout_ms > never / 1000000 ? never
                                                                       : timeout_ms * 1000000);
}

/* ---- The outbox: calls to parts that this rank has not mapped ---- */

COVEY_DEVICE_FN covey_status await_letter(window w, covey_u64 number, int stage)
{
    const covey_u64 *state = &w->outbox[number % COVEY_DEVICE_LETTERS].state;
    for (vigil v = {nanoseconds(), 0, FIRST_LOOK, ~0UL}; acquire(state) < stage_of(number, stage);)
        if (covey_status status = is_due(v) ? look_around(w, v, w->timeout) : COVEY_OK)
            return status;
    return COVEY_OK;
}

/* One letter. A put reads `buffer`, and a get or a fetch writes it. */
template <covey_scope S>
COVEY_DEVICE_FN covey_status mail(window w, int verb, int peer, covey_u64 offset, covey_u64 amount,
                                  int signal, char *buffer)
{
    team<S> all;
    covey_u64 number = all.share(all.me == 0 ? fetch_add(&own_panel(w)->posted, 1) : 0);
    covey_device_letter *letter = &w->outbox[number % COVEY_DEVICE_LETTERS];
    covey_status status = once<S>([&] { return await_letter(w, number, COVEY_LETTER_BLANK); });
    if (status != COVEY_OK)
        return status;
    if (verb == COVEY_LETTER_PUT)
        copy_frugally<S>(letter->data, buffer, amount);
    status = once<S>([&] {
        letter->verb = verb, letter->peer = peer, letter->signal = signal;
        letter->offset = offset, letter->amount = amount, letter->timeout = w->timeout;
        release(&letter->state, stage_of(number, COVEY_LETTER_POSTED));
        return verb < COVEY_LETTER_FETCH_ADD ? COVEY_OK
                                             : await_letter(w, number, COVEY_LETTER_ANSWERED);
    });
    if (status != COVEY_OK || verb < COVEY_LETTER_FETCH_ADD)
        return status;
    copy_frugally<S>(buffer, letter->data, verb == COVEY_LETTER_FETCH_ADD ? sizeof amount : amount);
    all.sync();
    if (all.me == 0)
        release(&letter->state, stage_of(number, COVEY_LETTER_STAGES));
    return COVEY_OK;
}

/* Returns once the letters so far need this rank's process no more. */
COVEY_DEVICE_FN covey_status see_off(window w)
{
    covey_u64 posted = w->outbox ? peek(&own_panel(w)->posted) : 0;
    return posted ? await_letter(w, posted - 1, COVEY_LETTER_ANSWERED) : COVEY_OK;
}

/* ---- What a call does, once it is checked ---- */

template <covey_scope S>
COVEY_DEVICE_FN covey_status move_far(window w, int verb, char *buffer, covey_u64 bytes, int peer,
                                      covey_u64 offset, int signal)
{
    for (covey_u64 done = 0;; done += COVEY_DEVICE_LETTER_BYTES) {
        bool is_last = bytes - done <= COVEY_DEVICE_LETTER_BYTES;
        covey_status status = mail<S>(w, verb, peer, offset + done,
                                      is_last ? bytes - done : COVEY_DEVICE_LETTER_BYTES,
                                      is_last ? signal : -1, buffer + done);
        if (is_last || status != COVEY_OK)
            return status;
    }
}

/* A put, with a signal unless that is -1, or a get. */
template <covey_scope S>
COVEY_DEVICE_FN covey_status move(window w, int verb, char *buffer, covey_u64 bytes, int peer,
                                  covey_u64 offset, int signal)
{
    team<S> all;
    const covey_device_part part = w->parts[peer];
    all.sync();
    if (!part.panel)
        return bytes || signal >= 0 ? move_far<S>(w, verb, buffer, bytes, peer, offset, signal)
                                    : COVEY_OK;
    bool puts = verb == COVEY_LETTER_PUT;
    copy<S>(puts ? part.base + offset : buffer, puts ? buffer : part.base + offset, bytes);
    all.sync();
    if (signal >= 0 && all.me == 0)
        raise(part, signal, offset);
    if (signal >= 0)
        all.sync();
    return COVEY_OK;
}

COVEY_DEVICE_FN covey_status atomic_add(window w, covey_u64 value, int peer, covey_u64 offset,
                                        covey_u64 *before)
{
    if (!w->parts[peer].panel)
        return mail<COVEY_THREAD>(w, before ? COVEY_LETTER_FETCH_ADD : COVEY_LETTER_ADD, peer,
                                  offset, value, -1, (char *)before);
    covey_u64 *word = (covey_u64 *)(w->parts[peer].base + offset);
    if (before)
        *before = fetch_add(word, value);
    else
        add(word, value);
    return COVEY_OK;
}

COVEY_DEVICE_FN covey_status flush(window w, int peer)
{
    fence();
    if (!w->outbox || (peer != COVEY_ALL_RANKS && w->parts[peer].panel))
        return COVEY_OK;
    return mail<COVEY_THREAD>(w, COVEY_LETTER_FLUSH, peer, 0, 0, -1, nullptr);
}

/* `check` is given the counter of each round that has come, and may end the barrier. */
template <class Check>
COVEY_DEVICE_FN covey_status barrier(window w, long timeout_ms, covey_u64 seal, Check check)
{
    covey_status status = flush(w, COVEY_ALL_RANKS);
    for (int round = 0; status == COVEY_OK && 1 << round < w->ranks; round++) {
        int ahead = (w->rank + (1 << round)) % w->ranks, counter = COVEY_SIGNALS + round;
        status = move<COVEY_THREAD>(w, COVEY_LETTER_PUT, nullptr, 0, ahead, seal, counter);
        if (status == COVEY_OK)
            status = await(w, counter, COVEY_DEVICE_TAKE, 1, timeout_ms);
        if (status == COVEY_OK)
            status = check(counter);
    }
    return status == COVEY_OK ? see_off(w) : status;
}

/* ---- Checks ---- */

COVEY_DEVICE_FN bool has_range(window w, int peer, covey_u64 offset, covey_u64 bytes)
{
    return peer >= 0 && peer < w->ranks && offset <= w->bytes && bytes <= w->bytes - offset;
}

COVEY_DEVICE_FN bool is_signal(int signal)
{
    return signal >= 0 && signal < COVEY_SIGNALS;
}

COVEY_DEVICE_FN covey_status refuse(window w)
{
    poke(&w->desk->misused, 1U);
    return COVEY_ERR_ARGUMENT;
}

} // namespace covey_detail

/* ---- The calls ---- */

/* A rank's part; NULL if there is no such rank, or only its proxy reaches it. */
COVEY_DEVICE_FN void *covey_device_pointer(const covey_device_window *w, int rank)
{
    return covey_detail::has_range(w, rank, 0, 0) ? w->parts[rank].base : nullptr;
}

/* The communicator's failure, if any. It reads the host's memory, so ask only now and then. */
COVEY_DEVICE_FN covey_status covey_device_status(const covey_device_window *w)
{
    return covey_detail::status_of(w);
}

/* A buffer may be anything that the threads can address, shared memory too, at any alignment. */
template <covey_scope S = COVEY_THREAD>
COVEY_DEVICE_FN covey_status covey_device_put(const covey_device_window *w, const void *send,
                                              covey_u64 bytes, int peer, covey_u64 offset)
{
    if (!covey_detail::has_range(w, peer, offset, bytes))
        return covey_detail::refuse(w);
    return covey_detail::move<S>(w, COVEY_LETTER_PUT, (char *)send, bytes, peer, offset, -1);
}

template <covey_scope S = COVEY_THREAD>
COVEY_DEVICE_FN covey_status covey_device_get(const covey_device_window *w, void *recv,
                                              covey_u64 bytes, int peer, covey_u64 offset)
{
    if (!covey_detail::has_range(w, peer, offset, bytes))
        return covey_detail::refuse(w);
    return covey_detail::move<S>(w, COVEY_LETTER_GET, (char *)recv, bytes, peer, offset, -1);
}

/* A signal also follows what the scope's threads have stored through the peer's pointer. */
template <covey_scope S = COVEY_THREAD>
COVEY_DEVICE_FN covey_status covey_device_put_signal(const covey_device_window *w, const void *send,
                                                     covey_u64 bytes, int peer, covey_u64 offset,
                                                     int signal)
{
    if (!covey_detail::has_range(w, peer, offset, bytes) || !covey_detail::is_signal(signal))
        return covey_detail::refuse(w);
    return covey_detail::move<S>(w, COVEY_LETTER_PUT, (char *)send, bytes, peer, offset, signal);
}

template <covey_scope S = COVEY_THREAD>
COVEY_DEVICE_FN covey_status covey_device_signal(const covey_device_window *w, int peer, int signal)
{
    return covey_device_put_signal<S>(w, nullptr, 0, peer, 0, signal);
}

/* Each thread that calls it adds. */
COVEY_DEVICE_FN covey_status covey_device_atomic_add(const covey_device_window *w, covey_u64 value,
                                                     int peer, covey_u64 offset,
                                                     covey_u64 *before = nullptr)
{
    if (!covey_detail::has_range(w, peer, offset, sizeof value) || offset % sizeof value)
        return covey_detail::refuse(w);
    return covey_detail::atomic_add(w, value, peer, offset, before);
}

/* This rank's counter. The thread then sees the data that came before those signals. */
COVEY_DEVICE_FN covey_status covey_device_read_signal(const covey_device_window *w, int signal,
                                                      covey_u64 *out)
{
    if (!covey_detail::is_signal(signal))
        return covey_detail::refuse(w);
    *out = covey_detail::acquire(&covey_detail::own_panel(w)->counters[signal].value);
    return COVEY_OK;
}

/* `timeout_ms` is as in covey_opts: 0 means the communicator's. A wait that passes it fails the
 * communicator. Any wait ends with the communicator's failure, or with COVEY_ERR_STALE. */
template <covey_scope S = COVEY_THREAD>
COVEY_DEVICE_FN covey_status covey_device_wait_signal(const covey_device_window *w, int signal,
                                                      covey_compare compare, covey_u64 value,
                                                      long timeout_ms = 0)
{
    if (!covey_detail::is_signal(signal) || (unsigned)compare > COVEY_GE)
        return covey_detail::refuse(w);
    return covey_detail::once<S>(
        [&] { return covey_detail::await(w, signal, compare, value, timeout_ms); });
}

template <covey_scope S = COVEY_THREAD>
COVEY_DEVICE_FN covey_status covey_device_take_signal(const covey_device_window *w, int signal,
                                                      covey_u64 n, long timeout_ms = 0)
{
    if (!covey_detail::is_signal(signal))
        return covey_detail::refuse(w);
    return covey_detail::once<S>(
        [&] { return covey_detail::await(w, signal, COVEY_DEVICE_TAKE, n, timeout_ms); });
}

/* It covers the calls of the scope's threads, and of those that they have synchronised with. */
template <covey_scope S = COVEY_THREAD>
COVEY_DEVICE_FN covey_status covey_device_flush(const covey_device_window *w,
                                                int peer = COVEY_ALL_RANKS)
{
    if (peer < COVEY_ALL_RANKS || peer >= w->ranks)
        return covey_detail::refuse(w);
    return covey_detail::once<S>([&] { return covey_detail::flush(w, peer); });
}

/* Between ranks, not blocks: one scope of each rank makes it. Each round has the deadline. */
template <covey_scope S = COVEY_THREAD>
COVEY_DEVICE_FN covey_status covey_device_barrier(const covey_device_window *w, long timeout_ms = 0)
{
    return covey_detail::once<S>(
        [&] { return covey_detail::barrier(w, timeout_ms, 0, [](int) { return COVEY_OK; }); });
}

#endif

#endif
