/* Reads values as people type them, in variables and on command lines. Case, surrounding spaces
 * and quotes, and the program's locale make no difference. A bad value gives COVEY_ERR_ARGUMENT,
 * leaves `out` alone, and names `what` (the variable or option), the value and the fix. */
#ifndef BASE_PARSE_H
#define BASE_PARSE_H

#include "base/common.h"
#include "base/text.h"

/* Whether `value` is NULL or has nothing but spaces and quotes. */
bool parse_is_blank(const char *value);

covey_status parse_integer(const char *what, const char *value, int least, int most, int *out);
/* "4096", "64k", "64 MiB", "1.5M". Every prefix is binary: 64MB is 64 MiB. */
covey_status parse_bytes(const char *what, const char *value, size_t *out);
/* "500 ms", "1.5s", "1h30m", or "never" for FOREVER. Only 0 goes without a unit. */
covey_status parse_duration(const char *what, const char *value, int64_t *out);
/* "25Gbit", "2.5 Gb/s", "100 Mbps", "10G", in Mbit/s. Prefixes are decimal, and a unit of bytes,
 * as in "1 GB/s", is refused. Only 0 goes without a unit. */
covey_status parse_rate(const char *what, const char *value, uint32_t *out);
covey_status parse_flag(const char *what, const char *value, bool *out);
/* "host" or "cpu", and "gpu" or its vendor's word, alone for the first or else with ":N". */
covey_status parse_device(const char *what, const char *value, int *out);
covey_status parse_dtype(const char *what, const char *value, covey_dtype *out);
covey_status parse_op(const char *what, const char *value, covey_op *out);

/* `choices` is a list such as "off|0 warn info|1": each has a name, and aliases after bars. Gives
 * the index. Within a word, '-', '_' and ' ' do not count. */
covey_status parse_choice(const char *what, const char *value, const char *choices, int *out);
void text_add_choice(struct text *text, const char *choices, int index);
/* "off, warn or info" */
void text_add_choices(struct text *text, const char *choices);

/* Fills all of `out`, with zeros after the text. The value may be a secret, so no error shows it.
 */
covey_status parse_text(const char *what, const char *value, char *out, size_t capacity);
/* The same, in lower case. */
covey_status parse_word(const char *what, const char *value, char *out, size_t capacity);

/* How many slips of the finger lie between two names. Only the first 63 bytes count. */
int parse_distance(const char *a, const char *b);

#endif
