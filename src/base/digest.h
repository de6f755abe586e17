/* Tells values apart that differ by accident. It is no defence against anyone. */
#ifndef BASE_DIGEST_H
#define BASE_DIGEST_H

#include "base/common.h"

#define DIGEST_EMPTY UINT64_C(0xcbf29ce484222325)

/* FNV-1a. */
static inline uint64_t digest_add(uint64_t digest, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        digest = (digest ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001b3);
    return digest;
}

/* A place in a table of 2^bits, by the golden ratio. */
static inline size_t digest_place(uint64_t word, unsigned bits)
{
    return word * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

#endif
