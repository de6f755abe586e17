#include "base/interrupt.h"

#include "base/clock.h"
#include "base/error.h"

#define CHECK_EVERY (50 * MILLISECOND)

struct interrupt {
    int (*check)(void *);
    void *argument;
    int64_t due; /* 0 until a wait has asked, so that a short call reads no clock */
    bool requested;
};

static _Thread_local struct interrupt here;

covey_status covey_set_interrupt(int (*check)(void *), void *argument)
{
    here = (struct interrupt){.check = check, .argument = argument};
    return COVEY_OK;
}

bool interrupt_requested(int64_t now)
{
    if (!here.check || here.requested)
        return here.requested;
    if (!here.due)
        here.due = now + CHECK_EVERY;
    if (now < here.due)
        return false;
    /* The check's own calls have none, or another. */
    struct interrupt outer = here;
    covey_set_interrupt(NULL, NULL);
    outer.requested = outer.check(outer.argument) != 0;
    outer.due = clock_now() + CHECK_EVERY;
    here = outer;
    return here.requested;
}

covey_status interrupt_check(const char *doing)
{
    return here.check && interrupt_requested(clock_now())
               ? error_set(COVEY_ERR_REVOKED, "%s was interrupted", doing)
               : COVEY_OK;
}
