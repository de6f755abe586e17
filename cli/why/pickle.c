#include "why/pickle.h"

#include <string.h>

static void put_little_endian(FILE *file, uint64_t value, int bytes)
{
    for (int i = 0; i < bytes; i++)
        putc((uint8_t)(value >> 8 * i), file);
}

void pickle_begin(FILE *file)
{
    fputs("\x80\x02", file);
}

void pickle_end(FILE *file)
{
    putc('.', file);
}

void pickle_open(FILE *file)
{
    putc('(', file);
}

void pickle_close(FILE *file, enum pickle_container container)
{
    putc((int)container, file);
}

void pickle_none(FILE *file)
{
    putc('N', file);
}

void pickle_bool(FILE *file, bool value)
{
    fputs(value ? "\x88" : "\x89", file);
}

void pickle_int(FILE *file, int64_t value)
{
    fputs("\x8a\x08", file);
    put_little_endian(file, (uint64_t)value, 8);
}

/* The length of the character that begins there, or 0 if Python would refuse it. */
static size_t character_length(const uint8_t *at)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*at < 0x80)
        return 1;
    size_t length = *at < 0xC0 ? 0 : *at < 0xE0 ? 2 : *at < 0xF0 ? 3 : *at < 0xF8 ? 4 : 0;
    uint32_t code = *at & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3F);
    }
    return code >= least[length] && code <= 0x10FFFF ? length : 0;
}

void pickle_text(FILE *file, const char *text)
{
    putc('X', file);
    put_little_endian(file, strlen(text), 4);
    while (*text) {
        size_t length = character_length((const uint8_t *)text);
        fwrite(length ? text : "?", 1, max_size(length, 1), file);
        text += max_size(length, 1);
    }
}
