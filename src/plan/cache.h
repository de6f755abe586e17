/* One rank's plans, by shape. The least recently used go once they exceed a bound in bytes, but the
 * newest always stays. A lookup allocates nothing. One thread at a time uses a cache. */
#ifndef PLAN_CACHE_H
#define PLAN_CACHE_H

#include "plan/plan.h"

#define PLAN_CACHE_BYTES (512 * KIB)

/* All that a plan depends on, within one rank of one communicator. */
struct plan_key {
    const void *algorithm;
    enum call_kind kind;
    int root; /* 0 where the kind has none */
    struct grouping grouping;
};

struct plan_cache;

covey_status plan_cache_make(size_t most_bytes, struct plan_cache **out);
/* NULL is accepted. */
void plan_cache_free(struct plan_cache *cache);

/* The plan, or NULL. It stays valid until the next plan_cache_add. */
const struct plan *plan_cache_find(struct plan_cache *cache, struct plan_key key);

/* Takes over a plan whose key is not in the cache. On failure it frees the plan. */
covey_status plan_cache_add(struct plan_cache *cache, struct plan_key key, struct plan *plan);

#endif
