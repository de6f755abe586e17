#include "start/notice.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"

#define MAGIC "covey:n"
#define FORMAT 1

struct notice notice_blank(void)
{
    struct notice notice = {.format = FORMAT};
    memcpy(notice.magic, MAGIC, sizeof notice.magic);
    return notice;
}

void notice_close(struct notice *notice, enum notice_kind kind, covey_status status)
{
    notice->kind = kind;
    notice->status = status;
    memset(&notice->id, 0, sizeof notice->id);
    snprintf(notice->cause, sizeof notice->cause, "%s", status ? covey_last_error() : "");
}

covey_status notice_read(const void *value, size_t bytes, struct notice *out)
{
    struct notice notice = {.format = 0};
    if (bytes)
        memcpy(&notice, value, min_size(bytes, sizeof notice));
    bool ours = memcmp(notice.magic, MAGIC, sizeof notice.magic) == 0;
    if (ours && notice.format != FORMAT)
        return error_set(
            COVEY_ERR_MISMATCH,
            "rank 0's notice has format %d, and this library reads format %d; give all "
            "ranks the same version of Covey",
            notice.format, FORMAT);
    bool failed = error_is_known(notice.status);
    if (!ours || bytes != sizeof notice || notice.kind < NOTICE_OFFER ||
        notice.kind > NOTICE_OVER || (notice.kind == NOTICE_FAILURE && !failed))
        return error_set(COVEY_ERR_MISMATCH,
                         "the %zu bytes in place of rank 0's notice are not one", bytes);
    notice.cause[sizeof notice.cause - 1] = '\0';
    for (char *at = notice.cause; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = '?';
    *out = notice;
    return COVEY_OK;
}

covey_status notice_report(const struct notice *notice)
{
    return error_set((covey_status)notice->status, "rank 0 failed: %s", notice->cause);
}
