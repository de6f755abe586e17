/* Who waits for whom at one moment, across all communicators. Waits that need the same ranks share
 * one gap, so there are no more of those than waits. */
#ifndef CLI_WHY_GAPS_H
#define CLI_WHY_GAPS_H

#include "why/finding.h"

/* What a wait is for. Only calls of one sort can be compared in how far they have come. */
enum sort { SORT_SEQUENCE, SORT_TURN, SORT_WINDOW_BARRIER, SORT_MESSAGE };

struct wait {
    const struct view *view;
    const struct dump_call *call; /* NULL if there is no wait */
    int64_t age;
    bool holds; /* its caller or its stream, for certain */
};

/* Who is in the way of some waits. */
struct gap {
    struct wait wait; /* the one that has come least far, of those that a laggard is behind */
    struct ranks waiters, laggards; /* the former by name, the latter in the band */
    int unheard;                    /* 1 + a rank of the band that has told nothing of this time */
};

struct analysis {
    const struct scene *scene;
    struct moment moment;
    DUMP_ARRAY(gap) gaps;
    size_t *gap_of; /* by actor: 1 + the gap that holds it up, or 0 */
    bool *is_held;
};

struct analysis gaps_find(const struct scene *scene, struct moment moment);
void gaps_free(struct analysis *a);

static inline enum sort sort_of(const struct dump_call *call)
{
    enum call_kind kind = call->signature.kind;
    if (kind == CALL_WINDOW_BARRIER || kind == CALL_WINDOW_ALLTOALLV)
        return SORT_WINDOW_BARRIER;
    return call_is_message(call) ? SORT_MESSAGE : call_has_turn(call) ? SORT_TURN : SORT_SEQUENCE;
}

static inline int64_t time_for(const struct analysis *a, const struct view *view)
{
    return a->moment.at ? clock_earlier(a->moment.at, view->seen->is.seen_at)
                        : view->seen->is.seen_at;
}

static inline const struct view *laggard_of(const struct gap *gap, size_t index)
{
    return band_view(gap->wait.view->band, gap->laggards.at[index]);
}

static inline struct gap *gap_holding(const struct analysis *a, const struct view *view)
{
    size_t gap = a->gap_of[view->actor - a->scene->actors.at];
    return gap ? &a->gaps.at[gap - 1] : NULL;
}

#endif
