#include "member/watch.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"

/* Asking the kernel about a rank costs a system call, so each look asks about a few. The waiters
 * start at different ranks, and together they cover all at once. */
#define PROBES_PER_LOOK 8
/* A look that is so late was missed by the whole process. */
#define STOOD_STILL (500 * MILLISECOND)
#define CANVASS_EVERY (4 * SECOND)

enum presence watch_presence(const struct member *member, int rank)
{
    const struct trace_record *record = trace_record_of(&member->trace, rank);
    if (atomic_load(&record->left))
        return LEFT;
    if (!member_is_dead(member, rank))
        return PRESENT;
    return atomic_load(&record->left) || atomic_load(&record->exiting) ? LEFT : DEAD;
}

void watch_ask(const struct member *member, int rank)
{
    if (!trace_is_mate(&member->trace, rank))
        mesh_ask(member->mesh, rank);
}

int64_t watch_silence(const struct member *member, int rank)
{
    const struct trace_record *record = trace_record_of(&member->trace, rank);
    if (atomic_load(&record->left) ||
        (atomic_load(&record->exiting) && member_is_dead(member, rank)))
        return 0;
    int seat = mates_seat(&member->trace.mates, rank);
    return seat >= 0 ? pulse_silence(member, seat) : mesh_silence(member->mesh, rank);
}

int64_t watch_interval(const struct member *member)
{
    return 10 * MILLISECOND + 20 * MICROSECOND * member->trace.size;
}

static const struct history *history_of(const struct member *member, int rank)
{
    return &trace_record_of(&member->trace, rank)->history;
}

bool watch_has_entered(const struct member *member, int rank, const struct stall *stall)
{
    if (!trace_is_mate(&member->trace, rank))
        return !mesh_is_absent(member->mesh, &stall->inquiry, rank);
    if (stall->standing)
        return stall->standing(stall, rank) >= STANDING_INSIDE;
    return atomic_load(&history_of(member, rank)->entered) >= stall->signature->sequence;
}

static bool has_finished(const struct member *member, int rank, const struct stall *stall)
{
    if (stall->standing)
        return stall->standing(stall, rank) == STANDING_PAST;
    return atomic_load(&history_of(member, rank)->finished) >= stall->signature->sequence;
}

int64_t watch_longest_silence(const struct member *member, const struct stall *stall, int *rank)
{
    const struct mates *mates = &member->trace.mates;
    bool any = kind_is(stall->signature->kind, KIND_MESSAGE);
    uint64_t sequence = any ? UINT64_MAX : stall->signature->sequence;
    int64_t longest = member->mesh ? mesh_longest_silence(member->mesh, sequence, rank) : 0;
    for (int seat = 0; seat < mates->count; seat++) {
        int mate = mates_rank(mates, seat);
        int64_t silence =
            any || !has_finished(member, mate, stall) ? watch_silence(member, mate) : 0;
        if (silence > longest) {
            longest = silence;
            *rank = mate;
        }
    }
    return longest;
}

static void describe_last_call(struct text *text, const struct member *member, int rank)
{
    const struct history *history = history_of(member, rank);
    struct signature last;
    if (history_find(history, atomic_load(&history->entered), &last)) {
        text_add(text, "; its last was ");
        signature_describe(text, &last);
    }
}

void watch_describe_loss(struct text *text, const struct member *member,
                         const struct signature *signature, int rank, enum presence presence)
{
    signature_describe(text, signature);
    text_add(text, " cannot finish: ");
    trace_describe_rank(text, &member->trace, rank);
    text_add(text, presence == DEAD ? " has died" : " has left the communicator");
    if (member->mesh)
        mesh_describe_refusal(text, member->mesh, rank);
}

static struct blame describe_wait(struct text *text, const struct member *member,
                                  const struct stall *stall, const char *verb, int64_t duration)
{
    signature_describe(text, stall->signature);
    text_add(text, " %s ", verb);
    text_add_duration(text, duration);
    text_add(text, ": ");
    return blame_describe(text, member, stall);
}

/* A rank that thaws past its deadline would blame one that it has not even looked at. */
static void schedule(const struct member *member, struct stall *stall, int64_t now)
{
    if (!stall->since) {
        stall->since = now;
    } else if (!stall->excused && now - stall->due > STOOD_STILL &&
               now - stall->since >= stall->timeout) {
        stall->excused = true;
        stall->since = now - stall->timeout + clock_earlier(stall->timeout, STOOD_STILL);
    }
    stall->due =
        clock_earlier(now + watch_interval(member), clock_after(stall->since, stall->timeout));
}

/* A dead rank's pulse stands still too, and the next probe will say so. */
static covey_status check_silence(struct member *member, const struct stall *stall, int rank,
                                  int64_t silence)
{
    if (silence - PULSE_PERIOD < member->silence || watch_presence(member, rank) != PRESENT)
        return trace_status(&member->trace);
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    signature_describe(&text, stall->signature);
    text_add(&text, " cannot finish: ");
    trace_describe_rank(&text, &member->trace, rank);
    text_add(&text, " has been silent for ");
    text_add_duration(&text, member->silence);
    text_add(&text, ", so it is stopped or cut off");
    if (member->mesh)
        mesh_describe_calls(&text, member->mesh, rank);
    return trace_fail_for_silence(&member->trace, rank, cause);
}

static covey_status check_all_silences(struct member *member, const struct stall *stall)
{
    int rank = -1;
    int64_t silence = watch_longest_silence(member, stall, &rank);
    return check_silence(member, stall, rank, silence);
}

static covey_status check_peer_silence(struct member *member, const struct stall *stall)
{
    if (stall->peer < 0 || stall->peer == member->trace.rank)
        return COVEY_OK;
    return check_silence(member, stall, stall->peer, watch_silence(member, stall->peer));
}

/* Only a rank that was silent for much of the wait has failed it by its silence. */
static covey_status time_out(struct member *member, const struct stall *stall)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    struct blame blame = describe_wait(&text, member, stall, "timed out after", stall->timeout);
    bool quiet = blame_is_silence(blame, stall->timeout);
    bool silent = quiet && (int64_t)blame.quiet_ms * MILLISECOND >= stall->timeout / 2;
    bool absent = !quiet && (blame.kind == BLAME_ABSENT || blame.kind == BLAME_CIRCLE);
    return trace_fail_for_timeout(&member->trace, silent ? (int)blame.rank : -1,
                                  absent ? (int)blame.rank : -1, cause);
}

static bool overdue(const struct stall *stall, int64_t now)
{
    return now - stall->since >= stall->timeout;
}

static covey_status keep_deadline(struct member *member, struct stall *stall, int64_t now)
{
    char sentence[TRACE_CAUSE_MAX];
    struct text text = TEXT(sentence);
    blame_show(member, stall);
    if (overdue(stall, now))
        return time_out(member, stall);
    if (!stall->warned && now - stall->since >= stall->warn_after) {
        stall->warned = true;
        describe_wait(&text, member, stall, "has waited for", stall->warn_after);
        log_rank(LOG_WARN, &member->trace, "%s", sentence);
        if (member->trace.confidant)
            member->trace.confidant->worry();
    }
    return trace_status(&member->trace);
}

void watch_anyone(struct member *member, struct stall *stall, int64_t now)
{
    int64_t every =
        clock_earlier(clock_earlier(member->silence, stall->timeout) / 8, CANVASS_EVERY);
    if (!stall->inquiry.due)
        stall->inquiry.due = now + every;
    if (member->mesh && now >= stall->inquiry.due) {
        stall->inquiry.due = now + every;
        mesh_canvass(member->mesh);
    }
    check_all_silences(member, stall);
}

covey_status watch_message(struct member *member, struct stall *stall, int64_t now)
{
    schedule(member, stall, now);
    TRY(check_peer_silence(member, stall));
    return keep_deadline(member, stall, now);
}

/* Finds the mismatches in which nobody sends, or the ranks listen on different channels. */
static covey_status compare_calls(struct member *member, int rank, const struct signature *mine)
{
    struct signature theirs;
    if (history_find(history_of(member, rank), mine->sequence, &theirs) &&
        !signature_equal(mine, &theirs))
        return trace_mismatch(&member->trace, mine, rank, &theirs);
    return COVEY_OK;
}

/* A rank that waits in agree compares nothing, so one that has gone past that call does it. */
static covey_status compare_agreement(struct member *member, int rank)
{
    const struct history *history = history_of(member, rank);
    struct signature mine, theirs;
    if (history_find(history, atomic_load(&history->entered), &theirs) &&
        theirs.kind == CALL_AGREE &&
        history_find(history_of(member, member->trace.rank), theirs.sequence, &mine) &&
        mine.kind != CALL_AGREE)
        return trace_mismatch(&member->trace, &mine, rank, &theirs);
    return COVEY_OK;
}

/* Of a rank on another host only its last report is known, unless it took its leave. */
static bool has_told_all(const struct member *member, int rank, enum presence presence)
{
    return trace_is_mate(&member->trace, rank) ||
           (presence == LEFT && !mesh_has_vanished(member->mesh, rank));
}

/* A rank that is gone matters only if it has not finished this call. Its leave fails this rank
 * alone, so that slower ranks still finish the calls that it did make. */
static covey_status check_presence(struct member *member, const struct stall *stall, int rank)
{
    if (has_finished(member, rank, stall))
        return COVEY_OK;
    enum presence presence = watch_presence(member, rank);
    if (presence == PRESENT || has_finished(member, rank, stall))
        return COVEY_OK;
    /* It may have done its part. If not, its neighbours know, and this rank hears from them. */
    if (rank != stall->peer && !trace_is_mate(&member->trace, rank) &&
        mesh_has_vanished(member->mesh, rank))
        return COVEY_OK;
    if (trace_adopt(&member->trace, rank) != COVEY_OK)
        return trace_status(&member->trace);
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    watch_describe_loss(&text, member, stall->signature, rank, presence);
    if (has_told_all(member, rank, presence))
        describe_last_call(&text, member, rank);
    return (presence == DEAD ? trace_fail : trace_fail_alone)(&member->trace, COVEY_ERR_PEER_LOST,
                                                              cause);
}

static covey_status check_rank(struct member *member, const struct stall *stall, int rank,
                               bool probe)
{
    covey_status status = compare_calls(member, rank, stall->signature);
    const struct trace_record *record = trace_record_of(&member->trace, rank);
    if (status == COVEY_OK)
        status = compare_agreement(member, rank);
    if (status == COVEY_OK && atomic_load(&record->finder) && !has_finished(member, rank, stall))
        status = trace_adopt(&member->trace, rank);
    if (status == COVEY_OK && (probe || atomic_load(&record->left)))
        status = check_presence(member, stall, rank);
    return status;
}

static covey_status check_ranks(struct member *member, struct stall *stall, int64_t now)
{
    int size = member->trace.size;
    covey_status status = COVEY_OK;
    for (int i = 0; i < size && status == COVEY_OK; i++) {
        int rank = (member->trace.rank + 1 + stall->next_probe + i) % size;
        bool probe = i < PROBES_PER_LOOK || rank == stall->peer || overdue(stall, now) ||
                     !trace_is_mate(&member->trace, rank);
        if (rank != member->trace.rank)
            status = check_rank(member, stall, rank, probe);
    }
    stall->next_probe = (stall->next_probe + PROBES_PER_LOOK) % size;
    return status;
}

/* The peer finished this call without doing what this rank still needs of it: so the two differed,
 * here or in an earlier call whose messages it never took. */
static covey_status fail_passed(struct member *member, const struct stall *stall)
{
    uint64_t sequence = stall->signature->sequence;
    struct signature mine;
    for (uint64_t back = min_size(sequence, HISTORY_LENGTH); back-- > 0;)
        if (history_find(history_of(member, member->trace.rank), sequence - back, &mine) &&
            compare_calls(member, stall->peer, &mine) != COVEY_OK)
            return trace_status(&member->trace);
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    text_add(&text, "the calls do not match: ");
    trace_describe_rank(&text, &member->trace, stall->peer);
    text_add(&text, " has gone past ");
    signature_describe(&text, stall->signature);
    text_add(&text, " without doing its part for rank %d", member->trace.rank);
    describe_last_call(&text, member, stall->peer);
    return trace_fail(&member->trace, COVEY_ERR_MISMATCH, cause);
}

/* On a network, what the peer sent in a call that it has finished may still be on its way. */
static bool has_passed(const struct member *member, const struct stall *stall)
{
    int peer = stall->peer;
    if (peer < 0 || !has_finished(member, peer, stall))
        return false;
    return trace_is_mate(&member->trace, peer) ||
           (!mesh_awaits_acknowledgement(member->mesh, peer) &&
            (stall->wants_room || mesh_has_read_all(member->mesh, peer)));
}

static void inquire(const struct member *member, struct stall *stall, int64_t now)
{
    stall->inquiry.sequence = stall->signature->sequence;
    stall->inquiry.timeout = stall->timeout;
    mesh_inquire(member->mesh, &stall->inquiry, stall->peer, now);
}

covey_status watch_collective(struct member *member, struct stall *stall, int64_t now)
{
    if (!stall->since) {
        schedule(member, stall, now);
        stall->moves_then = stall->moves;
    }
    if (now < stall->due)
        return trace_status(&member->trace);
    schedule(member, stall, now);
    covey_status status = check_ranks(member, stall, now);
    if (status != COVEY_OK)
        return status;
    if (stall->peer >= 0 && stall->passed == stall->peer + 1 && stall->moves == stall->moves_then)
        return fail_passed(member, stall);
    if (stall->moves == stall->moves_then) {
        if (member->mesh)
            inquire(member, stall, now);
        TRY(check_peer_silence(member, stall));
        TRY(check_all_silences(member, stall));
    }
    stall->passed = has_passed(member, stall) ? stall->peer + 1 : 0;
    stall->moves_then = stall->moves;
    return keep_deadline(member, stall, now);
}
