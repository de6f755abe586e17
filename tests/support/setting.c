#include "support/setting.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint64_t setting_number(const char *variable, uint64_t fallback, uint64_t least, uint64_t most)
{
    const char *text = getenv(variable);
    char *end;
    if (!text || !text[strspn(text, " ")])
        return fallback;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (end > text && !end[strspn(end, " ")] && !errno && !strchr(text, '-') && value >= least &&
        value <= most)
        return value;
    fprintf(stderr, "%s is \"%s\"; give a whole number from %" PRIu64 " to %" PRIu64 "\n", variable,
            text, least, most);
    exit(EXIT_FAILURE);
}
