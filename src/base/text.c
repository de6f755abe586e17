#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"

#define RANKS_NAMED 16

struct text text_over(char *buffer, size_t capacity)
{
    buffer[0] = '\0';
    return (struct text){buffer, capacity, 0};
}

void text_add(struct text *text, const char *format, ...)
{
    size_t room = text->capacity - text->length;
    va_list arguments;
    va_start(arguments, format);
    int wanted = vsnprintf(text->start + text->length, room, format, arguments);
    va_end(arguments);
    if (wanted > 0)
        text->length += min_size((size_t)wanted, room - 1);
}

/* At most one decimal, and by integers, so that the program's locale does not show. */
static void add_scaled(struct text *text, uint64_t value, uint64_t unit, const char *unit_name)
{
    text_add(text, "%llu", (unsigned long long)(value / unit));
    unsigned tenths = (unsigned)(value % unit * 10 / unit);
    if (tenths)
        text_add(text, ".%u", tenths);
    text_add(text, " %s", unit_name);
}

void text_add_bytes(struct text *text, size_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t i = 0;
    while (i + 1 < LENGTH(units) && bytes >> (10 * (i + 1)))
        i++;
    add_scaled(text, bytes, (uint64_t)1 << (10 * i), units[i]);
}

void text_add_exact_bytes(struct text *text, size_t bytes)
{
    size_t unit = 1;
    while (bytes / unit >= KIB && unit < MIB * MIB)
        unit *= KIB;
    if (bytes % unit)
        text_add(text, "%zu B", bytes);
    else
        text_add_bytes(text, bytes);
}

void text_add_rate(struct text *text, uint32_t mbit)
{
    if (mbit && mbit % 1000 == 0)
        text_add(text, "%u Gbit/s", mbit / 1000);
    else
        text_add(text, "%u Mbit/s", mbit);
}

void text_add_duration(struct text *text, int64_t nanoseconds)
{
    static const struct {
        int64_t from, unit;
        const char *name;
    } units[] = {{120 * SECOND, 60 * SECOND, "min"},
                 {SECOND, SECOND, "s"},
                 {MILLISECOND, MILLISECOND, "ms"},
                 {0, MICROSECOND, "us"}};
    size_t i = 0;
    while (i + 1 < LENGTH(units) && nanoseconds < units[i].from)
        i++;
    add_scaled(text, (uint64_t)nanoseconds, (uint64_t)units[i].unit, units[i].name);
}

bool rank_list_next(struct rank_list *list)
{
    struct text *text = list->text;
    list->count++;
    if (list->named == RANKS_NAMED || (list->named && text->length > text->capacity * 2 / 3))
        return false;
    const char *before = list->named++ ? ", " : list->lead;
    text_add(text, "%s", before ? before : "");
    return true;
}

void rank_list_add(struct rank_list *list, int rank)
{
    if (rank_list_next(list))
        text_add(list->text, "rank %d", rank);
}

void rank_list_end(const struct rank_list *list, const char *conjunction)
{
    if (list->count > list->named)
        text_add(list->text, " %s %d more", conjunction, list->count - list->named);
}
