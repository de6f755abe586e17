#include "base/escape.h"

#include <stdio.h>
#include <string.h>

#define REPLACEMENT "\xef\xbf\xbd"

/* Gives the length of the character, or 0 if it is not UTF-8. The C library would go by the
 * program's locale. */
static size_t decode(const unsigned char *bytes, uint32_t *point)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t ones = (size_t)__builtin_clz(~((uint32_t)bytes[0] << 24));
    *point = bytes[0] & (0x7FU >> ones);
    if (ones < 2 || ones > 4)
        return ones == 0;
    for (size_t i = 1; i < ones; i++) {
        if (bytes[i] >> 6 != 2)
            return 0;
        *point = *point << 6 | (bytes[i] & 0x3F);
    }
    return *point >= least[ones] && *point <= 0x10FFFF && *point >> 11 != 0xD800 >> 11 ? ones : 0;
}

/* Those that break a line, steer a terminal or turn the text's direction round. */
static bool is_control(uint32_t point)
{
    return point < 0x20 || (point >= 0x7F && point <= 0x9F) ||
           (point >= 0x2028 && point <= 0x202E) || (point >= 0x2066 && point <= 0x2069);
}

/* Gives how many bytes of `raw` it stands for. */
static size_t spell(char out[16], const char *raw, enum audience audience)
{
    uint32_t point;
    size_t length = decode((const unsigned char *)raw, &point);
    if (!length && audience == FOR_TERMINAL)
        sprintf(out, "\\x%02x", (unsigned char)*raw);
    else if (!length)
        sprintf(out, REPLACEMENT);
    else if (point == '\n')
        sprintf(out, "\\n");
    else if ((point == '"' || point == '\\') && audience != FOR_TERMINAL)
        sprintf(out, "\\%c", *raw);
    else if (is_control(point)) /* Prometheus has no such escape, so it gets the letters of one */
        sprintf(out, audience == FOR_PROMETHEUS ? "\\\\x%02x" : "\\u%04x", (unsigned)point);
    else
        *(char *)mempcpy(out, raw, length) = '\0';
    return max_size(length, 1);
}

void text_add_escaped(struct text *text, const char *raw, enum audience audience)
{
    for (char spelt[16]; *raw;) {
        raw += spell(spelt, raw, audience);
        size_t length = strlen(spelt);
        if (text->length + length >= text->capacity)
            return;
        memcpy(text->start + text->length, spelt, length + 1);
        text->length += length;
    }
}

struct escaped escaped(const char *raw, enum audience audience)
{
    struct escaped out;
    struct text text = TEXT(out.text);
    text_add_escaped(&text, raw, audience);
    return out;
}
