#include "chaos/scenario.h"

#include <assert.h>
#include <inttypes.h>

#include "support/dice.h"
#include "support/job.h"

#define PICK(dice, array) (array)[dice_roll(dice, COUNT_OF(array))]

/* A life-cycle call has more ways to go wrong than an operation, and is aimed at twice as often. */
enum { LIFE_CYCLE = PHASE_BETWEEN - OPERATIONS, AIMS = PHASES + LIFE_CYCLE };
static_assert(AIMS % SETTINGS != 0, "seeds in a row are to go through all pairs");

const struct setting settings[SETTINGS] = {{LINK_SHM, BLOW_KILL},      {LINK_SHM, BLOW_STOP},
                                           {LINK_TCP, BLOW_KILL},      {LINK_TCP, BLOW_STOP},
                                           {LINK_MACHINES, BLOW_KILL}, {LINK_MACHINES, BLOW_STOP},
                                           {LINK_MACHINES, BLOW_CUT}};

const char *const link_names[] = {"shm", "tcp", "machines"};
const char *const blow_names[] = {"kill", "stop", "cut"};

const char *phase_name(enum phase phase)
{
    static const char *const names[PHASES - PHASE_MESSAGE] = {
        "send, recv", "request", "persistent",     "group",  "create",
        "split",      "agree",   "planned shrink", "revoke", "shrink",
        "grow",       "join",    "destroy",        "abort",  "between calls"};
    return phase < PHASE_MESSAGE ? verbs[phase].name : names[phase - PHASE_MESSAGE];
}

int scenario_cycle(void)
{
    return AIMS * SETTINGS;
}

static void draw_layout(struct scenario *scenario, uint64_t *dice)
{
    int size = scenario->size, order[MOST_RANKS];
    scenario->machines = 2 + dice_roll(dice, size < 4 ? size - 1 : 3);
    scenario->all_tcp = dice_roll(dice, 6) == 0;
    scenario->reproducible = dice_roll(dice, 2);
    for (int actor = 0; actor < MOST_ACTORS; actor++)
        scenario->machine_of[actor] = dice_roll(dice, scenario->machines);
    dice_shuffle(dice, order, size);
    for (int machine = 0; machine < scenario->machines; machine++)
        scenario->machine_of[order[machine]] = machine;
}

static void draw_parameters(struct scenario *scenario, uint64_t *dice)
{
    static const char *const near[] = {"one_shot", "two_shot", "pairs", "exchange", "tree", "ring"};
    static const char *const far[] = {"one_shot", "two_shot", "tree",    "doubling",    "bruck",
                                      "pairwise", "ring",     "halving", "double_tree", "biring"};
    static const char *const slices[] = {"0", "0", "4k", "20k"};
    const char *named = scenario->link == LINK_SHM ? PICK(dice, near) : PICK(dice, far);
    scenario->algorithm = dice_roll(dice, 2) ? "auto" : named;
    scenario->slice = PICK(dice, slices);
    scenario->spin = dice_roll(dice, 8) ? "0s" : "2ms";
    scenario->silence_ms = SCALED(1500, 4000);
    scenario->timeout_ms = 10 * scenario->silence_ms;
}

static struct fault draw_fault(const struct scenario *scenario, uint64_t *dice, enum phase phase,
                               enum blow blow)
{
    struct fault fault = {.phase = phase, .blow = blow, .lasts_ms = FOR_GOOD};
    fault.seat = dice_roll(dice, 4) ? dice_roll(dice, scenario->size) : 0;
    fault.skipped = dice_roll(dice, 3);
    int company = dice_roll(dice, 8), lasts = dice_roll(dice, 250);
    if (blow != BLOW_CUT && company == 0)
        fault.company = WITH_ANOTHER;
    if (blow != BLOW_CUT && company > 5 && scenario->link == LINK_MACHINES)
        fault.company = WITH_MACHINE;
    if (dice_roll(dice, 5) < 2)
        fault.lasts_ms = scenario->silence_ms * lasts / 100;
    return fault;
}

static void add_second_fault(struct scenario *scenario, uint64_t *dice)
{
    static const enum phase recovery[] = {PHASE_AGREE,  PHASE_AGREE,   PHASE_SHRINK, PHASE_SHRINK,
                                          PHASE_SHRINK, PHASE_DESTROY, PHASE_GROW};
    const struct fault *first = &scenario->faults[0];
    enum phase phase = PICK(dice, recovery);
    bool may_cut = scenario->link == LINK_MACHINES && first->blow != BLOW_CUT;
    struct fault second =
        draw_fault(scenario, dice, phase, (enum blow)dice_roll(dice, 2 + may_cut));
    second.skipped = 0;
    if (second.seat == first->seat)
        second.seat++;
    scenario->faults[scenario->n_faults++] = second;
}

static bool may_fence(const struct scenario *scenario)
{
    for (const struct fault *fault = scenario->faults;
         fault < scenario->faults + scenario->n_faults; fault++)
        if (fault->blow == BLOW_CUT || (fault->blow == BLOW_STOP && fault->lasts_ms != FOR_GOOD))
            return false;
    return true;
}

enum phase scenario_aim(uint64_t seed)
{
    int aim = (int)(seed % AIMS);
    return (enum phase)(aim < PHASES ? aim : aim - PHASES + OPERATIONS);
}

enum link scenario_link(uint64_t seed)
{
    return settings[seed % SETTINGS].link;
}

struct scenario scenario_draw(uint64_t seed, bool isolated, const struct network *network)
{
    uint64_t dice = dice_mix(seed, 0);
    const struct setting *setting = &settings[seed % SETTINGS];
    enum phase phase = scenario_aim(seed);
    bool grows = phase == PHASE_GROW || phase == PHASE_JOIN;
    struct scenario scenario = {.seed = seed,
                                .link = setting->link,
                                .size = 2 + dice_roll(&dice, grows ? 4 : MOST_RANKS - 1),
                                .machines = 1,
                                .isolated = isolated,
                                .network = network,
                                .all_tcp = setting->link == LINK_TCP};
    if (scenario.link == LINK_MACHINES)
        draw_layout(&scenario, &dice);
    scenario.from_env = dice_roll(&dice, 2) && isolated && scenario.machines == 1;
    draw_parameters(&scenario, &dice);
    scenario.faults[scenario.n_faults++] = draw_fault(&scenario, &dice, phase, setting->blow);
    if (dice_roll(&dice, 3) == 0 && scenario.size > 2)
        add_second_fault(&scenario, &dice);
    scenario.fences = dice_roll(&dice, 2) && may_fence(&scenario);
    return scenario;
}

bool scenario_has_blow(const struct scenario *scenario, enum blow blow)
{
    for (int i = 0; i < scenario->n_faults; i++)
        if (scenario->faults[i].blow == blow)
            return true;
    return false;
}

static void print_fault(const struct fault *fault, FILE *file)
{
    static const char *const company[] = {"", " and another", " and its machine"};
    fprintf(file, "; %s rank %d%s in %s", blow_names[fault->blow], fault->seat,
            company[fault->company], phase_name(fault->phase));
    if (fault->blow != BLOW_KILL && fault->lasts_ms != FOR_GOOD)
        fprintf(file, " for %d ms", fault->lasts_ms);
}

void scenario_print(const struct scenario *scenario, FILE *file)
{
    fprintf(file, "CHAOS_SEED=%" PRIu64 ": %d ranks, %s", scenario->seed, scenario->size,
            link_names[scenario->link]);
    for (int actor = 0; scenario->machines > 1 && actor < scenario->size; actor++)
        fprintf(file, "%s%c", actor ? "" : " ", 'A' + scenario->machine_of[actor]);
    fprintf(file, "%s%s%s, %s", scenario->machines > 1 && scenario->all_tcp ? " all tcp" : "",
            scenario->from_env ? ", from env" : "", scenario->fences ? ", fences" : "",
            scenario->algorithm);
    for (int i = 0; i < scenario->n_faults; i++)
        print_fault(&scenario->faults[i], file);
}
