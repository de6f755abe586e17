#include "support/check.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static _Thread_local int own_rank = -1;
static _Thread_local char *shared_note, private_note[NOTE_MAX];

static char *own_note(void)
{
    return shared_note ? shared_note : private_note;
}

void check_bind(int rank, char *note)
{
    own_rank = rank;
    shared_note = note;
}

void check_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(own_note(), NOTE_MAX, format, arguments);
    va_end(arguments);
}

void check_fail(const char *file, int line, const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: rank %d [%s]: %s\n", file, line, own_rank, own_note(), message);
    _exit(EXIT_FAILURE);
}

void check_skip(const char *format, ...)
{
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    fprintf(stderr, "skipped: %s\n", reason);
    _exit(EXIT_SKIPPED);
}

void check_equal(const char *file, int line, const char *what, long long got, long long wanted)
{
    if (got != wanted)
        check_fail(file, line, "%s is %lld, not %lld", what, got, wanted);
}

void check_status(const char *file, int line, const char *what, covey_status got,
                  covey_status wanted, const char *const *phrases)
{
    if (got != wanted)
        check_fail(file, line, "%s gave %s, not %s; the last error is: %s", what,
                   covey_status_name(got), covey_status_name(wanted), covey_last_error());
    for (; *phrases; phrases++)
        if (!strstr(covey_last_error(), *phrases))
            check_fail(file, line, "the error of %s lacks \"%s\": %s", what, *phrases,
                       covey_last_error());
}

void *check_alloc(size_t bytes)
{
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory)
        FAIL("no memory for %zu bytes", bytes);
    return memory;
}

int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_ms(int milliseconds)
{
    int64_t end = now_ms() + milliseconds + 1;
    struct timespec until = {.tv_sec = end / 1000, .tv_nsec = end % 1000 * 1000000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}
