/* Seeded random programs of collectives, messages, groups, reruns and splits.
 *
 * SEED=n replays one program; with PROGRAMS=m, it runs m from there on. All ranks draw the steps
 * from the same dice and so issue them in one order, which rules out deadlock. What is a rank's own
 * business (its manner of calling, when it waits, when it dawdles) comes from dice of its own. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "support/dice.h"
#include "support/setting.h"
#include "support/sweep.h"

enum { COMMS = 4, SLOTS = 12, STEPS = 300, SHARED_TAGS = 3 };

/* One operation, of which a rank may have no part, one, or (of a message) two. */
struct slot {
    struct trial parts[2];
    int n_parts, comm;
    bool running;
};

struct program {
    uint64_t common, own;
    covey_comm *comms[COMMS]; /* the first has all ranks, and is never replaced */
    struct slot slots[SLOTS];
    int next_tag;
};

static void settle(struct slot *slot)
{
    for (int i = 0; slot->running && i < slot->n_parts; i++) {
        CHECK_OK(trial_finish(&slot->parts[i]));
        trial_check(&slot->parts[i]);
    }
    slot->running = false;
}

static void clear(struct slot *slot)
{
    settle(slot);
    while (slot->n_parts > 0)
        trial_close(&slot->parts[--slot->n_parts]);
}

static void issue(struct slot *slot)
{
    bool opposing = slot->n_parts == 2;
    if (opposing)
        CHECK_OK(covey_group_begin());
    for (int i = 0; i < slot->n_parts; i++)
        CHECK_OK(trial_issue(&slot->parts[i]));
    if (opposing)
        CHECK_OK(covey_group_end());
    slot->running = true;
}

static void add_part(struct program *program, struct slot *slot, struct recipe recipe)
{
    recipe.manner = (enum manner)dice_roll(&program->own, MANNERS);
    recipe.offset = dice_roll(&program->own, 4);
    trial_open(&slot->parts[slot->n_parts++], program->comms[slot->comm], &recipe);
}

/* Some of the ranks send to the one that is `shift` further on. */
static void add_message(struct program *program, struct slot *slot, struct recipe recipe,
                        uint64_t *dice)
{
    int rank = covey_rank(program->comms[slot->comm]),
        size = covey_size(program->comms[slot->comm]);
    int shift = dice_roll(dice, size), from = (rank + size - shift) % size;
    bool any_source = dice_roll(dice, 4) == 0;
    uint64_t senders = dice_mix(*dice, 1);
    recipe.tag = any_source ? program->next_tag : dice_roll(dice, SHARED_TAGS);
    recipe.peer = (rank + shift) % size;
    if (senders >> rank & 1)
        add_part(program, slot, recipe);
    recipe.verb = any_source ? DO_RECV_ANY : DO_RECV;
    recipe.peer = from;
    if (senders >> from & 1)
        add_part(program, slot, recipe);
}

static size_t draw_count(uint64_t *dice, int size)
{
    static const int most[] = {2, 20, 20, 20, 300, 300, 5000, 5000, 200000};
    return (size_t)dice_roll(dice, most[dice_roll(dice, COUNT_OF(most))] / size + 2);
}

/* Draws as much from the common dice whether or not this rank takes part. */
static void renew(struct program *program, struct slot *slot)
{
    clear(slot);
    slot->comm = dice_roll(&program->common, COMMS);
    program->next_tag++;
    if (!program->comms[slot->comm])
        return;
    uint64_t dice = dice_mix(program->common, 1);
    int size = covey_size(program->comms[slot->comm]);
    enum verb verb = dice_roll(&dice, 3) ? (enum verb)dice_roll(&dice, COLLECTIVES) : DO_SEND;
    size_t count = draw_count(&dice, size);
    struct recipe recipe = sweep_draw(&dice, verb, count, size);
    if (verb == DO_SEND)
        add_message(program, slot, recipe, &dice);
    else
        add_part(program, slot, recipe);
}

static void make_ready(struct program *program, struct slot *slot)
{
    if (dice_roll(&program->common, 4)) {
        renew(program, slot);
        return;
    }
    settle(slot);
    for (int i = 0; i < slot->n_parts; i++)
        trial_refill(&slot->parts[i]);
}

static void step_calls(struct program *program, int calls)
{
    int order[SLOTS];
    bool grouped = dice_roll(&program->own, 2);
    dice_shuffle(&program->common, order, SLOTS);
    for (int i = 0; i < calls; i++)
        make_ready(program, &program->slots[order[i]]);
    if (grouped)
        CHECK_OK(covey_group_begin());
    for (int i = 0; i < calls; i++)
        issue(&program->slots[order[i]]);
    if (grouped)
        CHECK_OK(covey_group_end());
}

static void step_split(struct program *program)
{
    int child = 1 + dice_roll(&program->common, COMMS - 1);
    covey_comm *parent = program->comms[dice_roll(&program->common, COMMS)], *made = NULL;
    int colors = 1 + dice_roll(&program->common, 2);
    int color = dice_roll(&program->own, 8) ? dice_roll(&program->own, colors) : COVEY_NO_COLOR;
    check_note("splitting");
    if (parent)
        CHECK_OK(covey_comm_split(parent, color, dice_roll(&program->own, 4), NULL, &made));
    for (int i = 0; i < SLOTS; i++)
        if (program->slots[i].comm == child)
            clear(&program->slots[i]);
    CHECK_OK(covey_comm_destroy(program->comms[child]));
    program->comms[child] = made;
}

static void step(struct program *program)
{
    int kind = dice_roll(&program->common, 25);
    if (kind == 0)
        step_split(program);
    else
        step_calls(program, kind < 20 ? 1 : kind - 18);
    if (dice_roll(&program->own, 2))
        settle(&program->slots[dice_roll(&program->own, SLOTS)]);
    if (dice_roll(&program->own, 200) == 0)
        sleep_ms(3);
}

static void run_program(struct rank *self)
{
    uint64_t seed = *(const uint64_t *)self->argument;
    struct program program = {.common = dice_mix(seed, 1),
                              .own = dice_mix(seed, 2 + (uint64_t)self->rank),
                              .comms = {self->comm},
                              .next_tag = SHARED_TAGS};
    for (int i = 0; i < 2 * COMMS; i++)
        step_split(&program);
    for (int i = 0; i < STEPS; i++)
        step(&program);
    for (int i = 0; i < SLOTS; i++)
        clear(&program.slots[i]);
    for (int i = 1; i < COMMS; i++)
        CHECK_OK(covey_comm_destroy(program.comms[i]));
}

#define PICK(dice, array) (array)[dice_roll(dice, COUNT_OF(array))]

static void run_seed(uint64_t seed)
{
    static const int sizes[] = {1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 16};
    static const int threads[] = {1, 1, 2, ALL_THREADS};
    static const char *const algorithms[] = {"auto",  "auto",     "auto", "one_shot",  "two_shot",
                                             "pairs", "exchange", "tree", "two_level", "ring"};
    static const char *const far_algorithms[] = {
        "auto",  "auto",     "auto", "one_shot", "two_shot",    "tree",  "doubling",
        "bruck", "pairwise", "ring", "halving",  "double_tree", "biring"};
    static const char *const slices[] = {"0", "0", "1k", "20k"}, *const spins[] = {"0s", "2ms"};
    uint64_t dice = seed;
    int size = PICK(&dice, sizes), per_process = PICK(&dice, threads);
    const char *algorithm =
        job_network_has_tcp() ? PICK(&dice, far_algorithms) : PICK(&dice, algorithms);
    const char *slice = PICK(&dice, slices);
    char env[128];
    snprintf(env, sizeof env, "COVEY_ALGO=%s COVEY_SLICE=%s COVEY_SPIN=%s", algorithm, slice,
             PICK(&dice, spins));
    printf("SEED=%" PRIu64 ": %d ranks, %s\n", seed, size, env);
    JOB(size, run_program, &seed, .threads = per_process, .env = env);
}

/* The short run is the same every time; a longer one starts somewhere new. */
TEST(random_programs_give_the_reference_results)
{
    uint64_t first =
        setting_number("SEED", getenv("PROGRAMS") ? (uint64_t)time(NULL) * 1000 : 1, 0, UINT64_MAX);
    uint64_t usual = job_network_has_tcp() ? SCALED(30, 6) : SCALED(60, 12);
    uint64_t programs = setting_number("PROGRAMS", getenv("SEED") ? 1 : usual, 1, UINT64_MAX);
    for (uint64_t i = 0; i < programs; i++)
        run_seed(first + i);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_programs_give_the_reference_results),
    };
    return JOB_MAIN(tests, argc, argv);
}
