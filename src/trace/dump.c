/* A dump in memory. */
#include "trace/dump.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/gpu.h"

static void *copy_of(const void *items, size_t bytes, bool *is_whole)
{
    void *copy = bytes ? malloc(bytes) : NULL;
    *is_whole &= copy || !bytes;
    return copy ? memcpy(copy, items, bytes) : NULL;
}

#define COPY_ARRAY(array) \
    (out->array.at =      \
         copy_of(member->array.at, member->array.count * sizeof *member->array.at, &is_whole))

covey_status dump_member_copy(const struct dump_member *member, struct dump_member *out)
{
    bool is_whole = true;
    *out = *member;
    COPY_ARRAY(peers);
    COPY_ARRAY(rails);
    COPY_ARRAY(meters);
    COPY_ARRAY(origins);
    COPY_ARRAY(calls);
    if (is_whole)
        return COVEY_OK;
    dump_member_free(out);
    return error_no_memory();
}

void dump_member_free(struct dump_member *member)
{
    free(member->peers.at);
    free(member->rails.at);
    free(member->meters.at);
    free(member->origins.at);
    free(member->calls.at);
    *member = (struct dump_member){0};
}

void dump_free(struct dump *dump)
{
    EACH_OF (member, dump->members)
        dump_member_free(member);
    free(dump->members.at);
    *dump = (struct dump){0};
}

static int dullness(const struct dump_call *call)
{
    bool has_waited_in_line = call->stage == STAGE_QUEUED || call->flags & CALL_NEVER_STARTED;
    return call->stage == STAGE_DONE ? 2 : has_waited_in_line;
}

static int by_interest(const void *one, const void *other)
{
    const struct dump_call *a = one, *b = other;
    int later = (a->issued > b->issued) - (a->issued < b->issued);
    return dullness(a) != dullness(b) ? dullness(a) - dullness(b)
           : dullness(a) < 2          ? later
                                      : -later;
}

void dump_member_sort(struct dump_member *member, size_t most)
{
    if (member->calls.count)
        qsort(member->calls.at, member->calls.count, sizeof *member->calls.at, by_interest);
    member->calls.count = min_size(member->calls.count, most);
}

static int by_time(const void *one, const void *other)
{
    const struct dump_call *a = one, *b = other;
    return (a->issued > b->issued) - (a->issued < b->issued);
}

void dump_member_sort_by_time(struct dump_member *member)
{
    if (member->calls.count)
        qsort(member->calls.at, member->calls.count, sizeof *member->calls.at, by_time);
}

/* Causes name whom they are about as trace_describe_rank does. */
bool dump_failure_names(const struct dump_failure *failure, int rank)
{
    char words[32];
    snprintf(words, sizeof words, "rank %d (", rank);
    return failure->status != COVEY_OK && strstr(failure->cause, words);
}

void dump_describe_nan(struct text *text, const struct dump_nan *nan)
{
    text_add(text, "is element %" PRIu64 " of its input to ", nan->element);
    signature_describe(text, &nan->signature);
}

void dump_name_file(struct text *text, const struct dump_process *process)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-";
    text_add(text, "covey-");
    for (const char *c = process->host; *c; c++)
        text_add(text, "%c", strchr(plain, *c) ? *c : '_');
    text_add(text, "-%d-%08" PRIx32, (int)process->pid, (uint32_t)(process->id >> 32));
}

const char *dump_origin_of(const struct dump_member *member, const struct dump_call *call)
{
    return call->origin ? member->origins.at[call->origin - 1].text : "";
}

const char *dump_algorithm_of(const struct dump_member *member, const struct dump_call *call)
{
    return call->meter ? member->meters.at[call->meter - 1].algorithm : "";
}

const char *dump_link_of(const struct dump_member *member, const struct dump_call *call)
{
    return call->meter ? dump_link_name(member->meters.at[call->meter - 1].link) : "";
}

const char *dump_link_name(enum dump_link link)
{
    static const char *const names[DUMP_LINKS] = {"shm",     "tcp",     "ofi",
                                                  "shm+tcp", "shm+ofi", GPU_WORD};
    return names[link];
}

const char *dump_stage_name(enum dump_stage stage)
{
    static const char *const names[STAGE_END] = {"", "queued", "running", "done", "failed"};
    return names[stage];
}
