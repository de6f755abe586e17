/* Data-parallel training of a small neural network, which learns z = sin(2x) cos(2y).
 *
 *     covey run -n 4 -- ./train
 *
 * Every rank holds the whole model and draws samples of its own. The backward pass goes layer by
 * layer, and starts averaging each layer's gradient as soon as it has it, so that communication
 * overlaps the rest of the pass. All ranks get the same bits, so their models never drift apart. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <covey.h>

enum { LAYERS = 3, HIDDEN = 32, BATCH = 32, STEPS = 1000 };
#define LEARNING_RATE 0.05f
#define MOMENTUM 0.9f

static const int widths[LAYERS + 1] = {2, HIDDEN, HIDDEN, 1};

/* Layer l has a row for each output: a weight for each input, and then a bias. */
typedef float layers[LAYERS][HIDDEN * (HIDDEN + 1)];
static layers weights, gradients, velocities;

/* For each sample: what enters layer l, and the loss's derivative by it. */
static float values[LAYERS + 1][BATCH][HIDDEN], slopes[LAYERS + 1][BATCH][HIDDEN];

static void check(covey_status status)
{
    if (status == COVEY_OK)
        return;
    fprintf(stderr, "train: %s\n", covey_last_error());
    exit(EXIT_FAILURE);
}

/* From -1 to 1. */
static float random_float(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (float)(*state >> 40) / (1 << 23) - 1;
}

static size_t layer_size(int l)
{
    return (size_t)widths[l + 1] * (size_t)(widths[l] + 1);
}

static float *row(layers of, int l, int output)
{
    return &of[l][output * (widths[l] + 1)];
}

static void initialise(covey_comm *comm, uint64_t *seed)
{
    for (int l = 0; l < LAYERS; l++) {
        for (size_t i = 0; i < layer_size(l); i++)
            weights[l][i] = random_float(seed) * sqrtf(3.0f / (float)widths[l]);
        check(covey_broadcast(comm, weights[l], weights[l], layer_size(l), COVEY_FLOAT32, 0, NULL));
    }
}

static void forward_layer(int l, const float *in, float *out)
{
    for (int o = 0; o < widths[l + 1]; o++) {
        const float *w = row(weights, l, o);
        float sum = w[widths[l]];
        for (int i = 0; i < widths[l]; i++)
            sum += w[i] * in[i];
        out[o] = l + 1 < LAYERS ? tanhf(sum) : sum;
    }
}

/* Runs a fresh batch through the model, and gives the mean squared error. */
static float forward(uint64_t *seed)
{
    float loss = 0;
    for (int s = 0; s < BATCH; s++) {
        float x = values[0][s][0] = random_float(seed), y = values[0][s][1] = random_float(seed);
        for (int l = 0; l < LAYERS; l++)
            forward_layer(l, values[l][s], values[l + 1][s]);
        float error = values[LAYERS][s][0] - sinf(2 * x) * cosf(2 * y);
        slopes[LAYERS][s][0] = error / BATCH;
        loss += error * error / BATCH;
    }
    return loss;
}

static void backward_layer(int l)
{
    memset(gradients[l], 0, sizeof gradients[l]);
    memset(slopes[l], 0, sizeof slopes[l]);
    for (int s = 0; s < BATCH; s++)
        for (int o = 0; o < widths[l + 1]; o++) {
            float out = values[l + 1][s][o];
            float slope = slopes[l + 1][s][o] * (l + 1 < LAYERS ? 1 - out * out : 1);
            float *w = row(weights, l, o), *gradient = row(gradients, l, o);
            for (int i = 0; i < widths[l]; i++) {
                gradient[i] += slope * values[l][s][i];
                slopes[l][s][i] += slope * w[i];
            }
            gradient[widths[l]] += slope;
        }
}

static void update_layer(int l)
{
    for (size_t i = 0; i < layer_size(l); i++) {
        velocities[l][i] = MOMENTUM * velocities[l][i] + gradients[l][i];
        weights[l][i] -= LEARNING_RATE * velocities[l][i];
    }
}

/* Gives the loss over all ranks' samples. */
static float train_step(covey_comm *comm, uint64_t *seed)
{
    float loss = forward(seed);
    covey_request *averaging[LAYERS];
    for (int l = LAYERS - 1; l >= 0; l--) {
        backward_layer(l);
        check(covey_allreduce(comm, gradients[l], gradients[l], layer_size(l), COVEY_FLOAT32,
                              COVEY_AVG, COVEY_OPTS(.request = &averaging[l])));
    }
    for (int l = LAYERS - 1; l >= 0; l--) {
        check(covey_wait(averaging[l]));
        update_layer(l);
    }
    check(covey_allreduce(comm, &loss, &loss, 1, COVEY_FLOAT32, COVEY_AVG, NULL));
    return loss;
}

static bool all_ranks_have_the_same_weights(covey_comm *comm)
{
    static unsigned char rank_zeros[sizeof weights];
    check(covey_broadcast(comm, weights, rank_zeros, sizeof weights, COVEY_UINT8, 0, NULL));
    bool same = memcmp(rank_zeros, (const unsigned char *)weights, sizeof weights) == 0;
    check(covey_allreduce(comm, &same, &same, 1, COVEY_BOOL, COVEY_AND, NULL));
    return same;
}

int main(void)
{
    covey_comm *comm;
    check(covey_comm_from_env(COVEY_CONFIG(.name = "train"), &comm));
    bool speaks = covey_rank(comm) == 0;
    uint64_t seed = (uint64_t)covey_rank(comm) + 1;
    initialise(comm, &seed);

    float first = train_step(comm, &seed), last = first;
    for (int step = 2; step <= STEPS; step++) {
        last = train_step(comm, &seed);
        if (speaks && step % (STEPS / 5) == 0)
            printf("step %4d  loss %.6f\n", step, last);
    }

    bool learnt = last < first / 20, same = all_ranks_have_the_same_weights(comm);
    if (speaks)
        printf("the loss %s from %.6f to %.6f, and the weights are %s on %d ranks\n",
               learnt ? "fell" : "only went", first, last, same ? "the same bits" : "NOT the same",
               covey_size(comm));
    check(covey_comm_destroy(comm));
    return learnt && same ? EXIT_SUCCESS : EXIT_FAILURE;
}
