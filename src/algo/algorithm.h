/* The table of algorithms. An algorithm is a pure function from a kind of call, a team and this
 * rank's place in it to a plan: it does no I/O and knows no link, count or type. */
#ifndef ALGO_ALGORITHM_H
#define ALGO_ALGORITHM_H

#include "plan/builder.h"

/* The most that any rank's plan takes per slice. It lets the tuner size slices without a plan. */
struct demand {
    int reserves, scratch;
    bool partials;
};

struct algorithm {
    const char *name, *help;
    bool canonical; /* its reductions follow the canonical order */
    bool one_host;  /* it stands on loans or on the fan-out reaching everyone */
    int least_ranks, most_ranks;
    struct demand (*demand)(struct shape shape);
    /* NULL for the kinds that it does not serve. */
    void (*build[CALL_KIND_END])(struct builder *b, struct team team);
};

/* Each name has a file of its own, which defines algorithm_<name>. */
#define ALGORITHMS(X) \
    X(one_shot) X(two_shot) X(star) X(pairs) X(exchange) X(ring) X(tree) X(two_level)

#define ALGORITHM_DECLARATION(name) extern const struct algorithm algorithm_##name;
ALGORITHMS(ALGORITHM_DECLARATION)
#undef ALGORITHM_DECLARATION

/* All of them, and then NULL. */
extern const struct algorithm *const algorithms[];

/* Reads COVEY_ALGO's value, in any case, with stray spaces or - for _. "auto" gives NULL. */
covey_status algorithm_find(const char *name, const struct algorithm **out);

static inline bool algorithm_serves(const struct algorithm *algorithm, enum call_kind kind,
                                    int ranks)
{
    return algorithm->build[kind] && ranks >= algorithm->least_ranks &&
           ranks <= algorithm->most_ranks;
}

/* One rank's plan for a shape that the algorithm serves. The caller frees it. */
covey_status algorithm_plan(const struct algorithm *algorithm, struct shape shape, int rank,
                            struct plan **out);

/* Builds all ranks' plans, and checks them with plan_verify and against the algorithm's demand. */
covey_status algorithm_verify(const struct algorithm *algorithm, struct shape shape);

#endif
