#include "rail/spans.h"

#include <string.h>

/* The first span that ends after the position. Most arrivals are near the end. */
static size_t first_after(const struct spans *spans, uint64_t position)
{
    size_t i = spans->count;
    while (i > 0 && spans->beyond[i - 1].end > position)
        i--;
    return i;
}

uint64_t spans_run(const struct spans *spans, uint64_t position, bool *has)
{
    *has = position < spans->whole;
    if (*has)
        return spans->whole - position;
    size_t i = first_after(spans, position);
    if (i == spans->count)
        return UINT64_MAX - position;
    *has = spans->beyond[i].start <= position;
    return (*has ? spans->beyond[i].end : spans->beyond[i].start) - position;
}

bool spans_add(struct spans *spans, uint64_t start, uint64_t end)
{
    size_t i = first_after(spans, start);
    struct span *next = &spans->beyond[i];
    uint64_t *end_before = i ? &next[-1].end : &spans->whole;
    bool joins_before = *end_before == start, joins_next = i < spans->count && next->start == end;
    if (joins_before && joins_next) {
        *end_before = next->end;
        memmove(next, next + 1, (--spans->count - i) * sizeof *next);
    } else if (joins_before) {
        *end_before = end;
    } else if (joins_next) {
        next->start = start;
    } else if (spans->count < SPANS_MOST) {
        memmove(next + 1, next, (spans->count++ - i) * sizeof *next);
        *next = (struct span){start, end};
    } else {
        return false;
    }
    return true;
}
