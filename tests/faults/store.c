#include "faults/store.h"

#include <string.h>

#include "support/check.h"

static covey_status set(void *context, const char *key, const void *value, size_t bytes)
{
    struct shared_store *store = context;
    size_t at = (size_t)store->count++;
    CHECK(at < COUNT_OF(store->entries));
    struct shared_entry *entry = &store->entries[at];
    CHECK(strlen(key) < sizeof entry->key && bytes <= sizeof entry->value);
    memcpy(entry->key, key, strlen(key));
    memcpy(entry->value, value, bytes);
    entry->bytes = bytes;
    entry->is_written = true;
    return COVEY_OK;
}

static covey_status get(void *context, const char *key, int64_t wait_ms UNUSED, void *value,
                        size_t *bytes)
{
    const struct shared_store *store = context;
    for (int at = store->count; at-- > 0;) {
        const struct shared_entry *entry = &store->entries[at];
        if (!entry->is_written || strcmp(entry->key, key) != 0)
            continue;
        memcpy(value, entry->value, entry->bytes < *bytes ? entry->bytes : *bytes);
        *bytes = entry->bytes;
        return COVEY_OK;
    }
    return COVEY_PENDING;
}

covey_store shared_store_callbacks(struct shared_store *store)
{
    return *COVEY_STORE(.context = store, .set = set, .get = get);
}
