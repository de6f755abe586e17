/* How the examples check a call, and their result. */
#ifndef EXAMPLES_CHECKS_H
#define EXAMPLES_CHECKS_H

#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <covey.h>

#include "model.h"

static inline void check(covey_status status)
{
    if (status != COVEY_OK)
        errx(EXIT_FAILURE, "%s", covey_last_error());
}

/* A collective. Whether the loss fell, and all ranks have the same weights; rank 0 says so. */
static inline bool check_training(covey_comm *comm, const struct model *model, float first,
                                  float last)
{
    static unsigned char rank_zeros[sizeof(layers)];
    check(covey_broadcast(comm, model->weights, rank_zeros, sizeof(layers), COVEY_UINT8, 0, NULL));
    bool same = memcmp(rank_zeros, (const unsigned char *)model->weights, sizeof(layers)) == 0;
    check(covey_allreduce(comm, &same, &same, 1, COVEY_BOOL, COVEY_AND, NULL));
    bool learnt = last < first / 20;
    if (covey_rank(comm) == 0)
        printf("the loss %s from %.6f to %.6f, and the weights are %s on %d ranks\n",
               learnt ? "fell" : "only went", first, last, same ? "the same bits" : "NOT the same",
               covey_size(comm));
    return learnt && same;
}

#endif
