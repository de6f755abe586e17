#include "trace/origins.h"

#include <stdlib.h>
#include <string.h>

#include "base/digest.h"

#define MOST_PROBES 64

static char *_Atomic texts[ORIGINS_MOST];

/* Gives what the place holds afterwards. */
static const char *settle(size_t number, const char *text)
{
    char *found = atomic_load(&texts[number]), *copy = found ? NULL : strdup(text);
    if (copy && atomic_compare_exchange_strong(&texts[number], &found, copy))
        return copy;
    free(copy);
    return found;
}

uint16_t origin_number(const char *text)
{
    size_t length = text ? strlen(text) : 0;
    if (!length)
        return NO_ORIGIN;
    for (; length >= ORIGIN_MAX || (*text & 0xC0) == 0x80; length--)
        text++;
    size_t first = digest_add(DIGEST_EMPTY, text, length) >> 32;
    for (size_t i = 0; i < MOST_PROBES; i++) {
        size_t number = 1 + (first + i) % (ORIGINS_MOST - 1);
        const char *found = settle(number, text);
        if (found && strcmp(found, text) == 0)
            return (uint16_t)number;
    }
    return NO_ORIGIN;
}

const char *origin_text(uint16_t number)
{
    const char *text = atomic_load(&texts[number]);
    return text ? text : "";
}
