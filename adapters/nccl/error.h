/* NCCL's result codes. Each failure also leaves a sentence for ncclGetLastError, which as in NCCL
 * is the process's and not the thread's. */
#ifndef NCCL_ERROR_H
#define NCCL_ERROR_H

#include <covey.h>

#include "nccl/abi.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

#define TRY(call)                    \
    do {                             \
        ncclResult_t tried = (call); \
        if (tried != ncclSuccess)    \
            return tried;            \
    } while (0)

#define FAIL(result, ...) (error_describe(__VA_ARGS__), result)
#define NEED(pointer) \
    TRY((pointer) ? ncclSuccess : FAIL(ncclInvalidArgument, "%s: `%s` is NULL", __func__, #pointer))

enum { SENTENCE_BYTES = 1024 };

void error_describe(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* This thread's own latest sentence. */
const char *error_sentence(void);

/* The result of the Covey call that this thread has just made. */
ncclResult_t error_from(covey_status status);

static inline ncclResult_t error_no_memory(void)
{
    return FAIL(ncclSystemError, "out of memory");
}

/* Copies a struct that grows into `out`, whose `room` bytes hold the defaults of the fields that
 * the caller's release lacks. NULL leaves them all. */
ncclResult_t read_versioned(const void *given, const char *type, void *out, size_t room);

#endif
