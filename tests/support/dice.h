/* Random numbers that depend on their seed alone, so that every rank can draw the same ones. */
#ifndef SUPPORT_DICE_H
#define SUPPORT_DICE_H

#include <stdint.h>

/* SplitMix64's output function, over a seed and a position. */
static inline uint64_t dice_mix(uint64_t seed, uint64_t position)
{
    uint64_t x = seed + (position + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

/* From 0 to `sides` - 1. */
static inline int dice_roll(uint64_t *state, int sides)
{
    *state = dice_mix(*state, 0);
    return (int)(*state % (uint64_t)sides);
}

static inline void dice_shuffle(uint64_t *state, int *order, int count)
{
    for (int i = 0; i < count; i++) {
        int other = dice_roll(state, i + 1);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}

#endif
