/* What a call is, in 24 bytes that travel unhashed with its data. Two ranks make the same call
 * exactly if their signatures are equal, so a field that a kind does not use is zero. */
#ifndef TRACE_SIGNATURE_H
#define TRACE_SIGNATURE_H

#include <string.h>

#include "base/text.h"
#include "base/types.h"

enum kind_trait {
    KIND_REDUCES = 1,
    KIND_ROOTED = 2,
    /* All ranks hold the same uneven counts: `root` is a digest of them, and `count` the largest
     * in the call, but the block's own in each message. */
    KIND_UNEVEN = 4,
    /* Each pair of ranks has its own count: zero in the call, the pair's in each message. */
    KIND_PAIRWISE = 8,
    /* Point to point: `root` is the tag, and there is no sequence number. */
    KIND_MESSAGE = 16,
    KIND_NO_DATA = 32,
    KIND_MARK = 64, /* it takes a sequence number, and the executor does nothing more */
    /* One-sided, and a message too. `count` is the bytes, or the value that is added, awaited or
     * taken; `root` is the counter or NO_SIGNAL, and `wire` a wait's comparison. */
    KIND_ACCESS = 128,
    KIND_BLOCK_COUNTS = KIND_UNEVEN | KIND_PAIRWISE, /* a message has its block's count */
};

/* X(enumerator without CALL_, name, traits). Dumps store the numbers, so new ones go last. */
#define CALL_KINDS(X)                                                                \
    X(ALLREDUCE, allreduce, KIND_REDUCES)                                            \
    X(REDUCE, reduce, KIND_REDUCES | KIND_ROOTED)                                    \
    X(BROADCAST, broadcast, KIND_ROOTED)                                             \
    X(REDUCE_SCATTER, reduce_scatter, KIND_REDUCES)                                  \
    X(ALLGATHER, allgather, 0)                                                       \
    X(GATHER, gather, KIND_ROOTED)                                                   \
    X(SCATTER, scatter, KIND_ROOTED)                                                 \
    X(ALLTOALL, alltoall, 0)                                                         \
    X(BARRIER, barrier, KIND_NO_DATA)                                                \
    X(REDUCE_SCATTERV, reduce_scatterv, KIND_REDUCES | KIND_UNEVEN)                  \
    X(ALLGATHERV, allgatherv, KIND_UNEVEN)                                           \
    X(GATHERV, gatherv, KIND_ROOTED | KIND_PAIRWISE)                                 \
    X(SCATTERV, scatterv, KIND_ROOTED | KIND_PAIRWISE)                               \
    X(ALLTOALLV, alltoallv, KIND_PAIRWISE)                                           \
    X(SPLIT, split, KIND_NO_DATA)       /* moves like an allgather */                \
    X(GROW, grow, KIND_NO_DATA)         /* so does this */                           \
    X(WINDOW, new window, KIND_NO_DATA) /* and this */                               \
    X(SEND, send, KIND_MESSAGE)                                                      \
    X(RECV, recv, KIND_MESSAGE)                                                      \
    X(PUT, put, KIND_MESSAGE | KIND_ACCESS)                                          \
    X(GET, get, KIND_MESSAGE | KIND_ACCESS)                                          \
    X(ATOMIC_ADD, atomic_add, KIND_MESSAGE | KIND_ACCESS)                            \
    X(WAIT_SIGNAL, wait_signal, KIND_MESSAGE | KIND_ACCESS)                          \
    X(TAKE_SIGNAL, take_signal, KIND_MESSAGE | KIND_ACCESS)                          \
    X(WINDOW_FLUSH, window_flush, KIND_MESSAGE | KIND_ACCESS | KIND_NO_DATA)         \
    X(WINDOW_BARRIER, window_barrier, KIND_MESSAGE | KIND_ACCESS | KIND_NO_DATA)     \
    X(GET_BOXES, get_boxes, KIND_MESSAGE | KIND_ACCESS | KIND_NO_DATA)               \
    X(WINDOW_ALLTOALLV, window_alltoallv, KIND_MESSAGE | KIND_ACCESS | KIND_NO_DATA) \
    X(AGREE, agree, KIND_NO_DATA | KIND_MARK)                                        \
    X(REFUSED, refused call, KIND_NO_DATA | KIND_MARK)                               \
    X(SHRINK, shrink, KIND_NO_DATA | KIND_MARK) /* only the recorder knows it */

enum call_kind {
#define CALL_ENUMERATOR(id, name, traits) CALL_##id,
    CALL_KINDS(CALL_ENUMERATOR)
#undef CALL_ENUMERATOR
        CALL_KIND_END
};

#define NO_SIGNAL (-1)
/* A collective's `wire` is 0, a narrow covey_dtype, or this: its data stays where it is. */
#define WIRE_WINDOW 0x80

struct signature {
    uint64_t sequence; /* a communicator's first collective is 1 */
    uint64_t count;
    union {
        struct {
            int32_t root;
            uint8_t kind, dtype, op, wire;
        };
        uint64_t manner;
    };
};

/* The small path writes, copies and compares signatures a word at a time, because a load that spans
 * several recent stores stalls. */
static inline uint64_t signature_manner(enum call_kind kind, covey_dtype dtype, covey_op op,
                                        int root)
{
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "`root` is the low half");
    return (uint32_t)root | (uint64_t)kind << 32 | (uint64_t)dtype << 40 | (uint64_t)op << 48;
}

/* In the even collectives, `root` has a root's 17 bits and above them a digest of covey_opts.shape,
 * which is 0 only for 0. */
#define SIGNATURE_ROOT_BITS 17

static inline int signature_root(const struct signature *signature)
{
    return signature->root & ((1 << SIGNATURE_ROOT_BITS) - 1);
}

void signature_add_shape(struct signature *signature, uint64_t shape);

const char *kind_name(enum call_kind kind);

static inline bool kind_is(enum call_kind kind, unsigned traits)
{
#define CALL_TRAITS(id, name, traits) traits,
    static const uint8_t table[] = {CALL_KINDS(CALL_TRAITS)};
#undef CALL_TRAITS
    return table[kind] & traits;
}

/* The type that a collective's data travels in, if that is a narrower one. Otherwise 0. */
static inline covey_dtype signature_narrow(const struct signature *signature)
{
    return kind_is(signature->kind, KIND_MESSAGE) ? 0 : signature->wire & ~WIRE_WINDOW;
}

/* An allgather of the library's own bytes. */
static inline bool kind_is_exchange(enum call_kind kind)
{
    return kind == CALL_SPLIT || kind == CALL_GROW || kind == CALL_WINDOW;
}

/* Such a collective takes its sequence number, and does nothing. */
static inline bool signature_is_empty(const struct signature *signature)
{
    return signature->count == 0 && signature->kind != CALL_BARRIER &&
           !kind_is(signature->kind, KIND_PAIRWISE);
}

/* Of its `count`. */
static inline size_t signature_bytes(const struct signature *signature)
{
    return signature->count * dtype_size(signature->dtype);
}

static inline bool signature_equal(const struct signature *a, const struct signature *b)
{
    return a->sequence == b->sequence && a->count == b->count && a->manner == b->manner;
}

/* "allreduce #100 (262144 x float32, sum)". Safe on any bytes, since a peer may have sent them. */
void signature_describe(struct text *text, const struct signature *signature);
/* The same, and it shows an empty block's count if only that differs from `other`, or NULL. */
void signature_describe_beside(struct text *text, const struct signature *signature,
                               const struct signature *other);

#endif
