/* Whole zeroed pages, which take memory only once they are touched. No child inherits them: after
 * a fork, the parent could be left with other pages than the ones that its NIC knows. */
#ifndef RAIL_PAGES_H
#define RAIL_PAGES_H

#include <sys/mman.h>

#include "base/common.h"

/* NULL if memory is short. */
static inline char *pages_take(size_t bytes)
{
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    madvise(pages, bytes, MADV_DONTFORK);
    madvise(pages, bytes, MADV_NOHUGEPAGE);
    return pages;
}

/* NULL is accepted. */
static inline void pages_give(char *pages, size_t bytes)
{
    if (pages)
        munmap(pages, bytes);
}

#endif
