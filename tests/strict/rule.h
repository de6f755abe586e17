/* How the strict fabric ends a process that breaks a rule. */
#ifndef STRICT_RULE_H
#define STRICT_RULE_H

#include "base/common.h"

/* Prints one line that begins `strict fabric:`, and aborts. */
_Noreturn void violation(const char *format, ...) PRINTF(1, 2);

#define REQUIRE(condition, ...) (LIKELY(condition) ? (void)0 : violation(__VA_ARGS__))

/* Fills the places of a table of calls that are not emulated. */
_Noreturn void not_emulated(void);
#define LACKING ((void *)not_emulated)

void require_mapped(const void *buffer, size_t size, const char *call, const char *when);

/* Zeroed memory, never NULL. */
void *allocate(size_t size);

#endif
