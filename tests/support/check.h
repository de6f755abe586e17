/* Checks for code that runs on a rank, where cmocka's cannot be used. One that fails prints where
 * it stands and what the rank was doing, and ends the rank's process; the job then ends too. */
#ifndef SUPPORT_CHECK_H
#define SUPPORT_CHECK_H

#include <stdbool.h>
#include <stdint.h>

#include "covey.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define UNUSED __attribute__((unused))
#define EXIT_SKIPPED 77
#define NOTE_MAX 256

#define FAIL(...) check_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_EQUAL(got, wanted) \
    check_equal(__FILE__, __LINE__, #got, (long long)(got), (long long)(wanted))
#define CHECK_OK(call) CHECK_STATUS(call, COVEY_OK)
/* After the status come any number of phrases that the last error must contain. */
#define CHECK_STATUS(call, ...) CHECK_STATUS_(#call, call, __VA_ARGS__, NULL)
#define CHECK_STATUS_(text, call, wanted, ...) \
    check_status(__FILE__, __LINE__, text, call, wanted, (const char *const[]){__VA_ARGS__})

_Noreturn void check_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void check_equal(const char *file, int line, const char *what, long long got, long long wanted);
void check_status(const char *file, int line, const char *what, covey_status got,
                  covey_status wanted, const char *const *phrases);

/* Ends the job, and marks its test as skipped for this reason. */
_Noreturn void check_skip(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says what this thread is about to do, for the report of a failure, a crash or a hang. */
void check_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* From now on this thread speaks for `rank`, and keeps its note in NOTE_MAX bytes at `note`. */
void check_bind(int rank, char *note);

/* Zeroed memory, or a failed check. */
void *check_alloc(size_t bytes);

int64_t now_ms(void);
/* Sleeps for all of that time, whatever signals come. */
void sleep_ms(int milliseconds);

#endif
