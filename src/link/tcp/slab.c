#include "link/tcp/slab.h"

#include <stdlib.h>

#define SMALLEST_CLASS 7
#define MOST_SPARE_BYTES (16 * MIB) /* what the tuner lets one plan's channels hold */

static size_t capacity_of(unsigned size_class)
{
    return (size_t)1 << size_class;
}

void slabs_init(struct slabs *slabs)
{
    list_init(&slabs->owned);
    for (size_t i = 0; i < SLAB_CLASSES; i++)
        list_init(&slabs->spare[i]);
    slabs->spare_bytes = 0;
}

void slabs_destroy(struct slabs *slabs)
{
    list_each (struct slab, slab, &slabs->owned, owned)
        free(slab);
    slabs_init(slabs);
}

struct slab *slab_take(struct slabs *slabs, size_t bytes)
{
    unsigned size_class = SMALLEST_CLASS;
    while (capacity_of(size_class) < bytes)
        size_class++;
    assert(size_class < SLAB_CLASSES);
    struct list *spare = &slabs->spare[size_class];
    if (!list_empty(spare)) {
        struct slab *slab = CONTAINER(spare->previous, struct slab, node);
        list_remove(&slab->node);
        slabs->spare_bytes -= capacity_of(size_class);
        return slab;
    }
    struct slab *slab = aligned_alloc(CACHE_LINE, sizeof *slab + capacity_of(size_class));
    if (slab) {
        slab->size_class = size_class;
        list_init(&slab->node);
        list_append(&slabs->owned, &slab->owned);
    }
    return slab;
}

/* The smallest go first, which are the cheapest to get again. */
static void shed_spares(struct slabs *slabs, unsigned but_class)
{
    for (unsigned size_class = 0; size_class < SLAB_CLASSES; size_class++)
        list_each (struct slab, slab, &slabs->spare[size_class], node) {
            if (slabs->spare_bytes <= MOST_SPARE_BYTES || size_class == but_class)
                break;
            slabs->spare_bytes -= capacity_of(size_class);
            list_remove(&slab->node);
            list_remove(&slab->owned);
            free(slab);
        }
}

void slab_give(struct slabs *slabs, struct slab *slab)
{
    list_remove(&slab->node);
    list_append(&slabs->spare[slab->size_class], &slab->node);
    slabs->spare_bytes += capacity_of(slab->size_class);
    if (slabs->spare_bytes > MOST_SPARE_BYTES)
        shed_spares(slabs, slab->size_class);
}
