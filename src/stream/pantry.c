#include "stream/pantry.h"

#include <stdlib.h>

#include "base/error.h"
#include "device/device.h"

/* Few sizes, so that jars are used again. */
static size_t jar_size(size_t bytes)
{
    size_t size = 4 * KIB;
    while (size < bytes && size < MIB)
        size *= 16;
    return max_size(size, round_up(bytes, bytes > 4 * MIB ? 4 * MIB : size));
}

static covey_status jar_make(size_t bytes, struct jar **out)
{
    void *memory = NULL;
    struct jar *jar = malloc(sizeof *jar);
    covey_status status = jar ? device_pin_new(bytes, &memory) : error_no_memory();
    if (status != COVEY_OK) {
        free(jar);
        return status;
    }
    *jar = (struct jar){.bytes = bytes, .memory = memory};
    *out = jar;
    return COVEY_OK;
}

static void jars_free(struct jar *jar)
{
    for (struct jar *next; jar; jar = next) {
        next = jar->next;
        device_unpin(jar->memory, jar->bytes);
        free(jar);
    }
}

covey_status pantry_take(struct pantry *pantry, size_t bytes, struct jar **out)
{
    bytes = jar_size(bytes);
    pthread_mutex_lock(&pantry->lock);
    struct jar **link = &pantry->spare;
    while (*link && (*link)->bytes != bytes)
        link = &(*link)->next;
    struct jar *jar = *link;
    if (jar)
        *link = jar->next;
    pthread_mutex_unlock(&pantry->lock);
    if (!jar)
        TRY(jar_make(bytes, &jar));
    pantry->lent += bytes;
    *out = jar;
    return COVEY_OK;
}

covey_status pantry_common(struct pantry *pantry, size_t bytes, struct jar **out)
{
    if (!pantry->common)
        TRY(jar_make(bytes, &pantry->common));
    *out = pantry->common;
    return COVEY_OK;
}

void pantry_give(struct pantry *pantry, struct jar *jar)
{
    if (!jar)
        return;
    pantry->lent -= jar->bytes;
    pthread_mutex_lock(&pantry->lock);
    jar->next = pantry->spare;
    pantry->spare = jar;
    pthread_mutex_unlock(&pantry->lock);
}

void pantry_free(struct pantry *pantry)
{
    jars_free(pantry->spare);
    jars_free(pantry->common);
}
