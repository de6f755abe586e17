/* The verdict on waits. A rank that waits is a victim, so the culprit is a rank that others need
 * and that waits for nobody. If there is none, the waits go round. */
#include <stdlib.h>

#include "why/gaps.h"

/* ---- Sentences ---- */

static void say_waiters(const struct gap *gap, struct text *text)
{
    say_ranks(text, gap->waiters);
    text_add(text, gap->waiters.count > 1 ? " have waited " : " has waited ");
    text_add_duration(text, gap->wait.age);
}

static void say_need(const struct analysis *a, const struct gap *gap, struct text *text)
{
    text_add(text, "; ");
    say_waiters(gap, text);
    text_add(text, " for it in ");
    say_call_on(text, a->scene, gap->wait.view, gap->wait.call);
}

static const struct dump_call *last_call(const struct analysis *a, const struct actor *actor,
                                         const struct view **on)
{
    const struct dump_call *last = NULL;
    for (const struct view *view = actor->views; view; view = view->next)
        EACH_OF (call, view->seen->calls)
            if (call->issued <= time_for(a, view) && !(call->flags & CALL_TOO_LATE) &&
                (!last || call->issued > last->issued)) {
                last = call;
                *on = view;
            }
    return last;
}

static bool is_only_enqueued(const struct view *view, const struct dump_call *wanted)
{
    EACH_OF (call, view->seen->calls)
        if (call->flags & CALL_ON_STREAM && !call_has_started(call) &&
            sort_of(call) == sort_of(wanted) &&
            call->signature.sequence == wanted->signature.sequence)
            return true;
    return false;
}

static void blame_absent(const struct analysis *a, const struct gap *gap, const struct view *first,
                         struct ranks all, struct finding *out)
{
    const struct dump_call *wanted = gap->wait.call;
    const struct view *on = NULL;
    const struct dump_call *last = last_call(a, first->actor, &on);
    struct text *text = finding_begin(out, CAUSE_ABSENT, first->band);
    finding_accuse_all(out, who_of(a->scene, first), all);
    if (sort_of(wanted) == SORT_MESSAGE)
        text_add(
            text,
            " is absent: it is alive but has made no such %s, or its stream has not come to it",
            wanted->signature.kind == CALL_SEND ? "recv" : "send");
    else if (is_only_enqueued(first, wanted))
        text_add(text, " is absent: it has enqueued the call, but its stream has not come to it");
    else
        text_add(text, " is absent: it is alive but has not made the call");
    say_need(a, gap, text);
    if (last && last->stage == STAGE_DONE) {
        text_add(text, "; its last was ");
        say_call_on(text, a->scene, on, last);
        if (last->origin)
            text_add(text, " at %s", dump_origin_of(on->seen, last));
    }
}

/* ---- Verdicts, the surest first ---- */

/* A rank that has dumped the failure went only after it. */
static bool blame_fate(const struct analysis *a, const struct gap *gap, int rank,
                       struct finding *out)
{
    const struct band *band = gap->wait.view->band;
    const struct view *view = band_view(band, rank);
    if ((view && a->moment.at && view->seen->is.seen_at > a->moment.at) ||
        !begin_with_fate(a->scene, band, rank, out))
        return false;
    say_need(a, gap, &out->text);
    return true;
}

static bool blame_lost(const struct analysis *a, const struct gap *gap, struct finding *out)
{
    EACH_OF (rank, gap->laggards)
        if (blame_fate(a, gap, *rank, out))
            return true;
    /* After a failure, a rank without a dump may have been killed by its launcher. */
    const struct sighting *sighting = band_sighting(gap->wait.view->band, gap->unheard - 1);
    bool is_silent = sighting && sighting->peer.fate == FATE_IS_SILENT;
    if (is_silent && !sighting->peer.silent_for && gap->laggards.count)
        return false; /* only this command has not reached it, and another is known to be behind */
    return gap->unheard && (!a->moment.at || is_silent) &&
           blame_fate(a, gap, gap->unheard - 1, out);
}

/* With `may_have_posted`, also those whose own waits hold up nothing for certain. */
static bool blame_idle(const struct analysis *a, const struct gap *gap, bool may_have_posted,
                       struct finding *out)
{
    const struct view *first = NULL;
    struct ranks all = {0};
    for (size_t i = 0; i < gap->laggards.count; i++) {
        const struct view *view = laggard_of(gap, i);
        size_t actor = (size_t)(view->actor - a->scene->actors.at);
        if (may_have_posted ? a->is_held[actor] : a->gap_of[actor] != 0)
            continue;
        first = view;
        *APPEND(all) = who_of(a->scene, view).rank;
    }
    if (first)
        blame_absent(a, gap, first, all, out);
    free(all.at);
    return first;
}

static struct gap *next_gap(const struct analysis *a, const struct gap *gap)
{
    return gap->laggards.count ? gap_holding(a, laggard_of(gap, gap->laggards.count - 1)) : NULL;
}

/* It begins with the rank that has the least company in its wait, which is the one out of step. */
static void blame_cycle(const struct analysis *a, const struct gap *entry, struct finding *out)
{
    const struct gap *before = entry, *gap = entry;
    do {
        if (next_gap(a, gap)->waiters.count < next_gap(a, before)->waiters.count)
            before = gap;
    } while ((gap = next_gap(a, gap)) != entry);
    struct text *text = finding_begin(out, CAUSE_CYCLE, next_gap(a, before)->wait.view->band);
    finding_accuse(out, who_of(a->scene, laggard_of(before, before->laggards.count - 1)));
    text_add(text, " is in a cycle of waits: it");
    gap = before;
    do {
        gap = next_gap(a, gap);
        struct who next = who_of(a->scene, laggard_of(gap, gap->laggards.count - 1));
        if (gap != before)
            *APPEND(out->ranks) = next.rank;
        if (text->length > text->capacity / 3 && gap != before)
            continue;
        text_add(text, "%s waits in ",
                 text->length > text->capacity / 3 ? " by way of others" : "");
        say_call_on(text, a->scene, gap->wait.view, gap->wait.call);
        text_add(text, " for ");
        say_rank(text, next);
        text_add(text, gap == before ? "" : ", which");
    } while (gap != before);
}

static bool is_anybody_busy(const struct analysis *a, const struct band *band)
{
    EACH_OF (view, band->views)
        EACH_OF (call, view->seen->calls)
            if (call->stage == STAGE_DONE && call->ended <= time_for(a, view) &&
                time_for(a, view) - call->ended < a->moment.after)
                return true;
    return false;
}

static bool is_for_anyone(const struct gap *gap)
{
    return sort_of(gap->wait.call) == SORT_MESSAGE && gap->wait.call->peer < 0;
}

/* A server may rightly wait for whoever comes next, while the others work. */
static bool is_harmless(const struct analysis *a, const struct gap *gap)
{
    return is_for_anyone(gap) && gap->wait.call->status != COVEY_ERR_TIMEOUT &&
           is_anybody_busy(a, gap->wait.view->band);
}

/* Any rank might have answered, so one that has fallen silent is the likeliest cause. */
static bool blame_any_silent(const struct analysis *a, const struct gap *gap, struct finding *out)
{
    EACH_OF (sighting, gap->wait.view->band->sightings)
        if (sighting->peer.fate == FATE_IS_SILENT && sighting->peer.silent_for &&
            blame_fate(a, gap, sighting->peer.rank, out))
            return true;
    return false;
}

/* A wait that leads to no rank which could tell more. */
static void blame_end(const struct analysis *a, const struct gap *gap, struct finding *out)
{
    const struct wait *wait = &gap->wait;
    const struct band *band = wait->view->band;
    bool is_open_ended = is_for_anyone(gap);
    if (gap->unheard) {
        int absent = wait->view->seen->failure.status ? wait->view->seen->failure.absent : -1;
        struct text *text = finding_begin(out, absent >= 0 ? CAUSE_ABSENT : CAUSE_MISSING, band);
        finding_accuse(out, who_is(a->scene, band, absent >= 0 ? absent : gap->unheard - 1));
        text_add(text,
                 absent >= 0
                     ? " is absent: it was alive but had not made the call"
                     : " is the suspect: nothing is known of it, and no other rank is behind");
        say_need(a, gap, text);
        return;
    }
    if (is_open_ended && blame_any_silent(a, gap, out))
        return;
    struct text *text = finding_begin(out, is_open_ended ? CAUSE_UNANSWERED : CAUSE_STALLED, band);
    finding_accuse(out, who_of(a->scene, wait->view));
    text_add(text, " has waited ");
    text_add_duration(text, wait->age);
    text_add(text, " in ");
    say_call_on(text, a->scene, wait->view, wait->call);
    text_add(text, is_open_ended ? ", which no rank has sent"
                                 : "; all that it needs have made the call, but no data moves");
}

/* Each gap leads to one other, so a walk ends, or comes round to a gap that bears its own mark. */
static bool blame_chain(const struct analysis *a, struct finding *out)
{
    const struct gap **marks = allocate(a->gaps.count, sizeof(const struct gap *));
    const struct gap *cycle = NULL, *end = NULL;
    bool is_certain = false;
    EACH_OF (start, a->gaps) {
        const struct gap *gap = start, *last = NULL;
        for (; gap && !marks[gap - a->gaps.at]; gap = next_gap(a, last = gap))
            marks[gap - a->gaps.at] = start;
        if (gap && marks[gap - a->gaps.at] == start && !cycle)
            cycle = gap;
        if (!gap && !is_harmless(a, last) && (!end || (last->unheard && !end->unheard)))
            end = last;
    }
    free((void *)marks);
    for (const struct gap *gap = cycle; gap && !is_certain;
         gap = next_gap(a, gap) == cycle ? NULL : next_gap(a, gap))
        is_certain = blame_idle(a, gap, true, out);
    if (cycle && !is_certain)
        blame_cycle(a, cycle, out);
    if (!cycle && end)
        blame_end(a, end, out);
    return cycle || end;
}

static bool blame(const struct analysis *a, struct finding *out)
{
    EACH_OF (gap, a->gaps)
        if (blame_lost(a, gap, out))
            return true;
    const struct gap *oldest = NULL;
    EACH_OF (gap, a->gaps)
        if ((!oldest || gap->wait.age > oldest->wait.age) && blame_idle(a, gap, false, out))
            oldest = gap;
    return oldest || blame_chain(a, out);
}

bool find_waits(const struct scene *scene, struct moment moment, struct finding *out)
{
    struct analysis a = gaps_find(scene, moment);
    bool is_found = blame(&a, out);
    gaps_free(&a);
    return is_found;
}
