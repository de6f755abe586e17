/* Builds a sentence in a fixed buffer. What does not fit is cut, and the text always ends in NUL.
 */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/common.h"

struct text {
    char *start;
    size_t capacity, length;
};

/* An empty text over a char array. */
#define TEXT(array) text_over((array), sizeof(array))

struct text text_over(char *buffer, size_t capacity);
void text_add(struct text *text, const char *format, ...) PRINTF(2, 3);
/* "512 B", "64 KiB", "1.5 MiB" */
void text_add_bytes(struct text *text, size_t bytes);
/* "100 Mbit/s", "25 Gbit/s"; never rounded */
void text_add_rate(struct text *text, uint32_t mbit);
/* "250 ms", "5 s", "10 min" */
void text_add_duration(struct text *text, int64_t nanoseconds);

#endif
