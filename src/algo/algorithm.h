/* The table of algorithms. An algorithm is a pure function from a kind of call, a team and this
 * rank's place in it to a plan: it does no I/O and knows no link, count or type. */
#ifndef ALGO_ALGORITHM_H
#define ALGO_ALGORITHM_H

#include "algo/level.h"

/* The most that any rank's plan takes per slice. It lets the tuner size slices without a plan. */
struct demand {
    struct pool_use pool;
    int scratch;
    bool partials;
    int buffered; /* pieces in one message of each channel to or from another host that is in use */
    int most_parts; /* STEP_PARTs of a message to another host */
    bool is_serial; /* it has one lane, and so no use for a second slice in flight */
    bool crowds;    /* among many ranks, the slots of one slice fill the cache */
};

/* What the busiest member does for one slice, from which the tuner predicts a time. Volumes count
 * holdings (see level.h), in the direction that has more. */
struct cost {
    int shares;   /* of an allreduce, reduce or broadcast: how many members own one */
    int hops;     /* messages that follow one another */
    int messages; /* that it sends, or receives */
    int usual;    /* the same for the average member, or 0 if that is no different */
    int peers;
    int terms, sums, results; /* volumes: members' own terms, partial sums, and plain data */
    int widest;               /* the volume of its largest message, or 0 for 1 */
    bool scratch;             /* it keeps sums of its own */
    bool streams;             /* a slice sets out before the one ahead has arrived */
    bool returns;             /* but stays in the window until it has made all hops */
};

/* A kind is served by one of two functions, or by none. */
struct algorithm {
    const char *name, *help;
    bool canonical; /* its reductions follow the canonical order of its members */
    bool one_host;  /* it stands on loans or on the fan-out reaching everyone */
    bool direct;    /* it reduces all members' terms in one combine, which takes HOST_MAX_RANKS */
    bool redundant; /* several members finish the same elements of an allreduce */
    int least_ranks, most_ranks;                           /* or groups */
    struct cost (*cost)(enum call_kind kind, int members); /* NULL if the model does not know it */

    /* Among all ranks. */
    void (*build[CALL_KIND_END])(struct builder *b, struct team team);
    struct demand (*demand)(struct shape shape);

    /* Between groups of ranks, by kind_family. hierarchy.c adds what happens within each. */
    void (*level[CALL_KIND_END])(struct builder *b, const struct level *level);
};

/* Each name has a file of its own, which defines algorithm_<name>. */
#define ALGORITHMS(X) \
    X(one_shot)       \
    X(two_shot)       \
    X(star)           \
    X(pairs)          \
    X(exchange)       \
    X(two_level)      \
    X(doubling) X(tree) X(bruck) X(pairwise) X(ring) X(biring) X(halving) X(double_tree)

#define ALGORITHM_DECLARATION(name) extern const struct algorithm algorithm_##name;
ALGORITHMS(ALGORITHM_DECLARATION)
#undef ALGORITHM_DECLARATION

/* All of them, and then NULL. */
extern const struct algorithm *const algorithms[];

/* Reads the value of `what`, in any case, with stray spaces or - for _. "auto" gives NULL. */
covey_status algorithm_find(const char *what, const char *name, const struct algorithm **out);

static inline bool algorithm_is_level(const struct algorithm *algorithm, enum call_kind kind)
{
    return algorithm->level[kind_family(kind)];
}

static inline bool algorithm_knows(const struct algorithm *algorithm, enum call_kind kind)
{
    return algorithm->build[kind] || algorithm_is_level(algorithm, kind);
}

/* On a narrow wire only one rank may round a result, since ranks need not agree on the seed. */
static inline bool algorithm_carries(const struct algorithm *algorithm,
                                     const struct signature *signature, int ranks)
{
    return !algorithm->redundant || signature->kind != CALL_ALLREDUCE ||
           !signature_narrow(signature) || ranks == 1;
}

/* `members` are ranks, or for a level groups. */
bool algorithm_serves(const struct algorithm *algorithm, enum call_kind kind, int members);
int algorithm_members(const struct algorithm *algorithm, struct shape shape);
/* Whether it has plans for the shape. The rest ask for one that it has. */
bool algorithm_suits(const struct algorithm *algorithm, struct shape shape);
bool algorithm_is_canonical(const struct algorithm *algorithm, struct shape shape);
struct demand algorithm_demand(const struct algorithm *algorithm, struct shape shape);

/* One rank's plan. The caller frees it. */
covey_status algorithm_plan(const struct algorithm *algorithm, struct shape shape, int rank,
                            struct plan **out);

/* Checks one rank's plan against the algorithm's demand. */
covey_status algorithm_check_demand(const struct algorithm *algorithm, struct shape shape, int rank,
                                    const struct plan *plan);

/* Builds the plans of all ranks, at most HOST_MAX_RANKS, and checks them with plan_verify too. */
covey_status algorithm_verify(const struct algorithm *algorithm, struct shape shape);

#endif
