/* The plan format: what one rank does for one collective, whatever its count, type or addresses.
 *
 * A plan describes one slice, which is a piece of every chunk. The executor repeats it for as many
 * slices as the longest chunk needs. Lanes run side by side, each a flat list of steps with its own
 * cursor, and no lane starts slice s before all lanes have finished slice s - window.
 *
 * Data moves in slots, over ordered channels: one from each rank to each other rank, and a fan-out
 * channel from each rank to all the others of its host. Each direction of a channel belongs to one
 * lane, and a slot to one lane and slice. A lane gives back the slots of a channel in the order
 * they came. Every plan has a lane, and every lane a step.
 *
 * A slot for a rank of the same host comes from the sender's pool. One for another host does not.
 */
#ifndef PLAN_PLAN_H
#define PLAN_PLAN_H

#include "plan/call.h"
#include "topo/topo.h"

enum region {
    REGION_INPUT,
    REGION_OUTPUT,
    REGION_SCRATCH, /* private to this rank and slice; passes data to a lane that trails */
    REGION_SLOT,
};

/* What an operand holds. The executor turns that into a type, so that a plan serves all types. */
enum form {
    FORM_PLAIN,   /* the call's own type: data that is only moved, and finished results */
    FORM_TERM,    /* one rank's term of a reduction: wide for COVEY_PREMUL_SUM, or else plain */
    FORM_PARTIAL, /* a partial reduction, in the wide type */
    FORM_END
};

static inline bool form_is_wide(enum form form, covey_op op)
{
    return form == FORM_PARTIAL || (form == FORM_TERM && op == COVEY_PREMUL_SUM);
}

/* The input and output are FORM_PLAIN. In a reduction, reading the input yields a term:
 * COVEY_PREMUL_SUM's factor applies there. A loan may come to hold a narrower form than it had. */
struct operand {
    uint8_t region, form;
    uint32_t index; /* a chunk, or for REGION_SLOT the slot's number within the plan */
};

enum step_kind {
    STEP_COMBINE, /* the canonical tree over k sources, into m destinations; k = 1 copies */
    STEP_SIGNAL,  /* sends `slot` to `peer`: one that was reserved for that, or a relayed one */
    STEP_WAIT,    /* takes the next message from `peer` as `slot` */
    STEP_RESERVE, /* waits for credit towards `peer`, and takes a fresh `slot` */
    STEP_RELEASE, /* gives `slot`, which came from `peer`, back to its owner */
    /* Follows a reserve, a wait or another part: the message has one more piece, packed right after
     * the last. `slot` names it, and is held as long as the message's own. Loans have no parts. */
    STEP_PART,
};

enum step_flag {
    /* Not combine: the channel is the sender's fan-out. Reserve and signal then have no `peer`. */
    STEP_FANOUT = 1,
    /* Not combine: the slot is a loan. Its reader may write into it, and may relay it to one other
     * rank with a signal, which then stands for the release. All of its steps carry this flag, on
     * every rank. Loans never fan out or leave their host. */
    STEP_LOAN = 2,
    /* Signal: the slot came by a wait. */
    STEP_RELAY = 4,
    /* Combine: the root of the reduction's tree, where COVEY_AVG divides. */
    STEP_FINISH = 8,
};

struct step {
    uint8_t kind, flags;
    uint16_t k, m;
    int32_t peer;
    struct operand slot;  /* its form gives the message's width; a loan keeps its reserver's */
    struct operand piece; /* the input or output chunk whose length this step works on */
    union {
        uint32_t operands; /* combine: where its sources, then its destinations, start */
        uint32_t parts;    /* reserve, wait, signal, release: the message's STEP_PARTs */
    };
};

#define LANE_NONE UINT32_MAX

struct lane {
    uint32_t first, end; /* its steps */
    uint32_t trails;     /* an earlier lane that must have finished a slice first, or LANE_NONE */
};

/* What one slice takes from the pool. */
struct pool_use {
    uint32_t slots;
    uint32_t parts, most_parts; /* STEP_PARTs, in all those slots and in any one */
    bool one_channel;           /* they are all for one channel, and none is a loan */
};

/* In a KIND_PAIRWISE plan all steps of a lane have the same `piece`. That chunk's count travels in
 * the lane's signatures, and decides the lane's own number of slices, which is at least one. */
struct plan {
    uint32_t shares; /* allreduce, reduce, broadcast: how many chunks the buffer is cut into */
    uint32_t n_lanes, n_steps, n_operands, n_slots, n_scratch;
    struct pool_use pool;
    bool has_partials; /* some operand is FORM_PARTIAL */
    struct lane *lanes;
    struct step *steps;
    struct operand *operands;
};

/* The kind whose plans serve this one too. */
static inline enum call_kind kind_family(enum call_kind kind)
{
    if (kind == CALL_ALLGATHERV || kind_is_exchange(kind))
        return CALL_ALLGATHER;
    return kind == CALL_REDUCE_SCATTERV ? CALL_REDUCE_SCATTER : kind;
}

/* Whether the call has one buffer's worth of data, which a plan may cut into shares. */
static inline bool kind_has_shares(enum call_kind kind)
{
    return kind == CALL_ALLREDUCE || kind == CALL_REDUCE || kind == CALL_BROADCAST;
}

/* What the plans of all ranks are for. */
struct shape {
    enum call_kind kind;
    const struct topo *topo;
    int root; /* 0 where the kind has none */
    /* For an algorithm that runs between groups of ranks; see algo/hierarchy.h. */
    struct grouping {
        int block; /* groups are aligned blocks of this many ranks, or with 0 the hosts */
        int rails; /* how many ranks of each group talk to other groups */
    } grouping;
};

static inline struct shape shape_of(const struct signature *signature, const struct topo *topo)
{
    enum call_kind kind = signature->kind;
    return (struct shape){.kind = kind,
                          .topo = topo,
                          .root = kind_is(kind, KIND_ROOTED) ? signature_root(signature) : 0};
}

/* Every link grants each channel at least this many unreleased messages, and no plan needs more. */
#define PLAN_LEAST_CREDIT 2

/* Slots come from one pool and are reused in the order of their reserving. A rank can hold those of
 * window - 1 slices on either side of the oldest unfinished one; one more is lost at the wrap.
 * `piece` is the size of the largest piece, and `overhead` what each slot takes beside its data. */
static inline size_t plan_pool_span(struct pool_use use, size_t window, size_t piece,
                                    size_t overhead)
{
    size_t slice = use.slots * (piece + overhead) + use.parts * piece;
    return (2 * window - 1) * slice + (use.most_parts + 1) * piece + overhead;
}

/* The least pool with which a plan does not deadlock. The slots of a single channel come back in
 * their order, so a pool that holds its credit never makes it wait where the credit would not. */
static inline size_t plan_pool_need(struct pool_use use, size_t window, size_t piece,
                                    size_t overhead)
{
    size_t span = plan_pool_span(use, window, piece, overhead);
    size_t credit = (PLAN_LEAST_CREDIT + 1) * ((use.most_parts + 1) * piece + overhead);
    return use.one_channel ? min_size(span, credit) : span;
}

/* Shares start on multiples of this many elements, so that ranks do not split a cache line. */
#define PLAN_SHARE_UNIT 16

/* The layout of a one-chunk buffer, once it is cut into the plan's shares. */
static inline struct layout plan_layout(const struct plan *plan, struct layout whole)
{
    if (plan->shares > 1)
        whole.stride = round_up(divide_up(whole.total, plan->shares), PLAN_SHARE_UNIT);
    return whole;
}

/* What the steps of rank `rank`'s plan take from its pool. */
struct pool_use plan_pool_use(const struct plan *plan, const struct topo *topo, int rank);

/* A copy in one block of plan_bytes, or NULL if memory is short. */
struct plan *plan_clone(const struct plan *plan);
size_t plan_bytes(const struct plan *plan);
void plan_free(struct plan *plan);

#endif
