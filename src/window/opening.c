#include "window/opening.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/log.h"
#include "window/gpu.h"

/* The kernel limits the descriptors that one user has in sockets, to 1024 by default. */
#define MOST_HANDOVERS_AT_ONCE 128
/* Making a window is where all ranks pause, so GPU memory beyond this is freed there. */
#define MOST_LITTER (256 * MIB)

static covey_status prepare(struct window_opening *opening, const struct window_spec *spec)
{
    TRY(window_new(spec, &opening->window));
    TRY(window_furnish(opening->window, spec));
    struct block **own = window_own_layers(opening->window);
    for (enum layer layer = 0; own[LAYER_DATA] && layer < LAYERS && own[layer]; layer++)
        opening->mine.labels[layer] = own[layer]->label;
    if (own[LAYER_DATA])
        opening->mine.offset =
            (uint64_t)(exposure_own(&opening->window->exposure)->base - own[LAYER_DATA]->base);
    if (spec->seat)
        gpu_sign(opening->window, &opening->mine);
    return handover_open(&opening->handover, spec->engine->member, &opening->mine.address);
}

void opening_begin(struct window_opening *opening, const struct window_spec *spec,
                   covey_status refusal, struct window_card *cards)
{
    *opening = (struct window_opening){
        .handover = HANDOVER_INIT,
        .mine = {.mates = spec->engine->trace->mates.count, .bytes = spec->bytes},
        .cards = cards};
    opening->mine.status = refusal ? refusal : prepare(opening, spec);
    if (opening->mine.status != COVEY_OK)
        snprintf(opening->trouble, sizeof opening->trouble, "%s", covey_last_error());
}

void opening_end(struct window_opening *opening)
{
    handover_close(&opening->handover);
    if (opening->window)
        window_close(opening->window);
}

/* ---- Refusals ---- */

/* The others would wait for this rank's next all-gather. */
static covey_status fail_for_memory(struct trace *trace)
{
    trace_fail(trace, COVEY_ERR_NO_MEMORY, "out of memory while making a window");
    return trace_report(trace);
}

static covey_status report_trouble(const struct window_opening *opening, struct member *member,
                                   int rank)
{
    char(*troubles)[TROUBLE_MAX] = malloc((size_t)member->trace.size * TROUBLE_MAX);
    if (!troubles)
        return fail_for_memory(&member->trace);
    covey_status status = member_allgather(member, opening->trouble, TROUBLE_MAX, troubles);
    int32_t theirs = opening->cards[rank].status;
    if (status == COVEY_OK)
        status = error_set(error_is_known(theirs) ? (covey_status)theirs : COVEY_ERR_SYSTEM,
                           "comm \"%s\": rank %d cannot make its part of the window: %.*s",
                           member->trace.name, rank, TROUBLE_MAX, troubles[rank]);
    free(troubles);
    return status;
}

static covey_status check_cards(const struct window_opening *opening, struct member *member)
{
    const struct window_card *cards = opening->cards;
    for (int rank = 0; rank < member->trace.size; rank++)
        if (cards[rank].status != COVEY_OK)
            return report_trouble(opening, member, rank);
    for (int rank = 0; rank < member->trace.size; rank++)
        if (cards[rank].bytes != cards[0].bytes)
            return error_set(COVEY_ERR_ARGUMENT,
                             "comm \"%s\": a window has the same size on every rank, but rank 0 "
                             "gives %" PRIu64 " bytes and rank %d %" PRIu64,
                             member->trace.name, cards[0].bytes, rank, cards[rank].bytes);
    return COVEY_OK;
}

/* ---- Mapping ---- */

static const struct window_card *card_at(const struct window_opening *opening, int seat)
{
    return &opening->cards[mates_rank(&opening->window->exposure.mates, seat)];
}

static void give(const struct window_opening *opening, int distance)
{
    const covey_window *window = opening->window;
    const struct mates *mates = &window->exposure.mates;
    int seat = (mates->seat + distance) % mates->count;
    if (distance < mates->count && window_own_layers(window)[LAYER_DATA] &&
        card_at(opening, seat)->is_on_gpu == opening->mine.is_on_gpu &&
        !member_shares_process(window->engine->member, mates_rank(mates, seat)))
        handover_give(&card_at(opening, seat)->address, mates->seat, window_own_layers(window));
}

static void take(void *argument, int seat, enum layer layer, int socket)
{
    const struct window_opening *opening = argument;
    covey_window *window = opening->window;
    struct block **place = &window->holdings[seat].layers[layer];
    if (!*place && block_receive(&card_at(opening, seat)->labels[layer], socket, place) != COVEY_OK)
        snprintf(window->obstacle, sizeof window->obstacle, "%s", covey_last_error());
}

/* Every host takes as many rounds as the fullest. `flags` has a byte for each rank. */
static covey_status swap_blocks(struct window_opening *opening, struct member *member, char *flags)
{
    int most = 1;
    for (int rank = 0; rank < member->trace.size; rank++)
        most = opening->cards[rank].mates > most ? opening->cards[rank].mates : most;
    int span = (int)divide_up(MOST_HANDOVERS_AT_ONCE, (size_t)most);
    for (int first = 1; first < most; first += span) {
        for (int distance = first; distance < first + span; distance++)
            give(opening, distance);
        TRY(member_allgather(member, "", 1, flags));
        handover_take(&opening->handover, member->trace.mates.count, take, opening);
    }
    return COVEY_OK;
}

static void enter_on_host(covey_window *window, int seat, const struct window_card *card)
{
    struct holding *holding = &window->holdings[seat];
    holding->is_private = card->labels[LAYER_DATA].bytes == 0;
    for (enum layer layer = 0; !holding->is_private && layer <= LAYER_DATA; layer++)
        if (!holding->layers[layer])
            holding->layers[layer] = block_named(&card->labels[layer]);
    window_enter(window, seat, card->offset);
}

/* Gives how many parts this rank has mapped, its own among them. */
static int enter_parts(const struct window_opening *opening)
{
    covey_window *window = opening->window;
    const struct mates *mates = &window->exposure.mates;
    int mapped = 0;
    for (int seat = 0; seat < mates->count; seat++) {
        const struct window_card *card = card_at(opening, seat);
        window->holdings[seat].is_alien = card->is_on_gpu != opening->mine.is_on_gpu;
        if (seat != mates->seat && !window->holdings[seat].is_alien)
            (card->is_on_gpu ? gpu_enter : enter_on_host)(window, seat, card);
        mapped += window->exposure.parts[seat].panel != NULL;
    }
    return mapped;
}

static void log_window(const covey_window *window, int mapped)
{
    const struct trace *trace = window->engine->trace;
    char sentence[300];
    struct text text = TEXT(sentence);
    text_add_bytes(&text, window->exposure.bytes);
    text_add(&text, "; %d of %d parts are mapped", mapped, trace->size);
    for (int rank = 0; rank < trace->size; rank++)
        if (!exposure_part(&window->exposure, rank)) {
            text_add(&text, ", and proxies serve the rest, since ");
            window_describe_distance(&text, window, rank);
            break;
        }
    log_rank(LOG_INFO, trace, "window %" PRIu32 " has %s", window->exposure.serial, sentence);
}

static covey_status map_parts(struct window_opening *opening, struct engine *engine, char *flags)
{
    struct exposure *exposure = &opening->window->exposure;
    TRY(swap_blocks(opening, engine->member, flags));
    int mapped = enter_parts(opening), size = engine->trace->size;
    TRY(member_allgather(engine->member, &(char){(char)(mapped == size)}, 1, flags));
    exposure->is_common = !memchr(flags, 0, (size_t)size);
    covey_status status = exposure->berth ? berth_open(exposure->berth) : COVEY_OK;
    if (status == COVEY_OK && !exposure->is_common)
        status = engine_listen(engine);
    if (status != COVEY_OK) {
        trace_fail(engine->trace, status, covey_last_error());
        return trace_report(engine->trace);
    }
    if (log_enabled(LOG_INFO))
        log_window(opening->window, mapped);
    return COVEY_OK;
}

covey_status opening_finish(struct window_opening *opening, struct engine *engine,
                            covey_window **out)
{
    TRY(check_cards(opening, engine->member));
    if (opening->mine.is_on_gpu)
        litter_sweep(MOST_LITTER);
    char *flags = malloc((size_t)engine->trace->size);
    covey_status status =
        flags ? map_parts(opening, engine, flags) : fail_for_memory(engine->trace);
    free(flags);
    TRY(status);
    for (enum layer layer = 0; layer < LAYERS; layer++)
        block_seal(window_own_layers(opening->window)[layer]);
    *out = opening->window;
    opening->window = NULL;
    return COVEY_OK;
}
