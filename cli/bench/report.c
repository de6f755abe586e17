#include "bench/report.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/types.h"
#include "commands.h"

#define JSON_VERSION 1

/* The figures of a timing, in GB/s. */
struct bandwidth {
    double algorithm, bus;
};

static struct bandwidth bandwidth_of(const struct report *report, const struct measurement *m,
                                     const struct timing *timing)
{
    double algorithm = timing->microseconds > 0 ? (double)m->bytes / timing->microseconds / 1e3 : 0;
    int ranks = covey_size(report->bench->comm);
    return (struct bandwidth){algorithm, algorithm * operation_bus_factor(m->operation, ranks)};
}

/* ---- Tables ---- */

static void table_begin(const struct operation *operation)
{
    printf("#\n# %-51s%22s%36s\n", operation->name, "out-of-place", "in-place");
    printf("# %10s %11s %11s %10s %5s", "size", "count", "type", "redop", "root");
    for (int form = 0; form < 2; form++)
        printf(" %11s %7s %7s %7s", "time", "algbw", "busbw", "#wrong");
    printf("\n# %10s %11s %28s", "(B)", "(elements)", "");
    printf(" %11s %7s %7s %19s %7s %7s\n", "(us)", "(GB/s)", "(GB/s)", "(us)", "(GB/s)", "(GB/s)");
}

static void table_end(struct report *report)
{
    if (report->bus_total > 0)
        printf("# Avg bus bandwidth    : %.3f\n", report->bus_total / report->bus_count);
    report->bus_total = 0;
    report->bus_count = 0;
}

static void table_add_timing(struct report *report, const struct measurement *m,
                             const struct timing *timing)
{
    if (timing->iterations == 0) {
        printf(" %11s %7s %7s %7s", "N/A", "N/A", "N/A", "N/A");
        return;
    }
    struct bandwidth bandwidth = bandwidth_of(report, m, timing);
    printf(" %11.2f %7.2f %7.2f %7" PRIu64, timing->microseconds, bandwidth.algorithm,
           bandwidth.bus, timing->wrong);
    report->bus_total += bandwidth.bus;
    report->bus_count++;
}

static void table_add(struct report *report, const struct measurement *m)
{
    enum call_kind kind = m->operation->kind;
    if (m->operation != report->operation) {
        table_end(report);
        table_begin(m->operation);
    }
    printf("%12zu %11zu %11s %10s %5d", m->bytes, m->count, dtype_table[report->bench->dtype].name,
           kind_is(kind, KIND_REDUCES) ? op_table[report->bench->op].name : "none",
           kind_is(kind, KIND_ROOTED) ? report->bench->root : -1);
    table_add_timing(report, m, &m->out_of_place);
    table_add_timing(report, m, &m->in_place);
    putchar('\n');
}

/* ---- JSON; every string in it comes from a table of ours, so none needs escaping ---- */

static void json_add_timing(const struct report *report, const struct measurement *m,
                            const char *name, const struct timing *timing)
{
    printf(", \"%s\": ", name);
    if (timing->iterations == 0) {
        printf("null");
        return;
    }
    struct bandwidth bandwidth = bandwidth_of(report, m, timing);
    printf("{\"iterations\": %d, \"time_us\": %.6g, \"algbw_gb_s\": %.6g, \"busbw_gb_s\": %.6g, "
           "\"wrong\": %" PRIu64 "}",
           timing->iterations, timing->microseconds, bandwidth.algorithm, bandwidth.bus,
           timing->wrong);
}

/* What a call lacks is null. */
static void json_add_name(const char *key, bool has_it, const char *name)
{
    printf(has_it ? ", \"%s\": \"%s\"" : ", \"%s\": null", key, name);
}

static void json_add(const struct report *report, const struct measurement *m)
{
    const struct bench *bench = report->bench;
    enum call_kind kind = m->operation->kind;
    printf("%s\n  {\"operation\": \"%s\", \"bytes\": %zu, \"count\": %zu",
           report->operation ? "," : "", m->operation->name, m->bytes, m->count);
    json_add_name("dtype", !kind_is(kind, KIND_NO_DATA), dtype_table[bench->dtype].name);
    json_add_name("wire", bench->wire, dtype_table[bench->wire].name);
    json_add_name("op", kind_is(kind, KIND_REDUCES), op_table[bench->op].name);
    printf(kind_is(kind, KIND_ROOTED) ? ", \"root\": %d" : ", \"root\": null", bench->root);
    json_add_timing(report, m, "out_of_place", &m->out_of_place);
    json_add_timing(report, m, "in_place", &m->in_place);
    putchar('}');
}

/* ---- Either ---- */

void report_begin(const struct report *report)
{
    int ranks = covey_size(report->bench->comm);
    const char *memory = report->bench->memory->name;
    covey_dtype wire = report->bench->wire;
    if (report->json)
        printf("{\"version\": %d, \"library\": \"%s\", \"ranks\": %d, \"device\": \"%s\", "
               "\"results\": [",
               JSON_VERSION, VERSION_TEXT, ranks, memory);
    else
        printf("# Covey " VERSION_TEXT ", %s memory, %d rank%s%s%s\n", memory, ranks,
               ranks == 1 ? " (-n starts more)" : "s", wire ? ", wire " : "",
               wire ? dtype_table[wire].name : "");
    fflush(stdout);
}

void report_add(struct report *report, const struct measurement *measurement)
{
    if (report->json)
        json_add(report, measurement);
    else
        table_add(report, measurement);
    report->operation = measurement->operation;
    report->wrong += measurement->out_of_place.wrong + measurement->in_place.wrong;
    fflush(stdout);
}

void report_end(struct report *report, bool complete)
{
    if (report->json) {
        printf("\n], \"complete\": %s, \"wrong\": %" PRIu64 "}\n", complete ? "true" : "false",
               report->wrong);
    } else if (complete) {
        table_end(report);
        printf("# Out of bounds values : %" PRIu64 " %s\n", report->wrong,
               report->wrong ? "FAILED" : "OK");
    }
    fflush(stdout);
}
