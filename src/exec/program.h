/* A program is a plan bound to one shape of call. Each step has become an op whose channel, slot,
 * length and offsets are worked out, so that running it takes no look-up. Ops are specialised by
 * the shape of a step, never by algorithm. A program serves the next call too, if that has the same
 * signature; the buffers' addresses are no part of it. */
#ifndef EXEC_PROGRAM_H
#define EXEC_PROGRAM_H

#include "algo/tuner.h"
#include "exec/helpers.h"
#include "link/link.h"
#include "link/remote.h"
#include "reduce/reduce.h"
#include "trace/recorder.h"

enum opcode {
    OP_RESERVE,
    OP_COPY,    /* a combine of one source, with nothing to convert */
    OP_REDUCE,  /* a combine whose operands all have the call's type */
    OP_GENERAL, /* any other combine */
    OP_SHARED,  /* one of those three, which is long enough for helpers */
    OP_SIGNAL,
    OP_RELAY,
    OP_SEND, /* a reserve, with the copy into its slot and the signal that follow it */
    OP_WAIT,
    OP_RELEASE,
    OP_RETURN, /* the release of a loan */
    OP_PART,   /* finds the next piece of the message that the op before it has opened */
    OP_END_OF_LANE,
    /* The same with a rank of another host. */
    OP_REMOTE_RESERVE,
    OP_REMOTE_SIGNAL,
    OP_REMOTE_SEND,
    OP_REMOTE_WAIT,
    OP_REMOTE_RELEASE,
    OP_REMOTE_RECEIVE, /* a wait, with the copy out of its slot and the release that follow it */
};

/* What a narrow wire takes a combine's result for. */
enum rounding { ROUND_NOTHING, ROUND_TERM, ROUND_RESULT, ROUND_SUM };

#define SHARED_MOST_OPERANDS 40
#define FUSED_OPS 3 /* that a send or a receive stands for */

/* An operand lies at *base + offset: `base` is a slot's data or one of the program's `regions`. */
struct reference {
    char *const *base;
    size_t offset;
};

struct op {
    uint8_t code;
    uint8_t weight; /* of a slot or a copy; see weighed_bytes */
    bool loan;
    bool finish; /* of a combine, as its step; of a lane's end, that no lane follows */
    union {
        struct {
            uint16_t k, m;
        };
        uint16_t fetches; /* of a wait: bytes whose lines are asked for together */
    };
    uint16_t more_waits; /* in the first of several waits in a row */
    uint8_t rounding;    /* of a combine's result */
    union {
        uint8_t work; /* the code that a shared op stands for */
        bool leads;   /* the first wait, which follows a send */
    };
    union {
        unsigned hints;  /* of a combine */
        unsigned bundle; /* of a message with parts: 1 + how far back the op that opens it lies */
    };
    size_t length; /* of the chunk whose pieces it works on */
    union {
        uint64_t header_count; /* the count in its message's signature */
        uint64_t first_index;  /* of a combine's elements, to the wire's noise */
    };
    struct link_slot *slot; /* of a combine: the one that is its first destination, or NULL */
    union {
        struct link_out *out;
        struct link_in *in;
        struct remote_channel *channel;
        const struct reference *references; /* k sources, then m destinations */
    };
};

struct cursor {
    const struct op *op;
    size_t slice; /* CURSOR_FINISHED after the last */
    const struct op *first;
    size_t slices;
    const struct cursor *trails; /* or NULL */
};

#define CURSOR_FINISHED SIZE_MAX

/* Holds the cursors, ops and so on of one program. */
struct workspace {
    void *start;
    size_t bytes;
};

#define WORKSPACE_SMALL (16 * KIB)

/* Where the next program will lie. Only a small one may take its workspace away. */
struct spares {
    struct workspace small, large;
};

/* Calls of one kind and size that may run differently, and so are each logged. */
enum program_sort { SORT_WIDE, SORT_NARROW, SORT_WINDOW, SORT_WIRE, SORTS };

struct program {
    struct signature shape; /* that it serves, but for the sequence number */
    size_t slice, window;
    size_t width, scratch_stride; /* bytes of an element, and of a slice's scratch */
    bool has_elements, has_remote_ops;
    bool straight; /* one slice, whose lanes run in a row unless an op has to wait */
    uint8_t meter; /* the recorder's, like `bytes`; both are the run's to fill in */
    size_t bytes;
    const char *algorithm;
    reduce_fn *kernel;
    copy_fn *copy;
    char *regions[REGION_SCRATCH + 1]; /* where the slice in hand starts */
    struct cursor *cursors, *cursors_end;
    struct op *ops;
    struct reference *references;
    uint8_t *traits; /* of each reference */
    struct link_slot *slots;
    void **addresses; /* room for one combine's */
    char *scratch;

    const struct plan *plan;
    struct layout layouts[REGION_OUTPUT + 1]; /* cut as the plan wants */
    size_t footprint;                         /* in the link's pool */
    struct workspace workspace;               /* which it does not own */

    uint64_t (*logged)[SORTS]; /* by kind: a bit for each power of two in size */
    struct helpers *helpers;   /* or NULL */
    struct link *link;
    struct remote *remote;
    struct tuner *tuner;
    const struct reducer *reducer;
};

covey_status program_init(struct program *program, struct link *link, struct remote *remote,
                          struct tuner *tuner, const struct reducer *reducer);
void program_destroy(struct program *program);
/* It serves no call until it is bound again. */
void program_forget(struct program *program);

static ALWAYS_INLINE bool program_serves(const struct program *program, const struct call *call)
{
    return program->shape.count == call->signature.count &&
           program->shape.manner == call->signature.manner;
}

/* Asks the tuner for the call's plan and binds it, in one of the spares. */
covey_status program_bind(struct program *program, const struct call *call, struct spares *spares);

/* Runs an OP_COPY on `count` elements, which lie at `addresses`. A slot whose reader is far away is
 * written around the cache, and then apart from any other destination. */
static ALWAYS_INLINE void program_copy(const struct program *program, const struct op *op,
                                       void *const *addresses, size_t count)
{
    size_t bytes = weighed_bytes(count, op->weight);
    bool is_in_place = addresses[op->m] == addresses[0];
    int m = op->m - is_in_place;
    void *const *to = addresses + 1;
    if (UNLIKELY(bytes >= LINK_FAR_BYTES) && op->slot && op->slot->is_far && m) {
        program->copy(to++, 1, addresses[0], bytes, COMBINE_STREAM_LAST);
        m--;
    }
    if (m)
        program->copy(to, m, addresses[0], bytes, is_in_place ? 0 : op->hints);
}

/* Runs an OP_SHARED on `count` elements, which lie at the program's `addresses`. */
void program_share(const struct program *program, const struct op *op, const struct call *call,
                   size_t count);

/* Runs an OP_GENERAL on `count` elements of its chunk from `first` on, which lie at `addresses`. */
void program_combine(const struct program *program, const struct op *op, const struct call *call,
                     void **addresses, size_t first, size_t count);

/* Logs how such a call runs, once for each kind and power of two in size. */
void program_log(struct program *program, const struct signature *signature);

/* Has the program find its chunks `stride` elements apart, as a stage's batch holds them. It serves
 * no further call after this. */
void program_restride(struct program *program, size_t stride);

#endif
