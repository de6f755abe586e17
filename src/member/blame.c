#include "member/blame.h"

#include <inttypes.h>

#include "member/watch.h"

#define LEAST_QUIET (3 * PULSE_PERIOD) /* less is only the gap between two signs of life */
#define MOST_QUIET_MS ((1 << 22) - 1)

static_assert(sizeof(struct blame) == sizeof(uint64_t) && MAX_RANKS < 1 << 20, "it is one word");

static struct blame unpack(uint64_t word)
{
    struct blame blame;
    memcpy(&blame, &word, sizeof blame);
    return blame;
}

bool blame_is_valid(uint64_t word, int size)
{
    return (int)unpack(word).rank < size;
}

struct blame blame_holdup(const struct trace_record *record, bool or_collective)
{
    return unpack(trace_holdup(record, or_collective));
}

bool blame_is_silence(struct blame blame, int64_t timeout)
{
    int64_t quiet = (int64_t)blame.quiet_ms * MILLISECOND;
    return quiet >= LEAST_QUIET && quiet >= clock_earlier(SILENT_AFTER, timeout / 2);
}

/* ---- Finding ---- */

/* A blame, and the rank by way of which it came. */
struct lead {
    struct blame blame;
    int via;
};

static struct lead accuse(enum blame_kind kind, int rank, int64_t quiet)
{
    return (struct lead){{.kind = kind,
                          .rank = (uint64_t)rank,
                          .quiet_ms = (uint64_t)clock_earlier(quiet / MILLISECOND, MOST_QUIET_MS)},
                         rank};
}

/* `rank` has not made the call, and shows `theirs`. What a frozen rank shows is out of date. A name
 * that has passed more ranks than there are is going round. */
static struct lead follow(const struct member *member, const struct stall *stall, int rank,
                          int64_t quiet, struct blame theirs)
{
    struct lead lead = accuse(BLAME_ABSENT, rank, quiet);
    if (!theirs.kind || blame_is_silence(lead.blame, stall->timeout))
        return lead;
    if (theirs.kind == BLAME_CIRCLE || (int)theirs.rank == member->trace.rank ||
        (int)theirs.hops >= member->trace.size)
        return accuse(BLAME_CIRCLE, rank, quiet);
    theirs.hops++;
    return (struct lead){theirs, rank};
}

static int weight(struct blame blame, int64_t timeout)
{
    static const int weights[] = {[BLAME_QUIET] = 1, [BLAME_CIRCLE] = 2, [BLAME_ABSENT] = 3};
    return blame_is_silence(blame, timeout) ? 4 : weights[blame.kind];
}

static void consider(struct lead *best, struct lead lead, int64_t timeout)
{
    int gain = weight(lead.blame, timeout) - weight(best->blame, timeout);
    if (gain > 0 || (gain == 0 && lead.blame.hops < best->blame.hops))
        *best = lead;
}

static struct lead find_quietest(const struct member *member, const struct stall *stall)
{
    int rank;
    int64_t quiet = watch_longest_silence(member, stall, &rank);
    return quiet >= LEAST_QUIET ? accuse(BLAME_QUIET, rank, quiet) : (struct lead){0};
}

static struct lead find_for_message(const struct member *member, const struct stall *stall)
{
    int peer = stall->peer;
    if (peer < 0)
        return find_quietest(member, stall);
    if (peer == member->trace.rank)
        return (struct lead){0};
    return follow(member, stall, peer, watch_silence(member, peer),
                  blame_holdup(trace_record_of(&member->trace, peer), false));
}

/* The mesh's inquiry also knows of ranks that this one has not asked. */
static struct lead find_for_collective(const struct member *member, const struct stall *stall,
                                       struct suspect *hearsay)
{
    const struct trace *trace = &member->trace;
    struct lead best = find_quietest(member, stall);
    for (int rank = 0; rank < trace->size; rank++) {
        if (rank == trace->rank || watch_has_entered(member, rank, stall))
            continue;
        int64_t quiet = trace_is_mate(trace, rank) ? watch_silence(member, rank) : 0;
        struct blame theirs = blame_holdup(trace_record_of(trace, rank), true);
        consider(&best, follow(member, stall, rank, quiet, theirs), stall->timeout);
    }
    *hearsay =
        member->mesh ? mesh_find_suspect(member->mesh, &stall->inquiry) : (struct suspect){0};
    if (hearsay->suspicion == SUSPECT_SILENT)
        consider(&best, accuse(BLAME_QUIET, hearsay->rank, SILENT_AFTER), stall->timeout);
    if (hearsay->suspicion == SUSPECT_ABSENT)
        consider(&best, follow(member, stall, hearsay->rank, 0, unpack(hearsay->holdup)),
                 stall->timeout);
    return best;
}

static bool is_message(const struct stall *stall)
{
    return kind_is(stall->signature->kind, KIND_MESSAGE);
}

static struct lead find(const struct member *member, const struct stall *stall,
                        struct suspect *hearsay)
{
    return is_message(stall) ? find_for_message(member, stall)
                             : find_for_collective(member, stall, hearsay);
}

/* ---- Showing ---- */

void blame_show(const struct member *member, struct stall *stall)
{
    if (is_message(stall) && !stall->blocks)
        return;
    struct blame blame = find(member, stall, &(struct suspect){0}).blame;
    uint64_t word;
    memcpy(&word, &blame, sizeof word);
    if (stall->blocks)
        atomic_store(&member->trace.mine->holdups[HOLDUP_CALLER], word);
    if (!is_message(stall))
        atomic_store(&member->trace.mine->holdups[HOLDUP_COLLECTIVES], word);
    stall->shown = true;
}

void blame_withdraw(const struct member *member, enum holdup holdup)
{
    _Atomic uint64_t *word = &member->trace.mine->holdups[holdup];
    if (atomic_load(word) && trace_status(&member->trace) == COVEY_OK)
        atomic_store(word, 0);
}

/* ---- Telling ---- */

static void describe_absentees(struct text *text, const struct member *member,
                               const struct stall *stall, int first, const struct suspect *hearsay)
{
    const struct trace *trace = &member->trace;
    const struct history *history = &trace_record_of(trace, first)->history;
    struct signature last = {0};
    if (watch_has_entered(member, first, stall) && hearsay->rank == first)
        last = hearsay->last;
    else
        history_find(history, atomic_load(&history->entered), &last);
    trace_describe_absence(text, last.sequence ? &last : NULL);
    struct rank_list others = {.text = text, .lead = "; nor has "};
    for (int rank = 0; rank < trace->size; rank++)
        if (rank != first && !watch_has_entered(member, rank, stall) &&
            !trace_holdup(trace_record_of(trace, rank), true))
            rank_list_add(&others, rank);
    rank_list_end(&others, "or");
}

/* A rank that has left may be the one that was to signal. */
static void describe_missing_signal(struct text *text, const struct member *member,
                                    const struct stall *stall)
{
    const struct trace *trace = &member->trace;
    text_add(text, "no rank has sent such a signal");
    if (stall->counter)
        text_add(text, ", and the counter stands at %" PRIu64, atomic_load(stall->counter));
    struct rank_list gone = {.text = text, .lead = "; the communicator has lost "};
    for (int rank = 0; rank < trace->size; rank++)
        if (rank != trace->rank && watch_presence(member, rank) != PRESENT)
            rank_list_add(&gone, rank);
    rank_list_end(&gone, "and");
    if (!gone.count)
        text_add(text, "; all ranks are alive%s", member->mesh ? ", as far as this one knows" : "");
}

static void describe_nobody(struct text *text, const struct member *member,
                            const struct stall *stall)
{
    if (kind_is(stall->signature->kind, KIND_ACCESS) && stall->peer < 0) {
        describe_missing_signal(text, member, stall);
    } else if (is_message(stall) && stall->peer < 0) {
        text_add(text, "no rank has sent such a message");
    } else if (is_message(stall)) {
        text_add(text,
                 "the peer is the caller's own rank, %d; put the send and its receive in one group",
                 stall->peer);
    } else {
        text_add(text, "every rank%s has made this call, but one is stopped or slow",
                 member->mesh ? " that was asked" : "");
        if (stall->peer >= 0) {
            text_add(text, "; this one waits for ");
            trace_describe_rank(text, &member->trace, stall->peer);
        }
    }
}

static const char *deed_wanted(enum call_kind kind)
{
    if (kind_is(kind, KIND_ACCESS))
        return kind == CALL_WINDOW_BARRIER || kind == CALL_WINDOW_ALLTOALLV ? "come to" : "served";
    return kind == CALL_SEND ? "received" : "sent";
}

struct blame blame_describe(struct text *text, const struct member *member,
                            const struct stall *stall)
{
    struct suspect hearsay = {0};
    struct lead lead = find(member, stall, &hearsay);
    struct blame blame = lead.blame;
    bool silent = blame_is_silence(blame, stall->timeout);
    if (!blame.kind || (blame.kind == BLAME_QUIET && !silent && is_message(stall) && !blame.hops)) {
        describe_nobody(text, member, stall);
        return (struct blame){0};
    }
    trace_describe_rank(text, &member->trace, (int)blame.rank);
    if (silent)
        text_add(text, " does not answer, so it is stopped or cut off");
    else if (blame.kind == BLAME_QUIET)
        text_add(text, " is stopped or slow");
    else if (blame.hops)
        text_add(text, " is alive but has not made the call that is wanted of it");
    else if (is_message(stall))
        text_add(text, " is alive but has not %s it", deed_wanted(stall->signature->kind));
    else
        describe_absentees(text, member, stall, (int)blame.rank, &hearsay);
    if (silent && member->mesh)
        mesh_describe_calls(text, member->mesh, (int)blame.rank);
    if (blame.kind == BLAME_CIRCLE)
        text_add(text, "; it waits in another call, and ranks wait for each other in a circle");
    if (blame.hops)
        text_add(text, "; this call needs rank %d, which waits because of it", lead.via);
    return blame;
}
