#include "model.h"

#include <math.h>
#include <string.h>

enum { BATCH = 32 };
#define LEARNING_RATE 0.05f
#define MOMENTUM 0.9f

static const int widths[LAYERS + 1] = {2, HIDDEN, HIDDEN, 1};

/* For each sample: what enters layer l, and the loss's derivative by it. */
static float values[LAYERS + 1][BATCH][HIDDEN], slopes[LAYERS + 1][BATCH][HIDDEN];

/* From -1 to 1. */
static float random_float(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (float)(*state >> 40) / (1 << 23) - 1;
}

size_t model_layer_size(int l)
{
    return (size_t)widths[l + 1] * (size_t)(widths[l] + 1);
}

static int row(int l, int output)
{
    return output * (widths[l] + 1);
}

void model_initialise(struct model *model, uint64_t *seed)
{
    *model = (struct model){0};
    for (int l = 0; l < LAYERS; l++)
        for (size_t i = 0; i < model_layer_size(l); i++)
            model->weights[l][i] = random_float(seed) * sqrtf(3.0f / (float)widths[l]);
}

static void forward_layer(const struct model *model, int l, const float *in, float *out)
{
    for (int o = 0; o < widths[l + 1]; o++) {
        const float *w = &model->weights[l][row(l, o)];
        float sum = w[widths[l]];
        for (int i = 0; i < widths[l]; i++)
            sum += w[i] * in[i];
        out[o] = l + 1 < LAYERS ? tanhf(sum) : sum;
    }
}

float model_forward(const struct model *model, uint64_t *seed)
{
    float loss = 0;
    for (int s = 0; s < BATCH; s++) {
        float x = values[0][s][0] = random_float(seed), y = values[0][s][1] = random_float(seed);
        for (int l = 0; l < LAYERS; l++)
            forward_layer(model, l, values[l][s], values[l + 1][s]);
        float error = values[LAYERS][s][0] - sinf(2 * x) * cosf(2 * y);
        slopes[LAYERS][s][0] = error / BATCH;
        loss += error * error / BATCH;
    }
    return loss;
}

void model_backward(const struct model *model, int l, layers gradients)
{
    memset(gradients[l], 0, sizeof gradients[l]);
    memset(slopes[l], 0, sizeof slopes[l]);
    for (int s = 0; s < BATCH; s++)
        for (int o = 0; o < widths[l + 1]; o++) {
            float out = values[l + 1][s][o];
            float slope = slopes[l + 1][s][o] * (l + 1 < LAYERS ? 1 - out * out : 1);
            const float *w = &model->weights[l][row(l, o)];
            float *gradient = &gradients[l][row(l, o)];
            for (int i = 0; i < widths[l]; i++) {
                gradient[i] += slope * values[l][s][i];
                slopes[l][s][i] += slope * w[i];
            }
            gradient[widths[l]] += slope;
        }
}

void model_update(struct model *model, int l, layers gradients)
{
    for (size_t i = 0; i < model_layer_size(l); i++) {
        model->velocities[l][i] = MOMENTUM * model->velocities[l][i] + gradients[l][i];
        model->weights[l][i] -= LEARNING_RATE * model->velocities[l][i];
    }
}
