/* What the examples train: a small neural network that learns z = sin(2x) cos(2y). It knows nothing
 * of communication. */
#ifndef EXAMPLES_MODEL_H
#define EXAMPLES_MODEL_H

#include <stddef.h>
#include <stdint.h>

enum { LAYERS = 3, HIDDEN = 32 };

/* Layer l has a row for each output: a weight for each input, and then a bias. */
typedef float layers[LAYERS][HIDDEN * (HIDDEN + 1)];

/* All that lasts from one step to the next. */
struct model {
    layers weights, velocities;
};

/* How many of layer l's numbers are in use. */
size_t model_layer_size(int l);

void model_initialise(struct model *model, uint64_t *seed);
/* Runs a fresh batch through the model, and gives the mean squared error. */
float model_forward(const struct model *model, uint64_t *seed);
/* Fills in layer l's gradient for that batch. The last layer comes first. */
void model_backward(const struct model *model, int l, layers gradients);
void model_update(struct model *model, int l, layers gradients);

#endif
