/* All that has been gathered, from a folder or from running processes, before it is sorted into
 * jobs. Whatever cannot be had becomes a note, and only finding nothing at all is an error. */
#ifndef CLI_WHY_EVIDENCE_H
#define CLI_WHY_EVIDENCE_H

#include <limits.h>

#include "base/clock.h"
#include "options.h"
#include "trace/dump.h"

/* The calls of all dumps together, which bounds the memory. Each keeps its latest. */
#define EVIDENCE_CALLS ((size_t)4 << 20)
#define EVIDENCE_FILES ((size_t)2 * MAX_RANKS)
#define EVIDENCE_NOTES 12

/* A rank that is not well, as somebody has seen it. */
struct sighting {
    uint64_t comm;
    struct dump_peer peer;
    bool is_stopped; /* by the kernel's word */
    bool is_belated; /* by a rank that had timed out or been revoked before */
};

struct evidence {
    DUMP_ARRAY(dump) dumps;
    DUMP_ARRAY(sighting) sightings; /* the command's own */
    struct note {
        char text[600];
    } notes[EVIDENCE_NOTES];
    size_t note_count; /* it may be more than are kept */
    bool is_live;
};

/* Where to look, as the command line says. */
struct whence {
    char **paths; /* folders and files; none for a running job */
    int path_count;
    int pid;
    const char *at;
    int64_t patience;
    size_t most_calls; /* of each rank that is asked */
};

/* clang-format off */
#define WHENCE_INIT {.patience = 2 * SECOND, .most_calls = SIZE_MAX}
#define WHENCE_OPTIONS(whence)                                                                     \
    {'p', "pid", OPTION_INTEGER, &(whence).pid, "the job of this rank's process, or launcher", 1,  \
     INT_MAX},                                                                                     \
    {0, "at", OPTION_TEXT, &(whence).at, "ask at HOST:PORTS of COVEY_WHY_PORTS, with COVEY_SECRET",\
     0, 0},                                                                                        \
    {0, "timeout", OPTION_DURATION, &(whence).patience, "how long a rank may take to answer (2s)", \
     0, 0}
/* clang-format on */

/* A failure has set the last error. `out` is to be freed either way. */
covey_status evidence_gather(const struct whence *whence, struct evidence *out);
void evidence_free(struct evidence *evidence);

void evidence_note(struct evidence *evidence, const char *format, ...) PRINTF(2, 3);

/* For evidence_gather. */
covey_status folder_read(const struct whence *whence, struct evidence *evidence);
covey_status live_ask(const struct whence *whence, struct evidence *evidence);

/* Zeroed memory. The command exits if there is none. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
void *append_to(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

/* Adds a zeroed item to a DUMP_ARRAY, and gives its address. */
#define APPEND(array)                                                       \
    ((array).at = append_to((array).at, (array).count, sizeof *(array).at), \
     &(array).at[(array).count++])

#define SORT(array, order) \
    ((array).count ? qsort((array).at, (array).count, sizeof *(array).at, order) : (void)0)
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#endif
