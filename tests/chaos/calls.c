/* Operations, in every manner. A success is held to the reference, and after a failure the inputs
 * and all that lies around the outputs must be as they were. */
#include "chaos/actor.h"
#include "support/dice.h"
#include "support/sweep.h"

enum { MOST_PARTS = 5 };

struct batch {
    struct trial parts[MOST_PARTS];
    int count;
    bool grouped;
};

static struct recipe draw_recipe(const struct actor *self, uint64_t *dice, enum verb verb, int size)
{
    static const int most[] = {3, 20, 20, 20, 300, 300, 300, 4000, 4000, SCALED(120000, 30000)};
    int total = most[dice_roll(dice, COUNT_OF(most))];
    struct recipe recipe = sweep_draw(dice, verb, (size_t)dice_roll(dice, total / size + 2), size);
    bool canonical = self->scenario->machines == 1 || self->scenario->reproducible;
    /* The reference takes long over floats, and knows the result of no other order. */
    if (total > 4000 || (!canonical && reference_rounds(recipe.dtype, recipe.op))) {
        recipe.dtype = COVEY_INT64;
        recipe.op = COVEY_SUM;
    }
    recipe.manner = BLOCKING;
    return recipe;
}

static void add_collective(const struct actor *self, struct batch *batch, covey_comm *comm,
                           uint64_t *dice, enum verb verb, enum manner manner)
{
    struct recipe recipe = draw_recipe(self, dice, verb, covey_size(comm));
    recipe.manner = manner;
    trial_open(&batch->parts[batch->count++], comm, &recipe);
}

/* Each rank sends to the one that is some places further on. */
static void add_messages(const struct actor *self, struct batch *batch, covey_comm *comm,
                         uint64_t *dice)
{
    int rank = covey_rank(comm), size = covey_size(comm);
    int shift = size > 1 ? 1 + dice_roll(dice, size - 1) : 0;
    struct recipe recipe = draw_recipe(self, dice, DO_SEND, size);
    recipe.tag = dice_roll(dice, 1 << 30); /* or recv_any could take a later step's message */
    recipe.manner = batch->grouped ? BLOCKING : NONBLOCKING;
    recipe.peer = (rank + shift) % size;
    trial_open(&batch->parts[batch->count++], comm, &recipe);
    recipe.verb = dice_roll(dice, 4) ? DO_RECV : DO_RECV_ANY;
    recipe.manner = BLOCKING;
    recipe.peer = (rank + size - shift) % size;
    trial_open(&batch->parts[batch->count++], comm, &recipe);
}

static void fill_batch(const struct actor *self, struct batch *batch, covey_comm *comm,
                       enum phase phase, uint64_t *dice)
{
    batch->grouped = phase == PHASE_GROUP;
    if (phase < PHASE_MESSAGE) {
        add_collective(self, batch, comm, dice, (enum verb)phase, BLOCKING);
        return;
    }
    if (phase == PHASE_MESSAGE || (batch->grouped && dice_roll(dice, 2)))
        add_messages(self, batch, comm, dice);
    for (int left = phase == PHASE_MESSAGE ? 0 : 1 + dice_roll(dice, 3); left > 0; left--) {
        enum manner manner = phase == PHASE_REQUEST      ? NONBLOCKING
                             : phase == PHASE_PERSISTENT ? PERSISTENT
                                                         : (enum manner)dice_roll(dice, MANNERS);
        add_collective(self, batch, comm, dice, (enum verb)dice_roll(dice, COLLECTIVES), manner);
    }
}

/* Gives the last failure, since the last error is that one's. */
static covey_status attempt(struct batch *batch, covey_status outcomes[MOST_PARTS])
{
    covey_status last = COVEY_OK, ended = COVEY_OK;
    if (batch->grouped)
        CHECK_OK(covey_group_begin());
    for (int i = 0; i < batch->count; i++)
        if ((outcomes[i] = trial_issue(&batch->parts[i])) != COVEY_OK)
            last = outcomes[i];
    if (batch->grouped && (ended = covey_group_end()) != COVEY_OK)
        last = ended;
    for (int i = 0; i < batch->count; i++) {
        struct trial *part = &batch->parts[i];
        if (outcomes[i] != COVEY_OK)
            continue;
        if (part->recipe.manner == BLOCKING)
            outcomes[i] = ended;
        else if ((outcomes[i] = trial_finish(part)) != COVEY_OK)
            last = outcomes[i];
    }
    return last;
}

static covey_status run_batch(struct actor *self, struct batch *batch, enum phase phase)
{
    covey_status outcomes[MOST_PARTS] = {0};
    covey_status status = WITHIN(self, phase, attempt(batch, outcomes));
    for (int i = 0; i < batch->count; i++)
        (outcomes[i] == COVEY_OK ? trial_check : trial_check_bounds)(&batch->parts[i]);
    return status;
}

covey_status calls_operate(struct actor *self, covey_comm *comm, enum phase phase, uint64_t dice)
{
    struct batch batch = {.count = 0};
    dice = dice_mix(dice, phase); /* or the next operation would roll the same tags */
    fill_batch(self, &batch, comm, phase, &dice);
    covey_status status = run_batch(self, &batch, phase);
    if (phase == PHASE_PERSISTENT && status == COVEY_OK) {
        for (int i = 0; i < batch.count; i++)
            trial_refill(&batch.parts[i]);
        status = run_batch(self, &batch, phase);
    }
    for (int i = 0; i < batch.count; i++)
        trial_close(&batch.parts[i]);
    return status;
}

covey_status calls_take_roll(struct actor *self)
{
    actor_set present = 0;
    check_note("calling the roll");
    covey_status status =
        WITHIN(self, (enum phase)DO_ALLGATHER,
               covey_allgather(self->comm, &self->number, self->members, 1, COVEY_INT32, NULL));
    if (status != COVEY_OK)
        return status;
    const struct post *posts = self->board->posts;
    for (int rank = 0; rank < covey_size(self->comm); rank++) {
        CHECK(self->members[rank] >= 0 && self->members[rank] < MOST_ACTORS);
        CHECK(rank == 0 ||
              posts[self->members[rank]].seniority > posts[self->members[rank - 1]].seniority);
        present |= ONLY(self->members[rank]);
    }
    CHECK_EQUAL(self->members[covey_rank(self->comm)], self->number);
    if (self->epoch == 0)
        journal_add(self, (struct entry){.event = ROLL_CALLED, .value = present});
    return COVEY_OK;
}
