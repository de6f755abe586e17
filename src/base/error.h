/* This thread's last error. Whoever finds an error describes it, once; callers pass the status. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "base/common.h"

#define ERROR_MAX 1280

/* Makes the sentence this thread's last error. An argument may be covey_last_error() itself. */
void error_describe(const char *format, ...) PRINTF(1, 2) __attribute__((cold));

/* The same, as an expression whose value is `status`. */
#define error_set(status, ...) (error_describe(__VA_ARGS__), (status))

#define error_no_memory() error_set(COVEY_ERR_NO_MEMORY, "out of memory")

/* Appends errno's meaning, and gives COVEY_ERR_NO_MEMORY or COVEY_ERR_SYSTEM. */
covey_status error_system(const char *format, ...) PRINTF(1, 2) __attribute__((cold));

/* For a number from outside, such as a peer's or a callback's. */
static inline bool error_is_known(int64_t status)
{
    return status > COVEY_PENDING && status <= COVEY_ERR_SYSTEM;
}

/* Whether a rank's own machine refused it something, as error_system reports. */
static inline bool error_is_shortage(int64_t status)
{
    return status == COVEY_ERR_SYSTEM || status == COVEY_ERR_NO_MEMORY;
}

/* Returns from the function with the status of `call`, unless it is COVEY_OK. */
#define TRY(call)                         \
    do {                                  \
        covey_status tried_ = (call);     \
        if (UNLIKELY(tried_ != COVEY_OK)) \
            return tried_;                \
    } while (0)

#endif
