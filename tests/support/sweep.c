#include "support/sweep.h"

#include "support/dice.h"

struct recipe sweep_draw(uint64_t *dice, enum verb verb, size_t count, int ranks)
{
    struct recipe recipe = {.verb = verb, .count = count};
    recipe.manner = (enum manner)dice_roll(dice, MANNERS);
    recipe.dtype = dice_roll(dice, 3) ? (covey_dtype)(COVEY_FLOAT16 + dice_roll(dice, 4))
                                      : (covey_dtype)(COVEY_INT8 + dice_roll(dice, COVEY_BOOL));
    do
        recipe.op = dice_roll(dice, 2) ? COVEY_SUM : (covey_op)dice_roll(dice, COVEY_XOR + 1);
    while (!reference_applies(recipe.op, recipe.dtype));
    recipe.root = dice_roll(dice, ranks);
    recipe.in_place = dice_roll(dice, 2);
    recipe.blocks = (enum blocks)dice_roll(dice, ARRANGEMENTS);
    recipe.offset = dice_roll(dice, 2) ? dice_roll(dice, 16) : 0;
    recipe.seed = (uint64_t)dice_roll(dice, 1000000);
    return recipe;
}

/* Runs `verb` twice for each of `choices` values, in place and not; `choose` applies a value. */
static void sweep_choice(covey_comm *comm, enum verb verb, size_t count, int choices,
                         void (*choose)(struct recipe *, int))
{
    uint64_t dice = dice_mix((uint64_t)covey_size(comm), count * VERBS + verb);
    for (int i = 0; i < 2 * choices; i++) {
        struct recipe recipe = sweep_draw(&dice, verb, count, covey_size(comm));
        recipe.in_place = i % 2;
        choose(&recipe, i / 2);
        trial_run(comm, &recipe);
    }
}

static void choose_manner(struct recipe *recipe, int choice)
{
    recipe->manner = (enum manner)choice;
}

static void choose_root(struct recipe *recipe, int choice)
{
    recipe->root = choice;
}

static void choose_blocks(struct recipe *recipe, int choice)
{
    recipe->blocks = (enum blocks)choice;
}

void sweep_manners(covey_comm *comm, size_t count)
{
    EACH_COLLECTIVE (verb)
        sweep_choice(comm, verb, count, MANNERS, choose_manner);
}

void sweep_roots(covey_comm *comm, size_t count)
{
    EACH_COLLECTIVE (verb)
        if (verbs[verb].traits & ROOTED)
            sweep_choice(comm, verb, count, covey_size(comm), choose_root);
}

void sweep_blocks(covey_comm *comm, size_t count)
{
    EACH_COLLECTIVE (verb)
        if (verbs[verb].traits & UNEVEN)
            sweep_choice(comm, verb, count, ARRANGEMENTS, choose_blocks);
}

void sweep_counts(covey_comm *comm, const size_t *counts, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        uint64_t dice = dice_mix((uint64_t)covey_size(comm), counts[i]);
        EACH_COLLECTIVE (verb) {
            struct recipe recipe = sweep_draw(&dice, verb, counts[i], covey_size(comm));
            trial_run(comm, &recipe);
        }
    }
}

void sweep_types(covey_comm *comm, enum verb verb, size_t count)
{
    uint64_t dice = dice_mix((uint64_t)covey_size(comm), count);
    EACH_DTYPE (dtype) {
        EACH_OP (op) {
            if (verbs[verb].traits & REDUCES ? !reference_applies(op, dtype) : op != COVEY_SUM)
                continue;
            struct recipe recipe = sweep_draw(&dice, verb, count, covey_size(comm));
            recipe.dtype = dtype;
            recipe.op = op;
            recipe.manner = BLOCKING;
            trial_run(comm, &recipe);
        }
    }
}

void sweep_shift(covey_comm *comm, struct recipe recipe, int shift)
{
    int rank = covey_rank(comm), size = covey_size(comm);
    struct trial send, recv;
    recipe.peer = (rank + size - shift) % size;
    trial_open(&recv, comm, &recipe);
    recipe.verb = DO_SEND;
    recipe.peer = (rank + shift) % size;
    trial_open(&send, comm, &recipe);
    CHECK_OK(covey_group_begin());
    CHECK_OK(trial_issue(&send));
    CHECK_OK(trial_issue(&recv));
    CHECK_OK(covey_group_end());
    trial_conclude(&send);
    trial_conclude(&recv);
}

void sweep_ring(covey_comm *comm, size_t count)
{
    uint64_t dice = dice_mix((uint64_t)covey_size(comm), count);
    for (enum manner manner = BLOCKING; manner < MANNERS; manner++) {
        struct recipe recipe = sweep_draw(&dice, DO_RECV, count, covey_size(comm));
        recipe.manner = manner;
        sweep_shift(comm, recipe, 1);
    }
}
