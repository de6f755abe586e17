#include "why/scene.h"

#include <stdlib.h>

#include "base/error.h"

static int by_rank(const void *rank, const void *view)
{
    return COMPARE(*(const int *)rank, ((const struct view *)view)->seen->is.rank);
}

const struct view *band_view(const struct band *band, int rank)
{
    return bsearch(&rank, band->views.at, band->views.count, sizeof(struct view), by_rank);
}

static int by_sighted_rank(const void *rank, const void *sighting)
{
    return COMPARE(*(const int *)rank, ((const struct sighting *)sighting)->peer.rank);
}

const struct sighting *band_sighting(const struct band *band, int rank)
{
    return band->sightings.count ? bsearch(&rank, band->sightings.at, band->sightings.count,
                                           sizeof(struct sighting), by_sighted_rank)
                                 : NULL;
}

bool call_unites(const struct dump_call *call)
{
    const struct signature *signature = &call->signature;
    return call->stage == STAGE_DONE && !(call->flags & CALL_CAPTURED) &&
           !kind_is(signature->kind, KIND_MESSAGE | KIND_ROOTED | KIND_MARK) &&
           !signature_is_empty(signature);
}

/* ---- Views, and the jobs that they fall into ---- */

struct views {
    struct view *at;
    size_t count;
};

static bool share_band(const struct view *a, const struct view *b)
{
    return a->seen->is.comm == b->seen->is.comm && a->seen->is.size == b->seen->is.size;
}

static int by_band(const void *one, const void *other)
{
    const struct dump_identity *a = &((const struct view *)one)->seen->is;
    const struct dump_identity *b = &((const struct view *)other)->seen->is;
    return a->comm != b->comm   ? COMPARE(a->comm, b->comm)
           : a->size != b->size ? COMPARE(a->size, b->size)
           : a->rank != b->rank ? COMPARE(a->rank, b->rank)
                                : COMPARE(b->seen_at, a->seen_at);
}

static int by_process(const void *one, const void *other)
{
    const struct dump *a = one, *b = other;
    return a->process.id != b->process.id ? COMPARE(a->process.id, b->process.id)
           : a->is_whole != b->is_whole && a->process.taken_at == b->process.taken_at
               ? b->is_whole - a->is_whole
               : COMPARE(b->process.taken_at, a->process.taken_at);
}

/* Of a process or a rank that is there twice, the later counts. */
static struct views list_views(struct evidence *evidence)
{
    struct views all = {0};
    SORT(evidence->dumps, by_process);
    EACH_OF (dump, evidence->dumps)
        if (dump == evidence->dumps.at || dump->process.id != dump[-1].process.id)
            EACH_OF (member, dump->members)
                *APPEND(all) = (struct view){.seen = member, .dump = dump};
    SORT(all, by_band);
    size_t kept = 0;
    EACH_OF (view, all)
        if (!kept || !share_band(view, &all.at[kept - 1]) ||
            view->seen->is.rank != all.at[kept - 1].seen->is.rank)
            all.at[kept++] = *view;
    all.count = kept;
    return all;
}

static size_t root_of(size_t *parents, size_t dump)
{
    while (parents[dump] != dump)
        dump = parents[dump] = parents[parents[dump]];
    return dump;
}

static void deal_views(const struct evidence *evidence, struct views all, struct scenes *scenes)
{
    const struct dump *dumps = evidence->dumps.at;
    size_t *parents = allocate(2 * evidence->dumps.count, sizeof *parents);
    size_t *places = parents + evidence->dumps.count;
    for (size_t i = 0; i < evidence->dumps.count; i++)
        parents[i] = i;
    EACH_OF (view, all)
        if (view > all.at && share_band(view, view - 1))
            parents[root_of(parents, (size_t)(view->dump - dumps))] =
                root_of(parents, (size_t)(view[-1].dump - dumps));
    EACH_OF (view, all) {
        size_t *place = &places[root_of(parents, (size_t)(view->dump - dumps))];
        if (!*place) {
            APPEND(*scenes)->evidence = evidence;
            *place = scenes->count;
        }
        struct scene *scene = &scenes->at[*place - 1];
        *APPEND(scene->views) = *view;
        scene->seen_at = clock_later(scene->seen_at, view->seen->is.seen_at);
    }
    free(parents);
}

/* ---- Bands ---- */

/* A rank that leaves is dead soon after, and a silent one may be. But once the job has been given
 * up, a frozen rank is often killed, and then its death is no cause. */
static int weight_of(const struct sighting *sighting)
{
    static const int weights[FATE_END] = {
        [FATE_HAS_LEFT] = 4, [FATE_HAS_DIED] = 3, [FATE_IS_SILENT] = 2};
    return sighting->peer.fate == FATE_HAS_DIED && sighting->is_belated
               ? 1
               : weights[sighting->peer.fate];
}

static int by_weight(const void *one, const void *other)
{
    const struct sighting *a = one, *b = other;
    return a->peer.rank != b->peer.rank     ? COMPARE(a->peer.rank, b->peer.rank)
           : weight_of(a) != weight_of(b)   ? weight_of(b) - weight_of(a)
           : a->is_stopped != b->is_stopped ? b->is_stopped - a->is_stopped
                                            : COMPARE(b->peer.silent_for, a->peer.silent_for);
}

static void gather_sightings(const struct scene *scene, struct band *band)
{
    EACH_OF (sighting, scene->evidence->sightings)
        if (sighting->comm == band->is->comm && sighting->peer.rank < band->is->size)
            *APPEND(band->sightings) = *sighting;
    EACH_OF (view, band->views)
        EACH_OF (peer, view->seen->peers) {
            const struct view *own = band_view(band, peer->rank);
            bool has_spoken_since =
                own && own->seen->is.seen_at > view->seen->is.seen_at - peer->silent_for;
            covey_status failure = view->seen->failure.status;
            bool is_belated = failure == COVEY_ERR_TIMEOUT || failure == COVEY_ERR_REVOKED;
            if (peer->fate != FATE_IS_SILENT || !has_spoken_since ||
                peer->rank == view->seen->failure.silent)
                *APPEND(band->sightings) =
                    (struct sighting){band->is->comm, *peer, false, is_belated};
        }
    SORT(band->sightings, by_weight);
    size_t kept = 0;
    EACH_OF (sighting, band->sightings)
        if (!kept || sighting->peer.rank != band->sightings.at[kept - 1].peer.rank)
            band->sightings.at[kept++] = *sighting;
    band->sightings.count = kept;
}

static void form_bands(struct scene *scene)
{
    EACH_OF (view, scene->views) {
        if (view == scene->views.at || !share_band(view, view - 1))
            *APPEND(scene->bands) = (struct band){.is = &view->seen->is, .views.at = view};
        scene->bands.at[scene->bands.count - 1].views.count++;
    }
    EACH_OF (band, scene->bands)
        EACH_OF (view, band->views)
            view->band = band;
}

/* ---- Actors ---- */

enum kinship { BY_PROCESS, BY_THREAD, BY_LINEAGE };

struct keyed {
    struct view *view;
    uint64_t key;
};

static int by_key(const void *one, const void *other)
{
    const struct keyed *a = one, *b = other;
    return a->view->dump != b->view->dump ? COMPARE(a->view->dump, b->view->dump)
           : a->key != b->key             ? COMPARE(a->key, b->key)
                                          : COMPARE(a->view, b->view);
}

/* False if that would make two ranks of one communicator one actor. */
static bool try_kinship(struct keyed *all, size_t count, enum kinship kinship)
{
    for (size_t i = 0; i < count; i++) {
        const struct dump_identity *is = &all[i].view->seen->is;
        all[i].key = kinship == BY_PROCESS  ? 0
                     : kinship == BY_THREAD ? (uint64_t)is->thread
                                            : is->lineage;
    }
    qsort(all, count, sizeof *all, by_key);
    for (size_t i = 1; i < count; i++)
        if (all[i].key == all[i - 1].key && all[i].view->band == all[i - 1].view->band)
            return false;
    return true;
}

static void cast_actors(struct scene *scene)
{
    size_t count = scene->views.count;
    struct keyed *all = allocate(count, sizeof *all);
    for (size_t i = 0; i < count; i++)
        all[i].view = &scene->views.at[i];
    qsort(all, count, sizeof *all, by_key);
    scene->actors.at = allocate(count, sizeof *scene->actors.at);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && all[end].view->dump == all[first].view->dump)
            end++;
        for (enum kinship k = BY_PROCESS;
             k <= BY_LINEAGE && !try_kinship(all + first, end - first, k);)
            k++;
        for (size_t i = first; i < end; i++) {
            scene->actors.count += i == first || all[i].key != all[i - 1].key;
            struct actor *actor = all[i].view->actor = &scene->actors.at[scene->actors.count - 1];
            all[i].view->next = actor->views;
            actor->views = all[i].view;
        }
    }
    free(all);
}

static void note_past(const struct actor *actor)
{
    int64_t made_at = 0;
    for (const struct view *view = actor->views; view; view = view->next)
        if (!(view->seen->is.flags & MEMBER_JOINING) && view->seen->is.size > 1)
            made_at = clock_later(made_at, view->seen->is.made_at);
    for (const struct view *view = actor->views; view; view = view->next)
        view->band->is_past |=
            view->seen->failure.status && view->seen->failure.noticed_at < made_at;
}

/* Of two that are alike the older is the job's, and the other may have its ranks in another order.
 */
static bool is_worldlier(const struct band *a, const struct band *b)
{
    bool a_joins = a->is->flags & MEMBER_JOINING, b_joins = b->is->flags & MEMBER_JOINING;
    return a_joins != b_joins           ? b_joins
           : a->is_past != b->is_past   ? b->is_past
           : a->is->size != b->is->size ? a->is->size > b->is->size
                                        : a->is->made_at < b->is->made_at;
}

static void name_actors(struct scene *scene)
{
    EACH_OF (actor, scene->actors)
        note_past(actor);
    EACH_OF (actor, scene->actors)
        for (const struct view *view = actor->views; view; view = view->next)
            if (!actor->home || is_worldlier(view->band, actor->home->band))
                actor->home = view;
    EACH_OF (band, scene->bands)
        if (!scene->world || is_worldlier(band, scene->world))
            scene->world = band;
}

/* ---- Scenes ---- */

static void scene_free(struct scene *scene)
{
    EACH_OF (band, scene->bands)
        free(band->sightings.at);
    free(scene->views.at);
    free(scene->bands.at);
    free(scene->actors.at);
}

static void stage(struct scene *scene)
{
    form_bands(scene);
    clocks_align(scene);
    EACH_OF (band, scene->bands)
        gather_sightings(scene, band);
    cast_actors(scene);
    name_actors(scene);
}

static bool has_process(const struct scene *scene, int pid)
{
    EACH_OF (view, scene->views) {
        if (view->dump->process.pid == pid)
            return true;
        EACH_OF (peer, view->seen->peers)
            if (peer->pid == pid)
                return true;
    }
    return false;
}

static int by_recency(const void *one, const void *other)
{
    return COMPARE(((const struct scene *)other)->seen_at, ((const struct scene *)one)->seen_at);
}

covey_status scenes_stage(struct evidence *evidence, const struct whence *whence,
                          struct scenes *out)
{
    struct views all = list_views(evidence);
    int pid = evidence->is_live ? 0 : whence->pid;
    size_t kept = 0;
    *out = (struct scenes){0};
    deal_views(evidence, all, out);
    free(all.at);
    EACH_OF (scene, *out)
        if (!pid || has_process(scene, pid))
            out->at[kept++] = *scene;
        else
            scene_free(scene);
    out->count = kept;
    SORT(*out, by_recency);
    EACH_OF (scene, *out)
        stage(scene);
    if (out->count)
        return COVEY_OK;
    return pid ? error_set(COVEY_ERR_ARGUMENT, "no dump knows of pid %d", pid)
               : error_set(COVEY_ERR_ARGUMENT, "no %s has a communicator",
                           evidence->is_live ? "process" : "dump");
}

void scenes_free(struct scenes *scenes)
{
    EACH_OF (scene, *scenes)
        scene_free(scene);
    free(scenes->at);
    *scenes = (struct scenes){0};
}
