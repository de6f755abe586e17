/* What must hold, seen from above:
 *   - Ranks that go on never hold different decrees of one round. Hence they have the same flags
 *     from each agree, and there is one successor at most, with the same ranks for all.
 *   - A decree has only votes that were cast, and calls no rank dead that is not.
 *   - Every rank's calls end, and once nothing is amiss they succeed or the rank has been dropped.
 *   - Where no rank was ever held up, every survivor is in the successor. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "sim/world.h"

void judge_object(const char *format, ...)
{
    if (world.violation[0])
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(world.violation, sizeof world.violation, format, arguments);
    va_end(arguments);
}

void judge_cast(struct node *node, const struct vote *vote)
{
    if (node->n_votes == node->room_for_votes) {
        node->room_for_votes = 2 * node->room_for_votes + 4;
        node->votes = reallocate(node->votes, (size_t)node->room_for_votes, sizeof *node->votes);
    }
    node->votes[node->n_votes++] = (struct cast_vote){node->council.state.round, *vote};
}

static bool are_alike(const struct vote *a, const struct vote *b)
{
    return a->motion == b->motion && a->value == b->value;
}

static bool are_equal(const struct roll *a, const struct roll *b)
{
    for (int rank = 0; a != b && rank < a->count; rank++)
        if (a->votes[rank].stance != b->votes[rank].stance ||
            !are_alike(&a->votes[rank], &b->votes[rank]))
            return false;
    return true;
}

/* Whether no rank can seem silent. An epitaph does, to a rank that a reset has robbed of the news.
 */
static bool is_prompt(void)
{
    return !world.saw[SAW_FREEZE] && !world.saw[SAW_CUT] && !world.saw[SAW_LAG] &&
           !(world.saw[SAW_RESET] && world.epitaphs);
}

static bool is_true(const struct version *version, int rank)
{
    const struct node *node = &world.nodes[rank];
    const struct vote *vote = &version->decree->votes[rank];
    const struct version *previous = version->previous;
    bool dropped = previous && previous->decree->votes[rank].stance != STANCE_VOTED;
    if (dropped || vote->stance == STANCE_DROPPED)
        return dropped && vote->stance == STANCE_DROPPED;
    if (vote->stance == STANCE_SILENT)
        return !is_prompt();
    if (vote->stance == STANCE_EXCLUDED)
        return node->excludable;
    if (vote->stance != STANCE_VOTED)
        return vote->stance != STANCE_UNKNOWN && (node->fate != RUNS || node->council.state.out);
    for (int i = 0; i < node->n_votes; i++)
        if (node->votes[i].round == version->round && are_alike(&node->votes[i].vote, vote))
            return true;
    return false;
}

static struct version *add_version(const struct node *node, uint64_t round)
{
    struct version *version = allocate(1, sizeof *version);
    *version =
        (struct version){world.versions, node->taken, round, roll_hold(node->council.decree), 0};
    world.versions = version;
    const struct gist *gist = &version->decree->gist;
    uint64_t flags = UINT64_MAX;
    for (int rank = 0; rank < world.schedule.size; rank++) {
        const struct vote *vote = &version->decree->votes[rank];
        if (!is_true(version, rank))
            judge_object("round %d's decree is wrong about rank %d: its stance is not %d",
                         (int)round, rank, vote->stance);
        if (vote->stance == STANCE_VOTED)
            flags &= vote->motion == MOTION_AGREE ? vote->value : 0;
    }
    if (flags != gist->flags)
        judge_object("round %d's flags are not the AND of its votes", (int)round);
    world.saw[SAW_DECREE]++;
    world.saw[SAW_STRAY] += gist->count[STANCE_SILENT] > 0;
    world.saw[SAW_SUCCESSOR] += gist->ruling == RULING_SUCCESSOR;
    world.saw[SAW_REBUILD] += gist->ruling != RULING_SUCCESSOR && node->taken &&
                              node->taken->decree->gist.ruling == RULING_BUILD;
    return version;
}

void judge_take(struct node *node)
{
    const struct roll *decree = node->council.decree;
    uint64_t round = node->council.decree_round;
    struct version *same = NULL;
    if (node->fate != RUNS)
        return;
    tell(node, "takes round %d's decree: ruling %d, %d votes, %d silent", (int)round,
         decree->gist.ruling, decree->gist.count[STANCE_VOTED], decree->gist.count[STANCE_SILENT]);
    if (round != (node->taken ? node->taken->round : 0) + 1)
        judge_object("rank %d has skipped a round before round %d", rank_of(node), (int)round);
    for (struct version *version = world.versions; version; version = version->next) {
        if (version->round != round)
            continue;
        if (version->previous == node->taken && are_equal(version->decree, decree))
            same = version;
        else if (version->holders > 0)
            judge_object("rank %d disagrees with %d others about round %d", rank_of(node),
                         version->holders, (int)round);
    }
    node->taken = same ? same : add_version(node, round);
    node->taken->holders++;
}

void judge_lose(struct node *node)
{
    for (; node->taken; node->taken = node->taken->previous)
        node->taken->holders--;
}

bool judge_is_overtaken(const struct node *node)
{
    for (const struct version *version = world.versions; version; version = version->next)
        if (version->holders > 0 && version->round >= node->council.state.round)
            return true;
    return false;
}

void judge_end(void)
{
    const struct node *heir = NULL;
    bool prompt = is_prompt();
    for (int rank = 0; rank < world.schedule.size; rank++) {
        const struct node *node = &world.nodes[rank];
        if (node->fate == RUNS && node->caller.doing != DONE)
            judge_object("rank %d hangs", rank);
        if (prompt && node->out && !node->excludable)
            judge_object("rank %d was left behind, though it was never held up", rank);
        if (!node->heir || node->fate == DEAD)
            continue;
        if (heir && heir->taken != node->taken)
            judge_object("there are two successors, and rank %d is in the second", rank);
        if (heir && heir->answers != node->answers)
            judge_object("ranks %d and %d go on from different agreements", rank_of(heir), rank);
        heir = node;
    }
}

void judge_free(void)
{
    for (struct version *version = world.versions, *next; version; version = next) {
        next = version->next;
        roll_drop(version->decree);
        free(version);
    }
    for (int rank = 0; rank < world.schedule.size; rank++)
        free(world.nodes[rank].votes);
}
