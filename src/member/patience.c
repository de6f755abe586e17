#include "member/patience.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "member/member.h"
#include "net/socket.h"

#define SHORTEST_PAUSE (20 * MICROSECOND)
#define LONGEST_PAUSE (50 * MILLISECOND)

struct patience patience_begin(const char *name, const char *doing, int ranks, int64_t timeout,
                               int64_t warn_after)
{
    int64_t now = clock_now();
    /* A probe walks the kernel's list of all ranks' locks, so many ranks probe less often. */
    int64_t period = 10 * MILLISECOND + 250 * MICROSECOND * ranks;
    return (struct patience){.name = name,
                             .doing = doing,
                             .start = now,
                             .deadline = clock_after(now, timeout),
                             .warn_at = clock_after(now, warn_after),
                             .probe_at = now + period,
                             .probe_every = period};
}

bool patience_should_warn(struct patience *patience, int64_t now)
{
    if (now < patience->warn_at)
        return false;
    patience->warn_at = FOREVER;
    return true;
}

bool patience_should_probe(struct patience *patience, int64_t now)
{
    if (now < patience->probe_at)
        return false;
    patience->probe_at = now + patience->probe_every;
    return true;
}

int64_t patience_next(const struct patience *patience)
{
    return clock_earlier(patience->deadline, clock_earlier(patience->warn_at, patience->probe_at));
}

void patience_warn(const struct patience *patience, const char *whom)
{
    char waited[32];
    struct text text = TEXT(waited);
    text_add_duration(&text, clock_now() - patience->start);
    log_warn("comm \"%s\": %s is still waiting after %s: %s", patience->name, patience->doing,
             waited, whom);
}

void patience_describe_timeout(struct text *text, const struct patience *patience, const char *whom)
{
    text_add(text, "%s timed out after ", patience->doing);
    text_add_duration(text, patience->deadline - patience->start);
    text_add(text, ": %s", whom);
}

covey_status patience_check(struct patience *patience, const char *whom)
{
    TRY(interrupt_check(patience->doing));
    int64_t now = clock_now();
    if (now < patience->deadline) {
        if (patience_should_warn(patience, now))
            patience_warn(patience, whom);
        return COVEY_OK;
    }
    char cause[ERROR_MAX];
    struct text text = TEXT(cause);
    patience_describe_timeout(&text, patience, whom);
    return error_set(COVEY_ERR_TIMEOUT, "%s", cause);
}

covey_status patience_look_out(const struct patience *patience)
{
    TRY(interrupt_check(patience->doing));
    return patience->lookout ? patience->lookout->check(patience->lookout) : COVEY_OK;
}

covey_status patience_report_loss(int rank, int pid)
{
    return error_set(COVEY_ERR_PEER_LOST, JOINING " failed: rank %d (pid %d) has died or given up",
                     rank, pid);
}

covey_status patience_report_silence(const char *doing, const char *who, int64_t silence)
{
    char duration[32];
    struct text text = TEXT(duration);
    text_add_duration(&text, silence);
    return error_set(COVEY_ERR_PEER_LOST,
                     "%s failed: %s has been silent for %s, so it is stopped or cut off", doing,
                     who, duration);
}

void patience_pause(const struct patience *patience)
{
    int64_t now = clock_now();
    int64_t pause = clock_earlier(SHORTEST_PAUSE + (now - patience->start) / 2, LONGEST_PAUSE);
    socket_poll(NULL, 0, clock_earlier(now + pause, patience->deadline));
}
