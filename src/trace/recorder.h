/* The flight recorder: one rank's latest calls on one communicator, and meters of them all.
 *
 * A call that has not ended is never overwritten. Only whoever runs a call writes its flight, and
 * any thread may read at any time, so nothing here locks, waits or allocates. */
#ifndef TRACE_RECORDER_H
#define TRACE_RECORDER_H

#include <pthread.h>

#include "base/ticks.h"
#include "trace/dump.h"

union flight_state {
    struct {
        uint8_t stage, flags, meter, status;
        int32_t peer : 20;    /* of a message, or whom a collective waits for; else -1 */
        uint32_t origin : 12; /* see origins.h */
    };
    uint64_t word;
};

/* In a register: field by field it would go through memory, and its reading back would stall. */
static ALWAYS_INLINE union flight_state flight_state_of(enum dump_stage stage, unsigned flags,
                                                        uint8_t meter, int peer, unsigned origin)
{
    return (union flight_state){.word = stage | flags << 8 | (uint64_t)meter << 16 |
                                        ((uint64_t)peer & 0xFFFFF) << 32 | (uint64_t)origin << 52};
}

/* One call. Times are ticks, and one that is 0 is the same as the one before it. */
struct flight {
    _Atomic uint64_t issued;         /* 0 while the flight is empty or being filled */
    _Atomic uint64_t started, ended; /* the latter, while it runs: when it last got further */
    _Atomic uint64_t sequence, count, manner, bytes;
    _Atomic uint64_t state;
};

/* So that a flood of one kind leaves the others' past alone. */
enum ring_name {
    RING_COLLECTIVES, /* one thread at a time issues them */
    RING_REPLAYS,     /* those that graphs run between flags */
    RING_TRANSFERS,   /* messages and one-sided calls */
    RING_AT_ONCE,     /* those that need no request, of the first thread to make one */
    RINGS
};

/* A locked instruction would cost more than all the rest, so a writer who is alone does without. */
enum company { ALONE, AMONG_OTHERS };

struct meter {
    _Atomic uint64_t key; /* the algorithm's name, the link and the kind; 0 while it is free */
    struct {
        _Atomic uint64_t calls, bytes, ticks;
    } sums[2]; /* by company */
    _Atomic uint64_t failures;
};

#define METERS 128
#define NO_METER 0

struct recorder {
    size_t mask; /* a ring's length less one, or 0 if nothing is recorded */
    struct ring {
        _Atomic uint64_t next;
        _Atomic uint64_t stamp, streak; /* see ring_stamp */
        struct flight *flights;
    } rings[RINGS];
    struct meter *meters;
    _Atomic uintptr_t owner;                /* of RING_AT_ONCE */
    _Atomic uint8_t at_once[CALL_KIND_END]; /* the meter of each kind there */
    _Atomic uint64_t turns; /* the collectives that the GPU has finished between flags */
};

/* What a flight begins with. */
struct takeoff {
    const struct signature *signature;
    uint64_t bytes;
    union flight_state state;
};

/* `length` is rounded up to a power of two. */
covey_status recorder_init(struct recorder *recorder, int length);
void recorder_destroy(struct recorder *recorder);

/* The algorithm of all that goes by a mailbox. */
extern const char recorder_mail[];

/* `algorithm` is a constant string, and is known by its address. NO_METER once all are taken. */
uint8_t recorder_meter(struct recorder *recorder, enum call_kind kind, const char *algorithm,
                       enum dump_link link);
/* False if that meter is free. */
bool recorder_read_meter(const struct recorder *recorder, size_t index, const struct sync *sync,
                         struct dump_meter *out);
/* False if the flight is empty, or is being written. */
bool flight_read(const struct flight *flight, const struct sync *sync, struct dump_call *out);

#define FLIGHT_SET(word, value) atomic_store_explicit(&(word), value, memory_order_release)
#define FLIGHT_GET(word) atomic_load_explicit(&(word), memory_order_acquire)

static ALWAYS_INLINE uint64_t add_up(_Atomic uint64_t *sum, uint64_t more, enum company company)
{
    if (company == AMONG_OTHERS)
        return atomic_fetch_add_explicit(sum, more, memory_order_relaxed);
    uint64_t before = atomic_load_explicit(sum, memory_order_relaxed);
    atomic_store_explicit(sum, before + more, memory_order_relaxed);
    return before;
}

static ALWAYS_INLINE union flight_state flight_state(const struct flight *flight)
{
    return (union flight_state){.word = FLIGHT_GET(flight->state)};
}

/* A call of more bytes than this is timed, whether it has waited or not. */
#define BRIEF_BYTES (4 * KIB)

#define BURST_CALLS 256
#define BURST_GAP 8192 /* ticks, so a few microseconds */

static ALWAYS_INLINE bool ring_is_in_burst(const struct ring *ring)
{
    return FLIGHT_GET(ring->streak) > BURST_CALLS;
}

/* Reading the time is most of the cost, and matters only where calls follow each other closely. So
 * in a long burst of small ones, three in four take the time of the call before. */
static ALWAYS_INLINE uint64_t ring_stamp(struct ring *ring, enum company company, uint64_t bytes)
{
    if (company == AMONG_OTHERS)
        return ticks_now();
    uint64_t before = FLIGHT_GET(ring->stamp), streak = FLIGHT_GET(ring->streak) + 1;
    bool is_small = bytes <= BRIEF_BYTES;
    uint64_t now = is_small && streak > BURST_CALLS && streak % 4 ? before + 1 : ticks_now();
    FLIGHT_SET(ring->stamp, now);
    FLIGHT_SET(ring->streak, is_small && now - before < BURST_GAP ? streak : 0);
    return now;
}

/* NULL if nothing is recorded, or the ring is full of calls that have not ended. All that follows
 * accepts NULL. */
static ALWAYS_INLINE struct flight *recorder_open(struct recorder *recorder, enum ring_name name,
                                                  enum company company, struct takeoff takeoff)
{
    enum { TRIES = 64 };
    struct ring *ring = &recorder->rings[name];
    for (int try = 0; LIKELY(recorder->mask) && try < TRIES; try++) {
        struct flight *flight = &ring->flights[add_up(&ring->next, 1, company) & recorder->mask];
        if (UNLIKELY(stage_is_open(flight_state(flight).stage)))
            continue;
        FLIGHT_SET(flight->issued, 0);
        FLIGHT_SET(flight->started, 0);
        FLIGHT_SET(flight->ended, 0);
        FLIGHT_SET(flight->sequence, takeoff.signature->sequence);
        FLIGHT_SET(flight->count, takeoff.signature->count);
        FLIGHT_SET(flight->manner, takeoff.signature->manner);
        FLIGHT_SET(flight->bytes, takeoff.bytes);
        FLIGHT_SET(flight->state, takeoff.state.word);
        FLIGHT_SET(flight->issued, ring_stamp(ring, company, takeoff.bytes));
        return flight;
    }
    return NULL;
}

/* The turn of a call that was queued has come. */
void flight_start(struct flight *flight, uint8_t meter, bool is_timed);

/* For a collective of a burst that turns out not to be brief. */
static ALWAYS_INLINE void recorder_time_after_all(struct recorder *recorder, struct flight *flight)
{
    if (flight && ring_is_in_burst(&recorder->rings[RING_COLLECTIVES]))
        FLIGHT_SET(flight->started, ticks_now());
}

/* For a look at a call that waits. */
void flight_note_wait(struct flight *flight, int peer, bool blocks, bool has_moved);

/* Ends a call and counts it, even one that has no flight. `ended` may be 0 for a brief one. */
static ALWAYS_INLINE void recorder_close(struct recorder *recorder, struct flight *flight,
                                         enum company company, uint8_t meter, uint64_t bytes,
                                         uint64_t ended)
{
    if (UNLIKELY(!recorder->mask))
        return;
    __auto_type sums = &recorder->meters[meter].sums[company];
    add_up(&sums->calls, 1, company);
    add_up(&sums->bytes, bytes, company);
    if (UNLIKELY(!flight))
        return;
    if (ended) {
        uint64_t started =
            FLIGHT_GET(flight->started) ? FLIGHT_GET(flight->started) : FLIGHT_GET(flight->issued);
        add_up(&sums->ticks, ended > started ? ended - started : 0, company);
        FLIGHT_SET(flight->ended, ended);
    }
    FLIGHT_SET(flight->state, (FLIGHT_GET(flight->state) & ~UINT64_C(0xFF)) | STAGE_DONE);
}

/* The same for a call that has failed. */
void recorder_fail(struct recorder *recorder, struct flight *flight, uint8_t meter,
                   covey_status status);
/* Either of the two, now, and among others. */
void recorder_end(struct recorder *recorder, struct flight *flight, uint8_t meter, uint64_t bytes,
                  covey_status status);

/* A message or a one-sided call that needs no request. The flight is to be landed or cancelled. */
struct hop {
    struct flight *flight;
    uint8_t meter;
    bool is_alone;
};

struct hop recorder_hop_slowly(struct recorder *recorder, const struct signature *signature,
                               uint64_t bytes, int peer);

static ALWAYS_INLINE struct takeoff hop_takeoff(const struct signature *signature, uint64_t bytes,
                                                uint8_t meter, int peer)
{
    return (struct takeoff){signature, bytes, flight_state_of(STAGE_RUNNING, 0, meter, peer, 0)};
}

static ALWAYS_INLINE struct hop
recorder_hop(struct recorder *recorder, const struct signature *signature, uint64_t bytes, int peer)
{
    uint8_t meter = FLIGHT_GET(recorder->at_once[signature->kind]);
    if (!recorder->mask)
        return (struct hop){0};
    if (UNLIKELY(!meter || FLIGHT_GET(recorder->owner) != (uintptr_t)pthread_self()))
        return recorder_hop_slowly(recorder, signature, bytes, peer);
    struct takeoff takeoff = hop_takeoff(signature, bytes, meter, peer);
    return (struct hop){recorder_open(recorder, RING_AT_ONCE, ALONE, takeoff), meter, true};
}

static ALWAYS_INLINE void recorder_land(struct recorder *recorder, struct hop hop, uint64_t bytes,
                                        bool is_brief)
{
    uint64_t ended = is_brief ? 0 : ticks_now();
    if (LIKELY(hop.is_alone))
        recorder_close(recorder, hop.flight, ALONE, hop.meter, bytes, ended);
    else
        recorder_close(recorder, hop.flight, AMONG_OTHERS, hop.meter, bytes, ended);
}

static inline void flight_cancel(struct flight *flight)
{
    if (flight) {
        FLIGHT_SET(flight->issued, 0);
        FLIGHT_SET(flight->state, 0);
    }
}

#endif
