#include "window/window.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/gpu.h"
#include "window/gpu.h"

static void release(struct exposure *exposure)
{
    covey_window *window = window_of(exposure);
    if (exposure->berth)
        berth_drop(exposure->berth);
    for (int seat = 0; window->holdings && seat < exposure->mates.count; seat++)
        for (enum layer layer = 0; layer < LAYERS; layer++)
            block_drop(window->holdings[seat].layers[layer]);
    engine_drop(window->engine);
    free(window->holdings);
    free(exposure->parts);
    free(window);
}

covey_status window_new(const struct window_spec *spec, covey_window **out)
{
    struct engine *engine = spec->engine;
    const struct mates *mates = &engine->trace->mates;
    covey_window *window = malloc(sizeof *window);
    if (!window)
        return error_no_memory();
    *window = (covey_window){
        .tag = WINDOW_TAG,
        .exposure = {.serial = spec->serial,
                     .bytes = spec->bytes,
                     .mates = *mates,
                     .parts = calloc((size_t)mates->count, sizeof(struct part)),
                     .listed = LIST_INIT(window->exposure.listed),
                     .holds = 1,
                     .release = release},
        .engine = engine,
        .holdings = calloc((size_t)mates->count, sizeof(struct holding)),
    };
    engine_hold(engine);
    if (!window->exposure.parts || !window->holdings) {
        release(&window->exposure);
        return error_no_memory();
    }
    *out = window;
    return COVEY_OK;
}

static void enter(covey_window *window, int seat, char *base)
{
    window->exposure.parts[seat] = (struct part){
        base, (struct panel *)(void *)window->holdings[seat].layers[LAYER_PANEL]->base,
        &window->engine->trace->records[seat].bell};
}

static covey_status furnish_on_host(struct block **own, const struct window_spec *spec)
{
    TRY(block_make(sizeof(struct panel), false, &own[LAYER_PANEL]));
    if (!spec->memory)
        return block_make(spec->bytes, true, &own[LAYER_DATA]);
    const struct block *lent = own[LAYER_DATA] = block_at(spec->memory, 0);
    if (lent && spec->bytes > lent->label.bytes - (size_t)((char *)spec->memory - lent->base))
        return error_set(COVEY_ERR_ARGUMENT,
                         "%zu bytes at %p run past the end of what covey_mem_alloc gave",
                         spec->bytes, spec->memory);
    return COVEY_OK;
}

covey_status window_furnish(covey_window *window, const struct window_spec *spec)
{
    struct block **own = window_own_layers(window);
    TRY(spec->seat ? gpu_furnish(window, spec) : furnish_on_host(own, spec));
    enter(window, window->exposure.mates.seat, spec->memory ? spec->memory : own[LAYER_DATA]->base);
    engine_expose(window->engine, &window->exposure);
    return COVEY_OK;
}

void window_enter(covey_window *window, int seat, size_t offset)
{
    struct block *const *layers = window->holdings[seat].layers;
    if (layers[LAYER_PANEL] && layers[LAYER_DATA])
        enter(window, seat, layers[LAYER_DATA]->base + offset);
}

void window_close(covey_window *window)
{
    struct panel *panel = exposure_own(&window->exposure)->panel;
    if (panel)
        atomic_store(&panel->closed, 1);
    engine_withdraw(window->engine, &window->exposure);
    if (window->exposure.berth)
        berth_close(window->exposure.berth);
    window->tag = 0;
    exposure_drop(&window->exposure);
}

void window_describe_distance(struct text *text, const covey_window *window, int rank)
{
    int seat = mates_seat(&window->exposure.mates, rank);
    if (seat < 0)
        text_add(text, "only a network reaches rank %d", rank);
    else if (window->holdings[seat].is_alien)
        text_add(text, "rank %d is on a %s, and this rank is not", rank,
                 window->exposure.berth ? "CPU" : "GPU");
    else if (window->holdings[seat].is_private && window->exposure.berth)
        text_add(text, "rank %d's memory is of a kind that " GPU_SHARING " cannot export", rank);
    else if (window->holdings[seat].is_private)
        text_add(text, "rank %d has registered memory that is not from covey_mem_alloc", rank);
    else
        text_add(text, "rank %d's part could not be mapped: %s", rank,
                 window->obstacle[0] ? window->obstacle : "that rank could not hand it over");
}
