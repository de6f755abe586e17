/* A dump's meters in the text format of Prometheus. */
#ifndef TRACE_METRICS_H
#define TRACE_METRICS_H

#include <stdio.h>

#include "trace/dump.h"

void metrics_print(const struct dump *dump, FILE *file);

#endif
