/* Tries the causes in turn: what has failed, what is stuck, and then what is only amiss. */
#include <stdlib.h>

#include "why/finding.h"

const char *cause_name(enum cause cause)
{
#define CAUSE_NAME(id, name) #name,
    static const char *const names[] = {CAUSES(CAUSE_NAME)};
    return names[cause];
}

struct text *finding_begin(struct finding *finding, enum cause cause, const struct band *band)
{
    free(finding->ranks.at);
    *finding = (struct finding){.cause = cause, .band = band};
    finding->text = TEXT(finding->sentence);
    return &finding->text;
}

void finding_accuse(struct finding *finding, struct who who)
{
    *APPEND(finding->ranks) = who.rank;
    say_who(&finding->text, who);
}

void finding_accuse_all(struct finding *finding, struct who first, struct ranks all)
{
    struct ranks others = {0};
    finding_accuse(finding, first);
    EACH_OF (rank, all)
        if (*rank != first.rank)
            *APPEND(others) = *APPEND(finding->ranks) = *rank;
    if (others.count) {
        text_add(&finding->text, ", like ");
        say_ranks(&finding->text, others);
        text_add(&finding->text, ",");
    }
    free(others.at);
}

static bool find_blind_spot(const struct scene *scene, struct finding *out)
{
    EACH_OF (view, scene->views)
        if (view->seen->is.flags & MEMBER_UNRECORDED) {
            struct text *text = finding_begin(out, CAUSE_MISSING, view->band);
            finding_accuse(out, who_of(scene, view));
            text_add(text, " has COVEY_RECORDS=0, so nobody can tell whether the job is stuck");
            return true;
        }
    return false;
}

static void find_health(const struct scene *scene, struct finding *out)
{
    const struct band *world = scene->world;
    struct text *text = finding_begin(out, CAUSE_HEALTHY, NULL);
    text_add(text, "the job is healthy");
    if (world->views.count < (size_t)world->is->size)
        text_add(text, " as far as %zu of its %d ranks tell: none of them", world->views.count,
                 world->is->size);
    else
        text_add(text, ": none of its %d rank%s", world->is->size, world->is->size > 1 ? "s" : "");
    text_add(text, " is stuck or steadily late");
}

static bool find_stop(const struct scene *scene, int64_t after, struct finding *out)
{
    return find_failure(scene, after, false, out) || find_stuck_join(scene, after, out) ||
           find_waits(scene, (struct moment){0, after}, out) || find_loss(scene, out);
}

void judge(const struct scene *scene, int64_t after, struct findings *out)
{
    *out = (struct findings){0};
    out->count += find_stop(scene, after, &out->at[out->count]);
    out->count += find_nan(scene, &out->at[out->count]);
    /* Dumps lie there because of it. Whoever asks a running job wants to know about now. */
    if (!scene->evidence->is_live)
        out->count += find_failure(scene, after, true, &out->at[out->count]);
    out->count += find_bad_rail(scene, &out->at[out->count]);
    out->count += find_straggler(scene, &out->at[out->count]);
    if (!out->count && !find_blind_spot(scene, out->at))
        find_health(scene, out->at);
    out->count += !out->count;
}

void findings_free(struct findings *findings)
{
    for (size_t i = 0; i < MOST_FINDINGS; i++)
        free(findings->at[i].ranks.at);
}
