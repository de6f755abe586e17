/* GPU and pinned memory that nobody needs any more. Freeing it waits for all streams and holds up
 * other threads' launches, so the helper does that once no stream can be waiting for those. */
#ifndef STREAM_LITTER_H
#define STREAM_LITTER_H

#include "base/list.h"
#include "device/device.h"

struct litter {
    struct list node;
    size_t bytes;
    void (*free)(struct litter *litter);
};

/* Any thread may call it. It calls no driver. */
void litter_add(struct litter *litter);

/* Frees it all on this thread, if it is more than `least` bytes and nothing is seen to wait. */
void litter_sweep(size_t least);

#endif
