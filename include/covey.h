/* Covey: collective communication on host and CUDA memory.
 *
 * Handles are opaque. Counts are elements, 64-bit. Enums may grow. `opts` or `out` comes last, and
 * `out` changes only on success. No call exits, aborts or installs a signal handler.
 *
 * Collectives on a communicator run in the order of issue, and one thread at a time issues them.
 * Everything else is thread-safe. Every collective takes a sequence number, an empty or a refused
 * one too, and a rank never returns success with data from a call that differed from its own.
 *
 * A mismatch, a timeout or a lost peer fails the communicator for good. After that, outputs and
 * in-place inputs are undefined; other inputs are never changed. A collective can succeed on some
 * ranks and fail on others. In a forked child every handle is stale.
 *
 * Reductions follow the canonical order: a balanced tree that pairs ranks (0,1), (2,3), ..., while
 * an odd one moves up unchanged. Floats narrower than 32 bits accumulate in float32 and are rounded
 * once, to nearest even. Across machines that order holds only with `reproducible`; without it all
 * ranks still get the same bits, but the order may depend on the count and the layout. A narrow
 * `wire` rounds all data stochastically, a rank's own too, and leaves all ranks with equal values.
 */
#ifndef COVEY_H
#define COVEY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

#define COVEY_VERSION_MAJOR 1
#define COVEY_VERSION_MINOR 0
#define COVEY_VERSION_PATCH 0

typedef struct covey_comm covey_comm;
typedef struct covey_request covey_request;
typedef struct covey_window covey_window;
typedef struct covey_device_window covey_device_window;

/* ---- Statuses ---- */

typedef enum covey_status {
    COVEY_OK = 0,
    COVEY_PENDING = 1,       /* not finished yet: no error */
    COVEY_ERR_ARGUMENT = 2,  /* refused before anything was sent; does not fail the communicator */
    COVEY_ERR_MISMATCH = 3,  /* ranks made different calls, or hold different settings */
    COVEY_ERR_TIMEOUT = 4,   /* a live rank did not take part in time */
    COVEY_ERR_PEER_LOST = 5, /* a rank died, left, froze or was cut off */
    COVEY_ERR_REVOKED = 6,
    COVEY_ERR_STALE = 7, /* the handle outlived its communicator */
    COVEY_ERR_NO_QUORUM = 8,
    COVEY_ERR_UNSUPPORTED = 9,
    COVEY_ERR_NO_MEMORY = 10,
    COVEY_ERR_SYSTEM = 11
} covey_status;

/* This thread's last failure, in a sentence that names the cause. */
const char *covey_last_error(void);
/* The enumerator's own name, such as "COVEY_ERR_TIMEOUT". */
const char *covey_status_name(covey_status status);
/* The library's version: major * 10000 + minor * 100 + patch. */
uint32_t covey_version(void);

/* ---- Types and operators ---- */

typedef enum covey_dtype {
    COVEY_INT8 = 1,
    COVEY_UINT8 = 2,
    COVEY_INT16 = 3,
    COVEY_UINT16 = 4,
    COVEY_INT32 = 5,
    COVEY_UINT32 = 6,
    COVEY_INT64 = 7,
    COVEY_UINT64 = 8,
    COVEY_FLOAT16 = 9,
    COVEY_BFLOAT16 = 10,
    COVEY_FLOAT32 = 11,
    COVEY_FLOAT64 = 12,
    COVEY_FLOAT8_E4M3 = 13, /* no infinity; results saturate at 448 */
    COVEY_FLOAT8_E5M2 = 14, /* finite results saturate at 57344; an infinity stays one */
    COVEY_BOOL = 15         /* one byte; reductions read any nonzero as true and write 0 or 1 */
} covey_dtype;

/* Integers wrap. Min and max propagate NaN and put -0 below +0. On COVEY_BOOL, sum and max mean
 * or, product and min mean and. */
typedef enum covey_op {
    COVEY_SUM = 0,
    COVEY_PROD = 1,
    COVEY_MIN = 2,
    COVEY_MAX = 3,
    COVEY_AVG = 4,        /* the sum, divided by the ranks (integers: toward zero); not on bool */
    COVEY_PREMUL_SUM = 5, /* each rank's input times its own covey_opts.scale; not on bool */
    COVEY_AND = 6,        /* the bitwise three: integers and bool only */
    COVEY_OR = 7,
    COVEY_XOR = 8
} covey_op;

/* ---- Options ---- */

/* Both option structs are copied, grow at the end and have no hidden padding; an unknown field that
 * is not zero gives COVEY_ERR_UNSUPPORTED. Zero, like a NULL struct, means the parent's value, or
 * else the default. C passes COVEY_OPTS(.timeout_ms = 500); C++ starts from COVEY_OPTS_INIT. */
#define COVEY_CONFIG(...) (&(covey_config){.struct_size = sizeof(covey_config), __VA_ARGS__})
#define COVEY_OPTS(...) (&(covey_opts){.struct_size = sizeof(covey_opts), __VA_ARGS__})
/* clang-format off */
#define COVEY_CONFIG_INIT {sizeof(covey_config), NULL, 0, 0, 0}
#define COVEY_OPTS_INIT {sizeof(covey_opts), NULL, NULL, 0, NULL, 0, 0, 0, 0, 0, NULL, NULL, NULL}
/* clang-format on */

#define COVEY_HOST 1
#define COVEY_CUDA(ordinal) (0x100 + (ordinal))
#define COVEY_NEVER (-1)
#define COVEY_OFF (-1)
#define COVEY_NO_COLOR (-1)

/* `name`, `timeout_ms` and `device` may differ between ranks. */
typedef struct covey_config {
    size_t struct_size;
    const char *name;     /* shown in errors and traces; at most 255 bytes */
    int64_t timeout_ms;   /* deadline of each operation, or COVEY_NEVER; 10 minutes by default */
    int32_t device;       /* where this rank's buffers live: COVEY_HOST or COVEY_CUDA(n) */
    int32_t reproducible; /* 1 or COVEY_OFF: the canonical order across machines too */
} covey_config;

/* A call returns once its result is in place, unless `request` or `stream` is given. With a stream,
 * COVEY_OK means enqueued, and covey_comm_status gives the outcome; with a request too, the request
 * ends when the stream's operation does. Without a stream, device buffers are ordered on the legacy
 * stream. */
typedef struct covey_opts {
    size_t struct_size;
    covey_request **request; /* return COVEY_OK at once; finish with covey_test or covey_wait */
    void *stream;       /* a CUDA stream: return once enqueued (CU_STREAM_LEGACY for stream 0) */
    int64_t timeout_ms; /* this operation's deadline, counted from when its turn comes */
    const void *scale;  /* COVEY_PREMUL_SUM's factor: a float for floats of up to 32 bits, and
                           else an element of the call's type. Read at the call from host memory,
                           at execution from device memory. Any other call refuses it */
    uint64_t seed;      /* for the stochastic rounding that `wire` brings; give each call its own */
    int32_t wire;       /* a narrower covey_dtype for an allreduce, reduce-scatter, all-gather or
                           all-to-all to travel in: for float32 any narrower float, and for
                           bfloat16 a float8. The op is a sum or an average */
    int32_t persistent; /* only prepare *request; run it, again and again, with covey_start */
    uint64_t shape;     /* a digest of what count and type leave open, such as a tensor's shape. A
                           difference is a mismatch, missed once in 32767 times. The uneven forms
                           and messages ignore it */
    uint64_t flags;     /* the bits below */
    covey_window *window; /* holds a collective's buffers on all ranks; see "Windows" */
    const char *origin;   /* where the call was made, such as "train.py:41 in step", for the flight
                             recorder. A process keeps about 4000 texts, and 255 bytes of each */
    const uint64_t *seed_offset; /* is added to `seed`. Read at the call and at each covey_start
                                    from host memory, at execution from device memory */
} covey_opts;

#define COVEY_SCALE_IS_ELEMENT 1U /* `scale` has the call's type even if that is a narrow float */

/* ---- Communicators ---- */

/* Ranks are processes or threads: at most 131072, and 1024 on one machine. Making a communicator
 * waits for all of them, under its deadline. */

/* All ranks of the job that `covey run`, mpirun, srun or torchrun started, or that RANK,
 * WORLD_SIZE, COVEY_ADDR (host:port) and COVEY_SECRET describe. With no launcher: a communicator of
 * one rank. */
covey_status covey_comm_from_env(const covey_config *config, covey_comm **out);

/* Joins ranks that were started apart, such as trainers and inference servers. Rank 0 listens at
 * `address` (host:port), and admits only those who know `secret`. With `localhost` or a loopback
 * address, nothing listens on the network. */
covey_status covey_comm_from_address(const char *address, const char *secret, int rank, int size,
                                     const covey_config *config, covey_comm **out);

/* A fresh address and secret in plain bytes, for one communicator. Any process may make one and
 * hand it to the ranks. They meet in that process, which listens, and must live, until they have.
 */
typedef struct covey_id {
    unsigned char bytes[128];
} covey_id;

covey_status covey_id_make(covey_id *out);
covey_status covey_comm_from_id(const covey_id *id, int rank, int size, const covey_config *config,
                                covey_comm **out);

/* A key-value store that all ranks reach, such as PyTorch's. It is copied and grows as the option
 * structs do. Keys are strings of under 600 bytes, and values are under 1 KiB. A callback fails
 * with any error status. Covey cannot interrupt one, so the store must bound its own I/O. They run
 * on the caller's thread, or in a group on one thread per rank, and never after the call is over.
 */
typedef struct covey_store {
    size_t struct_size;
    void *context;
    /* Replaces any value that the key has. */
    covey_status (*set)(void *context, const char *key, const void *value, size_t bytes);
    /* `*bytes` is the room at `value`, and becomes the value's full length. COVEY_PENDING if there
     * is no such key. It may first wait up to `wait_ms` for one; if it does not, it is polled. */
    covey_status (*get)(void *context, const char *key, int64_t wait_ms, void *value,
                        size_t *bytes);
    /* Optional: why the callback that this thread just made has failed. */
    const char *(*error)(void *context);
} covey_store;

#define COVEY_STORE(...) (&(covey_store){.struct_size = sizeof(covey_store), __VA_ARGS__})
/* clang-format off */
#define COVEY_STORE_INIT {sizeof(covey_store), NULL, NULL, NULL, NULL}
/* clang-format on */

/* Rank 0 passes an id through keys that begin with `prefix` (at most 512 bytes, or NULL). A prefix
 * serves one communicator at a time, and any number in a row. Whoever can read the store can join,
 * unless the ranks also have COVEY_SECRET. */
covey_status covey_comm_from_store(const covey_store *store, const char *prefix, int rank, int size,
                                   const covey_config *config, covey_comm **out);

/* A collective. Ranks of one `color` form a communicator, ordered by `key` and then by their rank
 * in `comm`. COVEY_NO_COLOR gives NULL. The child does not depend on its parent. */
covey_status covey_comm_split(covey_comm *comm, int color, int key, const covey_config *config,
                              covey_comm **out);

/* Needs no call by any peer, and fails only those calls of theirs that still need this rank. It
 * waits up to 10 s for the network to deliver what this rank has sent. Pending requests end with
 * COVEY_ERR_STALE and must still be freed. NULL is accepted. */
covey_status covey_comm_destroy(covey_comm *comm);

/* Both give -1 for NULL. */
int covey_rank(const covey_comm *comm);
int covey_size(const covey_comm *comm);
/* 1 if covey_comm_from_env gave `comm` to a process that has COVEY_NEWCOMER on, so that its peers
 * are already at work. Otherwise 0, for NULL too. */
int covey_is_newcomer(const covey_comm *comm);

/* COVEY_OK, or the failure that ended the communicator, which also becomes the last error. */
covey_status covey_comm_status(covey_comm *comm);
/* The same status where a kernel can read it, to skip an optimiser step after a failure. The word
 * lives as long as the communicator. */
covey_status covey_comm_status_word(covey_comm *comm, const volatile uint32_t **out);

/* What this rank's side of a communicator holds at the moment. It grows as the option structs do,
 * and no more than its `struct_size` is written. */
typedef struct covey_usage {
    size_t struct_size;
    uint64_t device_bytes; /* of GPU memory */
    int32_t busy;          /* a request, or a call on a stream, may still wait for a peer */
    int32_t captured;      /* a call has been captured, so a graph may depend on that memory */
} covey_usage;

/* clang-format off */
#define COVEY_USAGE_INIT {sizeof(covey_usage), 0, 0, 0}
/* clang-format on */

/* Works on a failed communicator too, and waits for nothing, not even for the GPU's driver. */
covey_status covey_comm_usage(covey_comm *comm, covey_usage *out);

/* Waits until this rank's requests and its calls on streams have ended, replayed collectives among
 * them, and gives the communicator's status. It is no collective. */
covey_status covey_comm_flush(covey_comm *comm);

/* ---- Recovery ---- */

typedef enum covey_health {
    COVEY_ALIVE = 0,
    COVEY_DEAD = 1,   /* its process is gone, or it has left the communicator */
    COVEY_SILENT = 2, /* it shows no sign of life: frozen or cut off */
    COVEY_ABSENT = 3  /* alive, but not making the call that this rank waits in or timed out in */
} covey_health;

/* Works on a failed communicator too. It may wait about a second for a rank that does not answer.
 */
covey_status covey_rank_health(covey_comm *comm, int rank, covey_health *out);

/* Fails the communicator on every rank and ends all its waits, except those of agree and shrink.
 * Any thread may call it. An earlier failure stays the one that is reported. */
covey_status covey_comm_revoke(covey_comm *comm);
/* Revokes and destroys. NULL is accepted. */
covey_status covey_comm_abort(covey_comm *comm);

/* The next three give the same answer to all ranks that go on, whoever dies or freezes meanwhile.
 * A rank makes one of them at a time. Agree and shrink never wait for dead ranks, and leave silent
 * ones behind only by a majority of those that are neither dead nor excluded; without one, and on a
 * rank that was left behind, they give COVEY_ERR_NO_QUORUM. A live rank that does not make the call
 * gives COVEY_ERR_TIMEOUT. After either error they may be called again. */

/* A collective that also works after a failure. Gives the bitwise AND of the survivors' `flags`,
 * such as whether a step succeeded on all of them. After a failure, a rank that is in shrink counts
 * as 0; before one, that is a mismatch. */
covey_status covey_comm_agree(covey_comm *comm, uint64_t flags, uint64_t *out);

/* Called by those who stay. Drops every rank that any of them has in `excluded`, and every lost
 * rank; the order of the rest is kept. To exclude a rank is the caller's word that it will not go
 * on. Collectives in flight are finished first; revoke before, to abandon them. A communicator has
 * one such successor at most, then refuses these three calls, and must still be destroyed. */
covey_status covey_comm_shrink(covey_comm *comm, const int *excluded, int n_excluded,
                               const covey_config *config, covey_comm **out);

/* A collective. `comm` must be healthy. Makes a communicator of these ranks, with their numbers,
 * and `newcomers` more after them. Only rank 0 uses `id`, a fresh one that the newcomers give to
 * covey_comm_from_id. If it is NULL, the newcomers are those that wait in covey_comm_from_env with
 * COVEY_NEWCOMER on, as the replacements of `covey run --restart` do. If they do not come in time,
 * `comm` stays usable. A grow that fails spends its id too. */
covey_status covey_comm_grow(covey_comm *comm, const covey_id *id, int newcomers,
                             const covey_config *config, covey_comm **out);

/* ---- Collectives ---- */

/* `count` is per rank where the buffers differ in size. Buffers need only their element's
 * alignment. They may not overlap, except in the in-place form that each call names. A buffer that
 * a rank does not use, or that is empty, may be NULL. */

/* In place: send == recv. */
covey_status covey_allreduce(covey_comm *comm, const void *send, void *recv, size_t count,
                             covey_dtype dtype, covey_op op, const covey_opts *opts);
/* Only the root uses `recv`. In place: send == recv. */
covey_status covey_reduce(covey_comm *comm, const void *send, void *recv, size_t count,
                          covey_dtype dtype, covey_op op, int root, const covey_opts *opts);
/* Only the root uses `send`. In place: send == recv. */
covey_status covey_broadcast(covey_comm *comm, const void *send, void *recv, size_t count,
                             covey_dtype dtype, int root, const covey_opts *opts);
/* Rank r gets the reduction of everyone's block r. In place: recv == send + rank * count. */
covey_status covey_reduce_scatter(covey_comm *comm, const void *send, void *recv, size_t count,
                                  covey_dtype dtype, covey_op op, const covey_opts *opts);
/* In place: send == recv + rank * count. */
covey_status covey_allgather(covey_comm *comm, const void *send, void *recv, size_t count,
                             covey_dtype dtype, const covey_opts *opts);
/* Only the root uses `recv`. In place: send == recv + root * count. */
covey_status covey_gather(covey_comm *comm, const void *send, void *recv, size_t count,
                          covey_dtype dtype, int root, const covey_opts *opts);
/* Only the root uses `send`. In place: recv == send + root * count. */
covey_status covey_scatter(covey_comm *comm, const void *send, void *recv, size_t count,
                           covey_dtype dtype, int root, const covey_opts *opts);
/* Block r of `send` goes to rank r. In place: send == recv. */
covey_status covey_alltoall(covey_comm *comm, const void *send, void *recv, size_t count,
                            covey_dtype dtype, const covey_opts *opts);
covey_status covey_barrier(covey_comm *comm, const covey_opts *opts);

/* The uneven forms. Rank r's block has counts[r] elements and starts offsets[r] elements into its
 * buffer; NULL offsets pack the blocks in rank order. The arrays are copied by the call. Blocks
 * that are written may not overlap. In place, the single buffer is this rank's own block. */

/* `counts` is the same on every rank. */
covey_status covey_reduce_scatterv(covey_comm *comm, const void *send, void *recv,
                                   const size_t *counts, const size_t *offsets, covey_dtype dtype,
                                   covey_op op, const covey_opts *opts);
/* `counts` is the same on every rank. */
covey_status covey_allgatherv(covey_comm *comm, const void *send, void *recv, const size_t *counts,
                              const size_t *offsets, covey_dtype dtype, const covey_opts *opts);
/* Only the root uses `recv`, `counts` and `offsets`. */
covey_status covey_gatherv(covey_comm *comm, const void *send, size_t count, void *recv,
                           const size_t *counts, const size_t *offsets, covey_dtype dtype, int root,
                           const covey_opts *opts);
/* Only the root uses `send`, `counts` and `offsets`. */
covey_status covey_scatterv(covey_comm *comm, const void *send, const size_t *counts,
                            const size_t *offsets, void *recv, size_t count, covey_dtype dtype,
                            int root, const covey_opts *opts);
/* In place: send == recv, with the same blocks on both sides. */
covey_status covey_alltoallv(covey_comm *comm, const void *send, const size_t *send_counts,
                             const size_t *send_offsets, void *recv, const size_t *recv_counts,
                             const size_t *recv_offsets, covey_dtype dtype, const covey_opts *opts);

/* ---- Messages ---- */

/* Messages match by peer and tag (0 or more), in order, outside the sequence of collectives. Count
 * and type must be equal on both sides. An unmatched message holds up no other. A send may wait for
 * its receive, so opposing calls, and a rank's message to itself, go in a group. */
covey_status covey_send(covey_comm *comm, const void *send, size_t count, covey_dtype dtype,
                        int peer, int tag, const covey_opts *opts);
covey_status covey_recv(covey_comm *comm, void *recv, size_t count, covey_dtype dtype, int peer,
                        int tag, const covey_opts *opts);
/* Receives from whichever rank sends `tag`. `source`, if not NULL, is host memory that gets the
 * sender's rank when the receive ends. */
covey_status covey_recv_any(covey_comm *comm, void *recv, size_t count, covey_dtype dtype,
                            int *source, int tag, const covey_opts *opts);

/* ---- Windows ---- */

/* A window is memory of the same size on every rank, which the others write and read with no call
 * by its owner. Beside each rank's part lie COVEY_SIGNALS 64-bit counters, which start at 0.
 * Offsets and sizes are bytes. docs/windows.md has the whole of the ordering rules.
 *
 * Making a window is a collective. If it is refused on any rank, or the sizes differ, all ranks get
 * the error and the communicator stays usable. One that is made in a group exists from its end on.
 * Once its communicator is destroyed, aborted or shrunk, a window gives COVEY_ERR_STALE. This
 * rank's part stays in place until the window is freed.
 *
 * With covey_opts.window, a collective works straight on the peers' parts where it can. All ranks
 * then pass the same window, and it holds, at any offset: both buffers of an allreduce; `recv` of
 * an allgather; and `send` of a reduce_scatter, a broadcast or an alltoall that is not in place.
 * The other collectives ignore it. */

#define COVEY_SIGNALS 1024
#define COVEY_ALL_RANKS (-1)

typedef enum covey_compare {
    COVEY_EQ = 0,
    COVEY_NE = 1,
    COVEY_LT = 2,
    COVEY_LE = 3,
    COVEY_GT = 4,
    COVEY_GE = 5
} covey_compare;

/* Zeroed memory on each rank's device, aligned to at least 256 bytes. */
covey_status covey_window_alloc(covey_comm *comm, size_t bytes, covey_window **out);
/* The caller's own memory on its device, aligned to 8 bytes, which it keeps until the window is
 * freed. Other processes can map host memory only if it comes from covey_mem_alloc; any other is
 * reached through its owner's proxy. */
covey_status covey_window_register(covey_comm *comm, void *memory, size_t bytes,
                                   covey_window **out);
/* Waits for no peer. From now on, writes and signals to this rank's part are dropped, and a read of
 * it fails the communicator. This rank's own pending calls go on. NULL is accepted. */
covey_status covey_window_free(covey_window *window);

/* 0 for NULL. */
size_t covey_window_size(const covey_window *window);
/* A rank's part as this rank addresses it; COVEY_ERR_UNSUPPORTED if only its proxy reaches it. */
covey_status covey_window_pointer(covey_window *window, int rank, void **out);
/* What this rank's kernels pass to the calls of covey_device.cuh: an address on its GPU, which is
 * good until the window is freed. COVEY_ERR_UNSUPPORTED if the rank is on the host. */
covey_status covey_window_device(covey_window *window, const covey_device_window **out);

/* The next calls stand outside the sequence of collectives, and any thread may make them. What one
 * rank writes, adds and signals to one peer through one window takes effect in the order of issue,
 * and a later get sees it. A call that writes ends when `send` may be used again. A buffer is apart
 * from the range in the window, or is that very range. */

covey_status covey_put(covey_window *window, const void *send, size_t bytes, int peer,
                       size_t offset, const covey_opts *opts);
covey_status covey_get(covey_window *window, void *recv, size_t bytes, int peer, size_t offset,
                       const covey_opts *opts);
/* Writes into the peer's part, then adds one to its counter `signal`. */
covey_status covey_put_signal(covey_window *window, const void *send, size_t bytes, int peer,
                              size_t offset, int signal, const covey_opts *opts);
covey_status covey_signal(covey_window *window, int peer, int signal, const covey_opts *opts);
/* Adds to the 64-bit integer at `offset`, a multiple of 8. `before`, if not NULL, gets what it
 * held, as `recv` of a get would. */
covey_status covey_atomic_add(covey_window *window, uint64_t value, int peer, size_t offset,
                              uint64_t *before, const covey_opts *opts);

/* Waits until this rank's counter compares so with `value`, as an unsigned number. */
covey_status covey_wait_signal(covey_window *window, int signal, covey_compare compare,
                               uint64_t value, const covey_opts *opts);
/* Waits until the counter holds `n`, then subtracts it: the form that a graph can replay. */
covey_status covey_take_signal(covey_window *window, int signal, uint64_t n,
                               const covey_opts *opts);

/* Waits until this rank's earlier calls to `peer`, or to COVEY_ALL_RANKS, have taken effect. */
covey_status covey_window_flush(covey_window *window, int peer, const covey_opts *opts);
/* Flushes, and waits until all ranks have. A rank has one at a time under way on a window. */
covey_status covey_window_barrier(covey_window *window, const covey_opts *opts);

/* Planes of rows of elements in a window, and where they go. Strides are bytes. */
typedef struct covey_box {
    void *recv;
    size_t offset;
    size_t count, rows, planes; /* `count` elements make a row */
    size_t row_stride, plane_stride;
    size_t recv_row_stride, recv_plane_stride;
    int64_t peer; /* whose part it is in, or COVEY_ALL_RANKS for the reduction of all parts */
} covey_box;

/* Gets up to 65536 boxes straight out of parts that this rank has pointers to, with no copy
 * between. It waits for no peer and follows no put, so it belongs between barriers. What it writes
 * lies on the window's device, and overlaps nothing that it reads. The array is copied by the call.
 */
covey_status covey_get_boxes(covey_window *window, const covey_box *boxes, size_t n_boxes,
                             covey_dtype dtype, covey_op op, const covey_opts *opts);

/* An all-to-allv of rows, whose counts are read only when it runs: a kernel may compute them, and a
 * graph may replay it with others. All buffers are on the window's device. `send` has
 * send_counts[r] rows for each rank r, packed in rank order. Rank r's rows land at row r * capacity
 * of `recv`, and their number in recv_counts[r]. Those two lie in the window, at the same offsets
 * on all ranks. A count above `capacity` fails the communicator. So do arguments that differ
 * between ranks (missed once in 8 million times), before any row is written. It counts as a barrier
 * of the window. */
covey_status covey_window_alltoallv(covey_window *window, const void *send,
                                    const uint64_t *send_counts, void *recv, uint64_t *recv_counts,
                                    size_t capacity, size_t row_bytes, const covey_opts *opts);

/* ---- Memory for windows ---- */

/* Memory that other processes can map once it is registered, whole or in parts, with any number of
 * communicators. `device` is COVEY_HOST or COVEY_CUDA(n). Its contents are undefined. A forked
 * child does not inherit it. */
covey_status covey_mem_alloc(int device, size_t bytes, void **out);
/* The memory goes into a pool once no window holds it. NULL is accepted. */
covey_status covey_mem_free(void *memory);
/* Gives back what the pool holds, and the mappings of peers' memory that no window uses. */
covey_status covey_mem_trim(void);

/* ---- Capabilities ---- */

typedef enum covey_feature {
    COVEY_WINDOWS = 1,            /* windows can be made */
    COVEY_PEER_POINTERS = 2,      /* every rank can address every part of an allocated window */
    COVEY_WINDOW_COLLECTIVES = 3, /* collectives on such a window skip the staging copy */
    COVEY_DEVICE_CALLS = 4        /* this rank's kernels can use covey_device.cuh */
} covey_feature;

/* COVEY_OK, or COVEY_ERR_UNSUPPORTED with each fact that decided it in the last error. */
covey_status covey_comm_supports(covey_comm *comm, covey_feature feature);

/* ---- Groups ---- */

/* Between these two, this thread's calls are checked and noted, but wait for nobody. The outermost
 * end starts them all, and then waits for those that have neither a request nor a stream; it
 * returns the first failure among them. So one thread can drive several ranks, or exchange messages
 * with several peers. A refused call affects only itself. Communicators that are made or split in a
 * group exist from its end on. */
covey_status covey_group_begin(void);
covey_status covey_group_end(void);

/* ---- Requests ---- */

/* Requests advance with no further call. Any result but COVEY_PENDING frees a request that is not
 * persistent. A persistent one that is not running gives its last result. */
covey_status covey_test(covey_request *request);
covey_status covey_wait(covey_request *request);
/* Runs a persistent request once more. For a collective, this is when it is issued. */
covey_status covey_start(covey_request *request);
/* Refused while it runs. NULL is accepted. */
covey_status covey_request_free(covey_request *request);
/* Calls `done` once the request has ended, on any thread: for futures. It must not block. It may
 * test, free or restart the request. Each run of a persistent request takes its own notice. */
covey_status covey_request_notify(covey_request *request, void (*done)(void *, covey_status),
                                  void *argument);

/* ---- The flight recorder ---- */

/* The library fills these two structs, which may grow at the end. They and their texts are good
 * until `visit` returns. Both calls work on a failed communicator too, and wait for no peer. */

/* This rank's calls of one kind since the communicator was made. */
typedef struct covey_counter {
    const char *operation, *algorithm, *link; /* such as "allreduce", "ring" and "shm+tcp" */
    uint64_t calls;                           /* that have succeeded */
    uint64_t bytes;                           /* in the larger buffer of each */
    uint64_t nanoseconds; /* from their turn to their end; those of a few microseconds count as 0 */
    uint64_t failures;
} covey_counter;

covey_status covey_comm_counters(covey_comm *comm, void (*visit)(void *, const covey_counter *),
                                 void *argument);

/* One of this rank's latest calls. */
typedef struct covey_record {
    const char *operation, *algorithm, *link, *origin; /* the last three may be "" */
    uint64_t sequence;                                 /* 0 for a message or a one-sided call */
    uint64_t count, bytes;
    int32_t dtype, op; /* a covey_dtype, or 0 if it has none; and a covey_op, or -1 */
    int32_t peer;      /* of a message or a one-sided call, or a collective's root; else -1 */
    int32_t status;    /* a covey_status; COVEY_PENDING until it has ended */
    int64_t issued_ns, started_ns, ended_ns; /* since 1970, or 0 if that is yet to come */
} covey_record;

/* Visits the oldest first. */
covey_status covey_comm_records(covey_comm *comm, void (*visit)(void *, const covey_record *),
                                void *argument);

/* Writes the recorders of all this process's ranks into one file of `folder`, for `covey why` and
 * `covey trace`. NULL stands for COVEY_DUMP_DIR. It replaces the process's last dump there. */
covey_status covey_dump(const char *folder);

/* ---- Interrupts ---- */

/* For a language's runtime, whose users press Ctrl-C. While this thread waits for other ranks, it
 * calls `check` about every 50 ms. Once that has given nonzero, this thread's waits end, until the
 * next call of this function: covey_wait gives COVEY_PENDING and the request goes on, and any other
 * call gives COVEY_ERR_REVOKED and revokes its communicator, or gives up making one. NULL ends the
 * checks. */
covey_status covey_set_interrupt(int (*check)(void *), void *argument);

/* ---- Settings of the process ---- */

/* Replaces the default of a parameter, such as "COVEY_IFNAME", for communicators and ids that are
 * made from now on. The variable itself still wins. A NULL `value` restores the default. */
covey_status covey_set_default(const char *name, const char *value);

/* Hands each line of the log, with its newline, to `write` in place of standard error. That runs on
 * any thread, one line at a time, and may not call the library. NULL restores standard error. */
covey_status covey_set_log(void (*write)(void *, const char *line), void *argument);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
