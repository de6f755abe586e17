/* Whether a tie's peer is still there. Only those who wait for it look, so idle ties cost nothing.
 */
#include "base/clock.h"
#include "base/error.h"
#include "plugin/control.h"

#define LOOKS 8            /* at a quiet peer, before it counts as lost */
#define CUT_SILENCE SECOND /* a reset is most often a death */

static covey_status report_silence(const struct tie *tie, int64_t silence)
{
    char duration[32];
    struct text text = TEXT(duration);
    text_add_duration(&text, silence);
    if (tie->is_dialing)
        return tie_report_no_way(tie);
    if (tie->has_ended)
        return error_set(COVEY_ERR_PEER_LOST, "the connection to %s has been reset", tie->peer);
    if (tie->cut_at)
        return error_set(COVEY_ERR_PEER_LOST,
                         "%s has died: its connection was reset, and it answers on no rail",
                         tie->peer);
    return error_set(
        COVEY_ERR_PEER_LOST,
        "%s has been silent for %s: it is frozen or cut off; COVEY_SILENCE sets that limit",
        tie->peer, duration);
}

/* It counts looks and not time, since this process may have been frozen itself. With the loop's
 * lock. */
static void look(struct tie *tie, int64_t now, int64_t silence)
{
    int64_t heard_at = tie->has_moved ? now
                       : tie->braid   ? braid_heard_at(tie->braid)
                                      : tie->heard_at;
    bool is_quiet = now - heard_at > silence / LOOKS / 2;
    tie->misses = heard_at > tie->looked_at && !tie->has_ended ? 0 : tie->misses + 1;
    tie->looked_at = now;
    tie->has_moved = false;
    if (tie->cut_at && heard_at > tie->cut_at + CUT_SILENCE / LOOKS)
        tie->cut_at = 0;
    if (tie->is_over)
        tie->has_ended = tie->has_ended || tie->misses >= LOOKS;
    else if (tie->is_unreachable)
        tie_part(tie, error_set(COVEY_ERR_PEER_LOST, "%s", tie->why));
    else if (tie->misses >= LOOKS)
        tie_part(tie, report_silence(tie, silence));
    else if (is_quiet && tie->braid)
        braid_ask(tie->braid);
    else if (is_quiet)
        tie_say(tie, FRAME_ASK, "", 0);
}

void tie_heed_mishap(struct tie *tie)
{
    const char *mishap =
        tie_is_open(tie) && tie->braid && !tie_is_over(tie) ? braid_tally(tie->braid).mishap : NULL;
    if (mishap)
        tie_fail(tie, error_set(COVEY_ERR_SYSTEM, "between %s and %s, %s", devices_site()->self,
                                tie->peer, mishap));
}

covey_status tie_report_nonsense(const struct tie *tie)
{
    return error_set(COVEY_ERR_MISMATCH, "what %s sends makes no sense", tie->peer);
}

covey_status tie_check(struct tie *tie)
{
    int64_t now = clock_now();
    int64_t silence = tie->cut_at || tie->has_ended ? CUT_SILENCE : devices_site()->params.silence;
    tie_heed_mishap(tie);
    if (!tie_is_drained(tie) && (now - tie->looked_at >= silence / LOOKS || tie->is_unreachable)) {
        loop_enter();
        look(tie, now, silence);
        loop_leave();
    }
    return tie_is_over(tie) ? tie_verdict(tie) : COVEY_OK;
}
