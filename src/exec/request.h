/* A call on its way. Whichever thread brings a request to its end calls request_finish, with no
 * lock held, and does not touch it afterwards. A blocking call's request lives on the caller's
 * stack. */
#ifndef EXEC_REQUEST_H
#define EXEC_REQUEST_H

#include "base/list.h"
#include "exec/stage.h"
#include "link/post.h"
#include "member/watch.h"

struct engine;
struct seat;

enum request_state { REQUEST_ENDED, REQUEST_RUNNING, REQUEST_RUNNING_NOTIFY };

/* How far a message or a one-sided call has come. */
struct transfer {
    struct list pending; /* in the mailbox's list of all its requests */
    uint64_t id;         /* the sender's number for it */
    size_t done;         /* elements */
    int peer;            /* ANY_PEER until a receive from anyone is matched */
    uint8_t leg, round;  /* of a call that walks; see walk.c */
    bool has_dealt;
    bool has_parcel; /* of an eager message that is matched but not yet copied out */
    struct parcel parcel;
    struct batches batches; /* without a stage, the whole message is one */
    struct stall stall;
};

/* A request's place in the recorder, which its end closes. Zeroes are none. */
struct logged {
    struct flight *flight;
    uint8_t meter;
    bool is_open;
};

struct covey_request {
    struct call call;
    struct engine *engine;
    struct list node; /* in the one queue where it waits */
    _Atomic int state;
    covey_status status;
    int left_peer;       /* whose clean leave failed this request alone, or -1 */
    _Atomic bool blocks; /* a caller is waiting for it right now */
    bool persistent;
    bool awaited;  /* a blocking call's: its issuer waits for it right after the launch */
    bool detached; /* nobody has its handle, so it is freed when it ends */
    void (*notify)(void *, covey_status);
    void *notify_argument;
    struct seat *seat;       /* the rank's place on a GPU, if it has one; see stream/stream.h */
    void *stream;            /* the caller's */
    const void *far_scale;   /* COVEY_PREMUL_SUM's factor, if it is in device memory */
    covey_dtype scale_dtype; /* the type in which the caller gave that factor */
    uint64_t seed;           /* a narrow wire's, to which the call's adds one of these: */
    const uint64_t *near_offset, *far_offset; /* in host or in device memory */
    struct logged logged;
    struct transfer transfer;
    struct extent tables[]; /* copies of the call's, and then of its details */
};

void request_init(covey_request *request, struct engine *engine, const struct call *call);

/* On the heap, with its own copy of the call's tables and a hold on the engine and on any window.
 * NULL if memory is short. */
covey_request *request_new(struct engine *engine, const struct call *call);
/* The same, for the call of another request, with its stream, its factor and its seed. */
covey_request *request_copy(const covey_request *request);
void request_delete(covey_request *request);

static inline covey_request *request_first(const struct list *list)
{
    return list_empty(list) ? NULL : CONTAINER(list->next, covey_request, node);
}

static inline void request_move(covey_request *request, struct list *list)
{
    list_remove(&request->node);
    list_append(list, &request->node);
}

static inline bool request_running(const covey_request *request)
{
    return atomic_load_explicit(&request->state, memory_order_acquire) != REQUEST_ENDED;
}

/* Its notice may free it, so a caller who still needs it must not be the one to end it. */
static inline bool request_has_notice(const covey_request *request)
{
    return atomic_load(&request->state) == REQUEST_RUNNING_NOTIFY;
}

static inline void request_read_seed(covey_request *request)
{
    if (request->near_offset)
        request->call.seed = request->seed + *request->near_offset;
}

/* Comes before the request is handed to an executor. False if it is running already. */
bool request_begin(covey_request *request);

/* A `status` other than COVEY_OK is the communicator's failure or COVEY_ERR_STALE, unless
 * `left_peer` is set. The caller has a hold on the engine. */
void request_finish(covey_request *request, covey_status status);

/* The status of a request that has ended. A failure becomes this thread's last error. */
covey_status request_result(const covey_request *request);

/* False if the request has a notice already. */
bool request_notify(covey_request *request, void (*notify)(void *, covey_status), void *argument);

#endif
