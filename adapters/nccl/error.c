#include "nccl/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "nccl/settings.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char latest[SENTENCE_BYTES];
static _Thread_local char own[SENTENCE_BYTES];

void error_describe(const char *format, ...)
{
    char sentence[SENTENCE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    memcpy(own, sentence, strlen(sentence) + 1);

    pthread_mutex_lock(&lock);
    bool is_news = strcmp(latest, sentence) != 0; /* programs poll a failure */
    memcpy(latest, sentence, strlen(sentence) + 1);
    pthread_mutex_unlock(&lock);
    if (is_news)
        say(SAY_WARN, "%s", sentence);
}

const char *error_sentence(void)
{
    return own;
}

ncclResult_t error_from(covey_status status)
{
    if (status == COVEY_OK)
        return ncclSuccess;
    error_describe("%s", covey_last_error());
    switch (status) {
    case COVEY_ERR_ARGUMENT:
        return ncclInvalidArgument;
    case COVEY_ERR_MISMATCH:
    case COVEY_ERR_STALE:
    case COVEY_ERR_UNSUPPORTED:
        return ncclInvalidUsage;
    case COVEY_ERR_TIMEOUT:
        return ncclTimeout;
    case COVEY_ERR_PEER_LOST:
    case COVEY_ERR_REVOKED:
    case COVEY_ERR_NO_QUORUM:
        return ncclRemoteError;
    default:
        return ncclSystemError;
    }
}

ncclResult_t read_versioned(const void *given, const char *type, void *out, size_t room)
{
    const struct nccl_header *header = given;
    if (!given)
        return ncclSuccess;
    if (header->size < sizeof *header || header->magic != NCCL_MAGIC)
        return FAIL(ncclInvalidArgument, "the %s did not start from its initializer in nccl.h",
                    type);
    memcpy(out, given, header->size < room ? header->size : room);
    return ncclSuccess;
}

const char *ncclGetLastError(ncclComm_t comm)
{
    static _Thread_local char copy[SENTENCE_BYTES];
    (void)comm;
    pthread_mutex_lock(&lock);
    memcpy(copy, latest, sizeof copy);
    pthread_mutex_unlock(&lock);
    return copy;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    static const char *const names[] = {
        [ncclSuccess] = "no error",
        [ncclUnhandledCudaError] = "a CUDA call failed",
        [ncclSystemError] = "system error",
        [ncclInternalError] = "internal error",
        [ncclInvalidArgument] = "invalid argument",
        [ncclInvalidUsage] = "invalid usage",
        [ncclRemoteError] = "another rank failed or left",
        [ncclInProgress] = "in progress",
        [ncclTimeout] = "timed out",
    };
    return (size_t)result < LENGTH(names) ? names[result] : "no such result";
}

ncclResult_t ncclGetVersion(int *version)
{
    NEED(version);
    *version = NCCL_VERSION;
    return ncclSuccess;
}
