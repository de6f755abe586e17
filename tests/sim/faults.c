/* Lets a schedule's faults fall, and ends those that end. */
#include "sim/world.h"

static struct node *victim(const struct fault *fault, int place)
{
    return &world.nodes[(fault->first + (int64_t)place * fault->step) % world.schedule.size];
}

static uint32_t side_of(const struct fault *fault)
{
    return 1U << (fault - world.schedule.faults);
}

static bool leave(void *subject)
{
    struct node *node = subject;
    if (node->fate == RUNS && node->freezes)
        return false;
    world.saw[SAW_LEAVE] += node->fate == RUNS && !node->heir;
    caller_leave(node);
    return true;
}

/* A rank that has left its communicator for the successor can die there too. */
static void crash(struct node *node)
{
    bool connected = node->fate == RUNS;
    if (!connected && !(node->fate == LEFT && node->heir))
        return;
    world.saw[SAW_CRASH]++;
    node->fate = DEAD;
    node->epitaph = false;
    judge_lose(node);
    if (connected)
        network_unplug(node);
}

static void hit(const struct fault *fault, struct node *node)
{
    if (fault->kind == FAULT_CRASH)
        crash(node);
    else if (fault->kind == FAULT_RESET && node->fate == RUNS)
        network_reset(node);
    else if (fault->kind == FAULT_LEAVE)
        later(0, leave, node);
    else if (fault->kind == FAULT_FREEZE && node->freezes++ == 0)
        node->frozen_at = world.now;
    else if (fault->kind == FAULT_CUT)
        node->sides |= side_of(fault);
    else if (fault->kind == FAULT_LAG)
        node->lags++;
}

static bool end(void *subject)
{
    const struct fault *fault = subject;
    tell(NULL, "fault %d ends", (int)(fault - world.schedule.faults));
    for (int place = 0; place < fault->breadth; place++) {
        struct node *node = victim(fault, place);
        if (fault->kind == FAULT_FREEZE && --node->freezes == 0)
            node->time_lost += world.now - node->frozen_at;
        node->sides &= ~side_of(fault);
        node->lags -= fault->kind == FAULT_LAG;
    }
    world.troubles--;
    world.changes++;
    release_held_up();
    return true;
}

static int lowest_running(void)
{
    int rank = 0;
    while (world.nodes[rank].fate != RUNS && rank + 1 < world.schedule.size)
        rank++;
    return rank;
}

static void fall(struct fault *fault, const struct node *sender)
{
    static const struct {
        const char *name;
        enum sighting sighting;
    } kinds[FAULT_KINDS] = {
        [FAULT_CRASH] = {"crash", SIGHTINGS}, [FAULT_RESET] = {"reset", SAW_RESET},
        [FAULT_LEAVE] = {"leave", SIGHTINGS}, [FAULT_FREEZE] = {"freeze", SAW_FREEZE},
        [FAULT_CUT] = {"partition", SAW_CUT}, [FAULT_LAG] = {"delay", SAW_LAG}};
    int size = world.schedule.size;
    if (fault->aim != AIM_FIRST)
        fault->first = fault->aim == AIM_SENDER   ? rank_of(sender)
                       : fault->aim == AIM_LOWEST ? lowest_running()
                                                  : roll(size);
    fault->step = fault->scattered ? 1 + roll(size - 1) : 1;
    tell(NULL, "fault %d: a %s of %d ranks, from rank %d in steps of %d",
         (int)(fault - world.schedule.faults), kinds[fault->kind].name, fault->breadth,
         fault->first, fault->step);
    for (int place = 0; place < fault->breadth; place++)
        hit(fault, victim(fault, place));
    if (kinds[fault->kind].sighting != SIGHTINGS)
        world.saw[kinds[fault->kind].sighting]++;
    world.changes++;
    if (fault->kind >= FAULT_FREEZE) {
        world.troubles++;
        later(fault->duration, end, fault);
    } else if (fault->kind == FAULT_CRASH) {
        release_held_up(); /* calls to the ports that have closed */
    }
}

static enum cue cue_of(const struct node *sender, const struct heading *heading)
{
    if (heading->kind == LETTER_REQUEST || heading->kind == LETTER_REPORT)
        return heading->wave & WAVE_SECOND ? CUE_SECOND_WAVE : CUE_FIRST_WAVE;
    if (heading->kind == LETTER_PING)
        return CUE_PING;
    return sender->council.upshot == UPSHOT_DECIDED ? CUE_DECISION : CUE_ANY;
}

void faults_before(struct node *sender, const struct letter *letter)
{
    enum cue cue = cue_of(sender, &letter->heading);
    for (int i = 0; i < world.schedule.n_faults; i++) {
        struct fault *fault = &world.schedule.faults[i];
        if (fault->countdown >= 0 && (fault->cue == cue || fault->cue == CUE_ANY) &&
            fault->countdown-- == 0)
            fall(fault, sender);
    }
}
