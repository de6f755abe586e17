/* Judges jobs, and prints the verdict on one with its evidence, and a line on each of the others.
 */
#ifndef CLI_WHY_REPORT_H
#define CLI_WHY_REPORT_H

#include <stdio.h>

#include "why/scene.h"

#define USUAL_AFTER SECOND

/* The one is the latest, or among running jobs the first in trouble. Gives whether it is healthy.
 */
bool report_print(FILE *file, const struct scenes *scenes, int64_t after, bool as_json);

#endif
