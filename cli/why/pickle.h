/* Writes Python's pickle format, version 2, as far as plain data needs it. The caller checks the
 * file for errors at the end. */
#ifndef CLI_WHY_PICKLE_H
#define CLI_WHY_PICKLE_H

#include <stdio.h>

#include "base/common.h"

/* Each is the opcode that collects all values since the latest pickle_open. */
enum pickle_container { PICKLE_DICT = 'd', PICKLE_LIST = 'l', PICKLE_TUPLE = 't' };

/* Between the two goes one value. */
void pickle_begin(FILE *file);
void pickle_end(FILE *file);

/* Between the two go a container's items; for a dict, keys and values in turn. */
void pickle_open(FILE *file);
void pickle_close(FILE *file, enum pickle_container container);

void pickle_none(FILE *file);
void pickle_bool(FILE *file, bool value);
void pickle_int(FILE *file, int64_t value);
/* Safe on any bytes: those that are not UTF-8 become question marks. */
void pickle_text(FILE *file, const char *text);

#endif
