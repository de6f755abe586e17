/* Data-parallel training of a small neural network.
 *
 *     covey run -n 4 -- ./train
 *
 * Every rank holds the whole model and draws samples of its own. The backward pass goes layer by
 * layer, and starts averaging each layer's gradient as soon as it has it, so that communication
 * overlaps the rest of the pass. All ranks get the same bits, so their models never drift apart. */
#include <covey.h>

#include "checks.h"
#include "model.h"

enum { STEPS = 1000 };

static struct model model;
static layers gradients;

/* Gives the loss over all ranks' samples. */
static float train_step(covey_comm *comm, uint64_t *seed)
{
    float loss = model_forward(&model, seed);
    covey_request *averaging[LAYERS];
    for (int l = LAYERS - 1; l >= 0; l--) {
        model_backward(&model, l, gradients);
        check(covey_allreduce(comm, gradients[l], gradients[l], model_layer_size(l), COVEY_FLOAT32,
                              COVEY_AVG, COVEY_OPTS(.request = &averaging[l])));
    }
    for (int l = LAYERS - 1; l >= 0; l--) {
        check(covey_wait(averaging[l]));
        model_update(&model, l, gradients);
    }
    check(covey_allreduce(comm, &loss, &loss, 1, COVEY_FLOAT32, COVEY_AVG, NULL));
    return loss;
}

int main(void)
{
    covey_comm *comm;
    check(covey_comm_from_env(COVEY_CONFIG(.name = "train"), &comm));
    bool speaks = covey_rank(comm) == 0;
    uint64_t seed = (uint64_t)covey_rank(comm) + 1;
    model_initialise(&model, &seed);
    check(covey_broadcast(comm, &model, &model, sizeof model, COVEY_UINT8, 0, NULL));

    float first = train_step(comm, &seed), last = first;
    for (int step = 2; step <= STEPS; step++) {
        last = train_step(comm, &seed);
        if (speaks && step % (STEPS / 5) == 0)
            printf("step %4d  loss %.6f\n", step, last);
    }

    bool passed = check_training(comm, &model, first, last);
    check(covey_comm_destroy(comm));
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
