#include "why/exhibits.h"

#include <stdio.h>
#include <stdlib.h>

#define MOST_BANDS 8
#define MOST_STATES 8
#define WORTH_TELLING (100 * MILLISECOND)

static const char *verb_for(const struct dump_call *call)
{
    if (call->flags & CALL_TOO_LATE)
        return "came after the failure to";
    if (call->stage == STAGE_DONE)
        return call->flags & CALL_CAPTURED ? "last captured" : "last made";
    if (call->stage == STAGE_FAILED)
        return call_has_started(call) ? "failed in" : "never started";
    if (call->stage == STAGE_QUEUED)
        return "enqueued";
    return call->flags & (CALL_BLOCKS | CALL_ON_STREAM) ? "waiting in" : "running";
}

/* Gives for how long its call has taken. */
static int64_t say_state(struct text *text, const struct scene *scene, const struct view *view)
{
    const struct dump_member *seen = view->seen;
    const struct dump_call *call = view_current_call(view);
    if (seen->is.flags & MEMBER_JOINING) {
        text_add(text, seen->failure.status ? "failed to make it" : "making it");
        return seen->is.seen_at - seen->is.made_at;
    }
    if (!call) {
        text_add(text, "no call on record");
        return 0;
    }
    text_add(text, "%s ", verb_for(call));
    say_call(text, scene, view, call);
    if (*dump_algorithm_of(seen, call))
        text_add(text, ", %s over %s", dump_algorithm_of(seen, call), dump_link_of(seen, call));
    if (call->origin)
        text_add(text, ", at %s", dump_origin_of(seen, call));
    return call->stage == STAGE_DONE
               ? 0
               : (stage_is_open(call->stage) ? seen->is.seen_at : call->ended) - call->started;
}

static void fold(struct exhibits *all, size_t first, const struct exhibit *one, int rank)
{
    struct exhibit *same = NULL;
    for (size_t i = first; i < all->count; i++)
        if (all->at[i].are_own == one->are_own && strcmp(all->at[i].state, one->state) == 0)
            same = &all->at[i];
    if (!same)
        *(same = APPEND(*all)) = *one;
    *APPEND(same->ranks) = rank;
    same->waited = clock_later(same->waited, one->waited);
}

static bool is_accused(const struct findings *findings, int rank)
{
    return findings->at->ranks.count && findings->at->ranks.at[0] == rank;
}

static bool is_new(const struct exhibits *all, size_t first, const char *state)
{
    for (size_t i = first; i < all->count; i++)
        if (strcmp(all->at[i].state, state) == 0)
            return false;
    return true;
}

static void add_band(struct exhibits *all, const struct scene *scene, const struct band *band,
                     const struct findings *findings)
{
    static const char *const fates[FATE_END] = {"nothing known", "dead", "left", "silent"};
    size_t first = all->count;
    for (int rank = 0; rank < band->is->size; rank++) {
        const struct view *view = band_view(band, rank);
        const struct sighting *sighting = band_sighting(band, rank);
        struct who who = who_is(scene, band, rank);
        struct exhibit one = {.band = band, .are_own = !view && who.comm};
        struct text text = TEXT(one.state);
        if (view)
            one.waited = say_state(&text, scene, view);
        else
            text_add(&text, "%s", fates[sighting ? sighting->peer.fate : FATE_UNKNOWN]);
        if (view && all->count - first >= MOST_STATES && !is_accused(findings, who.rank) &&
            is_new(all, first, one.state))
            one = (struct exhibit){.band = band, .state = "in other calls"};
        one.waited = one.waited < WORTH_TELLING ? 0 : one.waited;
        fold(all, first, &one, who.rank);
    }
}

static bool has_trouble(const struct band *band)
{
    EACH_OF (view, band->views) {
        const struct dump_call *call = view_current_call(view);
        if (view->seen->failure.status || (call && call->stage == STAGE_RUNNING &&
                                           view->seen->is.seen_at - call->started >= WORTH_TELLING))
            return true;
    }
    return false;
}

struct exhibits exhibits_list(const struct scene *scene, const struct findings *findings)
{
    struct exhibits all = {0};
    const struct band *first = findings->at->band ? findings->at->band : scene->world;
    size_t shown = 1;
    add_band(&all, scene, first, findings);
    EACH_OF (band, scene->bands) {
        if (band == first || (band != scene->world && !has_trouble(band)))
            continue;
        if (shown++ < MOST_BANDS || band == scene->world)
            add_band(&all, scene, band, findings);
        else
            all.bands_left_out++;
    }
    return all;
}

void exhibits_free(struct exhibits *exhibits)
{
    EACH_OF (exhibit, *exhibits)
        free(exhibit->ranks.at);
    free(exhibits->at);
}
