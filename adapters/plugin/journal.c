#include "plugin/journal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/log.h"

#define LEAD "NET/" PLUGIN_NAME ": "
#define WARNING_LEAD "covey warning: "

static nccl_logger *_Atomic current;

static void pass_on(void *unused, const char *line)
{
    (void)unused;
    bool is_warning = strncmp(line, WARNING_LEAD, strlen(WARNING_LEAD)) == 0;
    const char *words = strchr(line, ':') + 2;
    atomic_load (&current)(is_warning ? NCCL_LOG_WARN : NCCL_LOG_INFO,
                           is_warning ? ~0UL : NCCL_ABOUT_INIT | NCCL_ABOUT_NET, "covey", 0,
                           LEAD "%.*s", (int)strlen(words) - 1, words);
}

covey_status journal_open(nccl_logger *logger, struct params *params)
{
    if (logger) {
        current = logger;
        covey_set_log(pass_on, NULL);
    }
    covey_status status = params_read(params);
    if (logger) {
        log_set_level(LOG_INFO);
        log_set_format(LOG_TEXT);
    }
    return status;
}

void journal_note_tuning(const char *format, ...)
{
    char words[ERROR_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    nccl_logger *logger = current;
    if (logger)
        logger(NCCL_LOG_INFO, NCCL_ABOUT_INIT | NCCL_ABOUT_TUNING, "covey", 0,
               "TUNER/" PLUGIN_NAME ": %s", words);
}

ncclResult_t journal_result(covey_status status)
{
    if (LIKELY(status == COVEY_OK))
        return ncclSuccess;
    log_warn("%s", covey_last_error());
    switch (status) {
    case COVEY_ERR_ARGUMENT:
        return ncclInvalidArgument;
    case COVEY_ERR_MISMATCH:
    case COVEY_ERR_UNSUPPORTED:
        return ncclInvalidUsage;
    case COVEY_ERR_PEER_LOST:
    case COVEY_ERR_TIMEOUT:
        return ncclRemoteError;
    default:
        return ncclSystemError;
    }
}

static bool nccl_shows_warnings(void)
{
    const char *level = getenv("NCCL_DEBUG");
    return level && (!strcasecmp(level, "WARN") || !strcasecmp(level, "INFO") ||
                     !strcasecmp(level, "TRACE"));
}

ncclResult_t journal_start(const char *what, covey_status status)
{
    if (status == COVEY_OK)
        return ncclSuccess;
    error_describe("%s does not start: %s", what, covey_last_error());
    if (current && !nccl_shows_warnings())
        fprintf(stderr, LEAD "%s\n", covey_last_error());
    return journal_result(status);
}
