#include "why/gaps.h"

#include <stdlib.h>

/* ---- One rank ---- */

static bool is_under_way(const struct analysis *a, const struct view *view,
                         const struct dump_call *call)
{
    int64_t at = time_for(a, view);
    return call_has_started(call) && call->started <= at &&
           (stage_is_open(call->stage) || (a->moment.at && call->ended > at));
}

/* A message that was merely posted may rightly stay so for hours, unless it has timed out. */
static struct wait wait_in(const struct analysis *a, const struct view *view,
                           const struct dump_call *call)
{
    int64_t since = stage_is_open(call->stage) ? call->ended : call->started;
    struct wait wait = {view, call, time_for(a, view) - since,
                        call->flags & (CALL_BLOCKS | CALL_ON_STREAM)};
    bool counts = wait.holds || sort_of(call) != SORT_MESSAGE || call->status == COVEY_ERR_TIMEOUT;
    return counts && is_under_way(a, view, call) && wait.age >= a->moment.after ? wait
                                                                                : (struct wait){0};
}

static struct wait oldest_wait(const struct analysis *a, const struct view *view, enum sort sort)
{
    struct wait oldest = {0};
    EACH_OF (call, view->seen->calls) {
        struct wait wait = sort_of(call) == sort ? wait_in(a, view, call) : (struct wait){0};
        if (wait.call && (!oldest.call || wait.holds > oldest.holds ||
                          (wait.holds == oldest.holds && wait.age > oldest.age)))
            oldest = wait;
    }
    return oldest;
}

/* Barriers of windows have no numbers, so a rank is in one or is not. */
static uint64_t place_of(const struct dump_call *call)
{
    return sort_of(call) == SORT_WINDOW_BARRIER ? 1 : call->signature.sequence;
}

/* If all its calls that are still known came later, it had made those before them. */
static uint64_t reached(const struct analysis *a, const struct view *view, enum sort sort)
{
    uint64_t place = sort == SORT_TURN ? view->seen->is.turns : 0, later = UINT64_MAX;
    EACH_OF (call, view->seen->calls) {
        if (sort_of(call) != sort || (sort == SORT_WINDOW_BARRIER && !is_under_way(a, view, call)))
            continue;
        if (call_has_started(call) && call->started <= time_for(a, view))
            place = max_size(place, place_of(call));
        else if (!(call->flags & CALL_TOO_LATE))
            later = min_size(later, place_of(call));
    }
    return !place && later != UINT64_MAX && later ? later - 1 : place;
}

/* ---- Gaps ---- */

static void hold_up(struct analysis *a, struct wait wait)
{
    size_t actor = (size_t)(wait.view->actor - a->scene->actors.at);
    *APPEND(a->gaps.at[a->gaps.count - 1].waiters) = who_of(a->scene, wait.view).rank;
    if (!a->gap_of[actor] || (wait.holds && !a->is_held[actor]))
        a->gap_of[actor] = a->gaps.count;
    a->is_held[actor] |= wait.holds;
}

/* Whether the rank has told what it did while the other waited. */
static bool is_current(const struct view *view, struct wait wait)
{
    if (!view || (!view->seen->calls.count && !view->dump->is_whole))
        return false;
    return view->seen->is.seen_at >= wait.call->started || view->seen->is.flags & MEMBER_DESTROYED;
}

/* Of those that have not come as far as the foremost wait, the ones that are furthest behind. */
static uint64_t find_laggards(const struct analysis *a, const struct wait *waits, struct gap *gap)
{
    const struct band *band = gap->wait.view->band;
    uint64_t least = place_of(gap->wait.call);
    for (int rank = band->is->size; rank-- > 0;) {
        const struct view *view = band_view(band, rank);
        const struct sighting *sighting = band_sighting(band, rank);
        if (!is_current(view, gap->wait)) {
            if (!gap->unheard || (sighting && sighting->peer.fate != FATE_UNKNOWN))
                gap->unheard = 1 + rank;
            continue;
        }
        uint64_t place = waits[view - band->views.at].call
                             ? UINT64_MAX
                             : reached(a, view, sort_of(gap->wait.call));
        gap->laggards.count = place < least ? 0 : gap->laggards.count;
        least = min_size(least, place);
        if (place == least && place < place_of(gap->wait.call))
            *APPEND(gap->laggards) = rank;
    }
    return least;
}

static void find_gap(struct analysis *a, const struct band *band, enum sort sort)
{
    struct wait *waits = allocate(band->views.count, sizeof *waits);
    struct gap gap = {0};
    for (size_t i = 0; i < band->views.count; i++) {
        waits[i] = oldest_wait(a, &band->views.at[i], sort);
        if (waits[i].call && (!gap.wait.call || place_of(waits[i].call) > place_of(gap.wait.call)))
            gap.wait = waits[i];
    }
    if (gap.wait.call) {
        uint64_t least = find_laggards(a, waits, &gap);
        for (const struct wait *wait = waits; wait < waits + band->views.count; wait++) {
            bool is_ahead = wait->call && (!gap.laggards.count || place_of(wait->call) > least);
            if (is_ahead &&
                (place_of(wait->call) < place_of(gap.wait.call) ||
                 (place_of(wait->call) == place_of(gap.wait.call) && wait->age > gap.wait.age)))
                gap.wait = *wait;
        }
        *APPEND(a->gaps) = gap;
    }
    for (size_t i = 0; i < band->views.count; i++)
        if (waits[i].call)
            hold_up(a, waits[i]);
    free(waits);
}

static bool has_counterpart(const struct analysis *a, const struct view *peer, struct wait wait)
{
    const struct signature *mine = &wait.call->signature;
    EACH_OF (call, peer->seen->calls)
        if (call->signature.kind == (mine->kind == CALL_SEND ? CALL_RECV : CALL_SEND) &&
            call->signature.root == mine->root && is_under_way(a, peer, call) &&
            (call->peer < 0 || call->peer == wait.view->seen->is.rank))
            return true;
    return kind_is(mine->kind, KIND_ACCESS);
}

static void find_message_gap(struct analysis *a, const struct view *view)
{
    struct wait wait = oldest_wait(a, view, SORT_MESSAGE);
    if (!wait.call)
        return;
    struct gap *gap = APPEND(a->gaps);
    const struct view *peer = band_view(view->band, wait.call->peer);
    gap->wait = wait;
    if (!is_current(peer, wait))
        gap->unheard = 1 + wait.call->peer;
    else if (!has_counterpart(a, peer, wait))
        *APPEND(gap->laggards) = wait.call->peer;
    hold_up(a, wait);
}

struct analysis gaps_find(const struct scene *scene, struct moment moment)
{
    struct analysis a = {scene, moment, .gap_of = allocate(scene->actors.count, sizeof *a.gap_of),
                         .is_held = allocate(scene->actors.count, sizeof *a.is_held)};
    EACH_OF (band, scene->bands) {
        if (band->is_past && !moment.at)
            continue;
        for (enum sort sort = SORT_SEQUENCE; sort < SORT_MESSAGE; sort++)
            find_gap(&a, band, sort);
        EACH_OF (view, band->views)
            find_message_gap(&a, view);
    }
    return a;
}

void gaps_free(struct analysis *a)
{
    EACH_OF (gap, a->gaps) {
        free(gap->waiters.at);
        free(gap->laggards.at);
    }
    free(a->gaps.at);
    free(a->gap_of);
    free(a->is_held);
}
