/* What is wrong with a job, in one sentence that begins with the rank at fault. */
#ifndef CLI_WHY_FINDING_H
#define CLI_WHY_FINDING_H

#include "why/words.h"

#define CAUSES(X)             \
    X(HEALTHY, healthy)       \
    X(DEAD, dead)             \
    X(LEFT, left)             \
    X(FROZEN, frozen)         \
    X(ABSENT, absent)         \
    X(MISMATCH, mismatch)     \
    X(CYCLE, cycle)           \
    X(UNANSWERED, unanswered) \
    X(STALLED, stalled)       \
    X(REVOKED, revoked)       \
    X(FAILED, failed) X(MISSING, missing) X(NAN_INPUT, nan) X(RAIL, rail) X(LATE, late)

enum cause {
#define CAUSE_ENUMERATOR(id, name) CAUSE_##id,
    CAUSES(CAUSE_ENUMERATOR)
#undef CAUSE_ENUMERATOR
};

struct finding {
    enum cause cause;
    const struct band *band; /* or NULL */
    struct ranks ranks;      /* at fault, the likeliest first */
    struct text text;
    char sentence[2000];
};

/* Begins it afresh, with nobody at fault. Gives its text. */
struct text *finding_begin(struct finding *finding, enum cause cause, const struct band *band);
/* Adds a rank at fault, and names it. */
void finding_accuse(struct finding *finding, struct who who);
/* Names the first of these ranks, as `first`, and then how many more there are and which. */
void finding_accuse_all(struct finding *finding, struct who first, struct ranks all);

/* When the waits are looked at, and how long one must have been to count. */
struct moment {
    int64_t at; /* or 0 for each rank's own time */
    int64_t after;
};

/* Each of these is false if it has found nothing. */
bool find_failure(const struct scene *scene, int64_t after, bool is_past, struct finding *out);
bool find_mismatch(const struct scene *scene, const struct band *band, struct finding *out);
bool find_waits(const struct scene *scene, struct moment moment, struct finding *out);
bool find_stuck_join(const struct scene *scene, int64_t after, struct finding *out);
bool find_loss(const struct scene *scene, struct finding *out);
bool find_nan(const struct scene *scene, struct finding *out);
bool find_bad_rail(const struct scene *scene, struct finding *out);
bool find_straggler(const struct scene *scene, struct finding *out);

/* Begins a finding with "rank 2 (...) has died". False unless somebody has seen it lost. */
bool begin_with_fate(const struct scene *scene, const struct band *band, int rank,
                     struct finding *out);

#define MOST_FINDINGS 5

/* The first is the verdict. */
struct findings {
    struct finding at[MOST_FINDINGS];
    size_t count;
};

void judge(const struct scene *scene, int64_t after, struct findings *out);
void findings_free(struct findings *findings);
const char *cause_name(enum cause cause);

#endif
