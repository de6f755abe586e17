/* Series of checked calls, which every rank of a communicator makes alike. They run wherever
 * trial_use has put this thread's buffers. Whatever a sweep does not go through in full, it draws
 * at random, from the number of ranks as the seed. */
#ifndef SUPPORT_SWEEP_H
#define SUPPORT_SWEEP_H

#include "support/trial.h"

/* A valid recipe with all else drawn from `dice`. Most have a float type, where order shows. */
struct recipe sweep_draw(uint64_t *dice, enum verb verb, size_t count, int ranks);

/* Every collective, in every manner, in place and not. */
void sweep_manners(covey_comm *comm, size_t count);
/* Every collective at each of these counts. */
void sweep_counts(covey_comm *comm, const size_t *counts, size_t length);
/* Every rooted collective from every root, in place and not. */
void sweep_roots(covey_comm *comm, size_t count);
/* Every uneven form with every arrangement of blocks, in place and not. */
void sweep_blocks(covey_comm *comm, size_t count);
/* Every type, and every op if the verb reduces. */
void sweep_types(covey_comm *comm, enum verb verb, size_t count);
/* A message to the rank that is `shift` further on, in a group with the recipe's receive. */
void sweep_shift(covey_comm *comm, struct recipe recipe, int shift);
/* A message to the next rank and one from the last, in a group, in every manner. */
void sweep_ring(covey_comm *comm, size_t count);

#endif
