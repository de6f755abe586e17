#include "plan/cache.h"

#include <stdlib.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/list.h"

#define BUCKET_BITS 7

struct entry {
    struct plan_key key;
    struct plan *plan;
    struct entry *next; /* in its bucket */
    struct list by_use;
};

struct plan_cache {
    struct list by_use; /* the most recent is last */
    size_t bytes, most_bytes;
    struct entry *buckets[1 << BUCKET_BITS];
};

static bool key_equal(struct plan_key a, struct plan_key b)
{
    return a.algorithm == b.algorithm && a.kind == b.kind && a.root == b.root &&
           a.grouping.block == b.grouping.block && a.grouping.rails == b.grouping.rails;
}

/* The link that points at the key's entry, or else the one that ends its bucket. */
static struct entry **link_to(struct plan_cache *cache, struct plan_key key)
{
    uint64_t word = (uintptr_t)key.algorithm + (uint64_t)key.root * CALL_KIND_END + key.kind;
    struct entry **link = &cache->buckets[digest_place(word, BUCKET_BITS)];
    while (*link && !key_equal((*link)->key, key))
        link = &(*link)->next;
    return link;
}

static size_t cost(const struct plan *plan)
{
    return sizeof(struct entry) + plan_bytes(plan);
}

static void evict_oldest(struct plan_cache *cache)
{
    struct entry *entry = CONTAINER(list_pop(&cache->by_use), struct entry, by_use);
    *link_to(cache, entry->key) = entry->next;
    cache->bytes -= cost(entry->plan);
    plan_free(entry->plan);
    free(entry);
}

covey_status plan_cache_make(size_t most_bytes, struct plan_cache **out)
{
    struct plan_cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return error_no_memory();
    list_init(&cache->by_use);
    cache->most_bytes = most_bytes;
    *out = cache;
    return COVEY_OK;
}

void plan_cache_free(struct plan_cache *cache)
{
    while (cache && !list_empty(&cache->by_use))
        evict_oldest(cache);
    free(cache);
}

const struct plan *plan_cache_find(struct plan_cache *cache, struct plan_key key)
{
    struct entry *entry = *link_to(cache, key);
    if (UNLIKELY(!entry))
        return NULL;
    if (cache->by_use.previous != &entry->by_use) {
        list_remove(&entry->by_use);
        list_append(&cache->by_use, &entry->by_use);
    }
    return entry->plan;
}

covey_status plan_cache_add(struct plan_cache *cache, struct plan_key key, struct plan *plan)
{
    struct entry *entry = malloc(sizeof *entry);
    if (!entry) {
        plan_free(plan);
        return error_no_memory();
    }
    cache->bytes += cost(plan);
    while (cache->bytes > cache->most_bytes && !list_empty(&cache->by_use))
        evict_oldest(cache);
    struct entry **link = link_to(cache, key);
    assert(!*link);
    *entry = (struct entry){.key = key, .plan = plan};
    *link = entry;
    list_append(&cache->by_use, &entry->by_use);
    return COVEY_OK;
}
