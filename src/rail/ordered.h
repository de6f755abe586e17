/* A GPU may poll a flag at the end of a line that is still being filled, and then take the rest of
 * it for good. memcpy stores in any order. */
#ifndef RAIL_ORDERED_H
#define RAIL_ORDERED_H

#include <string.h>

#include "base/common.h"

/* No byte becomes visible before those at lower addresses. */
static inline void copy_in_order(char *to, const char *from, size_t bytes)
{
    const char *end = from + bytes;
    for (; from < end && (uintptr_t)to % sizeof(uint64_t); from++, to++)
        __atomic_store_n(to, *from, __ATOMIC_RELEASE);
    for (uint64_t word; (size_t)(end - from) >= sizeof word;
         from += sizeof word, to += sizeof word) {
        memcpy(&word, from, sizeof word);
        __atomic_store_n((uint64_t *)(void *)to, word, __ATOMIC_RELEASE);
    }
    for (; from < end; from++, to++)
        __atomic_store_n(to, *from, __ATOMIC_RELEASE);
}

#endif
