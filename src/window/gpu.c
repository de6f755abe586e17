#include "window/gpu.h"

#include <stdio.h>
#include <unistd.h>

#include "base/error.h"

/* In the block of the host's panel, the berth's shared memory follows that. */
static size_t shared_offset(void)
{
    return round_up(sizeof(struct panel), (size_t)getpagesize());
}

static covey_status make_blocks(struct block **own, const struct window_spec *spec)
{
    struct device *gpu = spec->seat->device;
    size_t extra = berth_device_bytes(spec->engine->trace->size);
    TRY(block_make(shared_offset() + berth_shared_bytes(), false, &own[LAYER_PANEL]));
    if (!spec->memory) {
        size_t bytes = min_size(spec->bytes, SIZE_MAX / 2);
        TRY(block_make_on(gpu, round_up(bytes, CACHE_PAIR) + extra, &own[LAYER_DATA]));
        own[LAYER_COUNTERS] = block_named(&own[LAYER_DATA]->label);
        return device_zero(spec->seat->copier, own[LAYER_DATA]->base, max_size(bytes, 1));
    }
    if (!(own[LAYER_DATA] = block_at(spec->memory, spec->bytes)))
        TRY(block_adopt(gpu, spec->memory, spec->bytes, &own[LAYER_DATA]));
    return block_make_on(gpu, extra, &own[LAYER_COUNTERS]);
}

static size_t counters_offset(const covey_window *window)
{
    struct block *const *own = window_own_layers(window);
    return own[LAYER_COUNTERS] == own[LAYER_DATA] ? round_up(window->exposure.bytes, CACHE_PAIR)
                                                  : 0;
}

/* The zeroes must be there before any peer learns of the part. */
static covey_status furnish(covey_window *window, const struct window_spec *spec)
{
    struct block **own = window_own_layers(window);
    TRY(make_blocks(own, spec));
    TRY(berth_new(spec->seat, &window->exposure, spec->timeout));
    TRY(berth_enter(window->exposure.berth, spec->engine->trace->rank,
                    spec->memory ? spec->memory : own[LAYER_DATA]->base,
                    own[LAYER_COUNTERS]->base + counters_offset(window),
                    own[LAYER_PANEL]->base + shared_offset()));
    return device_stream_drain(spec->seat->copier);
}

covey_status gpu_furnish(covey_window *window, const struct window_spec *spec)
{
    struct device_scope scope = device_enter(spec->seat->device);
    covey_status status = furnish(window, spec);
    device_leave(scope);
    return status;
}

void gpu_sign(const covey_window *window, struct window_card *card)
{
    card->is_on_gpu = true;
    card->has_gates = window->exposure.berth->has_gates;
    card->counters_offset = counters_offset(window);
}

static covey_status map_part(covey_window *window, int seat, const struct window_card *card)
{
    struct berth *berth = window->exposure.berth;
    struct block **layers = window->holdings[seat].layers;
    if (!layers[LAYER_PANEL] && !(layers[LAYER_PANEL] = block_named(&card->labels[LAYER_PANEL])))
        return COVEY_OK;
    for (enum layer layer = LAYER_DATA; layer < LAYERS; layer++) {
        TRY(block_import(berth->seat->device, &card->labels[layer], &layers[layer]));
        window->holdings[seat].is_private = !layers[layer];
        if (!layers[layer])
            return COVEY_OK;
    }
    TRY(berth_enter(berth, mates_rank(&window->exposure.mates, seat),
                    layers[LAYER_DATA]->base + card->offset,
                    layers[LAYER_COUNTERS]->base + card->counters_offset,
                    card->has_gates ? layers[LAYER_PANEL]->base + shared_offset() : NULL));
    window_enter(window, seat, card->offset);
    return COVEY_OK;
}

void gpu_enter(covey_window *window, int seat, const struct window_card *card)
{
    struct device_scope scope = device_enter(window->exposure.berth->seat->device);
    if (map_part(window, seat, card) != COVEY_OK)
        snprintf(window->obstacle, sizeof window->obstacle, "%s", covey_last_error());
    device_leave(scope);
}
