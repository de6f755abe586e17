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
/* The same, but never rounded. */
void text_add_exact_bytes(struct text *text, size_t bytes);
/* "100 Mbit/s", "25 Gbit/s"; never rounded */
void text_add_rate(struct text *text, uint32_t mbit);
/* "250 ms", "5 s", "10 min" */
void text_add_duration(struct text *text, int64_t nanoseconds);

/* "rank 2, rank 5 and 7 more". It names the first few, and leaves room for the sentence to end. */
struct rank_list {
    struct text *text;
    const char *lead; /* before the first rank, or NULL */
    int count, named;
};

void rank_list_add(struct rank_list *list, int rank);
/* Counts a rank. True if the caller is to add its name to the text now. */
bool rank_list_next(struct rank_list *list);
/* Adds how many were not named, after "and" or "or". */
void rank_list_end(const struct rank_list *list, const char *conjunction);

#endif
