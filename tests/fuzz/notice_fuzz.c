/* Rank 0's notice as a store or PMIx may give it, and the id inside. */
#include <string.h>

#include "fuzz.h"
#include "member/member.h"
#include "start/notice.h"

static void try_notice(const void *value, size_t bytes)
{
    struct notice notice;
    struct venue venue;
    if (notice_read(value, bytes, &notice) != COVEY_OK)
        return;
    assert(strnlen(notice.cause, sizeof notice.cause) < sizeof notice.cause);
    assert(!strpbrk(notice.cause, "\n\033"));
    if (notice.kind == NOTICE_FAILURE)
        assert(notice_report(&notice) > COVEY_PENDING);
    if (notice.kind == NOTICE_OFFER)
        venue_from_id(&notice.id, NULL, &venue);
}

/* The second try has the right length and magic, and so gets further. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct notice notice = notice_blank();
    size_t start = offsetof(struct notice, kind);
    try_notice(data, size);
    memcpy((char *)&notice + start, data, min_size(size, sizeof notice - start));
    try_notice(&notice, sizeof notice);
    return 0;
}
