#include "member/meeting.h"

#include <sched.h>

#include "base/error.h"

#define SPINS 64
#define YIELDS 16
#define PROBES_AT_ONCE 16

/* `member->meetings` counts those that are over. */
static bool is_missing(const struct member *member, int seat)
{
    return atomic_load(&member->segment->seats[seat].meeting) <= member->meetings;
}

static int first_missing(const struct member *member, int from)
{
    while (from < member->trace.mates.count && !is_missing(member, from))
        from++;
    return from;
}

static int rank_at(const struct member *member, int seat)
{
    return mates_rank(&member->trace.mates, seat);
}

static void name_rank(struct text *text, const struct member *member, int seat)
{
    if (atomic_load(&member->segment->seats[seat].taken))
        trace_describe_rank(text, &member->trace, rank_at(member, seat));
    else
        text_add(text, "rank %d", rank_at(member, seat));
}

/* "rank 2, rank 5 and 7 more have not arrived" */
static void describe_missing(struct text *text, const struct member *member)
{
    int size = member->trace.mates.count;
    struct rank_list missing = {.text = text};
    /* Seat 0 comes last to the first meeting by design, so it is at fault only if nobody else is.
     */
    bool spare_first = member->meetings == 0 && first_missing(member, 1) < size;
    for (int seat = first_missing(member, spare_first); seat < size;
         seat = first_missing(member, seat + 1))
        if (rank_list_next(&missing))
            name_rank(text, member, seat);
    rank_list_end(&missing, "and");
    if (missing.count)
        text_add(text, " %s not arrived", missing.count == 1 ? "has" : "have");
}

void meeting_mind_clock(struct member *member, struct patience *patience, int64_t now)
{
    if (now < patience->deadline && !patience_should_warn(patience, now))
        return;
    char whom[TRACE_CAUSE_MAX - 100], cause[TRACE_CAUSE_MAX];
    struct text missing = TEXT(whom), text = TEXT(cause);
    describe_missing(&missing, member);
    if (missing.length == 0)
        return;
    if (now < patience->deadline) {
        patience_warn(patience, whom);
        return;
    }
    patience_describe_timeout(&text, patience, whom);
    trace_fail(&member->trace, COVEY_ERR_TIMEOUT, cause);
}

static void describe_loss(struct text *text, const struct member *member,
                          const struct patience *patience, int seat, const char *fate)
{
    text_add(text, "%s failed: ", patience->doing);
    name_rank(text, member, seat);
    text_add(text, " %s", fate);
}

static void fail_by_death(struct member *member, const struct patience *patience, int seat)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    describe_loss(&text, member, patience, seat, "has died");
    trace_fail(&member->trace, COVEY_ERR_PEER_LOST, cause);
}

static void check_pulse(struct member *member, const struct patience *patience, int seat)
{
    if (pulse_silence(member, seat) - PULSE_PERIOD < member->silence || !is_missing(member, seat))
        return;
    char who[TRACE_CAUSE_MAX / 2];
    struct text text = TEXT(who);
    name_rank(&text, member, seat);
    patience_report_silence(patience->doing, who, member->silence);
    trace_fail_for_silence(&member->trace, rank_at(member, seat), covey_last_error());
}

void meeting_probe(struct member *member, const struct patience *patience, int seat)
{
    if (member_is_dead(member, rank_at(member, seat)))
        fail_by_death(member, patience, seat);
    check_pulse(member, patience, seat);
}

/* Probes a few missing ranks from `cursor` on, and gives where to go on next time. Here and below,
 * a rank may have arrived just before it went, so its seat gets a second look. */
static int probe_missing(struct member *member, const struct patience *patience, int cursor)
{
    int size = member->trace.mates.count;
    for (int seen = 0, probed = 0; seen < size && probed < PROBES_AT_ONCE; seen++) {
        cursor = (cursor + 1) % size;
        if (!is_missing(member, cursor) || !atomic_load(&member->segment->seats[cursor].taken))
            continue;
        probed++;
        if (member_is_dead(member, rank_at(member, cursor)) && is_missing(member, cursor))
            fail_by_death(member, patience, cursor);
        check_pulse(member, patience, cursor);
    }
    covey_status status = patience_look_out(patience);
    if (status != COVEY_OK)
        trace_fail(&member->trace, status, covey_last_error());
    return cursor;
}

/* A clean leave fails this rank alone: the others may be in calls that no longer need the leaver.
 */
static void check_presence(struct member *member, const struct patience *patience, int seat)
{
    const struct trace_record *record = &member->trace.records[seat];
    bool gone = atomic_load(&record->left) || atomic_load(&record->finder);
    if (!gone || !is_missing(member, seat) ||
        trace_adopt(&member->trace, rank_at(member, seat)) != COVEY_OK)
        return;
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    describe_loss(&text, member, patience, seat, "has left the communicator");
    trace_fail_alone(&member->trace, COVEY_ERR_PEER_LOST, cause);
}

static covey_status sleep_until_all_arrive(struct member *member, struct patience *patience)
{
    struct trace *trace = &member->trace;
    for (int cursor = trace->mates.seat;;) {
        struct armed_bell bell = bell_arm(&trace->mine->bell);
        /* Read first: the failure may be of a later call, by a rank that got through this one. */
        covey_status status = trace_status(trace);
        int seat = first_missing(member, 0);
        if (seat == trace->mates.count)
            return COVEY_OK;
        if (status != COVEY_OK)
            return status;
        for (; seat < trace->mates.count; seat = first_missing(member, seat + 1))
            check_presence(member, patience, seat);
        int64_t now = clock_now();
        if (patience_should_probe(patience, now))
            cursor = probe_missing(member, patience, cursor);
        meeting_mind_clock(member, patience, now);
        if (trace_status(trace) == COVEY_OK && patience_next(patience) > now)
            bell_sleep(&bell, 1, patience_next(patience) - now);
    }
}

static bool all_arrive_soon(const struct member *member)
{
    for (int attempt = 0, seat = 0; attempt < SPINS + YIELDS; attempt++) {
        seat = first_missing(member, seat);
        if (seat == member->trace.mates.count)
            return true;
        if (attempt >= SPINS)
            sched_yield();
    }
    return false;
}

/* The count only elects one rank to ring: it reaches a multiple of the size once per meeting, and
 * not before all seats show that meeting. */
static void arrive(struct member *member)
{
    const struct trace *trace = &member->trace;
    atomic_store(&member->segment->seats[trace->mates.seat].meeting, member->meetings + 1);
    if ((atomic_fetch_add(&member->segment->header->arrivals, 1) + 1) %
            (uint64_t)trace->mates.count ==
        0)
        for (int seat = 0; seat < trace->mates.count; seat++)
            bell_ring(&trace->records[seat].bell);
}

covey_status meeting_attend(struct member *member, struct patience *patience)
{
    arrive(member);
    covey_status status =
        all_arrive_soon(member) ? COVEY_OK : sleep_until_all_arrive(member, patience);
    member->meetings += status == COVEY_OK;
    return status;
}
