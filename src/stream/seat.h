/* What a rank keeps on its GPU for one communicator, and what keeps that alive.
 *
 * Ranks of one process use each other's memory, and graphs use it after the communicator is gone.
 * So the seats of a process form a crew, and go together, with the crew's last hold. */
#ifndef STREAM_SEAT_H
#define STREAM_SEAT_H

#include "device/device.h"
#include "stream/chain.h"
#include "stream/laps.h"
#include "stream/pantry.h"
#include "stream/pool.h"
#include "stream/stream.h"
#include "stream/watchdog.h"

/* How the ranks meet in a collective. The first four are COVEY_GPU_PATH's choices. */
enum path {
    PATH_AUTO,
    PATH_HOST,  /* on the host executor */
    PATH_TURNS, /* they take turns on a GPU, so streams wait for flags between kernels */
    PATH_PEER,  /* they run side by side, so one kernel polls the flags */
    PATH_MEET,  /* threads on one GPU meet on the host; separate graphs do as with PATH_PEER */
};

/* What all ranks share, in pinned memory. */
struct commons {
    _Atomic uint64_t verdict; /* on the large pools; see pool.c */
    struct outcome met;       /* of meetings */
    struct station {
        alignas(CACHE_PAIR) struct beacon beacon;
        alignas(CACHE_PAIR) struct rack rack; /* for PATH_TURNS */
        struct pool_offer large;
        _Atomic uint32_t growth;
    } stations[];
};

/* Kernels write these words too, so they cannot be _Atomic. */
#define SHARED_LOAD(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)
#define SHARED_STORE(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELEASE)

struct crew {
    struct list listed; /* among the process's crews */
    const void *key;
    _Atomic int holds;
    struct list seats;
    struct task farewell;

    pthread_mutex_t lock;              /* the rest, and what its holder launches */
    struct list tickets[SCRIPT_RANKS]; /* each rank's calls that wait for a meeting */
    struct chain chain;                /* of meetings */
    struct commons *commons;
    size_t commons_bytes;
};

struct seat {
    struct engine *engine;
    struct trace *trace;
    struct crew *crew;
    struct list in_crew;
    struct device *device;
    enum path path;
    bool has_housemates; /* other ranks live in this process */
    bool takes_turns;    /* another process of the communicator uses its GPU */
    char apart[160];     /* why its kernels cannot reach all ranks' memory, beside the network */
    void *side;          /* the stream for collectives that were given none */
    void *copier;        /* a stream that never waits for a flag */
    void *probe;         /* an event, to ask whether the device still works */

    void *_Atomic spare_event; /* for its next ticket */

    /* The issuing thread's. */
    struct tuner tuner;
    struct chain chain;
    void *known_stream;      /* the latest that a meeting followed */
    int free_side;           /* 1 + the side that the latest call between flags left free, or 0 */
    _Atomic bool has_graphs; /* some collective has been captured */
    _Atomic bool is_in_a_graph; /* or some message */
    _Atomic bool has_held_jobs; /* a stream may come to a collective from a job that has failed */
    _Atomic bool has_waited_at_home; /* it has housemates, and a stream of it has had to wait */
    _Atomic uint64_t last_detached;  /* the latest call between flags that has no request */

    /* Not for PATH_HOST. */
    struct commons *commons; /* the crew's */
    struct pools pools;
    struct watchdog watchdog;
    struct laps laps;

    /* Windows; see berth.h. */
    _Atomic bool has_windows;
    void *courier;         /* from the first on: the stream for calls that were given none */
    _Atomic int unwatched; /* those that may keep the GPU waiting with no call by the host */
    _Atomic int stalled;   /* those that are seen to wait */
    struct list berths;    /* under `lock` */

    struct pantry pantry;
    _Atomic int unsettled; /* requests that the helper has yet to end */
    _Atomic int afloat;    /* jobs that have neither a request nor a graph */
    _Atomic int in_flight; /* collectives among those two */
    _Atomic uint64_t
        logged[CALL_KIND_END][2]; /* size classes, without a narrow wire and with one */
    int64_t next_probe;           /* the helper's */
    bool lost;                    /* the helper's: the device has failed */

    pthread_mutex_t lock; /* the rest; never held across a call to the device */
    bool closed;
    struct list jobs; /* that the host executor has yet to get, in order */
    void *status_page;
};

static inline size_t commons_bytes(int ranks)
{
    return sizeof(struct commons) + (size_t)ranks * sizeof(struct station);
}

static inline struct station *seat_station(const struct seat *seat)
{
    return &seat->commons->stations[seat->trace->rank];
}

static inline bool call_awaits_signal(const struct call *call)
{
    return call->signature.kind == CALL_WAIT_SIGNAL || call->signature.kind == CALL_TAKE_SIGNAL;
}

/* A seat for PATH_HOST, with one hold. Seats with the same `key` share a crew. */
covey_status seat_open(struct engine *engine, const struct params *params, int ordinal,
                       const void *key, struct seat **out);
/* Undoes that, before the communicator exists. */
void seat_abandon(struct seat *seat);
/* For its crew: frees all that it has on the device. */
void seat_empty(struct seat *seat);

/* Finds or founds the crew, and takes a hold. */
covey_status crew_join(struct seat *seat, const void *key);
/* False once the seat is closed. The caller has a hold on the engine. */
bool seat_try_hold(struct seat *seat);
/* For those who have a hold already. */
void seat_hold(struct seat *seat);
/* Any thread may call it, since it leaves the freeing to the helper. */
void seat_drop(struct seat *seat);
/* For a thread that may wait for the device. */
void seat_drop_here(struct seat *seat);

/* Freeing waits for all streams of a device, and holds up other threads' launches. So a crew is
 * kept beyond its last hold while a stream may wait for work that this process has yet to launch.
 * This frees those whose time has come. A `thorough` sweep also goes ahead where a kernel or a
 * replay might be waiting unseen, which is for its caller to rule out. */
void crews_sweep(bool thorough);
/* Around such work, or the enqueuing of a wait for it. The first waits for a sweep under way. The
 * caller has a hold throughout. */
void crews_ban_sweeps(void);
void crews_lift_ban(void);

/* Other things whose freeing waits in that way. */
bool crews_begin_sweep(bool thorough);
void crews_end_sweep(void);

/* A hold that closing waits for. `counter` is `unsettled` or `afloat`. */
void seat_owe(struct seat *seat, _Atomic int *counter);
void seat_settle(struct seat *seat, _Atomic int *counter);

/* Keeps the seat, and `stream` unless it is NULL, for as long as the graph lasts. A failure
 * destroys the stream. */
covey_status seat_keep(struct seat *seat, const struct capture *capture, void *stream);

/* Fails the communicator with the last error, unless `status` is COVEY_OK. Gives what holds. */
covey_status seat_fail(struct seat *seat, covey_status status);

/* For the helper: whether the device has failed, so that nothing enqueued will ever run. */
bool seat_is_lost(struct seat *seat, int64_t now);

/* True once for each kind and power of two in size, if choices are logged. */
bool seat_should_log(struct seat *seat, const struct signature *signature);
void seat_log(const struct seat *seat, const struct signature *signature, const char *how);

#endif
