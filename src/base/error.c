#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[ERROR_MAX];

void error_describe(const char *format, ...)
{
    char sentence[ERROR_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    memcpy(last_error, sentence, strlen(sentence) + 1);
}

covey_status error_system(const char *format, ...)
{
    int code = errno;
    char what[ERROR_MAX], meaning[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    error_describe("%s: %s%s", what, strerror_r(code, meaning, sizeof meaning),
                   code == EMFILE ? " (raise the limit with `ulimit -n`)" : "");
    return code == ENOMEM ? COVEY_ERR_NO_MEMORY : COVEY_ERR_SYSTEM;
}

const char *covey_last_error(void)
{
    return last_error;
}

const char *covey_status_name(covey_status status)
{
#define NAME(status) [status] = #status
    static const char *const names[] = {
        NAME(COVEY_OK),
        NAME(COVEY_PENDING),
        NAME(COVEY_ERR_ARGUMENT),
        NAME(COVEY_ERR_MISMATCH),
        NAME(COVEY_ERR_TIMEOUT),
        NAME(COVEY_ERR_PEER_LOST),
        NAME(COVEY_ERR_REVOKED),
        NAME(COVEY_ERR_STALE),
        NAME(COVEY_ERR_NO_QUORUM),
        NAME(COVEY_ERR_UNSUPPORTED),
        NAME(COVEY_ERR_NO_MEMORY),
        NAME(COVEY_ERR_SYSTEM),
    };
#undef NAME
    return (size_t)status < LENGTH(names) ? names[status] : "unknown status";
}

uint32_t covey_version(void)
{
    return COVEY_VERSION_MAJOR * 10000 + COVEY_VERSION_MINOR * 100 + COVEY_VERSION_PATCH;
}
