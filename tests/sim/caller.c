/* A rank's program, and the library's calls as far as a council sees them. It agrees a few times,
 * shrinks, and destroys the communicator; after an error it calls again. */
#include "sim/world.h"
#include "support/dice.h"

#define PATIENCES_OF_GRACE 4
#define MOST_VAIN_CALLS 4

static bool tick(void *subject);

static int64_t pause_of_program(void)
{
    return 1 + roll_time(world.schedule.spread);
}

static void rest(struct node *node, int64_t duration)
{
    node->caller.doing = RESTS;
    node->caller.due = clock_of(node) + duration;
    later(duration, tick, node);
}

void caller_leave(struct node *node)
{
    if (node->fate != RUNS)
        return;
    tell(node, "leaves%s", node->epitaph ? ", with an epitaph" : "");
    node->fate = LEFT;
    world.epitaphs += node->epitaph;
    world.changes++;
    if (!node->heir)
        judge_lose(node);
    network_unplug(node);
}

/* Some destroy the communicator at once, and some never. */
static void finish(struct node *node)
{
    int64_t when[] = {0, world.schedule.spread, 2 * world.schedule.patience};
    int choice = roll(LENGTH(when) + 1);
    node->caller.doing = DONE;
    node->caller.due = FOREVER;
    if (choice == LENGTH(when))
        return;
    int64_t delay = roll_time(when[choice]);
    node->caller.due = clock_of(node) + delay;
    later(delay, tick, node);
}

/* ---- Calling ---- */

static void cast(struct node *node, struct vote vote)
{
    struct caller *caller = &node->caller;
    caller->doing = VOTES;
    vote.lapsed = caller->lapsed;
    caller->vote = vote;
    caller->began = clock_of(node);
    tell(node, "votes in round %d with motion %d", (int)node->council.state.round, vote.motion);
    judge_cast(node, &vote);
    council_cast(&node->council, &vote, world.schedule.patience);
}

static struct vote vote_to_shrink(void)
{
    return (struct vote){.motion = MOTION_SHRINK, .value = 1024 + (uint64_t)roll(60000)};
}

static void exclude(struct node *node, bool (*picks)(const struct node *node, int rank))
{
    struct rankset *ranks = rankset_new(world.schedule.size);
    for (int rank = 0; rank < world.schedule.size; rank++)
        if (picks(node, rank)) {
            rankset_add(ranks, rank);
            world.nodes[rank].excludable = true;
        }
    council_exclude(&node->council, ranks);
    rankset_drop(ranks);
}

static bool is_spare(const struct node *node, int rank)
{
    (void)node;
    return schedule_spares(&world.schedule, rank);
}

static bool has_excluded_spares(const struct node *node)
{
    for (int i = 0; i < world.schedule.n_spares; i++)
        if (!rankset_has(node->council.excluded, world.schedule.first_spare + 2 * i))
            return false;
    return true;
}

static void begin_call(struct node *node)
{
    struct caller *caller = &node->caller;
    int rank = rank_of(node);
    caller->changes = world.troubles ? 0 : world.changes + 1;
    if (caller->agrees > 0) {
        bool again = caller->vote.stance == STANCE_VOTED;
        cast(node,
             (struct vote){.motion = MOTION_AGREE,
                           .stance = STANCE_VOTED,
                           .value = again ? caller->vote.value : ~((uint64_t)roll(2) << roll(64))});
    } else if (is_spare(node, rank)) {
        finish(node);
    } else {
        if (!has_excluded_spares(node))
            exclude(node, is_spare);
        cast(node, vote_to_shrink());
    }
}

/* The caller's word that a rank will not go on has to be true. */
static bool is_written_off(const struct node *node, int rank)
{
    const struct node *other = &world.nodes[rank];
    if (world.schedule.callers_lie)
        return other->sides != node->sides;
    return other->fate != RUNS && !other->heir &&
           (other->council.state.took_part < node->council.state.round ||
            (!world.troubles && node->caller.vain_calls > 1 && !judge_is_overtaken(node)));
}

static void fail_call(struct node *node, enum sighting how)
{
    struct caller *caller = &node->caller;
    tell(node, how == SAW_DENIAL ? "has no quorum" : "times out");
    world.saw[how]++;
    caller->vain_calls = caller->changes == world.changes + 1 ? caller->vain_calls + 1 : 0;
    if (caller->vain_calls > MOST_VAIN_CALLS) {
        if (!judge_is_overtaken(node))
            judge_object("rank %d gets nowhere, though nothing is amiss", rank_of(node));
        node->out = true;
        caller_leave(node);
        return;
    }
    if (world.schedule.uneven && roll(3) == 0) /* it gives up on agreeing */
        caller->agrees = 0;
    if (how == SAW_DENIAL && (caller->vain_calls || roll(2)) &&
        (world.schedule.size < HUGE_SIZE || rank_of(node) % 1000 == 0 || caller->vain_calls > 2))
        exclude(node, is_written_off);
    rest(node, pause_of_program() + world.schedule.patience / 8);
}

/* ---- Following the decrees ---- */

static void go_on_from(struct node *node, const struct gist *gist)
{
    struct caller *caller = &node->caller;
    caller->vain_calls = 0;
    if (caller->vote.motion == MOTION_AGREE) {
        caller->agrees = gist->ruling == RULING_AGREED ? caller->agrees - 1 : 0;
        caller->vote = (struct vote){0};
        rest(node, pause_of_program());
    } else if (gist->ruling == RULING_SUCCESSOR) {
        tell(node, "has the successor");
        node->heir = true;
        node->epitaph = node->council.state.strays || node->council.excluded;
        finish(node);
    } else if (gist->ruling == RULING_BUILD) {
        rest(node, pause_of_program());
        caller->doing = BUILDS;
    } else {
        cast(node, vote_to_shrink());
    }
}

static void take_decree(struct node *node)
{
    struct council *council = &node->council;
    judge_take(node);
    enum bearing bearing = roll_bearing(council->decree, rank_of(node), &node->caller.vote);
    const struct roll *decree = council->decree;
    node->caller.lapsed = bearing == BEARING_LAPSED;
    if (bearing == BEARING_ANSWER) {
        if (decree->gist.ruling == RULING_AGREED)
            node->answers = dice_mix(node->answers, council->decree_round);
        go_on_from(node, &decree->gist);
        return;
    }
    if (decree->gist.ruling == RULING_BUILD && decree->votes[rank_of(node)].stance == STANCE_VOTED)
        council_object(council);
    if (bearing == BEARING_MISSED)
        council_resign(council);
    cast(node, node->caller.vote);
}

/* Ranks that keep timing out at different moments may never all be there, so they wait longer. */
static bool is_overdue(const struct node *node)
{
    int64_t timeout = world.schedule.timeout << node->caller.vain_calls;
    int64_t late = clock_of(node) - node->caller.began - timeout;
    return late >= 0 && (council_blocker(&node->council) >= 0 ||
                         late >= PATIENCES_OF_GRACE * world.schedule.patience);
}

static void look_at_vote(struct node *node)
{
    struct council *council = &node->council;
    bool overdue = !council->upshot && is_overdue(node);
    if (overdue)
        council_withdraw(council);
    enum upshot upshot = council_take(council);
    if (upshot == UPSHOT_DECIDED) {
        take_decree(node);
    } else if (upshot == UPSHOT_OUT) {
        tell(node, "is out");
        world.saw[SAW_OUT]++;
        node->out = true;
        finish(node);
    } else if (upshot == UPSHOT_DENIED || overdue) {
        fail_call(node, overdue ? SAW_TIMEOUT : SAW_DENIAL);
    }
}

/* A real build succeeds less often: only if it has met every other rank in it. */
static void end_build(struct node *node)
{
    struct council *council = &node->council;
    const struct roll *decree = council->decree;
    int next = rank_of(node);
    do
        next = (next + 1) % decree->count;
    while (decree->votes[next].stance != STANCE_VOTED);
    const struct node *other = &world.nodes[next];
    if (council->state.objected < council->state.round && other->fate == RUNS && !other->freezes &&
        other->sides == node->sides) {
        cast(node, (struct vote){.motion = MOTION_READY});
        return;
    }
    council_object(council);
    cast(node, vote_to_shrink());
}

/* ---- Taking turns ---- */

static bool tick(void *subject)
{
    struct node *node = subject;
    struct caller *caller = &node->caller;
    if (node->fate != RUNS)
        return true;
    if (node->freezes)
        return false;
    if (caller->doing == VOTES) {
        caller->woken = false;
        look_at_vote(node);
    } else if (clock_of(node) < caller->due) {
        if (caller->due != FOREVER && node->time_lost)
            later(caller->due - clock_of(node), tick, node);
    } else if (caller->doing == DONE) {
        caller_leave(node);
    } else {
        (caller->doing == BUILDS ? end_build : begin_call)(node);
    }
    caller_follow(node);
    return true;
}

static bool beat(void *subject)
{
    struct node *node = subject;
    if (node->fate != RUNS)
        return true;
    if (node->freezes)
        return false;
    node->beats = false;
    council_think(&node->council);
    if (node->caller.doing == VOTES && is_overdue(node))
        later(0, tick, node);
    caller_follow(node);
    return true;
}

void caller_follow(struct node *node)
{
    struct caller *caller = &node->caller;
    if (node->council.cast && !node->beats) {
        node->beats = true;
        later(council_beat(&node->council), beat, node);
    }
    if (caller->doing != VOTES) {
        caller->woken = false;
    } else if (node->council.upshot && !caller->woken) {
        caller->woken = true;
        later(roll_time(world.schedule.latency), tick, node);
    }
}

void caller_start(struct node *node)
{
    const struct schedule *schedule = &world.schedule;
    bool early = schedule->uneven && roll(schedule->size) < 2;
    node->caller.agrees = early ? roll(schedule->agrees + 1) : schedule->agrees;
    node->excludable = is_spare(node, rank_of(node));
    rest(node, pause_of_program());
}
