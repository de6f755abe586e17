/* Buffers on the heap, which start on a cache line as PyTorch's do. */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "surface.h"

_Static_assert(sizeof(wchar_t) == sizeof(uint32_t), "wmemset is to write words");

char *memory_take(size_t bytes)
{
    char *start = aligned_alloc(64, (bytes / 64 + 1) * 64);
    if (!start)
        errx(1, "no memory for a buffer of %zu bytes", bytes);
    return memset(start, 1, bytes);
}

void memory_give(char *start)
{
    free(start);
}

void memory_fill(char *start, size_t bytes, uint32_t word)
{
    wmemset((wchar_t *)(void *)start, (wchar_t)word, bytes / sizeof word);
}

bool memory_holds(const char *start, size_t bytes, uint32_t word)
{
    return memcmp(start, &word, sizeof word) == 0 &&
           memcmp(start, start + sizeof word, bytes - sizeof word) == 0;
}

void memory_settle(void)
{
}

const covey_opts *memory_opts(void)
{
    return NULL;
}
