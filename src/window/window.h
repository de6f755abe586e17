/* A window: one rank's part, and its mappings of the parts of its host's other ranks. */
#ifndef WINDOW_WINDOW_H
#define WINDOW_WINDOW_H

#include "exec/engine.h"
#include "exec/exposure.h"
#include "window/block.h"

#define WINDOW_TAG UINT64_C(0x776f646e69777663)

/* The blocks that make up a part. Host memory that only its owner can address has no data block.
 * Only a part on a GPU has the last, which may be its data block once more. */
enum layer { LAYER_PANEL, LAYER_DATA, LAYER_COUNTERS, LAYERS };

struct covey_window {
    uint64_t tag; /* tells it from the other handles */
    struct exposure exposure;
    struct engine *engine; /* held */
    struct holding {
        struct block *layers[LAYERS];
        bool is_private, is_alien; /* the second: one of the two ranks is on a GPU */
    } * holdings;                  /* by seat */
    char obstacle[160];            /* why a part that could be mapped is not, if any */
};

static inline covey_window *window_of(struct exposure *exposure)
{
    return CONTAINER(exposure, covey_window, exposure);
}

static inline struct block **window_own_layers(const covey_window *window)
{
    return window->holdings[window->exposure.mates.seat].layers;
}

struct window_spec {
    struct engine *engine;
    struct seat *seat; /* NULL on the host */
    uint32_t serial;
    int64_t timeout; /* of its kernels' calls */
    void *memory;    /* of this rank's part, or NULL for a block of its own */
    size_t bytes;
};

/* With one hold, and no parts yet. */
covey_status window_new(const struct window_spec *spec, covey_window **out);
/* Gives it this rank's part. */
covey_status window_furnish(covey_window *window, const struct window_spec *spec);
/* Enters a part whose blocks are there into the executors' table. */
void window_enter(covey_window *window, int seat, size_t offset);
/* Closes this rank's part, and drops the first hold. */
void window_close(covey_window *window);

/* Adds why this rank has no pointer to that rank's part. */
void window_describe_distance(struct text *text, const covey_window *window, int rank);

#endif
