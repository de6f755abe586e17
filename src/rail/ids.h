/* Short numbers for objects, so that a tag, a name or 32 bits of completion data can hold one. A
 * number that is given back is used again as late as the table's size allows. Starts as zeroes. */
#ifndef RAIL_IDS_H
#define RAIL_IDS_H

#include "base/common.h"

#define IDS_MOST (UINT16_MAX + 1)

struct ids {
    void **objects;
    size_t capacity, used, next;
};

/* Fails if all are taken, or memory is short. `kind` names the objects, in the plural. */
covey_status ids_take(struct ids *ids, void *object, const char *kind, uint16_t *out);
void ids_give(struct ids *ids, uint16_t id);
void ids_destroy(struct ids *ids);

/* NULL unless that number is taken. */
static inline void *ids_find(const struct ids *ids, size_t id)
{
    return id < ids->capacity ? ids->objects[id] : NULL;
}

#endif
