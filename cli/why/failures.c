/* Findings from what ranks have failed with, or have seen of each other. One failure brings on
 * others as ranks abort and exit, so the earliest counts. */
#include <stdlib.h>

#include "why/finding.h"

#define JUST_BEFORE (50 * MILLISECOND)

/* ---- Fates ---- */

static void begin_with_silence(const struct scene *scene, const struct band *band, int rank,
                               struct finding *out)
{
    const struct sighting *sighting = band_sighting(band, rank);
    struct text *text = finding_begin(out, CAUSE_FROZEN, band);
    finding_accuse(out, who_is(scene, band, rank));
    text_add(text, sighting && sighting->is_stopped
                       ? " is frozen: its process is stopped"
                       : " is frozen or cut off: it shows no sign of life");
}

bool begin_with_fate(const struct scene *scene, const struct band *band, int rank,
                     struct finding *out)
{
    const struct sighting *sighting = band_sighting(band, rank);
    const struct view *view = band_view(band, rank);
    enum dump_fate fate = sighting ? sighting->peer.fate : FATE_UNKNOWN;
    if (view && view->seen->is.flags & MEMBER_DESTROYED)
        fate = FATE_HAS_LEFT;
    if (fate == FATE_IS_SILENT) {
        begin_with_silence(scene, band, rank, out);
    } else if (fate != FATE_UNKNOWN) {
        struct text *text =
            finding_begin(out, fate == FATE_HAS_DIED ? CAUSE_DEAD : CAUSE_LEFT, band);
        finding_accuse(out, who_is(scene, band, rank));
        text_add(text, fate == FATE_HAS_DIED ? " has died" : " has left early");
    }
    return fate != FATE_UNKNOWN;
}

/* A message to or from a rank that has left fails, but its communicator does not. */
static bool find_forsaken_message(const struct scene *scene, struct finding *out)
{
    EACH_OF (view, scene->views)
        EACH_OF (call, view->seen->calls)
            if (call->stage == STAGE_FAILED && call->status == COVEY_ERR_PEER_LOST &&
                !view->band->is_past && call->peer >= 0 &&
                begin_with_fate(scene, view->band, call->peer, out)) {
                text_add(&out->text, ", and ");
                say_rank(&out->text, who_of(scene, view));
                text_add(&out->text, " needed it for ");
                say_call_on(&out->text, scene, view, call);
                return true;
            }
    return false;
}

bool find_loss(const struct scene *scene, struct finding *out)
{
    const struct band *worst = NULL;
    int rank = -1;
    if (find_forsaken_message(scene, out))
        return true;
    EACH_OF (band, scene->bands)
        EACH_OF (sighting, band->sightings)
            if (!band->is_past && (!worst || band->is->size > worst->is->size) &&
                ((sighting->peer.fate == FATE_IS_SILENT && sighting->peer.silent_for >= SECOND) ||
                 (sighting->peer.fate == FATE_HAS_DIED && !band_view(band, sighting->peer.rank)))) {
                worst = band;
                rank = sighting->peer.rank;
            }
    if (worst && begin_with_fate(scene, worst, rank, out))
        text_add(&out->text, "; no call has waited long for it yet");
    return worst;
}

/* ---- Failures ---- */

struct incident {
    const struct view *view; /* one whose cause most ranks share */
    int64_t at;
    const struct view *caller; /* and its call that had waited longest, or NULL */
    const struct dump_call *call;
};

static bool was_cut_short(const struct dump_call *call)
{
    return call->stage == STAGE_FAILED && call_has_started(call);
}

/* A rank that computes notices a failure late, but one that waits ends its call at once. */
static struct incident time_incident(const struct band *band)
{
    struct incident incident = {.at = FOREVER};
    EACH_OF (view, band->views) {
        if (!view->seen->failure.status)
            continue;
        incident.view = view;
        incident.at = clock_earlier(incident.at, view->seen->failure.noticed_at);
        EACH_OF (call, view->seen->calls) {
            if (!was_cut_short(call) || call->status != view->seen->failure.status)
                continue;
            incident.at = clock_earlier(incident.at, call->ended);
            if (!incident.call || call_is_message(incident.call) > call_is_message(call) ||
                (call_is_message(incident.call) == call_is_message(call) &&
                 call->started < incident.call->started)) {
                incident.caller = view;
                incident.call = call;
            }
        }
    }
    return incident;
}

static int by_cause(const void *one, const void *other)
{
    const struct dump_failure *a = &((const struct view *)one)->seen->failure;
    const struct dump_failure *b = &((const struct view *)other)->seen->failure;
    return a->silent >= 0 || b->silent >= 0 ? COMPARE(a->silent, b->silent)
                                            : strcmp(a->cause, b->cause);
}

/* Each side of a cut blames the other, and the larger is believed. */
static const struct view *most_shared(const struct band *band)
{
    DUMP_ARRAY(view) failed = {0};
    const struct view *best = NULL;
    size_t most = 0;
    EACH_OF (view, band->views)
        if (view->seen->failure.status)
            *APPEND(failed) = *view;
    SORT(failed, by_cause);
    for (size_t first = 0, end = 0; first < failed.count; first = end) {
        while (end < failed.count && !by_cause(&failed.at[first], &failed.at[end]))
            end++;
        const struct view *view = band_view(band, failed.at[first].seen->is.rank);
        if (end - first > most ||
            (best && end - first == most &&
             view->seen->failure.noticed_at < best->seen->failure.noticed_at)) {
            best = view;
            most = end - first;
        }
    }
    free(failed.at);
    return best;
}

/* Of those that are past, the latest is the one that people ask about. */
static struct incident find_incident(const struct scene *scene, bool is_past)
{
    struct incident first = {0};
    EACH_OF (band, scene->bands) {
        struct incident incident =
            band->is_past == is_past ? time_incident(band) : (struct incident){0};
        if (incident.view &&
            (!first.view || (is_past ? incident.at > first.at : incident.at < first.at)))
            first = incident;
    }
    first.view = first.view ? most_shared(first.view->band) : NULL;
    return first;
}

static void add_consequence(const struct scene *scene, const struct incident *incident,
                            struct finding *out)
{
    if (incident->call) {
        text_add(&out->text, ", which failed ");
        say_call_on(&out->text, scene, incident->caller, incident->call);
    } else {
        text_add(&out->text, ", which failed comm \"%s\"", incident->view->seen->is.name);
    }
}

static bool blame_lost(const struct scene *scene, const struct incident *incident,
                       struct finding *out)
{
    const struct dump_failure *failure = &incident->view->seen->failure;
    const struct band *band = incident->view->band;
    bool is_found = failure->silent >= 0;
    if (is_found)
        begin_with_silence(scene, band, failure->silent, out);
    EACH_OF (sighting, band->sightings)
        if (!is_found && failure->status == COVEY_ERR_PEER_LOST &&
            sighting->peer.rank != failure->finder &&
            dump_failure_names(failure, sighting->peer.rank))
            is_found = begin_with_fate(scene, band, sighting->peer.rank, out);
    if (is_found)
        add_consequence(scene, incident, out);
    return is_found;
}

/* People and watchdogs end a job that is stuck, so a revoke may have a cause behind it too. */
static bool blame_waits(const struct scene *scene, const struct incident *incident, int64_t after,
                        struct finding *out)
{
    covey_status status = incident->view->seen->failure.status;
    int64_t waited =
        incident->call ? clock_later(incident->at - incident->call->started, 0) : after;
    int64_t margin = clock_earlier(JUST_BEFORE, waited / 4);
    struct moment moment = {incident->at - margin,
                            status == COVEY_ERR_TIMEOUT ? clock_earlier(after, waited / 2) : after};
    if ((status != COVEY_ERR_TIMEOUT && status != COVEY_ERR_REVOKED) ||
        !find_waits(scene, moment, out))
        return false;
    text_add(&out->text, "; then comm \"%s\" %s", incident->view->seen->is.name,
             status == COVEY_ERR_TIMEOUT ? "timed out" : "was revoked");
    return true;
}

/* The library's own sentence has the numbers that the ranks have in that communicator. */
static void repeat_cause(const struct scene *scene, const struct incident *incident,
                         struct finding *out)
{
    const struct dump_failure *failure = &incident->view->seen->failure;
    const struct band *band = incident->view->band;
    bool is_revoked = failure->status == COVEY_ERR_REVOKED && failure->finder >= 0;
    struct text *text = finding_begin(out,
                                      failure->status == COVEY_ERR_MISMATCH  ? CAUSE_MISMATCH
                                      : is_revoked                           ? CAUSE_REVOKED
                                      : failure->status == COVEY_ERR_TIMEOUT ? CAUSE_ABSENT
                                                                             : CAUSE_FAILED,
                                      band);
    const char *deed = strstr(failure->cause, ") has ");
    if (is_revoked && deed) {
        finding_accuse(out, who_is(scene, band, failure->finder));
        text_add(text, " has failed comm \"%s\": it%s", band->is->name, deed + 1);
        return;
    }
    for (int rank = 0; rank < band->is->size; rank++)
        if (dump_failure_names(failure, rank))
            *APPEND(out->ranks) = who_is(scene, band, rank).rank;
    if (band->is->flags & MEMBER_JOINING)
        text_add(text, "%s", failure->cause);
    else
        text_add(text, "comm \"%s\" has failed: %s", band->is->name, failure->cause);
}

bool find_failure(const struct scene *scene, int64_t after, bool is_past, struct finding *out)
{
    struct incident incident = find_incident(scene, is_past);
    if (!incident.view)
        return false;
    const struct band *band = incident.view->band;
    covey_status status = incident.view->seen->failure.status;
    if (!blame_lost(scene, &incident, out) &&
        !(status == COVEY_ERR_MISMATCH && find_mismatch(scene, band, out)) &&
        !blame_waits(scene, &incident, after, out))
        repeat_cause(scene, &incident, out);
    if (is_past)
        text_add(&out->text, "; the job has gone on since");
    return true;
}

/* ---- Communicators that are being made ---- */

bool find_stuck_join(const struct scene *scene, int64_t after, struct finding *out)
{
    EACH_OF (band, scene->bands) {
        int64_t waited = 0;
        EACH_OF (view, band->views)
            if ((view->seen->is.flags & (MEMBER_JOINING | MEMBER_DESTROYED)) == MEMBER_JOINING)
                waited = clock_later(waited, view->seen->is.seen_at - view->seen->is.made_at);
        if (!waited || waited < after || band->views.count == (size_t)band->is->size)
            continue;
        struct ranks missing = band_missing(band);
        struct text *text = finding_begin(out, CAUSE_ABSENT, band);
        finding_accuse_all(out, (struct who){missing.at ? missing.at[0] : 0, NULL, 0, NULL},
                           missing);
        text_add(text, " has not come to make comm \"%s\"%s, for which %zu of %d have waited ",
                 band->is->name, band->is->flags & MEMBER_SPANS ? " on this machine" : "",
                 band->views.count, band->is->size);
        text_add_duration(text, waited);
        free(missing.at);
        return true;
    }
    return false;
}

/* ---- NaNs ---- */

/* A NaN reaches other ranks by a collective, so it is in their inputs only to later ones. */
static bool is_earlier(const struct view *a, const struct view *b)
{
    uint64_t first = a->seen->nan.signature.sequence, second = b->seen->nan.signature.sequence;
    return a->band == b->band && first && second && first != second
               ? first < second
               : a->seen->nan.found_at < b->seen->nan.found_at;
}

static const struct view *first_with_nan(const struct band *band)
{
    const struct view *first = NULL;
    EACH_OF (view, band->views)
        if (view->seen->nan.found_at && (!first || is_earlier(view, first)))
            first = view;
    return first;
}

bool find_nan(const struct scene *scene, struct finding *out)
{
    const struct view *first = NULL;
    EACH_OF (band, scene->bands) {
        const struct view *view = first_with_nan(band);
        if (view && (!first || is_earlier(view, first)))
            first = view;
    }
    if (!first)
        return false;
    const struct dump_nan *nan = &first->seen->nan;
    struct ranks alike = {0};
    EACH_OF (view, first->band->views)
        if (view->seen->nan.found_at && nan->signature.sequence &&
            view->seen->nan.signature.sequence == nan->signature.sequence)
            *APPEND(alike) = who_of(scene, view).rank;
    struct text *text = finding_begin(out, CAUSE_NAN_INPUT, first->band);
    finding_accuse_all(out, who_of(scene, first), alike);
    text_add(text, " had the first NaN: it ");
    dump_describe_nan(text, nan);
    text_add(text, " on comm \"%s\"", first->seen->is.name);
    free(alike.at);
    return true;
}
