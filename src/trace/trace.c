#include "trace/trace.h"

#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"

void trace_init(struct trace *trace, struct trace_record *records, int rank, int size,
                const char *name)
{
    *trace = (struct trace){.records = records, .mine = &records[rank], .rank = rank, .size = size};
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
    atomic_store(&record->status, trace->records[first - 1].found);
    bell_ring(&record->bell);
}

covey_status trace_fail_alone(struct trace *trace, covey_status status, const char *cause)
{
    struct trace_record *mine = trace->mine;
    if (!atomic_exchange(&mine->writing_cause, 1)) {
        mine->found = status;
        snprintf(mine->cause, sizeof mine->cause, "%s", cause);
        infect(trace, mine, (uint32_t)trace->rank + 1);
    }
    while (trace_status(trace) == COVEY_OK)
        sched_yield(); /* another thread of this rank is between those lines */
    trace_ring_others(trace);
    return trace_status(trace);
}

covey_status trace_fail(struct trace *trace, covey_status status, const char *cause)
{
    /* Somebody else's failure may be on its way here, and is then the first cause. */
    for (int rank = 0; rank < trace->size; rank++)
        trace_adopt(trace, rank);
    trace_fail_alone(trace, status, cause);
    uint32_t finder = atomic_load(&trace->mine->finder);
    for (int rank = 0; rank < trace->size; rank++)
        infect(trace, &trace->records[rank], finder);
    return trace_status(trace);
}

covey_status trace_adopt(struct trace *trace, int peer)
{
    uint32_t finder = atomic_load(&trace->records[peer].finder);
    if (finder)
        infect(trace, trace->mine, finder);
    return trace_status(trace);
}

covey_status trace_report(const struct trace *trace)
{
    covey_status status = trace_status(trace);
    if (status == COVEY_OK)
        return status;
    int finder = (int)atomic_load(&trace->mine->finder) - 1;
    const char *cause = trace->records[finder].cause;
    if (finder == trace->rank)
        return error_set(status, "comm \"%s\": %s", trace->name, cause);
    return error_set(status, "comm \"%s\": %s (reported by rank %d)", trace->name, cause, finder);
}

void trace_leave(struct trace *trace)
{
    atomic_store(&trace->mine->left, 1);
    trace_ring_others(trace);
}

void trace_describe_rank(struct text *text, const struct trace *trace, int rank)
{
    const struct trace_record *record = &trace->records[rank];
    text_add(text, "rank %d (pid %d on %s)", rank, (int)record->pid, record->host);
}

covey_status trace_mismatch(struct trace *trace, const struct signature *mine, int peer,
                            const struct signature *theirs)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    text_add(&text, "the calls do not match: ");
    trace_describe_rank(&text, trace, trace->rank);
    text_add(&text, " made ");
    signature_describe(&text, mine);
    text_add(&text, ", but ");
    trace_describe_rank(&text, trace, peer);
    text_add(&text, " made ");
    if (theirs)
        signature_describe(&text, theirs);
    else
        text_add(&text, "another call in its place");
    return trace_fail(trace, COVEY_ERR_MISMATCH, cause);
}
