/* Makes any bytes, such as a name that a user chose, mean nothing but themselves to their reader.
 * What comes out is valid UTF-8, without the quotes around it. */
#ifndef BASE_ESCAPE_H
#define BASE_ESCAPE_H

#include "base/text.h"

enum audience { FOR_TERMINAL, FOR_JSON, FOR_PROMETHEUS };

/* The most bytes that one can turn into. */
#define ESCAPE_GROWTH 6

/* What does not fit is cut between two characters. */
void text_add_escaped(struct text *text, const char *raw, enum audience audience);

/* The same as a value, for a string of up to ESCAPED_MAX bytes: printf("%s", escaped(...).text) */
#define ESCAPED_MAX 2048

struct escaped {
    char text[ESCAPE_GROWTH * ESCAPED_MAX + 1];
};

struct escaped escaped(const char *raw, enum audience audience);

#endif
