/* The sum of bfloat16, for a peer that lacks it. It is compiled for each vector unit. */
#ifndef BENCH_BFLOAT16_H
#define BENCH_BFLOAT16_H

#include <stdint.h>
#include <string.h>

static inline uint32_t bfloat16_add(uint32_t a, uint32_t b)
{
    float left, right;
    memcpy(&left, &a, sizeof a);
    memcpy(&right, &b, sizeof b);
    left += right;
    memcpy(&a, &left, sizeof a);
    return (a + 0x7fff + (a >> 16 & 1)) >> 16;
}

#ifdef __x86_64__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
static void
bfloat16_sum(void *out, const void *left, const void *right, size_t count)
{
    size_t done = count / 2 * 2;
    for (size_t i = 0; i < done; i += 2) { /* two to a lane, which takes no shuffles */
        uint32_t a, b;
        memcpy(&a, (const uint16_t *)left + i, sizeof a);
        memcpy(&b, (const uint16_t *)right + i, sizeof b);
        a = bfloat16_add(a << 16, b << 16) | bfloat16_add(a & 0xffff0000, b & 0xffff0000) << 16;
        memcpy((uint16_t *)out + i, &a, sizeof a);
    }
    if (done < count)
        ((uint16_t *)out)[done] =
            (uint16_t)bfloat16_add((uint32_t)((const uint16_t *)left)[done] << 16,
                                   (uint32_t)((const uint16_t *)right)[done] << 16);
}

#endif
