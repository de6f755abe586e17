/* Philox4x32-10, by Salmon, Moraes, Dror and Shaw: 128 random bits for each counter and key, with
 * no state. Plain C, which the kernels include too. */
#ifndef REDUCE_PHILOX_H
#define REDUCE_PHILOX_H

#include <stdint.h>

#include "base/types.h"

#define PHILOX_ROUNDS 10
#define PHILOX_FACTOR_0 0xD2511F53u
#define PHILOX_FACTOR_2 0xCD9E8D57u
#define PHILOX_KEY_STEP_0 0x9E3779B9u
#define PHILOX_KEY_STEP_1 0xBB67AE85u

struct philox {
    uint32_t words[4];
};

PORTABLE struct philox philox_of(struct philox x, uint64_t key)
{
    uint32_t key_0 = (uint32_t)key, key_1 = (uint32_t)(key >> 32);
    for (int round = 0; round < PHILOX_ROUNDS; round++) {
        uint64_t first = (uint64_t)x.words[0] * PHILOX_FACTOR_0;
        uint64_t second = (uint64_t)x.words[2] * PHILOX_FACTOR_2;
        x.words[0] = (uint32_t)(second >> 32) ^ x.words[1] ^ key_0;
        x.words[1] = (uint32_t)second;
        x.words[2] = (uint32_t)(first >> 32) ^ x.words[3] ^ key_1;
        x.words[3] = (uint32_t)first;
        key_0 += PHILOX_KEY_STEP_0;
        key_1 += PHILOX_KEY_STEP_1;
    }
    return x;
}

#endif
