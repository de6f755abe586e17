#include "rail/ids.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

#define FIRST_CAPACITY 64

static bool grow(struct ids *ids)
{
    size_t capacity = ids->capacity ? 2 * ids->capacity : FIRST_CAPACITY;
    void **objects = realloc(ids->objects, capacity * sizeof *objects);
    if (!objects)
        return false;
    memset(objects + ids->capacity, 0, (capacity - ids->capacity) * sizeof *objects);
    ids->next = ids->capacity;
    ids->objects = objects;
    ids->capacity = capacity;
    return true;
}

covey_status ids_take(struct ids *ids, void *object, const char *kind, uint16_t *out)
{
    if (ids->used == IDS_MOST)
        return error_set(COVEY_ERR_NO_MEMORY, "%d %s are open, which is the limit", IDS_MOST, kind);
    if (ids->used == ids->capacity && !grow(ids))
        return error_no_memory();
    while (ids->objects[ids->next %= ids->capacity])
        ids->next++;
    *out = (uint16_t)ids->next;
    ids->objects[ids->next++] = object;
    ids->used++;
    return COVEY_OK;
}

void ids_give(struct ids *ids, uint16_t id)
{
    ids->objects[id] = NULL;
    ids->used--;
}

void ids_destroy(struct ids *ids)
{
    free(ids->objects);
    *ids = (struct ids){0};
}
