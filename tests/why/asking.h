/* Runs the command, from a test or from a rank. */
#ifndef WHY_ASKING_H
#define WHY_ASKING_H

#include "support/job.h"

struct answer {
    int status;
    char text[16384]; /* both outputs */
};

/* The arguments go through the shell. `environment` has NAME=value words, or is "". */
struct answer covey_says(const char *environment, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Whether the first line starts with `start`, and has `phrase`. */
bool verdict_is(const struct answer *answer, const char *start, const char *phrase);

/* For a rank: asks its own job again and again, until it gets that verdict. */
struct answer await_verdict(const char *start, const char *phrase);
/* For a test: what the dumps in the folder say. */
void assert_verdict(const char *folder, const char *start, const char *phrase);

/* A new, empty one, which lasts until the next call or the program's end. */
const char *fresh_folder(void);
/* "COVEY_DUMP_DIR=place" and more words. Good until the next call. */
const char *dumping_into(const char *place, const char *more);

#endif
