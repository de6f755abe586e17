/* Training that loses ranks, goes on without them, and takes in their replacements.
 *
 *     covey run -n 4 --restart -- ./elastic 0@350     # rank 0 is killed after 350 steps
 *
 * A collective can fail on some ranks and succeed on others. So it writes only to scratch memory,
 * and no rank changes its state until all agree that it counts. */
#include <signal.h>
#include <unistd.h>

#include <covey.h>

#include "checks.h"
#include "model.h"

enum { STEPS = 1000, GROW_EVERY = 100 };

static covey_comm *comm;

/* The same on all ranks, and all that a replacement must be told. */
static struct state {
    struct model model;
    int step, full_size;
    float first_loss, loss;
} state;

static bool all_succeeded(covey_status status)
{
    if (status != COVEY_OK)
        warnx("step %d: %s", state.step, covey_last_error());
    uint64_t all;
    check(covey_comm_agree(comm, status == COVEY_OK, &all));
    return all;
}

static void move_to(covey_comm *successor)
{
    check(covey_comm_destroy(comm));
    comm = successor;
}

static void drop_lost_ranks(void)
{
    covey_comm *shrunk;
    check(covey_comm_shrink(comm, NULL, 0, NULL, &shrunk));
    move_to(shrunk);
}

/* Ranks keep their order and newcomers go last, so rank 0 has been here longest. */
static void share_state(void)
{
    static struct state copy;
    while (!all_succeeded(covey_broadcast(comm, &state, &copy, sizeof copy, COVEY_UINT8, 0, NULL)))
        drop_lost_ranks();
    state = copy;
    if (state.full_size == 0)
        errx(EXIT_FAILURE, "every rank that had the model is lost");
}

/* Waits up to COVEY_TIMEOUT. If a rank is lost meanwhile, the next step finds out. */
static void take_in_replacements(void)
{
    covey_comm *grown;
    covey_status status =
        covey_comm_grow(comm, NULL, state.full_size - covey_size(comm), NULL, &grown);
    if (status == COVEY_OK) {
        move_to(grown);
        share_state();
    } else if (status == COVEY_ERR_TIMEOUT) {
        warnx("going on without replacements: %s", covey_last_error());
        state.full_size = covey_size(comm);
    }
}

/* Gives whether the step counts. */
static bool train_step(uint64_t *seed)
{
    static struct {
        layers gradients;
        float loss;
    } mean;
    mean.loss = model_forward(&state.model, seed);
    for (int l = LAYERS - 1; l >= 0; l--)
        model_backward(&state.model, l, mean.gradients);
    if (!all_succeeded(covey_allreduce(comm, &mean, &mean, sizeof mean / sizeof(float),
                                       COVEY_FLOAT32, COVEY_AVG, NULL)))
        return false;
    for (int l = 0; l < LAYERS; l++)
        model_update(&state.model, l, mean.gradients);
    state.loss = mean.loss;
    if (state.step++ == 0)
        state.first_loss = mean.loss;
    return true;
}

/* Stands in for a real fault. Each argument is RANK@STEP, with the launcher's RANK. */
static void die_if_named(char **arguments)
{
    char here[32];
    snprintf(here, sizeof here, "%s@%d", getenv("RANK") ? getenv("RANK") : "0", state.step);
    for (; *arguments; arguments++)
        if (strcmp(*arguments, here) == 0)
            raise(SIGKILL);
}

int main(int argc, char **argv)
{
    (void)argc;
    setlinebuf(stdout); /* or a killed rank's last lines would be lost */
    check(covey_comm_from_env(COVEY_CONFIG(.name = "elastic"), &comm));
    uint64_t seed = (uint64_t)getpid(); /* covey_rank changes, and a replacement takes a used one */
    if (!covey_is_newcomer(comm)) {
        model_initialise(&state.model, &(uint64_t){1});
        state.full_size = covey_size(comm);
    }
    share_state();

    while (state.step < STEPS) {
        die_if_named(argv + 1);
        if (!train_step(&seed)) {
            drop_lost_ranks();
        } else if (state.step % GROW_EVERY == 0) {
            if (covey_rank(comm) == 0)
                printf("step %4d  loss %.6f  on %d ranks\n", state.step, state.loss,
                       covey_size(comm));
            if (covey_size(comm) < state.full_size)
                take_in_replacements();
        }
    }

    bool passed = check_training(comm, &state.model, state.first_loss, state.loss);
    check(covey_comm_destroy(comm));
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
