#include "trace/metrics.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/escape.h"

/* Communicators may share a name, so each has its id too. */
static void print_start(FILE *file, const char *metric, const struct dump_member *member)
{
    fprintf(file, "covey_%s{comm=\"%s\",id=\"%016" PRIx64 "\",rank=\"%d\"", metric,
            escaped(member->is.name, FOR_PROMETHEUS).text, member->is.comm, member->is.rank);
}

/* By integers, so that the program's locale does not show. */
static void print_value(FILE *file, uint64_t value, bool is_time)
{
    if (is_time)
        fprintf(file, "} %" PRIu64 ".%09" PRIu64 "\n", value / SECOND, value % SECOND);
    else
        fprintf(file, "} %" PRIu64 "\n", value);
}

static void print_head(FILE *file, const char *metric, const char *type, const char *help)
{
    fprintf(file, "# HELP covey_%s %s\n# TYPE covey_%s %s\n", metric, help, metric, type);
}

static void print_counter(FILE *file, const struct dump *dump, const char *metric, size_t offset,
                          const char *help)
{
    print_head(file, metric, "counter", help);
    EACH_OF (member, dump->members)
        EACH_OF (meter, member->meters) {
            print_start(file, metric, member);
            fprintf(file, ",operation=\"%s\",algorithm=\"%s\",link=\"%s\"", kind_name(meter->kind),
                    meter->algorithm, dump_link_name(meter->link));
            print_value(file, *(const uint64_t *)(const void *)((const char *)meter + offset),
                        offset == offsetof(struct dump_meter, nanoseconds));
        }
}

static uint64_t longest_wait(const struct dump_member *member)
{
    int64_t since = member->is.seen_at;
    EACH_OF (call, member->calls)
        if (call->stage == STAGE_RUNNING)
            since = clock_earlier(since, call->started);
    return (uint64_t)(member->is.seen_at - since);
}

static void print_gauges(FILE *file, const struct dump *dump)
{
    print_head(file, "waiting_seconds", "gauge", "The age of the oldest call that is running.");
    EACH_OF (member, dump->members)
        if (!(member->is.flags & MEMBER_JOINING)) {
            print_start(file, "waiting_seconds", member);
            print_value(file, longest_wait(member), true);
        }
    print_head(file, "failed", "gauge", "Whether the communicator has failed.");
    EACH_OF (member, dump->members)
        if (!(member->is.flags & MEMBER_JOINING)) {
            print_start(file, "failed", member);
            print_value(file, member->failure.status != COVEY_OK, false);
        }
}

void metrics_print(const struct dump *dump, FILE *file)
{
    fputs("# Covey's metrics, version 1\n", file);
    print_counter(file, dump, "calls_total", offsetof(struct dump_meter, calls),
                  "Calls that have succeeded.");
    print_counter(file, dump, "bytes_total", offsetof(struct dump_meter, bytes),
                  "The bytes in their larger buffers.");
    print_counter(file, dump, "seconds_total", offsetof(struct dump_meter, nanoseconds),
                  "The time that they have taken, waiting included.");
    print_counter(file, dump, "failures_total", offsetof(struct dump_meter, failures),
                  "Calls that have failed.");
    print_gauges(file, dump);
}
