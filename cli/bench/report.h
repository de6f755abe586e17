/* The benchmark's output on stdout: tables with nccl-tests' columns, or one JSON document. */
#ifndef CLI_BENCH_REPORT_H
#define CLI_BENCH_REPORT_H

#include "bench/measure.h"

struct report {
    const struct bench *bench;
    bool json;
    const struct operation *operation; /* of the last row, or NULL */
    uint64_t wrong;
    double bus_total; /* over the current table */
    int bus_count;
};

void report_begin(const struct report *report);
void report_add(struct report *report, const struct measurement *measurement);
/* `complete` is false if an error cut the run short. */
void report_end(struct report *report, bool complete);

#endif
