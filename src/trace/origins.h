/* Where calls come from, in their callers' words, such as a line of Python. The process keeps each
 * text once and for good, so that a flight needs only its number. Thread-safe, with no lock. */
#ifndef TRACE_ORIGINS_H
#define TRACE_ORIGINS_H

#include "base/common.h"

#define ORIGINS_MOST 4096
#define ORIGIN_MAX 256
#define NO_ORIGIN 0

/* NO_ORIGIN for NULL or "", and once the table is full. Of a longer text the end is kept, where a
 * path has its file. */
uint16_t origin_number(const char *text);
/* "" for NO_ORIGIN. */
const char *origin_text(uint16_t number);

#endif
