/* Whatever comes on a braid's strands, it stays within its window, and frees nothing unsent. */
#include "../unit/loom.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char bytes[300];
    struct iovec part = {bytes, sizeof bytes};
    struct loom *loom = loom_open();
    struct braid *braid = loom->braid;
    struct yarn *yarns[] = {loom_thread(loom, 0), loom_thread(loom, 1)};
    braid->plies[0].now.is_up = braid->plies[1].now.is_up = true;
    /* A byte says which strand gets how many of the next, and what the braid's user does then. */
    for (size_t length; size > 0; data += length, size -= length) {
        uint8_t order = *data++;
        length = min_size(--size, (size_t)(order & 15) * 8);
        yarn_deliver(yarns[order >> 4 & 1], data, length);
        if (order & 32)
            braid_write(braid, &part, 1);
        if (order & 64)
            braid_read(braid, &part, 1);
        if (order & 128)
            loom_serve(loom);
        assert(braid->taken <= braid->arrivals.whole);
        assert(braid->arrivals.whole <= braid->taken + WINDOW_BYTES);
        assert(braid->freed <= braid->written && braid->seen_taken <= braid->written);
    }
    loom_close(loom);
    return 0;
}
