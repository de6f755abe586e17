#include "trace/trace.h"

#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"

struct failure failure_make(covey_status status, int finder, const char *cause)
{
    struct failure failure = {.status = status, .finder = finder};
    struct text text = TEXT(failure.cause);
    text_add(&text, "%s", cause);
    return failure;
}

void trace_init(struct trace *trace, struct trace_record *records, struct mates mates, int size,
                const char *name)
{
    *trace = (struct trace){.records = records,
                            .mine = &records[mates.seat],
                            .rank = mates_rank(&mates, mates.seat),
                            .size = size,
                            .mates = mates};
    snprintf(trace->name, sizeof trace->name, "%s", name);
    trace->mine->pid = getpid();
    gethostname(trace->mine->host, sizeof trace->mine->host - 1);
}

/* Gives `record` the failure that `finder` found, unless it has one. Whoever comes second finishes
 * the first one's work, which may have been cut short by its death. */
static void infect(const struct trace *trace, struct trace_record *record, uint32_t finder)
{
    uint32_t first = 0;
    if (atomic_compare_exchange_strong(&record->finder, &first, finder))
        first = finder;
    atomic_store(&record->status, trace->records[first - 1].found.status);
    bell_ring(&record->bell);
}

static covey_status take_on(struct trace *trace, const struct failure *failure)
{
    struct trace_record *mine = trace->mine;
    if (!atomic_exchange(&mine->writing_cause, 1)) {
        mine->found = *failure;
        infect(trace, mine, (uint32_t)(mine - trace->records) + 1);
    }
    while (trace_status(trace) == COVEY_OK)
        sched_yield(); /* another thread of this rank is between those lines */
    trace_ring_others(trace);
    return trace_status(trace);
}

static struct failure found_here(const struct trace *trace, covey_status status, const char *cause)
{
    struct failure failure = failure_make(status, trace->rank, cause);
    failure.exchanges = trace->exchanges;
    return failure;
}

covey_status trace_fail_alone(struct trace *trace, covey_status status, const char *cause)
{
    struct failure failure = found_here(trace, status, cause);
    return take_on(trace, &failure);
}

covey_status trace_spread(struct trace *trace, const struct failure *failure)
{
    /* Somebody else's failure may be on its way here, and is then the first cause. */
    for (int seat = 0; seat < trace->mates.count; seat++)
        trace_adopt(trace, mates_rank(&trace->mates, seat));
    take_on(trace, failure);
    uint32_t finder = atomic_load(&trace->mine->finder);
    for (int seat = 0; seat < trace->mates.count; seat++)
        infect(trace, &trace->records[seat], finder);
    if (trace->abroad)
        trace->abroad->spread(trace->abroad);
    return trace_status(trace);
}

covey_status trace_fail(struct trace *trace, covey_status status, const char *cause)
{
    struct failure failure = found_here(trace, status, cause);
    return trace_spread(trace, &failure);
}

covey_status trace_fail_for_silence(struct trace *trace, int rank, const char *cause)
{
    struct failure failure = found_here(trace, COVEY_ERR_PEER_LOST, cause);
    failure.silent = 1 + rank;
    return trace_spread(trace, &failure);
}

covey_status trace_fail_for_timeout(struct trace *trace, int silent, int absent, const char *cause)
{
    struct failure failure = found_here(trace, COVEY_ERR_TIMEOUT, cause);
    failure.silent = 1 + silent;
    failure.absent = 1 + absent;
    return trace_spread(trace, &failure);
}

covey_status trace_revoke(struct trace *trace, const char *deed)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    trace_describe_rank(&text, trace, trace->rank);
    text_add(&text, " has %s", deed);
    return trace_fail(trace, COVEY_ERR_REVOKED, cause);
}

covey_status trace_adopt(struct trace *trace, int peer)
{
    const struct trace_record *record = trace_record_of(trace, peer);
    uint32_t finder = atomic_load(&record->finder);
    if (finder && trace_is_mate(trace, peer))
        infect(trace, trace->mine, finder);
    else if (finder)
        take_on(trace, &record->found);
    return trace_status(trace);
}

const struct failure *trace_failure(const struct trace *trace)
{
    if (trace_status(trace) == COVEY_OK)
        return NULL;
    return &trace->records[atomic_load(&trace->mine->finder) - 1].found;
}

covey_status trace_retell(const struct trace *trace)
{
    const struct failure *failure = trace_failure(trace);
    return failure ? error_set((covey_status)failure->status, "%s (reported by rank %d)",
                               failure->cause, failure->finder)
                   : COVEY_OK;
}

covey_status trace_report(const struct trace *trace)
{
    const struct failure *failure = trace_failure(trace);
    if (!failure)
        return COVEY_OK;
    trace_confide(trace);
    if (failure->finder == trace->rank)
        error_describe("comm \"%s\": %s", trace->name, failure->cause);
    else
        error_describe("comm \"%s\": %s (reported by rank %d)", trace->name, failure->cause,
                       failure->finder);
    return trace_status(trace);
}

void trace_leave(struct trace *trace)
{
    atomic_store(&trace->mine->left, 1);
    trace_ring_others(trace);
}

void trace_describe_rank(struct text *text, const struct trace *trace, int rank)
{
    const struct trace_record *record = trace_record_of(trace, rank);
    if (trace_is_mate(trace, rank))
        text_add(text, "rank %d (pid %d on %s)", rank, (int)record->pid, record->host);
    else
        trace->abroad->describe(text, trace->abroad, rank);
}

void trace_describe_absence(struct text *text, const struct signature *last)
{
    text_add(text, " is alive but has not made this call");
    if (!last)
        return;
    text_add(text, "; its last was ");
    signature_describe(text, last);
}

covey_status trace_mismatch(struct trace *trace, const struct signature *mine, int peer,
                            const struct signature *theirs)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    text_add(&text, "the calls do not match: ");
    trace_describe_rank(&text, trace, trace->rank);
    text_add(&text, " made ");
    signature_describe_beside(&text, mine, theirs);
    text_add(&text, ", but ");
    trace_describe_rank(&text, trace, peer);
    text_add(&text, " made ");
    if (theirs)
        signature_describe_beside(&text, theirs, mine);
    else
        text_add(&text, "another call in its place");
    return trace_fail(trace, COVEY_ERR_MISMATCH, cause);
}
