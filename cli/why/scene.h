/* One job, as the evidence shows it. A job is all the processes that communicators connect.
 *
 * A *band* is a communicator, and a *view* what one rank knew of it. An *actor* is a rank across
 * all its communicators: a process, or one of several ranks in it. All times are on one clock. */
#ifndef CLI_WHY_SCENE_H
#define CLI_WHY_SCENE_H

#include "why/evidence.h"

struct view {
    const struct dump_member *seen;
    struct dump *dump;
    struct band *band;
    struct actor *actor;
    struct view *next; /* of the same actor */
};

struct band {
    const struct dump_identity *is; /* one view's */
    DUMP_ARRAY(view) views;         /* by rank; some may be missing */
    DUMP_ARRAY(sighting) sightings; /* by rank, one of each */
    bool is_past;                   /* it failed, and its ranks have made another since */
};

struct actor {
    struct view *views;
    const struct view *home; /* the one whose rank is its name */
};

struct scene {
    const struct evidence *evidence;
    DUMP_ARRAY(view) views;
    DUMP_ARRAY(band) bands;
    DUMP_ARRAY(actor) actors;
    const struct band *world; /* the largest that is not past */
    int64_t seen_at;          /* the latest */
};

struct scenes {
    struct scene *at; /* the latest first */
    size_t count;
};

/* Keeps only the job of `whence->pid`, if there is one. The scenes refer to the evidence, whose
 * clocks this aligns. They are to be freed after a failure too. */
covey_status scenes_stage(struct evidence *evidence, const struct whence *whence,
                          struct scenes *out);
void scenes_free(struct scenes *scenes);

/* Both give NULL if there is none. */
const struct view *band_view(const struct band *band, int rank);
const struct sighting *band_sighting(const struct band *band, int rank);

/* Moves each machine's times onto one clock. It is part of staging. */
void clocks_align(struct scene *scene);

/* Whether no rank can finish it before all have begun it, and it has run. */
bool call_unites(const struct dump_call *call);

static inline bool call_is_message(const struct dump_call *call)
{
    return kind_is(call->signature.kind, KIND_MESSAGE);
}

/* A replay between flags is numbered by the stream's turns, and not in the sequence. */
static inline bool call_has_turn(const struct dump_call *call)
{
    return (call->flags & (CALL_IN_TURNS | CALL_REPLAYED)) == (CALL_IN_TURNS | CALL_REPLAYED);
}

static inline bool call_has_started(const struct dump_call *call)
{
    return call->stage != STAGE_QUEUED && !(call->flags & (CALL_NEVER_STARTED | CALL_TOO_LATE));
}

#endif
