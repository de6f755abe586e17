/* The narrow wire's passes over any number of elements up to CODING_MOST. A unit takes the whole
 * blocks, and the scalar one what is left. They expect the standard floating-point mode. */
#ifndef REDUCE_CODING_H
#define REDUCE_CODING_H

#include "reduce/reduce.h"

#define CODING_MOST NOISE_UNIT

static inline struct codes codes_after(struct codes codes, size_t count)
{
    if (!codes.floors)
        return (struct codes){codes.codes + 2 * count, NULL};
    return (struct codes){codes.codes + count, codes.floors + count / GRID_BLOCK};
}

/* Where element `at` lies in an operand that holds `count` of them in codes. */
static inline struct codes codes_at(covey_dtype wire, void *operand, size_t count, size_t at)
{
    char *start = operand;
    uint8_t *floors = wire_has_blocks(wire) ? (uint8_t *)start + count : NULL;
    return codes_after((struct codes){start, floors}, at);
}

/* With no dice, the elements must be on their grids already. */
void coding_encode(const struct reducer *unit, covey_dtype wire, struct codes to, const float *from,
                   size_t count, const struct dice *dice);
void coding_decode(const struct reducer *unit, covey_dtype wire, float *to, struct codes from,
                   size_t count);
void coding_copy(covey_dtype wire, struct codes to, struct codes from, size_t count);

#endif
