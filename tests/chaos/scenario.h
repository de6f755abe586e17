/* What one run does, all of it drawn from its seed: the ranks, their network, and the faults.
 *
 * The seed fixes the program and at which call each fault is aimed. The microsecond at which it
 * lands is the scheduler's, so a rare failure may take several replays. */
#ifndef CHAOS_SCENARIO_H
#define CHAOS_SCENARIO_H

#include <stdio.h>

#include "support/network.h"
#include "support/recipe.h"

#define MOST_RANKS 8
#define MOST_ACTORS 16 /* processes of a run, newcomers included */
#define MOST_FAULTS 2

/* What a rank is doing. Each blocking collective is a phase, with the number of its verb. */
enum phase {
    PHASE_MESSAGE = COLLECTIVES,
    PHASE_REQUEST,
    PHASE_PERSISTENT,
    PHASE_GROUP,
    PHASE_CREATE,
    PHASE_SPLIT,
    PHASE_AGREE,
    PHASE_PLANNED_SHRINK,
    PHASE_REVOKE,
    PHASE_SHRINK,
    PHASE_GROW,
    PHASE_JOIN, /* a newcomer's side of a grow */
    PHASE_DESTROY,
    PHASE_ABORT,
    PHASE_BETWEEN,
    PHASES,
    OPERATIONS = PHASE_CREATE
};

enum link { LINK_SHM, LINK_TCP, LINK_MACHINES };
enum blow { BLOW_KILL, BLOW_STOP, BLOW_CUT };

/* The pairs of those that can occur. */
enum { SETTINGS = 7 };
extern const struct setting {
    enum link link;
    enum blow blow;
} settings[SETTINGS];

extern const char *const link_names[], *const blow_names[];
const char *phase_name(enum phase phase);

#define FOR_GOOD (-1) /* a frozen rank then thaws only when the others have ended */

struct fault {
    enum phase phase;
    enum blow blow;
    int seat;    /* it hits the rank of this number, modulo the size */
    int skipped; /* calls in that phase that go unharmed first */
    enum { ALONE, WITH_ANOTHER, WITH_MACHINE } company;
    int lasts_ms; /* of a stop or a cut, or FOR_GOOD */
};

struct scenario {
    uint64_t seed;
    enum link link;
    int size, machines, machine_of[MOST_ACTORS];
    bool isolated;     /* the run has namespaces of its own */
    bool from_env;     /* the ranks, and any newcomers, meet at COVEY_ADDR */
    bool all_tcp;      /* also within a machine */
    bool reproducible; /* across machines */
    bool fences;       /* survivors without a majority exclude the silent, which stay frozen */
    const struct network *network; /* the rails and the fabric, which no seed draws */
    const char *algorithm, *slice, *spin;
    int silence_ms, timeout_ms;
    int n_faults; /* the second waits for the first */
    struct fault faults[MOST_FAULTS];
};

/* Any this many seeds in a row aim their first faults at every phase in every setting. */
int scenario_cycle(void);

enum phase scenario_aim(uint64_t seed);
enum link scenario_link(uint64_t seed);
struct scenario scenario_draw(uint64_t seed, bool isolated, const struct network *network);
bool scenario_has_blow(const struct scenario *scenario, enum blow blow);
void scenario_print(const struct scenario *scenario, FILE *file);

#endif
