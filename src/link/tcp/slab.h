/* The memory of a TCP link's slots. A slab has room for a header right before its data, so that
 * both go out in one piece. The one given back last is used first, since it is still in cache. */
#ifndef LINK_TCP_SLAB_H
#define LINK_TCP_SLAB_H

#include "base/list.h"

#define SLAB_FRONT 32
#define SLAB_CLASSES 32

struct slab {
    struct list owned, node; /* among all; among the spare ones, or in a backlog */
    unsigned size_class;
    const char *next, *end; /* what is still to be sent */
    char front[SLAB_FRONT];
    alignas(CACHE_LINE) char data[];
};

struct slabs {
    struct list owned, spare[SLAB_CLASSES];
    size_t spare_bytes;
};

static inline struct slab *slab_of(char *data)
{
    return CONTAINER(data, struct slab, data);
}

void slabs_init(struct slabs *slabs);
/* Frees those in use too. */
void slabs_destroy(struct slabs *slabs);

/* NULL if memory is short. */
struct slab *slab_take(struct slabs *slabs, size_t bytes);
void slab_give(struct slabs *slabs, struct slab *slab);

#endif
