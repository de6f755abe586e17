#include "why/words.h"

#include <inttypes.h>
#include <stdlib.h>

#define MOST_RANGES 12

/* After a recovery the numbers of the time count, and not today's. */
static bool is_of_the_world(const struct scene *scene, const struct band *band)
{
    return band == scene->world || (band->is_past && band->is->size >= scene->world->is->size);
}

struct who who_of(const struct scene *scene, const struct view *view)
{
    const struct view *home = is_of_the_world(scene, view->band) ? view : view->actor->home;
    return (struct who){home->seen->is.rank,
                        is_of_the_world(scene, home->band) ? NULL : home->seen->is.name,
                        view->dump->process.pid, view->dump->process.host};
}

struct who who_is(const struct scene *scene, const struct band *band, int rank)
{
    const struct view *view = band_view(band, rank);
    const struct sighting *sighting = band_sighting(band, rank);
    if (view)
        return who_of(scene, view);
    struct who who = {rank, is_of_the_world(scene, band) ? NULL : band->is->name, 0, NULL};
    if (!sighting)
        return who;
    who.pid = sighting->peer.pid;
    who.host = sighting->peer.host;
    if (!who.comm)
        return who;
    struct who found = who;
    int matches = 0; /* a process of several ranks does not tell which it is */
    EACH_OF (other, scene->world->sightings)
        if (other->peer.pid == who.pid && strcmp(other->peer.host, who.host) == 0 &&
            !band_view(scene->world, other->peer.rank) && ++matches)
            found = (struct who){other->peer.rank, NULL, who.pid, who.host};
    EACH_OF (other, scene->world->views)
        if (other->dump->process.pid == who.pid &&
            strcmp(other->dump->process.host, who.host) == 0 && ++matches)
            found = who_of(scene, other);
    return matches == 1 ? found : who;
}

void say_rank(struct text *text, struct who who)
{
    text_add(text, "rank %d", who.rank);
    if (who.comm)
        text_add(text, " of comm \"%s\"", who.comm);
}

void say_who(struct text *text, struct who who)
{
    say_rank(text, who);
    if (who.host)
        text_add(text, " (pid %d on %s)", who.pid, who.host);
}

struct ranks band_missing(const struct band *band)
{
    struct ranks missing = {0};
    for (int rank = 0; rank < band->is->size; rank++)
        if (!band_view(band, rank))
            *APPEND(missing) = rank;
    return missing;
}

static int by_number(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

void ranks_sort(struct ranks ranks)
{
    SORT(ranks, by_number);
}

size_t ranks_end_of_range(struct ranks ranks, size_t first)
{
    size_t end = first + 1;
    while (end < ranks.count && ranks.at[end] <= ranks.at[end - 1] + 1)
        end++;
    return end;
}

static void say_ranges(struct text *text, struct ranks ranks)
{
    size_t first = 0;
    ranks_sort(ranks);
    for (size_t end, said = 0; first < ranks.count && said < MOST_RANGES; first = end, said++) {
        end = ranks_end_of_range(ranks, first);
        text_add(text, "%s%d", said ? ", " : "", ranks.at[first]);
        if (ranks.at[end - 1] > ranks.at[first])
            text_add(text, "-%d", ranks.at[end - 1]);
    }
    if (first < ranks.count)
        text_add(text, " and %zu more", ranks.count - first);
}

void say_ranks(struct text *text, struct ranks ranks)
{
    text_add(text, ranks.count == 1 ? "rank " : "ranks ");
    say_ranges(text, ranks);
}

void say_call(struct text *text, const struct scene *scene, const struct view *view,
              const struct dump_call *call)
{
    struct signature signature = call->signature;
    signature.sequence = call_has_turn(call) ? 0 : signature.sequence;
    signature_describe(text, &signature);
    if (call_has_turn(call))
        text_add(text, " from a graph, the GPU's turn %" PRIu64, call->signature.sequence);
    if (!call_is_message(call) || call->peer < 0 || kind_is(signature.kind, KIND_NO_DATA))
        return;
    text_add(text, signature.kind == CALL_RECV || signature.kind == CALL_GET ? " from " : " to ");
    say_rank(text, who_is(scene, view->band, call->peer));
}

void say_call_on(struct text *text, const struct scene *scene, const struct view *view,
                 const struct dump_call *call)
{
    say_call(text, scene, view, call);
    text_add(text, " on comm \"%s\"", view->seen->is.name);
}

/* A call that holds up its caller comes before one that was merely posted. */
static int urgency_of(const struct dump_call *call)
{
    if (call->stage == STAGE_DONE || call->flags & CALL_TOO_LATE)
        return call->stage == STAGE_DONE ? 1 : 0;
    bool holds = call->flags & (CALL_BLOCKS | CALL_ON_STREAM) || !call_is_message(call);
    return !holds ? 2 : call_has_started(call) ? 4 : 3;
}

const struct dump_call *view_current_call(const struct view *view)
{
    const struct dump_call *best = NULL;
    EACH_OF (call, view->seen->calls) {
        int gain = best ? urgency_of(call) - urgency_of(best) : 1;
        if (gain > 0 || (!gain && (call->stage == STAGE_DONE) == (call->issued > best->issued)))
            best = call;
    }
    return best;
}
