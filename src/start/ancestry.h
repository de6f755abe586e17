/* This process's ancestors, as /proc shows them. A launcher is among them. */
#ifndef START_ANCESTRY_H
#define START_ANCESTRY_H

#include <limits.h>
#include <sys/types.h>

#include "base/common.h"

/* Starts as zeroes. */
struct ancestor {
    pid_t pid;
    char *environment; /* as it was when the process began its program */
    size_t bytes;
};

/* Moves to this process at first, and then to each parent. False if that cannot be read. */
bool ancestor_next(struct ancestor *ancestor);
void ancestor_free(struct ancestor *ancestor);

/* NULL if it was unset. */
const char *ancestor_value(const struct ancestor *ancestor, const char *variable);
/* Whether the variable was there as it is here now, or is unset in both. */
bool ancestor_agrees(const struct ancestor *ancestor, const char *variable);

/* Finds a library whose file's name begins with `stem` in the nearest ancestor that has one. */
bool ancestry_find_library(const char *stem, char path[PATH_MAX]);

#endif
