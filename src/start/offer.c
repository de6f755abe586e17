#include "start/offer.h"

#include "base/error.h"

covey_status offer_make(const struct start *start, struct notice *notice)
{
    notice->kind = NOTICE_OFFER;
    covey_status status =
        venue_offer(start->params, start->launcher.one_machine, start->params->secret, &notice->id);
    if (status != COVEY_OK)
        notice_close(notice, NOTICE_FAILURE, status);
    return status;
}

covey_status offer_take(struct start *start, const struct notice *notice, struct lookout *lookout)
{
    if (notice->kind == NOTICE_FAILURE)
        return notice_report(notice);
    struct venue venue;
    TRY(venue_from_id(&notice->id, start->params->secret, &venue));
    return start->join(start, &venue, lookout);
}

covey_status offer_check_clock(struct patience *patience, const char *whom)
{
    int64_t now = clock_now();
    if (now < patience->deadline) {
        if (patience_should_warn(patience, now))
            patience_warn(patience, whom);
        return COVEY_OK;
    }
    char cause[ERROR_MAX];
    struct text text = TEXT(cause);
    patience_describe_timeout(&text, patience, whom);
    return error_set(COVEY_ERR_TIMEOUT, "comm \"%s\": %s", patience->name, cause);
}
