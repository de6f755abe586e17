/* A job's calls in the JSON trace format, which Perfetto and Chrome read: a process for each rank,
 * and in it a thread for each communicator, or several where its calls overlap. */
#ifndef CLI_WHY_TIMELINE_H
#define CLI_WHY_TIMELINE_H

#include <stdio.h>

#include "why/scene.h"

/* Gives the number of calls. */
size_t timeline_print(FILE *file, const struct scene *scene);

#endif
