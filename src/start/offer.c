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
    covey_status status = patience_check(patience, whom);
    return status == COVEY_OK
               ? status
               : error_set(status, "comm \"%s\": %s", patience->name, covey_last_error());
}
