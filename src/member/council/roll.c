#include "member/council/roll.h"

#include <stdlib.h>

struct roll *roll_new(int first, int count)
{
    struct roll *roll = calloc(1, sizeof *roll + (size_t)count * sizeof *roll->votes);
    if (roll) {
        atomic_init(&roll->holds, 1);
        roll->first = first;
        roll->count = count;
    }
    return roll;
}

struct roll *roll_hold(struct roll *roll)
{
    if (roll)
        atomic_fetch_add(&roll->holds, 1);
    return roll;
}

void roll_drop(struct roll *roll)
{
    if (roll && atomic_fetch_sub(&roll->holds, 1) == 1)
        free(roll);
}

int gist_first_loss(const struct gist *gist)
{
    /* The dead come first, since others may have left or fallen silent because of them. */
    static const enum stance losses[] = {STANCE_DEAD, STANCE_UNHEARD, STANCE_IDLE, STANCE_SILENT,
                                         STANCE_EXCLUDED};
    for (size_t i = 0; i < LENGTH(losses); i++)
        if (gist->count[losses[i]])
            return gist->first[losses[i]];
    return -1;
}

bool gist_has_majority(const struct gist *gist)
{
    const int32_t *count = gist->count;
    return count[STANCE_VOTED] > count[STANCE_SILENT] + count[STANCE_UNHEARD] + count[STANCE_DEAD];
}

static enum ruling rule(const struct gist *gist)
{
    int motions = 0;
    for (int motion = 0; motion < MOTION_END; motion++)
        motions += gist->mover[motion] >= 0;
    if (gist->mover[MOTION_BALK] >= 0)
        return RULING_BALKED;
    if (motions != 1 || gist->mover[MOTION_DECLINE] >= 0)
        return RULING_MIXED;
    if (gist->mover[MOTION_READY] >= 0)
        return gist_first_loss(gist) < 0 ? RULING_SUCCESSOR : RULING_MIXED;
    return gist->mover[MOTION_AGREE] >= 0 ? RULING_AGREED : RULING_BUILD;
}

void roll_sum_up(struct roll *roll)
{
    struct gist gist = {.flags = UINT64_MAX, .all_lapsed = true};
    for (int stance = 0; stance < STANCE_END; stance++)
        gist.first[stance] = -1;
    for (int motion = 0; motion < MOTION_END; motion++)
        gist.mover[motion] = -1;
    for (int i = roll->count; i-- > 0;) {
        const struct vote *vote = &roll->votes[i];
        gist.count[vote->stance]++;
        gist.first[vote->stance] = roll->first + i;
        if (vote->stance != STANCE_VOTED)
            continue;
        gist.mover[vote->motion] = roll->first + i;
        gist.flags &= vote->motion == MOTION_AGREE ? vote->value : 0;
        gist.ailing |= vote->ailing;
        gist.all_lapsed &= vote->lapsed;
    }
    gist.ruling = rule(&gist);
    roll->gist = gist;
}

enum bearing roll_bearing(const struct roll *decree, int rank, const struct vote *vote)
{
    const struct vote *held = &decree->votes[rank];
    enum ruling ruling = decree->gist.ruling;
    if (held->stance != STANCE_VOTED || (held->lapsed && !decree->gist.all_lapsed))
        return BEARING_MISSED;
    if (held->motion == vote->motion && held->value == vote->value)
        return BEARING_ANSWER;
    if (ruling == RULING_AGREED)
        return BEARING_LAPSED;
    return ruling == RULING_SUCCESSOR ? BEARING_MISSED : BEARING_PAST;
}

/* ---- Sets of ranks ---- */

struct rankset *rankset_new(int size)
{
    struct rankset *set = calloc(1, sizeof *set + rankset_words(size) * sizeof *set->words);
    if (set) {
        atomic_init(&set->holds, 1);
        set->n_words = (int32_t)rankset_words(size);
    }
    return set;
}

struct rankset *rankset_hold(struct rankset *set)
{
    if (set)
        atomic_fetch_add(&set->holds, 1);
    return set;
}

void rankset_drop(struct rankset *set)
{
    if (set && atomic_fetch_sub(&set->holds, 1) == 1)
        free(set);
}

bool rankset_includes(const struct rankset *set, const struct rankset *part)
{
    for (int i = 0; part && set != part && i < part->n_words; i++)
        if (part->words[i] & ~(set ? set->words[i] : 0))
            return false;
    return true;
}

struct rankset *rankset_join(const struct rankset *first, struct rankset *second)
{
    if (rankset_includes(second, first))
        return rankset_hold(second);
    struct rankset *both = rankset_new(second->n_words * 64);
    for (int i = 0; both && i < both->n_words; i++)
        both->words[i] = first->words[i] | second->words[i];
    return both;
}
