/* What rank 0 publishes through a store or PMIx: an id, or why there is none. */
#ifndef START_NOTICE_H
#define START_NOTICE_H

#include "start/launcher.h"

#define NOTICE_CAUSE_MAX 768

enum notice_kind {
    NOTICE_NONE, /* never published */
    NOTICE_OFFER,
    NOTICE_FAILURE,
    NOTICE_OVER /* the ranks have met, or rank 0 waits no longer */
};

/* Travels as it is. It has no padding. */
struct notice {
    char magic[7];
    uint8_t format;
    uint32_t kind, status;
    uint64_t turn;       /* of this meeting among those at one place, from 1 */
    uint64_t last_ended; /* the last earlier turn whose rank 0 lived to end it */
    struct attempt attempt;
    covey_id id;
    char cause[NOTICE_CAUSE_MAX];
};

struct notice notice_blank(void);

/* Wipes the id. Unless `status` is COVEY_OK, the last error becomes the cause. */
void notice_close(struct notice *notice, enum notice_kind kind, covey_status status);

/* `bytes` is the value's full length, of which no more than a notice's is read. */
covey_status notice_read(const void *value, size_t bytes, struct notice *out);

/* Makes a failure's cause the last error, and gives its status. */
covey_status notice_report(const struct notice *notice);

#endif
