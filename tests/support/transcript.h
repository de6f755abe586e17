/* What the ranks of the latest job print, and whether it shows the paths that the job is to take.
 */
#ifndef SUPPORT_TRANSCRIPT_H
#define SUPPORT_TRANSCRIPT_H

#include "support/network.h"

/* What a communicator's line of COVEY_DEBUG=info must say. */
struct paths {
    const char *link;                /* between hosts */
    bool shm;                        /* some host has several ranks */
    int hosts;                       /* 0 for any, with or without shm */
    const char *provider, *protocol; /* NULL for any */
    int rails;                       /* 0 for any */
};

/* Those of a rank on that machine, with any number of hosts. `only_link` is COVEY_LINKS or NULL. */
struct paths paths_of(const struct network *network, const char *only_link, int machine);
/* Whether one line of `text` tells of them. */
bool paths_are_in(const struct paths *paths, const char *text);

/* A file in memory that several processes append to. */
int transcript_make_file(void);
/* All of such a file. Good until the next call of any function here. */
char *transcript_read_file(int file);

/* Starts an empty transcript and gives its file. With `hide_info`, lines of COVEY_DEBUG=info are
 * only there to be checked. */
int transcript_renew(bool hide_info);
/* Without hidden lines. */
const char *transcript_text(void);
/* Whether one line of that has both phrases. */
bool transcript_has(const char *phrase, const char *other);

/* Each of these adds its complaint to the transcript if it is false. */
bool transcript_shows(const struct paths *paths);
bool transcript_lacks_fallback(void);

/* Prints the end of a text on standard error. */
void transcript_print_tail(const char *text);

#endif
